"""Times of follow-up and their events, where they are not the outcome that was asked for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nearfar._compute.stored import in_memory
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._data.dataset import Dataset
from nearfar._io import vocabulary as words
from nearfar._io.names import positions

#: An event has up to so many values, with one competing risk. A time course has few times.
MOST_STATES, FEWEST_TIMES = 3, 8


def require_uncensored(data: Dataset, ignored: Sequence[str] = ()) -> None:
    """Refuse a target that is a time of follow-up, beside the column that says how it ended."""
    for time in data.roles.targets:
        named = words.says(words.FOLLOW_UP, time) or words.says(words.DURATION, time)
        if not named or not _is_time(data.outcomes[time]):
            continue
        known = ((str(name), column.to_numpy()) for name, column in data.samples.items())
        features = ((data.feature_names[at], own) for at, own in _named(data, words.EVENT))
        for event, values in (*known, *features):
            asked = any(positions(name, [event]) for name in ignored)
            if words.says(words.EVENT, event) and _is_event(values) and not asked:
                raise InputError(
                    f"The target {time} looks like a time of follow-up, and {event} like whether "
                    "it ended in the event. A censored time is only a lower bound, so predicting "
                    f"it as a number gives a wrong answer. Give --time {time} --event {event}; in "
                    "Python, y with the columns time and event. If no time is censored, leave "
                    f"{event} out (--ignore {event})."
                )


def endpoints(data: Dataset) -> list[int]:
    """Return the features that are times of follow-up or events, where the outcome is one too."""
    label = data.roles.label or ""
    if not data.roles.time and (not words.says(words.EVENT, label) or label.lower() == "status"):
        return []
    found = [at for at, values in _named(data, words.FOLLOW_UP) if _is_time(values)]
    if found or data.roles.time:
        found += [at for at, values in _named(data, words.EVENT) if _is_event(values)]
    return sorted({*found}) if len({*found}) < data.X.shape[1] else []


def without_features(data: Dataset, columns: list[int]) -> Dataset:
    if not columns:
        return data
    kept = np.delete(np.arange(data.X.shape[1]), columns)
    return replace(data, X=data.X[:, kept], features=data.features.iloc[kept])


def _named(data: Dataset, pattern: re.Pattern[str]) -> Iterator[tuple[int, Array]]:
    for at in words.matching([pattern], data.given_names[1] or []):
        yield at, dense(in_memory(data.X[:, [at]])).ravel()


def _is_time(values: Array) -> bool:
    return len(np.unique(values[values > 0])) >= FEWEST_TIMES and bool(np.mean(values < 0) < 0.1)


def _is_event(values: Array) -> bool:
    return 1 < pd.Series(values).nunique() <= MOST_STATES
