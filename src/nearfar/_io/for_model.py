"""Reading new samples so that their features are a saved model's, in its order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.numbered import numbered
from nearfar._data.dataset import Dataset
from nearfar._data.names import match
from nearfar._io.options import Options
from nearfar._io.reading import read_dataset
from nearfar._methods.estimator import match_features


def read_for_model(path: Any, arguments: dict[str, Any], names: Sequence[str] | None) -> Dataset:
    """Read a file, letting the model's feature names settle which columns and which way."""
    expected = {} if _is_nameless(names) else {name: at for at, name in enumerate(names or ())}
    return read_dataset(path, Options(**arguments, model_features=expected))


def matched(dataset: Dataset, names: Sequence[str] | None, count: int) -> Dataset:
    """Match by name; or by position, with a note, where the model or the file has no names."""
    wanted = numbered("x", range(count)) if names is None else list(names)
    nameless = _is_nameless(names)
    present = dataset.feature_names
    file_is_nameless = _is_nameless(present)
    if file_is_nameless or (nameless and (names is None or (match(wanted, present).at < 0).all())):
        return _by_position(dataset, wanted, quietly=nameless and file_is_nameless)
    order, notes = match_features(wanted, present)
    spare = [dataset.feature_names[at] for at in np.delete(np.arange(len(present)), order)]
    note = f"Left out {counted(len(spare), 'feature')} unknown to the model: {examples(spare)}."
    notes = [*dataset.notes, *notes, *[note] * bool(spare)]
    X = dataset.X if present == wanted else dataset.X[:, order]
    return replace(dataset.with_features(X, wanted), notes=(*notes,))


def _is_nameless(names: Sequence[str] | None) -> bool:
    return names is None or list(names) == numbered("x", range(len(names)))


def _by_position(dataset: Dataset, wanted: list[str], *, quietly: bool) -> Dataset:
    n_samples, n_features = dataset.X.shape
    if n_features != len(wanted):
        remedy = (
            "If the table runs the other way, use --samples-in."
            if n_samples == len(wanted)
            else "With no names to match by, give exactly the model's features, in its order."
        )
        raise InputError(
            f"The model takes {counted(len(wanted), 'feature')}, but the new data has "
            f"{n_features:,}. {remedy}"
        )
    note = "Matched the features by position, as the model or the file has no names for them."
    notes = dataset.notes if quietly else (*dataset.notes, note)
    return replace(dataset.with_features(dataset.X, wanted), notes=notes)
