"""From a path to a data set: read, turn, label, and leave out what is not a measurement."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import PathLike
from nearfar._core.types import Matrix
from nearfar._io import leftovers
from nearfar._io.dataset import Dataset, default_feature_names, default_sample_names
from nearfar._io.formats import read_table
from nearfar._io.joining import find_join, joined
from nearfar._io.labels import NAME_PREFIX, name_prefixes, take_annotation, take_y
from nearfar._io.names import made_unique, positions
from nearfar._io.options import Options
from nearfar._io.orientation import find_orientation
from nearfar._io.pairwise import as_distances, as_pairwise
from nearfar._io.sheets import read_sheets
from nearfar._io.source import require_room
from nearfar._io.table import Table

#: Sample names such as WT_1 tell the group only in studies small enough to be named by hand.
MOST_NAMED_BY_HAND = 1000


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
    Time and memory are linear in the size of the file.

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
    return read_dataset(Path(path).expanduser(), options)


def read_dataset(path: Path, options: Options) -> Dataset:
    table, pairwise = as_pairwise(read_table(path, options))
    table = _with_samples_in_rows(table, options)
    table, y_names, y = take_y(
        leftovers.without_ignored(table, options, pairwise=bool(pairwise)), options
    )
    annotations, used = {}, list(y_names)
    for name in options.annotations:
        table, stored, annotations[name] = take_annotation(table, name)
        used.append(stored)
    table = leftovers.within_range(table, options.features)
    if table.free_form:
        table = leftovers.without_annotations(table, options)
    table, pairwise = as_distances(table, pairwise, options.similarities)
    _require_numbers(table, path, options)
    table = table.noted(*_unused_notes(table, used, options))
    sample_names, feature_names, notes = _final_names(table, pairwise)
    if feature_names != table.columns.names and table.columns.named:
        _require_same_order(feature_names, table.columns.names, options)
    X = _as_floats(table.values, path)
    notes += _missing_notes(X)
    y_name = ", ".join(name.replace(", ", " ") for name in y_names) or None
    return Dataset(
        X, y, sample_names, feature_names, notes, y_name, annotations, pairwise, table.from_array
    )


def _with_samples_in_rows(table: Table, options: Options) -> Table:
    """Turn the table if need be, and join the sample sheet to it."""
    if table.free_form:
        table = leftovers.without_summaries(table)
    sheets = (
        None if options.labels_from is None else read_sheets(Path(options.labels_from), options)
    )
    join = None if sheets is None else find_join(table, sheets, options)
    way, note = find_orientation(table, options, join.samples_in if join else None)
    table = table.noted(note) if note else table
    if way == "columns":
        table = table.turned()
        if table.free_form:
            listed = join.rows >= 0 if join and join.ids is not None else None
            others = leftovers.gene_annotations(table, listed)
            note = "Left out, as describing the features rather than being samples: {}."
            table = leftovers.leave_out(table.turned(), others, note).turned()
            join = join and replace(join, rows=np.delete(join.rows, others))
    return table if join is None else joined(table, join, options)


def _require_numbers(table: Table, path: Path, options: Options) -> None:
    if not len(table.columns) or not len(table.rows):
        raise InputError(f"{path} has no measurements beside its names and labels.")
    if table.unread is None:
        return
    wrong = table.unread.astype(bool)
    if options.model_features and table.columns.named:
        wrong &= [name in options.model_features for name in table.columns.names]
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{path} has {table.unread[row, column]!r} where a number must be, at sample "
            f"{table.rows.names[row]}, feature {table.columns.names[column]} "
            f"({counted(int(wrong.sum()), 'such cell')} in all). Correct or empty the cell, "
            "leave the feature or sample out with --ignore, or check --decimal."
        )


def _unused_notes(table: Table, used: list[str], options: Options) -> list[str]:
    """Say which annotations were left out, and which could serve as labels."""
    skip = {*used, *(name for asked in options.ignore for name in _annotation_names(table, asked))}
    spare = {name: v for name, v in table.rows.annotations.items() if name not in skip}
    of_features = [name for name in table.columns.annotations if name not in skip]
    notes = []
    if table.free_form and (spare or of_features):
        shown = (f"column {name}" if name.isdigit() else name for name in [*spare, *of_features])
        notes.append(f"Left out, as annotations: {examples(shown, 10)}.")
    if not (options.y_names or table.y_name) and not options.model_features:
        if table.rows.named and len(table.rows) <= MOST_NAMED_BY_HAND:
            spare[f"{NAME_PREFIX} (the sample names without their numbers)"] = name_prefixes(
                table.rows.names
            )
        varied = [name for name, values in spare.items() if 1 < len(set(values)) < len(values)]
        notes += [f"For --label or --target there is: {examples(varied, 12)}."] if varied else []
    return notes


def _annotation_names(table: Table, asked: str) -> list[str]:
    names = [*table.rows.annotations, *table.columns.annotations]
    return [names[at] for at in positions(asked, names)]


def _final_names(
    table: Table, pairwise: str | None
) -> tuple[list[str], list[str], tuple[str, ...]]:
    """Make up the names that are lacking, and number the repeats."""
    notes, final = list(table.notes), []
    axes = (
        ("sample", table.rows, default_sample_names),
        ("feature", table.columns, default_feature_names),
    )
    for noun, axis, default in axes:
        names = axis.names if axis.named else default(len(axis))
        if not all(names):
            notes.append(f"Made up names for {counted(names.count(''), noun)} that had none.")
            names = [name or made for name, made in zip(names, default(len(axis)), strict=True)]
        final.append(made_unique(names))
        if final[-1] != names:
            new = [new for old, new in zip(names, final[-1], strict=True) if old != new]
            repeats = counted(len(new), f"repeated {noun} name")
            notes.append(f"Kept {repeats}, told apart by a number: {examples(new, 3)}.")
    return final[0], final[1], tuple(notes)


def _require_same_order(unique: list[str], written: list[str], options: Options) -> None:
    """Only their order tells features of one name apart, so a model needs it unchanged."""
    known = options.model_features
    repeated = [
        old for old, new in zip(written, unique, strict=True) if old != new and old in known
    ]
    order = [known[name] for name in unique if name in known]
    if repeated and (order != sorted(order) or any(f"{name}.1" not in known for name in repeated)):
        raise InputError(
            f"Some features share a name ({examples(dict.fromkeys(repeated), 3)}) and are not "
            "laid out as in the training data, so it is not known which is which. Give the "
            "features in the order of the training data, or make the names unique in both."
        )


def _as_floats(values: Matrix, path: Path) -> Matrix:
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    if sparse.issparse(values):
        return sparse.csr_array(values, dtype=dtype)
    if values.dtype == dtype and not values.flags.writeable:  # Mapped from disk.
        return values
    require_room(values.size * np.dtype(dtype).itemsize, path)
    return np.ascontiguousarray(values, dtype=dtype)


def _missing_notes(X: Matrix) -> tuple[str, ...]:
    values = X.data if sparse.issparse(X) else X
    if not values.size or np.isfinite([values.min(), values.max()]).all():
        return ()
    missing = counted(int(np.count_nonzero(~np.isfinite(values))), "missing or infinite value")
    return (f"The data has {missing}.",)


def _text(name: object) -> str | None:
    return None if name is None else str(name)


def _texts(names: str | Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))
