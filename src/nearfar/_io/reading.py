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
from nearfar._core.errors import InputError, examples
from nearfar._core.files import PathLike
from nearfar._data.dataset import Dataset, Roles
from nearfar._data.meaning import with_meaning
from nearfar._io import endpoints, finishing, non_features, orientation, shapes, values
from nearfar._io.formats import read_table
from nearfar._io.formats.annotated import from_whole
from nearfar._io.formats.frames import table_from_frame
from nearfar._io.ids import with_ids
from nearfar._io.joining import find_join, joined
from nearfar._io.labels import take_annotation, take_covariate, take_y
from nearfar._io.options import AbsentError, Options
from nearfar._io.pairwise import as_distances, as_pairwise
from nearfar._io.sheets import read_sheets
from nearfar._io.table import Table, as_names, as_texts
from nearfar._io.where import kept_where


def read(
    path: PathLike | pd.DataFrame | Any,
    *,
    label: str | None = None,
    target: str | Sequence[str] | None = None,
    time: str | None = None,
    event: str | None = None,
    event_value: float | str | Sequence[float | str] = (),
    groups: str | Literal[False] | None = None,
    batch: str | Literal[False] | None = None,
    covariates: str | Sequence[str] = (),
    labels_from: PathLike | None = None,
    where: str | Sequence[str] = (),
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
    missing_value: float | str | Sequence[float | str] = (),
    missing_label: float | str | Sequence[float | str] = (),
    below_limit: str | None = None,
) -> Dataset:
    """Read measurements into a ``Dataset``, whose ``notes`` say what was assumed or left out.

    Time and memory are linear in the size of the file. An array over a quarter of the memory limit
    stays on disk. docs/files.md gives the formats and the rules.

    Parameters
    ----------
    path : a file or folder; or a DataFrame (pandas, Polars or Arrow) or an AnnData
    label, target : the column, row or annotation with the classes, or with a quantity (or several)
    time, event : the same for a time of follow-up, and for whether it ended in the event
    event_value : what marks the event in that column, where this is not plain
    groups, batch, covariates : the same for those roles; ``groups=False`` makes rows independent
    labels_from : a sample sheet, in which all of the above are looked for too
    where : conditions that the samples to keep must meet, such as "Class in GC,HE" or "age > 50"
    annotations : further columns that are no features, to return as text
    samples_in : "rows" or "columns"
    ids, ignore : the column (for an array, a file) of row names; features or samples to leave out
    features : "FIRST:LAST" or "all", the columns that are measurements
    sheet, layer : which of a file's tables to read
    header, decimal, encoding : override what is found in text; ``decimal`` is "." or ","
    similarities : whether to turn a table of similarities into distances
    missing_value, missing_label : codes for a gap among the measurements, and in the outcome
    below_limit : "half", "limit", "zero" or "missing": the value of cells such as "<0.01" and "BDL"

    Examples
    --------
    >>> table = pd.DataFrame({"kind": ["sick", "well"], "TP53": [1.5, 2], "MYC": [3, 4.5]})
    >>> data = read(table, label="kind")
    >>> data.X.tolist(), data.y.tolist(), data.feature_names
    ([[1.5, 3.0], [2.0, 4.5]], ['sick', 'well'], ['TP53', 'MYC'])
    """
    given = dict(locals())
    return read_dataset(given.pop("path"), Options(**given))


def read_dataset(source: Any, options: Options) -> Dataset:
    table, path = _table(source, options)
    table, pairwise = as_pairwise(table)
    in_file = table.columns.names if table.free_form and table.columns.named else []
    if values.feature_range(options.features, in_file):  # It may be a range of samples.
        table = values.within_range(table, options.features)
        options = replace(options, features="all")
    table = _with_samples_in_rows(table, path, options)
    if options.ids is not None and not table.free_form:
        table = with_ids(table, options.ids, path)
    table, options = kept_where(table, options, pairwise=bool(pairwise))
    table = values.without_ignored(table, options, pairwise=bool(pairwise))
    table, known = take_y(table, options)
    y_names, stored = tuple(known), {}
    for name in options.others:
        if name in options.covariates:
            table, stored[name], texts = take_covariate(table, name, options)
            if stored[name] in y_names:
                raise InputError(f"{name} is the outcome, so it cannot be a covariate too.")
        else:
            table, stored[name], texts = take_annotation(table, name)
        known.setdefault(stored[name], texts)
    table = values.within_range(table, options.features)
    table = values.with_gaps(values.with_limits(table, options), options)
    judged = table.free_form and options.features is None and not options.model_features
    if judged:
        for name in y_names if table.columns.named else ():
            recoded = non_features.recodings(table.values, table.columns.names, name, known[name])
            table = table.set_aside(recoded, non_features.RECODED)
        table = non_features.among_features(table, options.n_filled)
    table, pairwise = as_distances(table, pairwise, options)
    table = table.noted(*finishing.unused_notes(table, list(known), options))
    table = table.meaning_also(layer=table.meaning.layer or options.layer, sheet=options.sheet)
    data = with_meaning(finishing.as_dataset(table, path, options), table.meaning)

    roles = Roles(
        groups=options.groups and stored[options.groups],
        batch=options.batch and stored[options.batch],
        covariates=tuple(dict.fromkeys(stored[name] for name in options.covariates)),
    )
    if options.time is not None:
        roles = roles.with_outcome(time=y_names[0], event=y_names[1])
    elif y_names and known[y_names[0]].dtype.kind == "f":
        roles = roles.with_outcome(targets=y_names)
    elif y_names:
        roles = roles.with_outcome(label=y_names[0])
    exact = (*y_names, roles.groups, roles.batch)  # "007" and "7" are different patients.
    data = data.with_columns({name: known[name] for name in exact if name})
    asked = {name: as_texts(known[stored[name]]) for name in options.annotations}
    data = replace(data, roles=roles, annotations=asked, pairwise=pairwise)
    if not options.model_features:
        endpoints.require_uncensored(data, options.ignore)
    if judged and (found := endpoints.endpoints(data)):
        names = examples((data.feature_names[at] for at in found), 20)
        note = f"Left out, as other times or events: {names}. To keep them: --features all."
        data = replace(endpoints.without_features(data, found), notes=(*data.notes, note))
    return data


def _table(source: Any, options: Options) -> tuple[Table, Path]:
    """Return the table, and what to call it in messages."""
    called = Path(f"The {type(source).__name__}")
    if is_anndata(source):
        return from_whole(source, called, options.layer), called
    if (frame := as_frame(source)) is not None:
        return table_from_frame(frame.infer_objects(), called, options), called
    return read_table(_path(source), options), _path(source)


def _with_samples_in_rows(table: Table, path: Path, options: Options) -> Table:
    """Turn the table if need be, and join the sample sheet to it."""
    sheets = [] if options.labels_from is None else read_sheets(_path(options.labels_from), options)
    if table.free_form:
        table = orientation.named_by_axis(shapes.with_vectors_of_text(table), options)
    if table.free_form and options.features is None:
        shapes.require_wide(table, options)
        cells = [name for sheet in sheets for column in sheet.columns for name in as_names(column)]
        table = shapes.with_one_block(table, options, cells)
    if table.free_form:
        table = non_features.without_summaries(table, options)
    if options.layer is not None and not table.layered:
        raise AbsentError(
            f"{path} holds one matrix, so it has no layers.", remedy="Leave out --layer."
        )
    join = find_join(table, sheets, options) if sheets else None
    way, notes = orientation.find_orientation(table, options, join.samples_in if join else None)
    table = table.noted(*notes)
    if way == "columns" and table.free_form:
        listed = join.rows >= 0 if join and join.ids is not None else None
        others = non_features.among_samples(table, listed, options)
        named = orientation.named_by_axis(table, options, turned=True) if 0 in others else table
        gone = len(table.columns) - len(named.columns)
        note = "Left out, as describing the features rather than being samples: {}."
        table = named.set_aside([at - gone for at in others[gone:]], note)
        table = table if options.model_features else non_features.without_flagged(table)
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
