"""Joining a sample sheet to a table: by name where it has names, and else by position."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.names import match
from nearfar._io.names import LEAST_DISTINCT, positions
from nearfar._io.notes import Confidential
from nearfar._io.options import Options
from nearfar._io.sheets import Sheet
from nearfar._io.table import Axis, Table, as_names
from nearfar._io.text.numbers import is_word
from nearfar._io.vocabulary import INDEX, LABEL, SAMPLE_ID, is_id_name, says
from nearfar._io.where import names_in


@dataclass(frozen=True)
class Join:
    """``rows[i]`` is the sheet's row for sample i, or -1. ``ids`` is the column of names.

    ``samples_in`` is None where the sheet fits the rows and the columns equally.
    """

    sheet: Sheet
    samples_in: str | None
    rows: Array
    ids: int | None = None
    notes: list[str] = field(default_factory=list)
    found: Any = None

    @property
    def matched(self) -> int:
        return int((self.rows >= 0).sum())


def find_join(table: Table, sheets: list[Sheet], options: Options) -> Join:
    """Find the sheet, its column and the table's axis whose names agree best."""
    fixed = options.samples_in or table.samples_in
    axes = {"rows": table.rows, "columns": table.columns}
    axes = {fixed: axes[fixed]} if fixed else axes
    wide = [sheet.turned() for sheet in sheets if len(sheet.columns) > len(sheet) + 1]
    tries = [found for sheet in sheets + wide for found in _candidates(sheet, axes)]
    # Loose matching is slow, and needless where a column has every name as it is.
    exact = [
        (sheet, way, at)
        for sheet, way, at in tries
        if 2 * len(axes[way]) > len(sheet) and {*axes[way].names} <= {*sheet.columns[at]}
    ]
    joins = []
    for sheet, way, at in exact or tries:
        found = match(axes[way].names, as_names(sheet.columns[at]), files=True)
        joins.append(Join(sheet, way, found.at, at, found.notes(), found))
    best = max(filter(_is_plausible, joins), key=_merit, default=None)
    for join in [best] if best else joins:
        join.found.require_clear()
    by_position = (_by_position(sheet, axes) for sheet in sheets)
    if chosen := best or next(filter(None, by_position), None):
        return chosen
    raise _mismatch(sheets[0], axes, max(joins, key=_merit, default=None))


def joined(table: Table, join: Join, options: Options) -> Table:
    """Give the rows of ``table``, which are its samples, the sheet's columns."""
    others = (*options.others, *names_in(options.where))
    known = {
        name: np.append(column, np.array([None]))[join.rows]
        for at, (name, column) in enumerate(join.sheet.by_name().items())
        if at != join.ids or any(positions(asked, [name]) for asked in others)
    }
    notes = _leftover_notes(join, table.rows, options)
    y_name = options.y_names[0] if options.y_names else _only_label(join, known)
    bare = not join.sheet.may_be_data and len(join.sheet.columns) <= 2
    if len(known) == 1 and bare and not positions(y_name, table.rows.annotations):
        known = dict.fromkeys([y_name], *known.values())  # Its one column has no name of its own.
    for name in (y_name, *options.wanted, *names_in(options.where)):
        _require_one_value(join, name)
    own = {name: v for name, v in table.rows.annotations.items() if not positions(name, known)}
    table = replace(table, rows=replace(table.rows, annotations=known | own), y_name=y_name)
    return table.noted(*join.sheet.notes, *notes, *join.notes)


def _only_label(join: Join, known: dict[str, Array]) -> str:
    likely = [name for name in known if len(known) == 1 or not is_id_name(name)]
    likely = likely if len(likely) == 1 else [name for name in likely if says(LABEL, name)]
    if not known:
        raise InputError(f"{join.sheet.path} names the samples, but has no column of labels.")
    if len(likely) != 1:
        raise InputError(
            f"Say with --label or --target which column of {join.sheet.path} to use: "
            f"{examples(known, 12)}."
        )
    return likely[0]


def _candidates(sheet: Sheet, axes: dict[str, Axis]) -> Iterator[tuple[Sheet, str, int]]:
    """Yield each column that could name an axis; its heading may be the first name."""
    for at, (first, column) in enumerate(zip(sheet.header[:500], sheet.columns, strict=False)):
        names = len(set(column)) > LEAST_DISTINCT * len(column) or is_id_name(first)
        for way, axis in axes.items() if names and len(sheet.columns) > 1 else ():
            if axis.named:
                headed = not sheet.may_be_data or is_id_name(first)
                found = (
                    headed or match([first, *as_names(column)], axis.names, files=True).at[0] < 0
                )
                yield sheet if found else sheet.headless(), way, at


def _is_plausible(join: Join) -> bool:
    listed = set(join.sheet.columns[join.ids or 0]) - {None}
    # Row numbers overlap with numbered samples, and with the numbers of unnamed features.
    if _row_numbers(join.sheet, join.ids or 0) is not None:
        within = join.samples_in == "rows" and join.matched == len(join.rows)
        return within or join.matched == len(join.rows) == len(listed)
    return 2 * join.matched > max(min(len(join.rows), len(listed)), min(len(join.rows), 2))


def _row_numbers(sheet: Sheet, at: int) -> Array | None:
    """Return the numbers, from 0, that pandas or R gave a list's lines, perhaps shuffled since."""
    texts = as_names(sheet.columns[at])
    if not says(INDEX, sheet.header[at]) or not all(map(str.isdecimal, texts)):
        return None
    numbers = np.array(texts, dtype=float)
    from_zero = numbers - (numbers.min() == 1)
    return from_zero if np.array_equal(np.sort(from_zero), np.arange(len(texts))) else None


def _merit(join: Join) -> tuple[int, bool, bool]:
    """Numbered samples also match a sheet's row numbers, so its heading breaks a tie."""
    heading = join.sheet.header[join.ids or 0]
    named = bool(heading) and is_id_name(heading)
    return join.matched, says(SAMPLE_ID, heading), named


def _by_position(sheet: Sheet, axes: dict[str, Axis]) -> Join | None:
    """Order is trusted only where one side has no names to go by."""
    numbers = _row_numbers(sheet, 0) if len(sheet.columns) > 1 else None
    shuffled = numbers is not None and bool((np.diff(numbers) < 0).any())
    note = f"The labels in {sheet.path.name} were taken in order, as there are no names to join by."
    if numbers is not None and not (len(sheet.columns) == 2 and is_id_name(sheet.header[1])):
        columns = [column[np.argsort(numbers)] for column in sheet.columns[1:]]
        sheet = Sheet(sheet.path, sheet.header[1:], columns, len(columns) > 1, sheet.notes)
        note = f"Joined {sheet.path.name} by its row numbers." if shuffled else note
    listed = len(sheet.columns) > 1 or is_id_name(sheet.header[0] or "?")
    if listed and sheet.may_be_data and all(axis.named for axis in axes.values()):
        return None
    names_them = shuffled or (len(sheet.columns) > 1 and any(map(_is_names, sheet.columns)))
    for own in _readings(sheet):
        fitting = [
            way
            for way, axis in axes.items()
            if len(axis) == len(own) and not (axis.named and names_them)
        ]
        if fitting:
            way = fitting[0] if len(fitting) == 1 else None
            return Join(own, way, np.arange(len(own)), notes=[note])
    return None


def _readings(sheet: Sheet) -> list[Sheet]:
    """Return the sheet with its first line as a heading, as a sample, or both if it is unclear."""
    if not sheet.may_be_data or any(map(_is_heading, sheet.header, sheet.columns)):
        return [sheet]
    first = sheet.header[0]  # pandas heads an unnamed series "0".
    is_label = first != "0" and (first in sheet.columns[0] or not is_word(first))
    return [sheet.headless()] + [sheet] * (len(sheet.columns) > 1 or not is_label)


def _is_heading(name: str, column: Array) -> bool:
    if name in column or not is_word(name):
        return False
    return says(LABEL, name) or not any(map(is_word, as_names(column)))


def _is_names(column: Array) -> bool:
    texts = as_names(column)
    return len(set(texts)) == len(texts) and any(char.isalpha() for char in texts[0])


def _leftover_notes(join: Join, samples: Axis, options: Options) -> list[str]:
    """Names that are left over on both sides are more likely misspelled than absent."""
    if join.ids is None:
        return []
    name, listed = join.sheet.path.name, join.sheet.columns[join.ids]
    ignored = {at for asked in options.ignore for at in positions(asked, samples.names)}
    lacking = [samples.names[at] for at in np.flatnonzero(join.rows < 0) if at not in ignored]
    filled = np.count_nonzero(join.sheet.columns, axis=0) > 1  # The others are footnotes.
    used = {None, *listed[join.rows[join.rows >= 0]]}
    spare = [sample for sample in dict.fromkeys(listed[filled]) if sample not in used]
    if lacking and spare:
        raise _mismatch(join.sheet, {"": Axis(lacking)}, join, spare)
    heading = join.sheet.header[join.ids]
    others = Confidential.of(
        f"In {name} but not in the data: {examples(spare)}.",
        f"{name} lists {counted(len(spare), 'sample')} beyond those of the data.",
    )
    return [
        f"Joined {name} by its {f'column {heading}' if heading else 'row names'}.",
        *([f"Not in {name}: {examples(lacking)}."] if lacking else []),
        *([others] if spare else []),
    ]


def _require_one_value(join: Join, name: str) -> None:
    """A sample may be listed twice, as for two runs, if the rows agree on what is used."""
    columns = join.sheet.by_name()
    for at in positions(name, columns) if join.ids is not None else ():
        values: dict[str, str] = {}
        for sample, value in zip(
            join.sheet.columns[join.ids or 0], [*columns.values()][at], strict=True
        ):
            if sample is not None and values.setdefault(sample, value) != value:
                raise InputError(
                    f"{join.sheet.path} lists the sample {sample} twice, with {name} "
                    f"{values[sample]} and {value}. Remove one of the rows."
                )


def _mismatch(
    sheet: Sheet, axes: dict[str, Axis], best: Join | None, spare: list[str] | None = None
) -> InputError:
    if len(sheet.columns) == 1 or not any(axis.named for axis in axes.values()):
        sizes = " and ".join(f"{len(axis):,} {way}" for way, axis in axes.items())
        return InputError(
            f"{sheet.path} has {counted(len(_readings(sheet)[0]), 'label')}, but the data has "
            f"{sizes}. Give one label for each sample, in order."
        )
    if best is not None and best.matched and spare is None:
        names = axes[best.samples_in or "rows"].names
        axes = {"": Axis([names[at] for at in np.flatnonzero(best.rows < 0)])}
        spare = list(np.delete(best.sheet.columns[best.ids or 0], best.rows[best.rows >= 0]))
    ours = "; ".join(
        examples(axis.names, 8) + (way and f" in its {way}")
        for way, axis in axes.items()
        if axis.named
    )
    theirs = spare or max(sheet.columns, key=lambda column: len(set(column)))
    return InputError(
        f"{f'Only {best.matched:,}' if best and best.matched else 'None'} of the sample names in "
        f"{sheet.path} match the data. The sheet has {examples(theirs, 8)}; the data has {ours}. "
        "Spell them alike in both. If they are other samples, take them out of the sheet, or out "
        "of the data with --ignore."
    )
