"""A set of named arrays, as npz, HDF5, Zarr and MATLAB files hold: which is the matrix?"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array
from nearfar._io.names import LEAST_DISTINCT, position
from nearfar._io.options import Options
from nearfar._io.source import require_room
from nearfar._io.table import Axis, Table, as_names, as_texts
from nearfar._io.vocabulary import ANY_ID, GENE_ID, LABEL, SAMPLE_ID, Y, says

MATRIX = re.compile(r"x|data|fea|features|matrix|counts|train|x_train|train_x")
ROW_NAMES = re.compile(r"(.*_)?(row_?names|rows|index|row_id)")
COLUMN_NAMES = re.compile(r"(.*_)?(col(umn)?_?names|columns|col_id)")


def table_from_array(array: Any, path: Path, samples_in: str | None = None) -> Table:
    """Make a table of one array. Images are flattened, and a vector is one feature."""
    if array.dtype.kind not in "fiub":
        raise InputError(f"{path} holds values of type {array.dtype}, where real numbers must be.")
    if not math.prod(array.shape) or not array.shape:
        raise InputError(f"{path} holds no table: its array has shape {array.shape}.")
    notes = []
    if array.ndim > 2:
        size = " × ".join(map(str, array.shape[1:]))
        notes, samples_in = [f"Each sample, of {size} values, was flattened to one row."], "rows"
    values = sparse.csr_array(array) if sparse.issparse(array) else array.reshape(len(array), -1)
    rows, columns = map(Axis.unnamed, values.shape)
    return Table(values, rows, columns, samples_in, notes=tuple(notes), from_array=True)


def table_from_arrays(arrays: Mapping[str, Any], path: Path, options: Options) -> Table:
    """Take one array as the matrix, and the vectors that fit it as its names and annotations.

    The arrays may be lazy: only those that are used are loaded.
    """
    name, others = _choose_matrix(arrays, path, options.layer)
    table = table_from_array(_loaded(arrays[name], path), path)
    vectors = {
        other: _loaded(array, path).ravel()
        for other, array in arrays.items()
        if other != name and _is_vector(array) and math.prod(array.shape) in table.values.shape
    }
    for vector_name, values in _by_short_name(vectors).items():
        table = _with_vector(table, vector_name, as_texts(values))
    known = [*table.rows.annotations, *table.columns.annotations]
    labels = [label for label in known if says(Y, label)]
    note = f"Read the array {name}. For another, use --layer: {examples(others, 10)}."
    return replace(
        table.noted(note) if others else table,
        y_name=labels[0] if len(labels) == 1 else None,
        from_array=not (table.rows.named or table.columns.named),
    )


def _choose_matrix(
    arrays: Mapping[str, Any], path: Path, layer: str | None
) -> tuple[str, list[str]]:
    """Return the name of the matrix, and the others that could have been meant."""
    numeric = [name for name, array in arrays.items() if array.shape and array.dtype.kind in "fiub"]
    matrices = [name for name in numeric if not _is_vector(arrays[name])] or numeric
    if not matrices:
        raise InputError(f"{path} holds no array of numbers. It has: {examples(arrays) or 'none'}.")
    if layer is not None:
        at = position(layer.strip("/"), numeric)
        at = position(layer, map(_last_part, numeric)) if at is None else at
        if at is None:
            raise InputError(f"{path} has no array {layer!r}. It has {examples(matrices, 10)}.")
        return numeric[at], []
    name = max(matrices, key=lambda n: (says(MATRIX, _last_part(n)), math.prod(arrays[n].shape)))
    return name, [other for other in matrices if other != name]


def _with_vector(table: Table, name: str, texts: Array) -> Table:
    """A vector belongs to the axis of its length; in a square matrix, its name decides."""
    short = _last_part(name)
    of_columns = says(GENE_ID, short) or says(COLUMN_NAMES, name)
    fits_rows, fits_columns = (len(texts) == size for size in table.values.shape)
    if not fits_rows or (fits_columns and of_columns):
        return _on_rows(table.turned(), name, texts).turned()
    return _on_rows(table, name, texts)


def _on_rows(table: Table, name: str, texts: Array) -> Table:
    short = _last_part(name)
    names_them = any(says(pattern, short) for pattern in (SAMPLE_ID, GENE_ID, ANY_ID))
    names_them = names_them or says(ROW_NAMES, name) or says(COLUMN_NAMES, name)
    distinct = len(set(texts)) > LEAST_DISTINCT * len(texts)
    if names_them and distinct and not table.rows.named and not says(LABEL, short):
        rows = replace(table.rows, names=as_names(texts), named=True, title=short)
        return replace(table, rows=rows)
    return replace(table, rows=table.rows.annotated(name, texts))


def _by_short_name(vectors: dict[str, Array]) -> dict[str, Array]:
    short = {_last_part(name): values for name, values in vectors.items()}
    return short if len(short) == len(vectors) else vectors


def _is_vector(array: Any) -> bool:
    return bool(array.shape) and math.prod(array.shape) == max(array.shape)


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def _loaded(array: Any, path: Path) -> Any:
    if sparse.issparse(array):
        return array.toarray() if _is_vector(array) else array
    require_room(math.prod(array.shape) * array.dtype.itemsize, path)
    return np.asarray(array[...])
