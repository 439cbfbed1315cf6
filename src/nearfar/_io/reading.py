"""From a path to a data set: read, turn, label, and leave out what is not a measurement."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from nearfar._compute.sources import is_anndata
from nearfar._compute.validation import as_frame
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike
from nearfar._data.dataset import Dataset, Roles
from nearfar._io import finishing, non_features
from nearfar._io.formats import read_table
from nearfar._io.formats.annotated import from_whole
from nearfar._io.formats.frames import table_from_frame
from nearfar._io.joining import find_join, joined
from nearfar._io.labels import take_annotation, take_y
from nearfar._io.options import Options
from nearfar._io.orientation import find_orientation
from nearfar._io.pairwise import as_distances, as_pairwise
from nearfar._io.sheets import read_sheets
from nearfar._io.table import Table, as_texts


def read(
    path: PathLike | pd.DataFrame | Any,
    *,
    label: str | None = None,
    target: str | Sequence[str] | None = None,
    groups: str | Literal[False] | None = None,
    batch: str | Literal[False] | None = None,
    covariates: str | Sequence[str] = (),
    labels_from: PathLike | None = None,
    annotations: Sequence[str] = (),
    samples_in: str | None = None,
    ids: str | None = None,
    ignore: Sequence[str] = (),
    features: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    similarities: bool = False,
) -> Dataset:
    """Read measurements into a ``Dataset``, whose ``notes`` say what was assumed or left out.

    Time and memory are linear in the size of the file. An array over a quarter of the memory limit
    stays on disk. docs/files.md gives the formats and the rules.

    Parameters
    ----------
    path : a file or folder; or a DataFrame (pandas, Polars or Arrow) or an AnnData
    label, target : the column, row or annotation with the classes, or with a quantity (or several)
    groups, batch, covariates : the same for those roles; ``groups=False`` makes rows independent
    labels_from : a sample sheet, in which all of the above are looked for too
    annotations : further columns that are no features, to return as text
    samples_in : "rows" or "columns"
    ids, ignore : the column that names the rows; features or samples to leave out
    features : "FIRST:LAST" or "all", the columns that are measurements
    sheet, layer : which of a file's tables to read
    header, decimal, encoding : override what is found in text; ``decimal`` is "." or ","
    similarities : whether to turn a table of similarities into distances

    Examples
    --------
    >>> table = pd.DataFrame({"kind": ["sick", "well"], "TP53": [1.5, 2], "MYC": [3, 4.5]})
    >>> data = read(table, label="kind")
    >>> data.X.tolist(), data.y.tolist(), data.feature_names
    ([[1.5, 3.0], [2.0, 4.5]], ['sick', 'well'], ['TP53', 'MYC'])
    """
    given = dict(locals())
    for name in ("label", "groups", "batch", "ids", "sheet"):  # A column may go by its number.
        given[name] = _text(given[name])
    for name in ("target", "covariates", "annotations", "ignore"):
        given[name] = _texts(given[name])
    return read_dataset(given.pop("path"), Options(**given))


def read_dataset(source: Any, options: Options) -> Dataset:
    table, path = _table(source, options)
    table, pairwise = as_pairwise(table)
    table = _with_samples_in_rows(table, options)
    table = non_features.without_ignored(table, options, pairwise=bool(pairwise))
    table, known = take_y(table, options)
    y_names, stored = tuple(known), {}
    for name in options.others:
        table, stored[name], texts = take_annotation(table, name)
        known.setdefault(stored[name], texts)
    table = non_features.within_range(table, options.features)
    if table.free_form:
        table = non_features.without_annotations(table, options)
    table, pairwise = as_distances(table, pairwise, options.similarities)
    table = table.noted(*finishing.unused_notes(table, list(known), options))
    data = finishing.as_dataset(table, path, options)

    numeric = bool(y_names) and known[y_names[0]].dtype.kind == "f"
    roles = Roles(
        label=y_names[0] if y_names and not numeric else None,
        targets=y_names if numeric else (),
        groups=options.groups and stored[options.groups],
        batch=options.batch and stored[options.batch],
        covariates=tuple(stored[name] for name in options.covariates),
    )
    exact = (*y_names, roles.groups, roles.batch)  # "007" and "7" are different patients.
    data = data.with_columns({name: known[name] for name in exact if name})
    asked = {name: as_texts(known[stored[name]]) for name in options.annotations}
    return replace(data, roles=roles, annotations=asked, pairwise=pairwise)


def _table(source: Any, options: Options) -> tuple[Table, Path]:
    """Return the table, and what to call it in messages."""
    called = Path(f"The {type(source).__name__}")
    if is_anndata(source):
        return from_whole(source, called, options.layer), called
    if (frame := as_frame(source)) is not None:
        return table_from_frame(frame.infer_objects(), called, options), called
    return read_table(_path(source), options), _path(source)


def _with_samples_in_rows(table: Table, options: Options) -> Table:
    """Turn the table if need be, and join the sample sheet to it."""
    if table.free_form:
        table = non_features.without_summaries(table)
    join = None
    if options.labels_from is not None:
        join = find_join(table, read_sheets(_path(options.labels_from), options), options)
    way, note = find_orientation(table, options, join.samples_in if join else None)
    table = table.noted(note) if note else table
    if way == "columns" and table.free_form:
        listed = join.rows >= 0 if join and join.ids is not None else None
        others = non_features.gene_annotations(table.turned(), listed)
        note = "Left out, as describing the features rather than being samples: {}."
        table = non_features.leave_out(table, others, note)
        join = join and replace(join, rows=np.delete(join.rows, others))
    table = table.turned() if way == "columns" else table
    return table if join is None else joined(table, join, options)


def _path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"read takes the path of a file, a DataFrame or an AnnData; got a "
            f"{type(path).__name__}. Arrays go straight into nearfar's other functions."
        )
    return Path(path).expanduser()


def _text(name: object) -> object:
    return name if name is None or name is False else str(name)


def _texts(names: str | Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))
