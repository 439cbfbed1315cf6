"""R's .rds and .RData: matrices, data frames, lists of them, and Bioconductor's containers."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._core.errors import InputError
from nearfar._io.formats import containers
from nearfar._io.formats.frames import table_from_frame
from nearfar._io.options import Options
from nearfar._io.source import read_bytes
from nearfar._io.table import Axis, Table, as_names


def read_r(path: Path, options: Options) -> Table:
    with np.errstate(invalid="ignore"):  # R's NA is a NaN that warns until it is computed with.
        table = _table(path, options)
        return replace(table, values=table.values * 1)


def _table(path: Path, options: Options) -> Table:
    objects = _objects(path)
    for one in objects.values():
        if hasattr(one, "assayData") or hasattr(one, "assays"):
            return _experiment(one, path, options)
    arrays = {name: array for name, one in objects.items() if (array := _array(one)) is not None}
    name, notes = containers.choose_matrix(arrays, path, options.layer)
    frames = {title: one for title, one in objects.items() if isinstance(one, pd.DataFrame)}
    table = (
        table_from_frame(frames.pop(name), path, options)
        if name in frames
        else _matrix(objects[name], path)
    )
    for title, frame in frames.items():  # As the samples of edgeR's DGEList.
        names = as_names(frame.index)
        if (
            names in (table.rows.names, table.columns.names)
            or names == Axis.unnamed(len(frame)).names
        ):
            arrays |= {f"{title}/{k}": column.to_numpy(object) for k, column in frame.items()}
    arrays = {title: array for title, array in arrays.items() if title not in frames}
    return containers.with_vectors(table, arrays, name, path).noted(*notes)


def _objects(path: Path) -> dict[str, Any]:
    """Return a file's objects by name, with lists opened out. Nothing in the file is run."""
    from rdata import conversion, parser  # Slow to import.

    class Converter(conversion.SimpleConverter):
        def _convert_next(self, data: Any) -> Any:
            """The library stops at functions and lazy values, and skips unhashed environments."""
            kind = getattr(data, "info", None) and data.info.type.name
            if kind == "ENV" and data.value.frame.info.type.name == "LIST":
                data = data.value.frame
            data = data.value[0] if kind == "PROM" else data
            return None if kind == "CLO" else super()._convert_next(data)

    def frame(columns: Any, attributes: Any) -> pd.DataFrame:
        if len(columns) < len(attributes.get("names", ())):
            raise InputError(f"Columns in {path} share a name. Save it after make.unique(names).")
        # A matrix in one column, as of spectra, becomes a column of vectors.
        columns = {k: [*_array(v)] if np.ndim(v) == 2 else v for k, v in _parts(columns).items()}
        return conversion.dataframe_constructor(columns, attributes)

    def dates(values: Any, attributes: Any) -> Any:
        return pd.to_datetime(values, unit="D" if "Date" in attributes["class"] else "s")

    classes: Any = {name: conversion.DEFAULT_CLASS_MAP[name] for name in ("factor", "ordered")}
    classes |= {"data.frame": frame, "Date": dates, "POSIXct": dates}
    with warnings.catch_warnings(action="ignore"):  # About each class that it does not know.
        whole = Converter(classes).convert(parser.parse_data(read_bytes(path)))
    found: dict[str, Any] = {}
    for name, one in (_parts(whole) or {path.stem: whole}).items():
        found |= _parts(one, f"{name}/") or {name: one}
    return found


def _parts(one: Any, prefix: str = "") -> dict[str, Any]:
    parts = (
        one.items() if isinstance(one, dict) else enumerate(one, 1) if isinstance(one, list) else ()
    )
    return {f"{prefix}{name}": part for name, part in parts}


def _array(one: Any) -> Any:
    if isinstance(one, pd.DataFrame):  # Its size is all that is needed.
        return np.broadcast_to(0.0, one.select_dtypes("number").shape)
    if "dgCMatrix" in getattr(one, "class", ()):
        return containers.checked(sparse.csc_array((one.x, one.i, one.p), shape=tuple(one.Dim)))
    if np.ma.isMaskedArray(one):
        return np.ma.filled(one.astype(float), np.nan)
    return np.asarray(one) if hasattr(one, "dtype") else None


def _matrix(one: Any, path: Path) -> Table:
    table, dense = (
        containers.table_from_array(_array(one), path),
        len(getattr(one, "dims", ())) == 2,
    )
    given = (
        [*map(one.indexes.get, one.dims)]
        if dense
        else _parts(getattr(one, "Dimnames", [None] * 2)).values()
    )
    axes = zip(given, (table.rows, table.columns), strict=True)
    rows, columns = (axis if names is None else Axis(as_names(names)) for names, axis in axes)
    return replace(table, rows=rows, columns=columns, free_form=dense)


def _experiment(one: Any, path: Path, options: Options) -> Table:
    """An ExpressionSet or a SummarizedExperiment has genes in rows, and a table of samples."""
    if hasattr(one, "assayData"):
        own = getattr(one.assayData, "maps", [one.assayData])[0]  # Not its enclosing environment.
        assays = dict(sorted(own.items(), key=lambda item: item[0] != "exprs"))
        about = one.phenoData.data
    else:
        assays, names = _parts(one.assays.data.listData), one.colData.rownames
        known = {k: v for k, v in _parts(one.colData.listData).items() if hasattr(v, "dtype")}
        about = pd.DataFrame(known, None if isinstance(names, str) else names)  # NULL is text.
    matrix, notes = containers.choose_layer(assays, path, options.layer)
    table, genes = _matrix(matrix, path), getattr(one, "NAMES", "")
    rows = table.rows if isinstance(genes, str) else Axis(as_names(genes))
    samples = Axis.of(about) if len(about) else table.columns
    return Table(table.values, rows, samples, "columns", notes=(*notes,), layered=True)
