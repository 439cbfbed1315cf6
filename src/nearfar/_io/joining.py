"""Joining a sample sheet to a table: by name where it has names, and else by position."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearfar._compute.kernels.cells import WORD
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._io.names import LEAST_DISTINCT, key, loose_key, positions
from nearfar._io.options import Options
from nearfar._io.sheets import Sheet
from nearfar._io.table import Axis, Table, as_names
from nearfar._io.text.numbers import interpret
from nearfar._io.vocabulary import INDEX, LABEL, SAMPLE_ID, is_id_name, says

#: With names left over on both sides and less than this share of the shorter list matched, the
#: two lists are spelled differently, rather than each lacking a few samples.
LEAST_MATCHED = 0.8


@dataclass(frozen=True)
class Join:
    """``rows[i]`` is the sheet's row for sample i, or -1. ``ids`` is the column of names.

    ``samples_in`` is None where the sheet fits the rows and the columns equally.
    """

    sheet: Sheet
    samples_in: str | None
    rows: Array
    ids: int | None = None

    @property
    def matched(self) -> int:
        return int((self.rows >= 0).sum())


def find_join(table: Table, sheets: list[Sheet], options: Options) -> Join:
    """Find the sheet, its column and the table's axis whose names agree best."""
    fixed = options.samples_in or table.samples_in
    axes = {"rows": table.rows, "columns": table.columns}
    axes = {fixed: axes[fixed]} if fixed else axes
    wide = [sheet.turned() for sheet in sheets if len(sheet.columns) > len(sheet) + 1]
    joins = [
        join
        for sheet in sheets + wide
        for way, axis in axes.items()
        for join in _by_name(sheet, way, axis)
    ]
    agreeing = [join for join in joins if _agrees(join)]
    if agreeing:
        return max(agreeing, key=_merit)
    for sheet in sheets:
        if (join := _by_position(_without_row_numbers(sheet), axes)) is not None:
            return join
    best = max(joins, key=lambda join: join.matched, default=None)
    raise _mismatch(best if best is not None and best.matched else None, sheets[0], axes)


def joined(table: Table, join: Join, options: Options) -> Table:
    """Give the rows of ``table``, which are its samples, the sheet's columns."""
    known = {
        name: np.append(column, np.array([None]))[join.rows]
        for at, (name, column) in enumerate(join.sheet.by_name().items())
        if at != join.ids or any(positions(asked, [name]) for asked in options.others)
    }
    y_name = options.y_names[0] if options.y_names else _only_label(join, known)
    if len(known) == 1 and _is_bare_list(join) and not positions(y_name, table.rows.annotations):
        known = dict.fromkeys([y_name], *known.values())  # Its one column has no name of its own.
    for name in (y_name, *options.wanted):
        _require_one_value(join, name)
    own = {name: v for name, v in table.rows.annotations.items() if not positions(name, known)}
    table = replace(table, rows=replace(table.rows, annotations=known | own), y_name=y_name)
    return table.noted(*join.sheet.notes, *_leftover_notes(join, table.rows))


def _is_bare_list(join: Join) -> bool:
    return not join.sheet.may_be_data and len(join.sheet.columns) <= 2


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


def _by_name(sheet: Sheet, way: str, axis: Axis) -> Iterator[Join]:
    if not axis.named or len(sheet.columns) < 2:
        return
    forms: list[Callable[[str], str]] = [str, key, loose_key]
    keys = {form: [form(name) for name in axis.names] for form in forms}
    for at, column in enumerate(sheet.columns):
        if len(set(column)) <= LEAST_DISTINCT * len(column) and not is_id_name(sheet.header[at]):
            continue
        first = sheet.header[at]
        headless = sheet.may_be_data and first and loose_key(first) in keys[loose_key]
        own = sheet.headless() if headless else sheet
        yield Join(own, way, _match(keys, as_names(own.columns[at])), at)


def _match(keys: dict[Callable[[str], str], list[str]], listed: list[str]) -> Array:
    """Match exactly, and then ever more loosely wherever that confuses no two names."""
    exact = keys[str]
    rows = np.full(len(exact), -1)
    for form, names in keys.items():
        if (rows >= 0).all():
            break
        spellings: dict[str, set[str]] = {}
        for loose, name in zip(names, exact, strict=True):
            spellings.setdefault(loose, set()).add(name)
        found: dict[str, int] = {}
        for row, name in enumerate(listed):
            first = found.setdefault(form(name), row)
            found[form(name)] = first if first >= 0 and listed[first] == name else -1
        for at in np.flatnonzero(rows < 0):
            if names[at] and len(spellings[names[at]]) == 1:
                rows[at] = found.get(names[at], -1)
    return rows


def _agrees(join: Join) -> bool:
    listed = set(join.sheet.columns[join.ids or 0]) - {None}
    # Samples numbered from 0 and from 1 share all names but one, and no sample.
    shifted = join.matched + 1 == len(join.rows) == len(listed) and all(map(str.isdigit, listed))
    # Row numbers overlap with the numbers that pandas gives to unnamed features.
    by_row_number = join.samples_in == "columns" and _numbers_rows(join.sheet, join.ids or 0)
    if by_row_number and not join.matched == len(join.rows) == len(listed):
        return False
    shorter = min(len(join.rows), len(listed))
    return not shifted and join.matched >= max(LEAST_MATCHED * shorter, min(len(join.rows), 2))


def _numbers_rows(sheet: Sheet, at: int) -> bool:
    counts = ([str(first + row) for row in range(len(sheet))] for first in (0, 1))
    return says(INDEX, sheet.header[at]) and list(sheet.columns[at]) in counts


def _without_row_numbers(sheet: Sheet) -> Sheet:
    """pandas and R number the lines of a plain list."""
    if len(sheet.columns) == 2 and _numbers_rows(sheet, 0) and not is_id_name(sheet.header[1]):
        return Sheet(sheet.path, sheet.header[1:], sheet.columns[1:], notes=sheet.notes)
    return sheet


def _merit(join: Join) -> tuple[float, bool, bool]:
    """Numbered samples also match a sheet's row numbers, so its heading breaks a tie."""
    heading = join.sheet.header[join.ids or 0]
    return (
        join.matched / len(join.rows),
        says(SAMPLE_ID, heading),
        bool(heading) and is_id_name(heading),
    )


def _by_position(sheet: Sheet, axes: dict[str, Axis]) -> Join | None:
    """Order is trusted only where one side has no names to go by."""
    listed = len(sheet.columns) > 1 or is_id_name(sheet.header[0] or "?")
    if listed and sheet.may_be_data and all(axis.named for axis in axes.values()):
        return None
    names_them = len(sheet.columns) > 1 and any(_is_names(column) for column in sheet.columns)
    for own in _readings(sheet):
        fitting = [
            way
            for way, axis in axes.items()
            if len(axis) == len(own) and not (axis.named and names_them)
        ]
        if fitting:
            return Join(own, fitting[0] if len(fitting) == 1 else None, np.arange(len(own)))
    return None


def _readings(sheet: Sheet) -> list[Sheet]:
    """Return the sheet with its first line as a heading, as a sample, or both if it is unclear."""
    if not sheet.may_be_data:
        return [sheet]
    pairs = list(zip(sheet.header, sheet.columns, strict=True))
    if any(_is_heading(name, column) for name, column in pairs):
        return [sheet]
    first = sheet.header[0]  # pandas heads an unnamed series "0".
    is_label = (
        len(pairs) == 1 and first != "0" and (first in pairs[0][1] or interpret(first)[1] != WORD)
    )
    return [sheet.headless()] if is_label else [sheet.headless(), sheet]


def _is_heading(name: str, column: Array) -> bool:
    if name in column or interpret(name)[1] != WORD:
        return False
    return says(LABEL, name) or all(interpret(text)[1] != WORD for text in as_names(column))


def _is_names(column: Array) -> bool:
    texts = as_names(column)
    return len(set(texts)) == len(texts) and any(char.isalpha() for char in texts[0])


def _leftover_notes(join: Join, samples: Axis) -> list[str]:
    name = join.sheet.path.name
    if join.ids is None:
        return [f"The labels in {name} were taken in order, as there are no names to join by."]
    listed = as_names(join.sheet.columns[join.ids])
    lacking = [samples.names[at] for at in np.flatnonzero(join.rows < 0)]
    used = {listed[row] for row in join.rows[join.rows >= 0]}
    spare = [sample for sample in dict.fromkeys(listed) if sample and sample not in used]
    heading = join.sheet.header[join.ids]
    return [
        f"Joined {name} by its {f'column {heading}' if heading else 'row names'}.",
        *([f"Not in {name}: {examples(lacking)}."] if lacking else []),
        *([f"In {name} but not in the data: {examples(spare)}."] if spare else []),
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


def _mismatch(best: Join | None, sheet: Sheet, axes: dict[str, Axis]) -> InputError:
    if len(sheet.columns) == 1 or not any(axis.named for axis in axes.values()):
        sizes = " and ".join(f"{len(axis):,} {way}" for way, axis in axes.items())
        return InputError(
            f"{sheet.path} has {counted(len(_readings(sheet)[0]), 'label')}, but the data has "
            f"{sizes}. Give one label for each sample, in order."
        )
    if best is not None and best.ids is not None:
        axis, listed = axes[best.samples_in or "rows"], best.sheet.columns[best.ids]
        ours = examples(axis.names[at] for at in np.flatnonzero(best.rows < 0))
        theirs, found = np.delete(listed, best.rows[best.rows >= 0]), f"Only {best.matched:,}"
    else:
        named = {way: axis for way, axis in axes.items() if axis.named}
        ours = "; ".join(f"{examples(axis.names, 3)} in its {way}" for way, axis in named.items())
        theirs, found = max(sheet.columns, key=lambda column: len(set(column))), "None"
    return InputError(
        f"{found} of the sample names in {sheet.path} match the data. The sheet has "
        f"{examples(theirs)}; the data has {ours}. Spell them alike in both."
    )
