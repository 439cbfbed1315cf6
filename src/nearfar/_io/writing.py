"""Tables that stay text when a spreadsheet opens them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from scipy import sparse

from nearfar._compute.slabs import each_slab
from nearfar._compute.validation import dense
from nearfar._core.files import PathLike, naming
from nearfar._core.types import Array, Matrix
from nearfar._data.dataset import Dataset
from nearfar._io.names import made_unique

#: A spreadsheet runs a cell that starts with one of these as a formula, unless it is a number.
FORMULA = re.compile(r"[\t\r]|'*\s*[=+\-@]")
SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_cell(value: Any) -> Any:
    """Put an apostrophe, the spreadsheets' mark for text, before what would be a formula."""
    risky = isinstance(value, str) and FORMULA.match(value) and not SIGNED_NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_table(destination: PathLike | TextIO, table: pd.DataFrame) -> None:
    """Write a table's columns, without its index, as CSV; a path ending in .tsv gets tabs."""
    write_tables(destination, [table])


def write_tables(destination: PathLike | TextIO, parts: Iterable[pd.DataFrame]) -> None:
    """Write one table that comes a few rows at a time."""
    if not isinstance(destination, str | os.PathLike):
        _append(destination, parts, ",")
        return
    with naming(Path(destination)) as path:
        _append(path, parts, "\t" if ".tsv" in path.suffixes else ",")


def _append(target: Path | TextIO, parts: Iterable[pd.DataFrame], separator: str) -> None:
    for at, table in enumerate(parts):
        safe = table.set_axis(range(table.shape[1]), axis=1)
        for column in safe.select_dtypes(exclude=["number", "bool"]):
            safe[column] = safe[column].astype(object).map(as_cell)
        header = at == 0 and [as_cell(str(name)) for name in table.columns]
        mode = "a" if at else "w"
        safe.to_csv(
            target, sep=separator, header=header, index=False, lineterminator="\n", mode=mode
        )


def write_text(path: Path, text: str) -> None:
    with naming(path):
        path.write_text(text, encoding="utf-8")


def write_sparse(path: Path, matrix: Matrix) -> None:
    with naming(path):
        sparse.save_npz(path, matrix)


def write_array(path: PathLike, n_rows: int, parts: Iterable[Matrix]) -> None:
    """Write a .npy file whose rows come a few at a time."""
    with naming(Path(path)) as file, file.open("wb") as stream:
        for at, part in enumerate(parts):
            values = np.ascontiguousarray(part if isinstance(part, np.ndarray) else dense(part))
            if at == 0:
                dtype, header = values.dtype, npy.header_data_from_array_1_0(values)
                npy.write_array_header_1_0(stream, header | {"shape": (n_rows, values.shape[1])})
            stream.write(values.astype(dtype, copy=False).data)


def write_coordinates(
    folder: PathLike,
    Y: Matrix,
    dataset: Dataset,
    names: Sequence[str] | None = None,
    results: Mapping[str, Array] | None = None,
) -> Path:
    """Write reduced.csv, or reduced.npy for array input, and return its path.

    The table has the sample names, the label or target if any, ``results``, and ``names`` or
    dim1, dim2, ….
    """
    slabs = each_slab(lambda values, rows, _: (values, rows), Y, by_columns=False)
    path = Path(folder) / ("reduced.npy" if dataset.from_array else "reduced.csv")
    if dataset.from_array:
        write_array(path, Y.shape[0], (values for values, _ in slabs))
        return path

    def table(values: Matrix, rows: slice) -> pd.DataFrame:
        own = {name: column[rows] for name, column in (results or {}).items()}
        return sample_table(dataset, rows, own, values, names)

    write_tables(path, starmap(table, slabs))
    return path


def numbered_predictions(values: Array) -> dict[str, Array]:
    """Name the columns of (samples, targets) predictions."""
    numbers = [""] if values.shape[1] == 1 else range(1, values.shape[1] + 1)
    return {f"prediction{n}": own for n, own in zip(numbers, values.T, strict=True)}


def sample_table(
    dataset: Dataset,
    rows: slice | Array,
    results: dict[str, Array],
    Y: Matrix | None,
    names: Sequence[str] | None,
) -> pd.DataFrame:
    """Return some rows: each sample's name and any label or target, ``results`` and ``Y``."""
    known = dataset.outcomes
    headings = ["sample", *known, *results]
    columns = [
        dataset.samples.index[rows].to_flat_index().map(str),
        *(y[rows] for y in known.values()),
        *results.values(),
    ]
    parts = [pd.DataFrame(dict(enumerate(columns)))]
    if Y is not None:
        parts.append(pd.DataFrame(dense(Y)))
        headings += [f"dim{axis + 1}" for axis in range(Y.shape[1])] if names is None else names
    return pd.concat(parts, axis=1).set_axis(made_unique(headings), axis=1)
