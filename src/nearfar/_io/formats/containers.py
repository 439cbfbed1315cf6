"""A set of named arrays, as npz, HDF5, Zarr and MATLAB files hold: which is the matrix?"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._compute.sources import on_disk
from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array, Matrix
from nearfar._io.names import LEAST_DISTINCT, position
from nearfar._io.options import AbsentError, Options
from nearfar._io.source import require_room, require_shape, stays_on_disk
from nearfar._io.table import Axis, Table, as_names, as_texts
from nearfar._io.text.numbers import FEWEST_ELEMENTS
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
    if isinstance(array, np.ndarray):
        return _table(array.reshape(len(array), -1), array.shape, samples_in)
    require_shape(array.shape, path)
    array = checked(array) if hasattr(array, "indptr") else array
    values = sparse.csr_array(array) if sparse.issparse(array) else array
    return _table(values, array.shape, samples_in)


def checked(matrix: Any) -> Any:
    """SciPy trusts the positions in a sparse matrix, and a wrong one would crash it."""
    matrix.check_format(full_check=True)
    return matrix


def table_on_disk(opened: Callable[[], Any], path: Path) -> Table | None:
    """Make a table of the array that ``opened()`` gives in any process, if it is to stay there."""
    array = opened()
    if array.dtype.kind not in "fiub" or len(array.shape) < 2 or not math.prod(array.shape):
        return None
    values = on_disk(opened, shared=True)
    return _table(values, array.shape, None) if stays_on_disk(values, path) else None


def _table(values: Matrix, shape: tuple[int, ...], samples_in: str | None) -> Table:
    notes = []
    if len(shape) > 2:
        size = " × ".join(map(str, shape[1:]))
        notes, samples_in = [f"Each sample, of {size} values, was flattened to one row."], "rows"
    rows, columns = map(Axis.unnamed, values.shape)
    return Table(values, rows, columns, samples_in, notes=tuple(notes), from_array=True)


def table_from_arrays(
    arrays: Mapping[str, Any],
    path: Path,
    options: Options,
    opened: Callable[[str], Any] | None = None,
) -> Table:
    """Take one array as the matrix, and the vectors that fit it as its names and annotations.

    The arrays may be lazy: only those that are used are loaded. Given ``opened``, which finds one
    again by its name, a large matrix stays on disk.
    """
    name, notes = choose_matrix(arrays, path, options.layer)
    if {"scale_factor", "add_offset"} & {*getattr(arrays[name], "attrs", ())}:
        raise InputError(f"{path} holds {name} packed by a scale. Save it with xarray's to_zarr.")
    on_its_disk = table_on_disk(partial(opened, name), path) if opened else None
    table = on_its_disk or table_from_array(_loaded(arrays[name], path), path)
    return with_vectors(table, arrays, name, path).noted(*notes)


def with_vectors(table: Table, arrays: Mapping[str, Any], name: str, path: Path) -> Table:
    """Add the vectors that fit the matrix ``name``; y_train fits x_test, but belongs to x_train."""
    parts = {
        other: {*re.findall(r"train|test|val|[xy]|[a-z]+|\d+", other.lower())} for other in arrays
    }
    apart = [parts[other] - parts[name] for other in arrays if not _is_vector(arrays[other])]
    foreign = {word for own in apart if len(own) == 1 and len(parts[name]) > 1 for word in own}
    vectors = {
        other: _loaded(array, path).ravel()
        for other, array in arrays.items()
        if other != name and _is_vector(array) and math.prod(array.shape) in table.values.shape
        if not parts[other] & foreign
    }
    for vector_name, values in _by_short_name(vectors).items():
        table = _with_vector(table, vector_name, as_texts(values))
    known = [*table.rows.annotations, *table.columns.annotations]
    labels = [label for label in known if says(Y, label) and label in _by_short_name(vectors)]
    return replace(
        table,
        layered=True,
        y_name=labels[0] if len(labels) == 1 else None,
        from_array=not (table.rows.named or table.columns.named),
    )


def choose_layer(items: dict[str, Any], path: Path, layer: str | None) -> tuple[Any, list[str]]:
    names = list(items)
    at = 0 if layer is None else position(layer.strip("/"), names)
    if not names:
        raise InputError(f"{path} holds annotations but no matrix.")
    if at is None:
        raise AbsentError(f"{path} has no layer {layer!r}. It has {examples(names, 10)}.")
    note = f"Read {names[0]}. For another matrix, use --layer: {examples(names[1:], 10)}."
    return items[names[at]], [note] if layer is None and len(names) > 1 else []


def choose_matrix(
    arrays: Mapping[str, Any], path: Path, layer: str | None
) -> tuple[str, list[str]]:
    """Return the name of the matrix, and a note on others that could have been meant."""
    numeric = [name for name, array in arrays.items() if array.shape and array.dtype.kind in "fiub"]
    matrices = [name for name in numeric if not _is_vector(arrays[name])] or numeric
    if not matrices:
        raise InputError(f"{path} holds no array of numbers. It has: {examples(arrays) or 'none'}.")
    if layer is not None:
        at = position(layer.strip("/"), numeric)
        at = position(layer, map(_last_part, numeric)) if at is None else at
        if at is None:
            raise AbsentError(f"{path} has no array {layer!r}. It has {examples(matrices, 10)}.")
        return numeric[at], []
    name = max(matrices, key=lambda n: (says(MATRIX, _last_part(n)), math.prod(arrays[n].shape)))
    others, (n_rows, *_) = [other for other in matrices if other != name], arrays[name].shape
    if {"train", "neighbors"} <= {*arrays} and name != "train":
        raise InputError(f"{path} holds sets of varying size. Save them with scipy's save_npz.")
    # Token ids and images outweigh the embeddings that were made from them.
    floats = [n for n in others if arrays[n].dtype.kind == "f" and arrays[n].shape[0] == n_rows]
    rivals = [n for n in floats if arrays[n].shape[-1] >= FEWEST_ELEMENTS]
    if rivals and arrays[name].dtype.kind != "f" and not says(MATRIX, _last_part(name)):
        raise InputError(f"Choose the array of {path} with --layer: {examples([*rivals, name])}.")
    note = f"Read the array {name}. For another, use --layer: {examples(others, 10)}."
    return name, [note] * bool(others)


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
