"""HDF5 and Zarr, with the layouts that AnnData, Cell Ranger and pandas give them."""

import math
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from nearfar._core.errors import InputError, examples, import_optional
from nearfar._io.formats import annotated
from nearfar._io.formats.containers import checked, choose_layer, table_from_arrays
from nearfar._io.formats.frames import table_from_frame
from nearfar._io.formats.market import only_gene_expression
from nearfar._io.options import Options
from nearfar._io.source import PACKED, binary_source, require_room
from nearfar._io.table import Axis, Table, as_names


def read_hdf5(path: Path, options: Options) -> Table:
    with open_hdf5(path) as file:
        if annotated.is_annotated(file):
            return read_h5ad(path, options)
        groups = {name: item for name, item in file.items() if hasattr(item, "keys")}
        cells = {name: g for name, g in groups.items() if {"barcodes", "indptr"} <= set(g)}
        frames = {name: g for name, g in groups.items() if "pandas_type" in g.attrs}
        if not cells and not frames:
            opened = partial(_hdf5_item, path.absolute())
            return table_from_arrays(datasets(file), path, options, opened)
        group, notes = choose_layer(cells or frames, path, options.layer)
        _require_room_for(group, path)
        table = _cell_ranger(group) if cells else _pandas_frame(group, path, options)
        return replace(table, layered=True).noted(*notes)


def read_h5ad(path: Path, options: Options) -> Table:
    anndata = import_optional("anndata", "formats", "Reading h5ad")
    with open_hdf5(path) as file:
        if annotated.has_current_layout(file) and path.suffix.lower() not in PACKED:
            return annotated.read_parts(partial(open_hdf5, path.absolute()), path, options.layer)
        _require_room_for(file, path)
    with warnings.catch_warnings(action="ignore"):  # About older layouts and repeated names.
        return annotated.from_whole(anndata.read_h5ad(binary_source(path)), path, options.layer)


def read_zarr(path: Path, options: Options) -> Table:
    opened = partial(_zarr_item, path.absolute())
    with warnings.catch_warnings(action="ignore"):
        root = opened()
        if hasattr(root, "shape"):
            return table_from_arrays({path.name: root}, path, options, opened)
        if annotated.is_annotated(root) and annotated.has_current_layout(root):
            return annotated.read_parts(opened, path, options.layer)
        members = root.members(max_depth=None)
        arrays = dict(sorted((name, item) for name, item in members if hasattr(item, "shape")))
        if any(
            {"scale_factor", "_FillValue", "_ARRAY_DIMENSIONS"} & {*a.attrs}
            for a in arrays.values()
        ):
            opened = partial(_decoded_item, path.absolute())
            arrays = {name: opened(name) for name in arrays}
        if not annotated.is_annotated(root):
            return table_from_arrays(arrays, path, options, opened)
        require_room(sum(map(_size, arrays.values())), path)
        anndata = import_optional("anndata", "formats", "Reading AnnData")
        return annotated.from_whole(anndata.read_zarr(root), path, options.layer)


def open_hdf5(path: Path) -> Any:
    return import_optional("h5py", "formats", "Reading HDF5").File(binary_source(path), "r")


def datasets(group: Any) -> dict[str, Any]:
    """Return every array under an HDF5 group by its path, unloaded."""
    names: list[str] = []
    group.visit(names.append)
    return {name: group[name] for name in names if getattr(group[name], "shape", None) is not None}


def _hdf5_item(path: Path, name: str) -> Any:
    return open_hdf5(path)[name]


def _zarr_item(path: Path, name: str = "") -> Any:
    zarr = import_optional("zarr", "formats", "Reading Zarr")
    store = zarr.storage.LocalStore(path) if path.is_dir() else zarr.storage.ZipStore(path)
    root = zarr.open(store, mode="r")
    return root[name] if name and isinstance(root, zarr.Group) else root


def _decoded_item(path: Path, name: str) -> Any:
    """xarray packs values by a scale, and marks gaps by a code."""
    import xarray

    group, _, own = name.rpartition("/")
    return xarray.open_zarr(path, group or None, chunks=None, consolidated=False)[own].variable


def _cell_ranger(group: Any) -> Table:
    """Version 3 and later have a group "features"; version 2 has "gene_names"."""
    parts = tuple(group[name][...] for name in ("data", "indices", "indptr"))
    counts = checked(sparse.csc_array(parts, shape=tuple(map(int, group["shape"]))))
    genes = as_names(group["features/name" if "features" in group else "gene_names"][...])
    table = Table(counts, Axis(genes), Axis(as_names(group["barcodes"][...])), "columns")
    if "features/feature_type" not in group:
        return table
    return only_gene_expression(table, as_names(group["features/feature_type"][...]))


def _pandas_frame(group: Any, path: Path, options: Options) -> Table:
    """Read pandas' fixed layout without PyTables, which would unpickle the text columns."""
    if "axis0" not in group or "axis1" not in group:
        raise InputError(f"{path} is a pandas table, not an array. Save it with to_parquet.")
    blocks, pickled = [], []
    for block in range(group.attrs["nblocks"]):
        names, values = as_names(group[f"block{block}_items"][...]), group[f"block{block}_values"]
        if values.ndim == 2 and values.dtype.kind in "fiub":
            blocks.append(pd.DataFrame(values[...], as_names(group["axis1"][...]), names))
        else:
            pickled += names
    order = [name for name in as_names(group["axis0"][...]) if name not in pickled]
    table = table_from_frame(pd.concat(blocks, axis=1)[order], path, options)
    note = f"Skipped {examples(pickled)}, which pandas pickled. To use them, save as Parquet."
    return table.noted(note) if pickled else table


def _require_room_for(group: Any, path: Path) -> None:
    require_room(sum(map(_size, datasets(group).values())), path)


def _size(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize
