"""From a path to a data set: read, turn, label, and leave out what is not a measurement."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearfar._core.errors import InputError
from nearfar._core.files import PathLike
from nearfar._io import finishing, leftovers
from nearfar._io.dataset import Dataset, default_feature_names, default_sample_names
from nearfar._io.formats import read_table
from nearfar._io.joining import find_join, joined
from nearfar._io.labels import take_annotation, take_y
from nearfar._io.options import Options
from nearfar._io.orientation import find_orientation
from nearfar._io.pairwise import as_distances, as_pairwise
from nearfar._io.sheets import read_sheets
from nearfar._io.table import Table


def read(
    path: PathLike,
    *,
    label: str | None = None,
    target: str | Sequence[str] | None = None,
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
    """Read a file or folder of measurements, with one sample a row. See docs/files.md.

    Returns ``X`` of shape (samples, features), sparse if the file is, with ``y``,
    ``sample_names``, ``feature_names``, and ``notes`` on all that was assumed or left out.
    Time and memory are linear in the size of the file. An array over a quarter of the memory limit
    stays on disk; see docs/scale.md.

    ``label`` (classes) or ``target`` (a quantity) names a column, row or annotation, in the file
    or in the sample sheet ``labels_from``; ``annotations`` names further ones to return. A list of
    targets gives ``y`` a column for each.
    ``samples_in`` is "rows" or "columns". ``ids`` is the column that names the rows, ``ignore``
    lists features or samples to leave out, and ``features`` is "FIRST:LAST" or "all". ``sheet``
    and ``layer`` choose among a file's tables. ``header``, ``decimal`` ("." or ",") and
    ``encoding`` override what is found in text. ``similarities`` turns them into distances.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder) / "genes.csv"
    ...     _ = path.write_text("gene;a;b\\nkind;sick;well\\nTP53;1,5;2\\nMYC;3;4\\n")
    ...     data = read(path, label="kind")
    >>> data.X.tolist(), data.y.tolist(), data.feature_names
    ([[1.5, 3.0], [2.0, 4.0]], ['sick', 'well'], ['TP53', 'MYC'])
    """
    options = Options(
        label=_text(label),
        target=_texts(target),
        labels_from=labels_from,
        annotations=_texts(annotations),
        samples_in=samples_in,
        ids=_text(ids),
        ignore=_texts(ignore),
        features=features,
        sheet=_text(sheet),
        layer=layer,
        header=header,
        decimal=decimal,
        encoding=encoding,
        similarities=similarities,
    )
    return read_dataset(_path(path), options)


def read_dataset(path: Path, options: Options) -> Dataset:
    table, pairwise = as_pairwise(read_table(path, options))
    table = _with_samples_in_rows(table, options)
    table = leftovers.without_ignored(table, options, pairwise=bool(pairwise))
    table, y_names, y = take_y(table, options)
    annotations, used = {}, list(y_names)
    for name in options.annotations:
        table, stored, annotations[name] = take_annotation(table, name)
        used.append(stored)
    table = leftovers.within_range(table, options.features)
    if table.free_form:
        table = leftovers.without_annotations(table, options)
    table, pairwise = as_distances(table, pairwise, options.similarities)
    table = table.noted(*finishing.unused_notes(table, used, options))
    y_name = ", ".join(name.replace(", ", " ") for name in y_names) or None
    dataset = _measurements(table, path, options)
    return replace(dataset, y=y, y_name=y_name, annotations=annotations, pairwise=pairwise)


def _with_samples_in_rows(table: Table, options: Options) -> Table:
    """Turn the table if need be, and join the sample sheet to it."""
    if table.free_form:
        table = leftovers.without_summaries(table)
    join = None
    if options.labels_from is not None:
        join = find_join(table, read_sheets(_path(options.labels_from), options), options)
    way, note = find_orientation(table, options, join.samples_in if join else None)
    table = table.noted(note) if note else table
    if way == "columns" and table.free_form:
        listed = join.rows >= 0 if join and join.ids is not None else None
        others = leftovers.gene_annotations(table.turned(), listed)
        note = "Left out, as describing the features rather than being samples: {}."
        table = leftovers.leave_out(table, others, note)
        join = join and replace(join, rows=np.delete(join.rows, others))
    table = table.turned() if way == "columns" else table
    return table if join is None else joined(table, join, options)


def _measurements(table: Table, path: Path, options: Options) -> Dataset:
    finishing.require_numbers(table, path, options)
    rows, columns = table.rows, table.columns
    samples, on_samples = finishing.final_names(rows, default_sample_names(len(rows)), "sample")
    features, on_features = finishing.final_names(
        columns, default_feature_names(len(columns)), "feature"
    )
    if on_features:
        finishing.require_same_order(features, columns.names, options)
    X = finishing.as_floats(table.values, path)
    notes = (*table.notes, *on_samples, *on_features, *finishing.storage_notes(X))
    return Dataset(X, None, samples, features, notes, from_array=table.from_array)


def _path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"read takes the path of a file; got a {type(path).__name__}. Arrays, DataFrames and "
            "AnnData go straight into nearfar's other functions."
        )
    return Path(path).expanduser()


def _text(name: object) -> str | None:
    return None if name is None else str(name)


def _texts(names: str | Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))
