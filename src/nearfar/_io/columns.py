"""The roles of a free-form table's columns: row names, annotations or numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense
from nearfar._io.names import made_unique, position, positions
from nearfar._io.options import Options
from nearfar._io.table import Axis, Table, as_texts
from nearfar._io.vocabulary import ANY_ID, GENE_ID, LABEL, SAMPLE_ID, is_id_name, says

#: This many measurements are distinct, whole and rising by chance at most once in 40,000 times.
FEWEST_RISING = 8


@dataclass(frozen=True)
class Columns:
    """All columns of a file. ``texts(j)`` gives one as text, and ``ids(j)`` exactly as written.

    ``numeric`` marks those that mostly hold numbers, and ``empty`` those with no value.
    ``annotations`` are rows of text, and ``unread`` is as in ``Table``.
    """

    names: list[str] | None
    values: Matrix
    numeric: Array
    empty: Array
    texts: Callable[[int], list[str]]
    ids: Callable[[int], list[str]]
    annotations: dict[str, Array] = field(default_factory=dict)
    unread: Array | None = None
    row_names_first: bool = False


def table_from_columns(columns: Columns, options: Options, path: Path) -> Table:
    """Give each column its role. Those that the options ask for become annotations."""
    every = Axis(columns.names) if columns.names else Axis.unnamed(len(columns.numeric))
    blank = columns.empty & np.array([not (every.named and name) for name in every.names])
    asked = {at for name in options.wanted for at in positions(name, every.names)}
    as_y = positions(options.y_name, every.names) if options.y_name is not None else []
    ids, notes = _id_column(columns, every, np.flatnonzero(~blank), as_y, options, path)
    measured = (columns.numeric | columns.empty) & ~blank
    measured[[*asked, *([] if ids is None else [ids])]] = False
    text = [at for at in np.flatnonzero(~measured & ~blank) if at != ids]
    names = made_unique([every.names[at] or f"column {at + 1}" for at in text])
    annotations = {name: as_texts(columns.texts(at)) for name, at in zip(names, text, strict=True)}
    rows = (
        Axis.unnamed(columns.values.shape[0], annotations)
        if ids is None
        else Axis(columns.ids(ids), True, every.names[ids] if every.named else "", annotations)
    )
    kept = np.flatnonzero(measured)
    return Table(
        _take_columns(columns.values, kept),
        rows,
        Axis(every.names, every.named, annotations=columns.annotations).take(kept),
        notes=notes,
        free_form=True,
        unread=None if columns.unread is None else columns.unread[:, kept],
    )


def _id_column(
    columns: Columns, every: Axis, present: Array, as_y: list[int], options: Options, path: Path
) -> tuple[int | None, tuple[str, ...]]:
    """Return the column that names the rows, and a note if that was a guess."""
    if options.ids is not None:
        chosen = position(options.ids, every.names)
        if chosen is None:
            raise InputError(
                f"{path} has no column {options.ids!r} for --ids. It has {examples(every.names)}."
            )
        return chosen, ()
    if columns.row_names_first:
        return 0, ()
    free = [
        at
        for at in present.tolist()
        if at not in as_y and every.names[at] not in options.model_features
    ]
    ends = {*free[:3], *free[-2:]}
    plausible = [at for at in free if at in ends or not (columns.numeric[at] or columns.empty[at])]
    merits = {at: _merit_as_ids(columns, every, at, at == present[0]) for at in plausible}
    best = max(merits, key=merits.__getitem__, default=None)
    if best is not None and merits[best] > (0, 0):
        return best, ()
    if free and free[0] == present[0] and not options.features and _numbers_rows(columns, free[0]):
        name = every.names[free[0]]
        note = f"Took column {name} for row names. If it is a measurement, use --features all."
        return free[0], (note,)
    return None, ()


def _merit_as_ids(columns: Columns, every: Axis, at: int, first: bool) -> tuple[int, float]:
    """Rank a column by what its heading says, and then by its share of distinct values."""
    name = every.names[at] if every.named else "?"
    if columns.empty[at] or (columns.numeric[at] and not is_id_name(name)):
        return 0, 0
    if columns.numeric[at] and not (first or (name and _is_whole(dense(columns.values[:, [at]])))):
        return 0, 0
    texts = columns.ids(at)
    distinct = len(set(texts)) / len(texts)
    if distinct <= 0.5 and not (first and says(GENE_ID, name)):
        return 0, 0
    if says(SAMPLE_ID, name) or says(GENE_ID, name):
        return 4, distinct
    if says(ANY_ID, name):
        return 1 if columns.numeric[at] and not name else 3, distinct
    return (2, first) if (first or distinct == 1) and not says(LABEL, name) else (0, 0)


def _numbers_rows(columns: Columns, at: int) -> bool:
    """Tell whether a first column of numbers, whose heading says nothing, holds ids."""
    ids = dense(columns.values[:, [at]]).ravel()
    if len(ids) < 3 or not _is_whole(ids) or len(set(ids)) < len(ids) or columns.numeric.sum() < 2:
        return False
    steps = np.diff(ids)
    if (steps > 0).all() and (len(ids) >= FEWEST_RISING or (steps == 1).all()):
        return True
    others = dense(columns.values[:FEWEST_RISING])[:, columns.numeric][:, 1:]
    return len(ids) >= FEWEST_RISING and np.mean(others != np.round(others)) > 0.9


def _is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _take_columns(values: Matrix, kept: Array) -> Matrix:
    is_run = len(kept) and kept[-1] - kept[0] == len(kept) - 1
    return values[:, kept[0] : kept[-1] + 1] if is_run else values[:, kept]
