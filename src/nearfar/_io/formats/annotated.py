"""AnnData, in HDF5 or Zarr. Only the matrix that is asked for is read."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nearfar._compute.sources import on_disk
from nearfar._core.errors import import_optional
from nearfar._io.formats.containers import choose_layer, table_from_array
from nearfar._io.source import stays_on_disk
from nearfar._io.table import Axis, Table

ARRAYS, SPARSE = ("array",), ("csr_matrix", "csc_matrix")


def is_annotated(root: Any) -> bool:
    return "obs" in root and "var" in root


def has_current_layout(root: Any) -> bool:
    """Files of anndata 0.7 and earlier can only be read whole."""
    return root.attrs.get("encoding-type") == "anndata"


def read_parts(opened: Callable[[], Any], path: Path, layer: str | None) -> Table:
    """Read the current layout; ``opened()`` gives the file's root group, in any process."""
    io, root = import_optional("anndata.io", "formats", "Reading AnnData"), opened()
    places = _by_name(
        {"X": ("X", "var"), "raw": ("raw/X", "raw/var")},
        {name: (f"layers/{name}", "var") for name in sorted(root.get("layers", ()))},
        {name: (f"obsm/{name}", None) for name in sorted(root.get("obsm", ()))},
    )
    kinds = {name: _encoding(root, place) for name, (place, _) in places.items()}
    usable = {name: places[name] for name in places if kinds[name] not in (None, "null")}
    (place, about), notes = choose_layer(usable, path, layer)
    with warnings.catch_warnings(action="ignore"):  # About repeated names.
        matrix = None
        if _encoding(root, place) in (*ARRAYS, *SPARSE):
            matrix = on_disk(partial(_matrix, opened, place), shared=True)
        if matrix is None or not stays_on_disk(matrix, path):
            matrix = io.read_elem(root[place])
        features = io.read_elem(root[about]) if about else None
        table = _table(matrix, io.read_elem(root["obs"]), features, path)
    return replace(table, logged=place == "X" and "uns/log1p" in root).noted(*notes)


def from_whole(data: Any, path: Path, layer: str | None) -> Table:
    own = {
        "X": (data.X, data.var),
        "raw": (None, None) if data.raw is None else (data.raw.X, data.raw.var),
    }
    matrices = _by_name(
        {name: found for name, found in own.items() if found[0] is not None},
        {name: (matrix, data.var) for name, matrix in data.layers.items() if name},
        {name: (matrix, None) for name, matrix in data.obsm.items()},
    )
    (matrix, features), notes = choose_layer(matrices, path, layer)
    logged = "log1p" in data.uns and layer in (None, "X")
    return replace(_table(matrix, data.obs, features, path), logged=logged).noted(*notes)


def _by_name(own: dict[str, Any], layers: dict[str, Any], obsm: dict[str, Any]) -> dict[str, Any]:
    """A layer keeps its name; what shares it is ".raw" or "obsm/NAME"."""
    named = {f".{name}" if name in layers else name: item for name, item in own.items()} | layers
    return named | {f"obsm/{name}" if name in named else name: item for name, item in obsm.items()}


def _table(matrix: Any, obs: Any, var: Any, path: Path) -> Table:
    if hasattr(matrix, "iloc"):
        matrix, var = matrix.to_numpy(), matrix[:0].T
    table = table_from_array(matrix, path, "rows")
    columns = table.columns if var is None else Axis.of(var)
    return replace(table, rows=Axis.of(obs), columns=columns, from_array=False, layered=True)


def _encoding(root: Any, place: str) -> str | None:
    return root[place].attrs.get("encoding-type") if place in root else None


def _matrix(opened: Callable[[], Any], place: str) -> Any:
    from anndata.io import sparse_dataset

    item = opened()[place]
    return sparse_dataset(item) if item.attrs["encoding-type"] in SPARSE else item
