"""Tables that stay text when a spreadsheet opens them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from nearfar._core.files import PathLike, staged_file
from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense
from nearfar._io.dataset import Dataset, y_columns
from nearfar._io.names import made_unique

#: A spreadsheet runs a cell that starts with one of these as a formula, unless it is a number.
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_cell(value: Any) -> Any:
    """Put an apostrophe, the spreadsheets' mark for text, before what would be a formula."""
    risky = isinstance(value, str) and FORMULA.match(value) and not SIGNED_NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_table(destination: PathLike | TextIO, table: pd.DataFrame) -> None:
    """Write a table's columns, without its index, as CSV; a path ending in .tsv gets tabs."""
    safe = table.set_axis(range(table.shape[1]), axis=1)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].astype(object).map(as_cell)
    header = [as_cell(str(name)) for name in table.columns]
    if not isinstance(destination, str | os.PathLike):
        safe.to_csv(destination, header=header, index=False, lineterminator="\n")
        return
    separator = "\t" if ".tsv" in Path(destination).suffixes else ","
    with staged_file(destination) as scratch:
        safe.to_csv(scratch, sep=separator, header=header, index=False, lineterminator="\n")


def write_coordinates(
    folder: PathLike, Y: Matrix, dataset: Dataset, names: Sequence[str] | None = None
) -> Path:
    """Write reduced.csv, or reduced.npy for array input, and return its path.

    The table has the sample names, the label or target if any, and ``names`` or dim1, dim2, ….
    """
    if dataset.from_array:
        path = Path(folder) / "reduced.npy"
        with staged_file(path) as scratch:
            np.save(scratch, Y if isinstance(Y, np.ndarray) else dense(Y))
        return path
    path = Path(folder) / "reduced.csv"
    write_table(path, sample_table(dataset, {}, Y, names))
    return path


def sample_table(
    dataset: Dataset, results: dict[str, Array], Y: Matrix | None, names: Sequence[str] | None
) -> pd.DataFrame:
    """Return a row for each sample: its name, any label or target, ``results`` and ``Y``."""
    known = y_columns(dataset)
    headings = ["sample", *known, *results]
    columns = [dataset.sample_names, *known.values(), *results.values()]
    parts = [pd.DataFrame(dict(enumerate(columns)))]
    if Y is not None:
        parts.append(pd.DataFrame(dense(Y)))
        headings += [f"dim{axis + 1}" for axis in range(Y.shape[1])] if names is None else names
    return pd.concat(parts, axis=1).set_axis(made_unique(headings), axis=1)
