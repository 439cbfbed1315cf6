"""Matching what is known of the samples to the rows of the data, by name where both have names."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.sources import is_anndata
from nearfar._compute.validation import as_frame
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.dataset import Dataset, is_numbering
from nearfar._data.outcome import (
    Kind,
    as_target,
    is_censored,
    is_numeric_target,
    missing_codes,
    one_spelling,
    require_named,
)
from nearfar._data.survival import as_survival, time_and_event

NUMBERS = ("integer", "floating", "mixed-integer-float")
KINDS: dict[str | None, Kind] = {"label": False, "target": True, "survival": "survival"}


def row_index(X: Any) -> pd.Index | None:
    """Return what labels the rows of a Dataset, a DataFrame or an AnnData."""
    if isinstance(X, Dataset):
        return X.samples.index
    return X.obs_names if is_anndata(X) else X.index if isinstance(X, pd.DataFrame) else None


def aligned(values: Any, role: str, *labels: pd.Index | None) -> Any:
    """Put a Series or DataFrame in the order of the rows, by those of their ``labels`` that it
    shares most. Anything else is taken as it comes."""
    indexes = [index for index in labels if index is not None]
    if not isinstance(values, pd.Series | pd.DataFrame) or not indexes:
        return values
    if values.index.equals(indexes[0]):
        return values
    theirs = _as_text(values.index)
    rows = max(indexes, key=lambda index: _as_text(index).isin(theirs).sum())
    ours = _as_text(rows)
    counting = [names.equals(pd.RangeIndex(len(names)).astype(str)) for names in (ours, theirs)]
    numbers = [index.dtype.kind in "iu" for index in (rows, values.index)]
    lacking, spare = ours.difference(theirs, sort=False), theirs.difference(ours, sort=False)
    unrelated = numbers[0] != numbers[1] and not ours.isin(theirs).any()
    if ours.equals(theirs) or unrelated or (len(lacking) and any(counting)):
        return values  # One side has no names.
    if any(counting) and len(ours) == len(theirs):
        raise InputError(
            f"The rows of X and of {role} are numbered in different orders, so either the numbers "
            f"or the order could be meant. Pass {role}.to_numpy() to go by order, or "
            f"{role}.loc[X.index] to go by number."
        )
    if len(lacking) and len(spare):
        raise InputError(
            f"X and {role} name different samples: only X has {examples(lacking)}, and only {role} "
            f"has {examples(spare)}. Spell them alike, or pass {role}.to_numpy() to go by order."
        )
    values = values.set_axis(theirs)
    if len(repeated := theirs[theirs.duplicated()]):
        if (pd.DataFrame(values).groupby(level=0).nunique(dropna=False) > 1).any(axis=None):
            raise InputError(
                f"{role} lists samples more than once ({examples(repeated.unique())}) with "
                "different values, in another order than X. Give it in the order of X."
            )
        values = values[~theirs.duplicated()]
    return (values.astype(object) if len(lacking) else values).reindex(ours)


def _as_text(index: pd.Index) -> pd.Index:
    names = index.to_flat_index().map(str).astype(str)
    return names.str.removesuffix(".0") if index.dtype.kind == "f" else names


def with_roles(
    data: Dataset, rows: pd.Index | None, y: Any = None, numeric: Kind = None, **others: Any
) -> Dataset:
    """Give the data an outcome, groups and a batch: each its values, or the name of a column.

    ``rows`` labels the rows as the user passed them. ``numeric`` says what kind ``y`` is.
    """
    labels = rows, None if is_numbering(data.samples.index) else data.samples.index
    data = _with_covariates(data, others.pop("covariates", None), labels)
    for role, given in others.items():
        if given is False or isinstance(given, str):
            data = data.with_columns({}, **{role: given})
        elif given is not None:
            values = _one_each(aligned(given, role, *labels), len(data.samples), role, ndim=1)
            name = _free(getattr(given, "name", None) or role, data, *data.y_names)
            data = data.with_columns({name: values}, **{role: name})
    if y is None and data.y is not None and numeric not in (None, KINDS[data.outcome_role]):
        is_censored(data.given_y, numeric)
        y = data.y_names
    if y is None:
        return data
    data = replace(data, roles=data.roles.with_outcome())
    if named := column_names(y, data.samples):
        y = data.samples[named]
        return _with_outcome(data, y.squeeze(axis=1), named, numeric)
    y = aligned(y if (frame := as_frame(y)) is None else frame, "y", *labels)
    names = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    return _with_outcome(data, y, [name and _free(name, data) for name in names], numeric)


def _with_covariates(data: Dataset, given: Any, labels: tuple[pd.Index | None, ...]) -> Dataset:
    if given is None:
        return data
    if isinstance(given, str | list | tuple) and all(isinstance(name, str) for name in given):
        names = [given] if isinstance(given, str) else given
        return data.with_columns({}, covariates=tuple(names))
    frame = pd.DataFrame(given) if isinstance(given, dict) else as_frame(given)
    if frame is None and not isinstance(given, pd.Series):
        values = pd.DataFrame(np.asarray(given)).rename(columns=lambda at: f"covariate {at + 1}")
    else:
        values = pd.DataFrame(aligned(given if frame is None else frame, "covariates", *labels))
    if len(values) != len(data.samples):
        raise InputError(
            f"There are {counted(len(data.samples), 'sample')}, but covariates for "
            f"{len(values):,}. Give a row for each sample."
        )
    columns = {_free(name, data, *data.y_names): own.array for name, own in values.items()}
    return data.with_columns(columns, covariates=tuple(columns))


def column_names(y: Any, table: pd.DataFrame) -> list[str]:
    """Return the columns of ``table`` that ``y`` names, if it is a name or a short list of them."""
    if isinstance(y, str) and y not in table:
        raise InputError(f"The data has no column {y!r}. It has {examples(table, 15) or 'none'}.")
    short = isinstance(y, list | tuple) and len(y) < len(table)
    named = short and all(isinstance(name, str) and name in table for name in y)
    return [y] if isinstance(y, str) else list(y) if named else []


def _with_outcome(data: Dataset, y: Any, names: list[Any], numeric: Kind) -> Dataset:
    if is_censored(y, numeric):
        return _with_survival(data, y)
    values = _one_each(y, len(data.samples), "y", ndim=2)
    known = ~pd.isna(values)
    if not known.any():
        raise InputError("No sample has a label or a target value.")
    if values.ndim == 1 and pd.api.types.infer_dtype(values[known]) in NUMBERS:
        floats = np.where(known, values, np.nan).astype(np.float64)
        known &= ~_coded_gaps(floats, names[0] or "y")
        values[~known] = None
    if unstated := numeric is None:
        categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        numeric = values.ndim == 2 or (not categorical and is_numeric_target(values[known], None))
    if not numeric:
        if values.ndim == 2:
            raise InputError("y has several columns, and labels must be one. Choose one of them.")
        name = names[0] or _free("label", data)
        values, notes = one_spelling(values)
        _warn(notes)
        return data.with_columns({name: values}, label=name)
    targets = np.full(values.shape, np.nan)
    targets[known] = as_target(values[known], int(known.sum()))
    columns = targets.reshape(len(targets), -1).T
    if len(set(names)) != len(columns) or not all(names):
        if unstated:
            require_named(targets)
        numbers = [""] if len(columns) == 1 else [f" {at + 1}" for at in range(len(columns))]
        names = [_free(f"target{number}", data) for number in numbers]
    return data.with_columns(dict(zip(names, columns, strict=True)), targets=(*names,))


def _with_survival(data: Dataset, y: Any) -> Dataset:
    time, event = time_and_event(y)
    _one_each(time, len(data.samples), "y", ndim=1)
    if time.dtype.kind in "fiu" and not (isinstance(y, np.ndarray) and y.dtype.names):
        floats = time.to_numpy(np.float64, na_value=np.nan)
        y = pd.concat([time.mask(_coded_gaps(floats, "the time")), event], axis=1)
    times, events, notes = as_survival(y)
    if np.isnan(times + events).all():
        raise InputError("No sample has both a time and an event.")
    _warn(notes)
    names = [time.name, event.name]
    if not all(name and isinstance(name, str) for name in names) or names[0] == names[1]:
        names = ["time", "event"]
    first, second = (_free(name, data) for name in names)
    return data.with_columns({first: times, second: events}, time=first, event=second)


def _coded_gaps(values: Array, name: str) -> Array:
    if codes := missing_codes(values, name):
        found = examples(f"{code:g}" for code in codes)
        _warn([f"Took {found} in y for missing. To keep it: read(…, missing_label='none')."], 7)
    return np.isin(values, codes)


def _warn(notes: list[str], depth: int = 6) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=depth)


def _one_each(given: Any, n_samples: int, role: str, ndim: int) -> Array:
    values = np.array(given, dtype=object)  # NumPy would make "nan" of a gap in a list of text.
    values = values.ravel() if values.shape == (n_samples, 1) else values
    if values.shape[:1] != (n_samples,) or values.ndim > ndim:
        noun = {"y": "labels or target values", "groups": "group names"}.get(role, f"{role} names")
        raise InputError(
            f"There are {counted(n_samples, 'sample')} but {len(np.atleast_1d(values)):,} {noun}. "
            f"Give one for each of the {n_samples:,} samples."
        )
    return values


def _free(name: object, data: Dataset, *further: str) -> str:
    """Return a name for a new column, which no other role has."""
    taken = (data.roles.groups, data.roles.batch, *data.roles.covariates, *further)
    return f"{name}.1" if str(name) in taken else str(name)
