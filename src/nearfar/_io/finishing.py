"""The last steps of reading: unique names, float values, and notes on what is left over."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.memory import size_in_words
from nearfar._compute.sources import float_type
from nearfar._compute.stored import Stored
from nearfar._compute.value_types import value_type_of
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.numbered import numbered
from nearfar._core.types import Array, Matrix, is_sparse
from nearfar._data.dataset import Dataset
from nearfar._data.names import match
from nearfar._data.replicates import ID
from nearfar._io.labels import NAME_PREFIX, name_prefixes
from nearfar._io.names import made_unique, positions
from nearfar._io.options import Options
from nearfar._io.source import require_room
from nearfar._io.table import Axis, Table, as_texts
from nearfar._io.text.numbers import BELOW_LIMIT
from nearfar._io.vocabulary import INDEX, says

#: Sample names such as WT_1 tell the group only in studies small enough to be named by hand.
MOST_NAMED_BY_HAND = 1000
MONTH = "(?:Feb|Mar|Apr|Sep|Oct|Nov|Dec)"
DATE = re.compile(rf"^(?:\d\d?[-. ]+{MONTH}(?:-\d+)?|{MONTH}-\d\d?|\d+[-/]\d\d?[-/]\d\d+)$", re.M)


def as_dataset(table: Table, path: Path, options: Options) -> Dataset:
    """Return the measurements and all that is known of them, as yet with no roles."""
    require_numbers(table, path, options)
    rows, columns = table.rows, table.columns
    samples, on_samples = final_names(rows, "", "sample")
    features, on_features = final_names(columns, "x", "feature")
    if on_features:
        require_same_order(features, columns.names, options)
    if on_samples and len(set(rows.names)) < len(rows):
        # The row numbers of tables that were stacked repeat too, but are no ids.
        counting = says(INDEX, rows.title) and all(map(str.isdigit, rows.names))
        title = rows.title if ID.fullmatch(rows.title) else "row" if counting else "sample"
        rows = rows.annotated(title, as_texts(rows.names))
    X = as_floats(table.values, path)
    notes = (*table.notes, *on_samples, *on_features, *storage_notes(X))
    return Dataset(
        X,
        _frame(rows, samples),
        _frame(columns, features),
        notes=notes,
        from_array=table.from_array,
        logged=table.logged,
        value_type=value_type_of(table.values),
    )


def _frame(axis: Axis, names: list[str]) -> pd.DataFrame:
    known = axis.set_aside | {name: _typed(texts) for name, texts in axis.annotations.items()}
    index = pd.Index(names) if axis.named else pd.RangeIndex(len(names))
    return pd.DataFrame(known, index)


def _typed(texts: Array) -> Array:
    """Make a column of numbers numeric, unless it holds codes such as 007, or very long ones."""
    if any(re.match(r"0\d|\d{16}", text) for text in set(texts) - {None}):
        return texts
    with suppress(ValueError):
        return pd.to_numeric(texts)
    return texts


def require_numbers(table: Table, path: Path, options: Options) -> None:
    if not len(table.columns) or not len(table.rows):
        raise InputError(f"{path} has no measurements beside its names and labels.")
    if table.unread is None:
        return
    wrong = table.unread.astype(bool)
    if options.model_features and table.columns.named:
        wrong &= match(table.columns.names, list(options.model_features)).at >= 0
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        below = BELOW_LIMIT.fullmatch(table.unread[row, column])
        option = "--below-limit half (or limit, zero, missing)" if below else "--missing-value"
        raise InputError(
            f"{path} has {table.unread[row, column]!r} where a number must be, at sample "
            f"{table.rows.names[row]}, feature {table.columns.names[column]} "
            f"({counted(int(wrong.sum()), 'such cell')} in all). Correct the cell, give it a "
            f"meaning with {option}, leave the feature or sample out with --ignore, or check "
            "--decimal."
        )


def unused_notes(table: Table, used: list[str], options: Options) -> list[str]:
    """Say which annotations were left out, and which could serve as labels."""
    names = [*table.rows.annotations, *table.columns.annotations]
    skip = {*used, *(names[at] for asked in options.ignore for at in positions(asked, names))}
    shown = [f"column {name}" if name.isdigit() else name for name in names if name not in skip]
    notes = (
        [f"Left out, as annotations: {examples(shown, 10)}."] if table.free_form and shown else []
    )
    if options.y_names or table.y_name or options.model_features:
        return notes
    spare = {name: values for name, values in table.rows.annotations.items() if name not in skip}
    if table.rows.named and len(table.rows) <= MOST_NAMED_BY_HAND:
        offer = f"{NAME_PREFIX} (the sample names without their numbers)"
        spare[offer] = name_prefixes(table.rows.names)
    varied = [name for name, values in spare.items() if 1 < len(set(values)) < len(values)]
    return (
        [*notes, f"For --label or --target there is: {examples(varied, 12)}."] if varied else notes
    )


def final_names(axis: Axis, prefix: str, noun: str) -> tuple[list[str], list[str]]:
    """Return names with none lacking and none repeated, and notes on the changes."""
    if not axis.named:
        return numbered(prefix, range(len(axis))), []
    notes, names = [], axis.names
    if not all(names):
        notes.append(f"Made up names for {counted(names.count(''), noun)} that had none.")
        names = [name or f"{prefix}{at}" for at, name in enumerate(names)]
    dates = DATE.findall("\n".join(names)) if noun == "feature" else []
    if 0 < len(dates) < len(names) / 2:
        notes.append(
            f"A spreadsheet seems to have changed gene names into dates: {examples(dates)}. They "
            "are kept as written, and will not match the genes of other files."
        )
    unique = made_unique(names)
    if unique != names:
        renamed = [new for old, new in zip(names, unique, strict=True) if old != new]
        repeats = counted(len(renamed), f"repeated {noun} name")
        notes.append(f"Kept {repeats}, told apart by a number: {examples(renamed, 3)}.")
    return unique, notes


def require_same_order(unique: list[str], written: list[str], options: Options) -> None:
    """Only their order tells features of one name apart, so a model needs it unchanged."""
    known = options.model_features
    repeated = [
        old for old, new in zip(written, unique, strict=True) if old != new and old in known
    ]
    order = [known[name] for name in unique if name in known]
    if repeated and (order != sorted(order) or any(f"{name}.1" not in known for name in repeated)):
        raise InputError(
            f"Some features share a name ({examples(dict.fromkeys(repeated), 3)}) and are not "
            "laid out as in the training data, so it is not known which is which. Give the "
            "features in the order of the training data, or make the names unique in both."
        )


def as_floats(values: Matrix, path: Path) -> Matrix:
    dtype = float_type(values.dtype)
    if is_sparse(values):
        return sparse.csr_array(values, dtype=dtype)
    if isinstance(values, Stored):
        return values
    require_room(values.size * dtype.itemsize, path)
    return np.ascontiguousarray(values, dtype=dtype)


def storage_notes(X: Matrix) -> list[str]:
    if isinstance(X, Stored):
        return [f"The data ({size_in_words(X.nbytes)}) stays on disk, and is read in blocks."]
    values = X.data if is_sparse(X) else X
    if not values.size or np.isfinite([values.min(), values.max()]).all():
        return []
    missing = counted(int(np.count_nonzero(~np.isfinite(values))), "missing or infinite value")
    return [f"The data has {missing}."]
