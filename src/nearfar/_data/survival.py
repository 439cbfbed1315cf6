"""Censored outcomes: a time of follow-up, and whether it ended in the event."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.names import key

#: scikit-survival's form of the outcome.
SURVIVAL = np.dtype([("event", np.bool_), ("time", np.float64)])
#: Codes that answer a column's heading, with the one that says yes. 1 and 2 are R's.
CODES = [("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("1", "2")]
#: Under such a heading a yes may mean either: data sets have "censor" both ways round.
REVERSED = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)|free|^survival$")
HAPPENED = re.compile(
    r"dead|death|died|deceased|expired|event|fail(ed|ure)|relapsed?|recur(red|rence)|"
    r"progress(ed|ion)|recurred progressed|metastasis|uncensored"
)
NOT_YET = re.compile(
    rf"alive|living|survived|(right )?censor(ed)?|lost( to follow ?up)?|\w+ ?free|"
    rf"(no|non|not) ?({HAPPENED.pattern})"
)
AS_SURVIVAL = (
    "Give --time COL --event COL; in Python, y with the columns time and event, and "
    'goal="survival".'
)


def is_survival(y: Any) -> bool:
    """Tell whether ``y`` is a structured array of two fields, or a table of time and event."""
    if isinstance(y, pd.DataFrame):
        return sorted(key(str(name)) for name in y.columns) == ["event", "time"]
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def time_and_event(y: Any) -> tuple[pd.Series, pd.Series]:
    """Return the two columns of ``y``, unchecked. The event is the one with two values."""
    structured = isinstance(y, np.ndarray) and bool(y.dtype.names)
    if not structured and (np.ndim(y) != 2 or np.shape(y)[1] != 2):
        raise InputError(f"Survival needs a time and an event for each sample. {AS_SURVIVAL}")
    frame = pd.DataFrame(y).infer_objects()
    first, second = frame.iloc[:, 0], frame.iloc[:, 1]

    def like_event(column: pd.Series) -> tuple[bool, ...]:
        name = key(str(column.name))
        return name == "event", name != "time", column.dtype.kind not in "fiu", column.nunique() < 3

    if like_event(first) > like_event(second):
        first, second = second, first
    return first, second


def as_survival(y: Any) -> tuple[Array, Array, list[str]]:
    """Return the times, the events as 1 and 0, and notes. NaN stands for a gap."""
    time, event = time_and_event(y)
    # scikit-survival's True is the event, whatever its field is called.
    sure = isinstance(y, np.ndarray) and event.dtype == bool
    names = [c.name if isinstance(c.name, str) else "" for c in (time, event)]
    events, notes = as_events(event.to_numpy(), "event" if sure else names[1] or "event")
    return as_times(time.to_numpy(), names[0] or "time", time.index), events, notes


def as_times(values: Array, name: str, samples: Sequence[Any]) -> Array:
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "D")
    times = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(np.float64)
    if len(wrong := np.flatnonzero((np.isnan(times) & ~pd.isna(values)) | np.isinf(times))):
        raise InputError(
            f"The time {name} must be a number, but is {str(values[wrong[0]])!r} for sample "
            f"{samples[wrong[0]]}. Give how long each sample was followed, such as in days."
        )
    if len(negative := np.flatnonzero(times < 0)):
        raise InputError(
            f"The time {name} is negative for {counted(len(negative), 'sample')}, such as "
            f"{times[negative[0]]:g} for sample {samples[negative[0]]}. Follow-up starts at 0. "
            "Correct those times, or leave them empty; a code for a gap is named with "
            "--missing-label."
        )
    return times


def as_events(values: Array, name: str, marks: Sequence[str] = ()) -> tuple[Array, list[str]]:
    """Return 1 for an event, 0 for censoring and NaN for a gap, with a note on what was assumed.

    ``marks`` are the values that mean the event, where the user has said so.
    """
    codes, distinct = pd.factorize(values)
    written = {_plain(value): str(value).removesuffix(".0") for value in distinct}
    happened = _marked(written, name, marks) if marks else _understood(written, name)
    events = np.array([*(_plain(value) in happened for value in distinct), np.nan])[codes]
    if written and happened >= {*written} and (codes < 0).any():
        raise InputError(
            f"{name} is {examples(written.values())} or missing, so no sample is censored. If the "
            "gaps mean that there was no event, write 0 or a word such as censored there. If "
            "they are unknown, leave those samples out."
        )
    if not marks and {*written} <= {*CODES[0], *CODES[1]}:
        return events, []
    yes, no = (
        examples(text for plain, text in written.items() if (plain in happened) == side)
        for side in (True, False)
    )
    note = f"Under {name}, took {yes or 'nothing'} for the event and {no or 'nothing'} for censored"
    note += ", as R does" * (not marks and "2" in happened)
    return events, [f"{note}." + " If wrong, give --event-value." * (not marks)]


def _plain(value: Any) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key(str(value)))


def _word(plain: str) -> str:
    """Return "deceased" for cBioPortal's "1:deceased"."""
    return re.sub(r"[\W_]+", " ", re.sub(r"^\d\s*[:=-]\s*(?=\D)", "", plain)).strip()


def _marked(written: dict[str, str], name: str, marks: Sequence[str]) -> set[str]:
    happened = set()
    for mark in marks:
        wanted = _plain(mark)
        found = {wanted} & {*written} or {
            plain for plain in written if _word(wanted) == _word(plain) or f"{wanted}:" == plain[:2]
        }
        if not found:
            raise InputError(
                f"No sample has {mark!r} under {name}. For --event-value there is: "
                f"{examples(written.values(), 10)}."
            )
        happened |= found
    return happened


def _understood(written: dict[str, str], name: str) -> set[str]:
    """Return the values that mean the event, or ask."""
    happened = {plain for plain in written if HAPPENED.fullmatch(_word(plain))}
    rest = [_word(plain) for plain in written if plain not in happened]
    if len({*map(_word, happened)}) < 2 and all(map(NOT_YET.fullmatch, rest)):
        return happened
    yes = next((pair[1] for pair in CODES if {*written} <= {*pair}), None)
    if yes and not REVERSED.search(key(name)):
        return {yes}
    if len(written) > 10:
        raise InputError(
            f"The event {name} has {len(written):,} different values, and should only say whether "
            "the event happened. Check that --time and --event are the right way round."
        )
    doubt = "its name leaves open which is the event" if yes else "it is unclear which is the event"
    others = " The others count as censored, as competing risks do." * (len(written) > 2)
    raise InputError(
        f"{name} holds {examples(sorted(written.values()), 10)}, and {doubt}. Name that value "
        f"with --event-value.{others} In Python, give read(…, event_value=), or a column called "
        "event that is True where it happened."
    )


def structured(time: Array, event: Array) -> Array:
    y = np.empty(len(time), SURVIVAL)
    y["time"], y["event"] = time, event
    return y


def risk_sets(time: Array, event: Array) -> tuple[Array, Array, Array, Array]:
    """Return the distinct times, each sample's place among them, their events, and the at risk."""
    times, at, leaving = np.unique(time, return_inverse=True, return_counts=True)
    return times, at, np.bincount(at, event, len(times)), np.cumsum(leaving[::-1])[::-1]


def martingale_residuals(time: Array, event: Array, strata: Array | None = None) -> Array:
    """Return each event less the Nelson-Aalen hazard of its stratum, up to its time.

    Their product with a feature is its score in Cox's model, at a coefficient of zero.
    """
    residuals = event.astype(np.float64)
    for rows in strata_rows(strata, len(time)):
        _, at, events, at_risk = risk_sets(time[rows], event[rows])
        residuals[rows] -= np.cumsum(events / at_risk)[at]
    return residuals


def strata_rows(strata: Array | None, n: int) -> list[Array]:
    """Return the rows of each stratum."""
    if strata is None:
        return [np.arange(n)]
    codes = pd.factorize(np.asarray(strata))[0]
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
