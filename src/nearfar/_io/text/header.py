"""Which row names the columns, if any."""

from dataclasses import dataclass, field

import numpy as np

from nearfar._core.types import Array
from nearfar._data.names import key
from nearfar._io.options import Options
from nearfar._io.table import FEWEST_IN_ORDER, in_order
from nearfar._io.text.grid import Grid
from nearfar._io.text.numbers import EMPTY, GARBLED, NUMBER, WORD
from nearfar._io.vocabulary import LABEL, is_id_name, says

#: Rows that stand for the data when a row of numbers is compared with it.
COMPARED_ROWS = 50


@dataclass(frozen=True)
class Header:
    """``row`` is None without a header. ``beside`` are the other rows above the numbers."""

    row: int | None
    body: Array
    beside: list[int] = field(default_factory=list)
    note: str | None = None


def find_header(
    grid: Grid, rows: Array, comments: Array, numeric: Array, options: Options
) -> Header:
    """Divide ``rows`` into header, annotation rows and body; the rest are titles.

    ``numeric`` are the columns that mostly hold numbers. A title fills few of them, and of the
    rows that fill them with words, the header has the most distinct names.
    """
    kinds = grid.kinds.take(numeric, axis=1)
    filled, words, numbers = (
        own.sum(axis=1, dtype=np.int32) for own in (kinds != EMPTY, kinds == WORD, kinds == NUMBER)
    )
    full, wordy = 2 * filled > len(numeric), words > numbers
    start = stop = int(np.argmax(full[rows] | _short_header(grid, rows, numeric)))
    if options.header is False:
        return Header(None, _with_sparse_rows(grid, rows, start, numeric))
    while stop + 2 < len(rows) and wordy[rows[stop + 1]]:
        stop += 1
    leading = rows[start : stop + 1].tolist()
    commented = _commented_header(grid, comments, leading[0], rows[-1], wordy)
    if start == stop and full[leading[0]] and not wordy[leading[0]]:
        header = _numeric_header(grid, rows, start, numeric, options)
        return Header(commented[0], header.body) if commented and header.row is None else header

    def merit(row: int) -> tuple[int, bool]:
        return len(set(grid.texts(row, numeric)) - {""}), bool(wordy[row])

    row = max(leading + commented, key=merit) if len(leading + commented) > 1 else leading[0]
    return Header(row, rows[stop + 1 :], [other for other in leading if other != row])


def column_names(grid: Grid, header: Header, comments: Array) -> tuple[list[str] | None, bool]:
    """Return the names, and whether they lacked one for the row names, as R's do."""
    if header.row is None or not len(header.body):
        return None, False
    names, body = grid.row(header.row), header.body
    width = int(np.median(grid.widths[body]))
    if header.row in comments:
        names = names[1:] if len(names) > width else [names[0].lstrip("# "), *names[1:]]
    last_named = max(at for at, name in enumerate(names) if name or at == 0)
    filled = np.count_nonzero(grid.kinds[body], axis=0)
    beyond = filled[last_named + 1 :]
    shifted = len(beyond) > 0 and beyond[0] > 0 and not beyond[1:].any()
    if shifted and len(names) >= width:
        shifted = 2 * beyond[0] >= len(body) and _was_padded(grid, body, names[0])
    return ["", *names] if shifted else names, bool(shifted)


def _was_padded(grid: Grid, body: Array, first_name: str) -> bool:
    """A spreadsheet pads R's short header at the end, so a sample's name heads the row names."""
    if is_id_name(first_name) or grid.kinds[body[-1], 0] != WORD:
        return False
    return len(set(grid.texts(body, 0))) == len(body)


def _short_header(grid: Grid, rows: Array, numeric: Array) -> Array:
    """R's header over one or two columns of numbers fills too few of them to count as full."""
    words = (grid.kinds[rows] == WORD).sum(axis=1)
    short = (words == grid.widths[rows]) & (words == grid.widths[rows[-1]] - 1)
    return short & (len(numeric) <= 2)


def _commented_header(
    grid: Grid, comments: Array, first: int, last: int, wordy: Array
) -> list[int]:
    """NumPy and QIIME write the header as the last comment, and "#" may be a cell of its own."""
    above = first - 1
    if above not in comments or not wordy[above]:
        return []
    # "# " starts any comment, so among spaces it cannot be the name of a column.
    spare = (1,) if grid.separator == " " and grid.texts(above, 0) == ["#"] else (0, 1)
    fits = grid.widths[above] - grid.widths[last] in spare
    return [above] if fits and np.count_nonzero(grid.kinds[above]) >= grid.widths[last] - 1 else []


def _numeric_header(
    grid: Grid, rows: Array, start: int, numeric: Array, options: Options
) -> Header:
    """Wavelengths, time points and clone ids name columns with numbers."""
    first, below = rows[start], rows[start + 1 :][:COMPARED_ROWS]
    if options.header or (len(below) and _surely_names(grid, first, below, numeric, options)):
        return Header(first, rows[start + 1 :])
    if len(below) and _probably_names(grid, first, below, numeric):
        note = "Took the first row of numbers for column names. If it is data, use --header no."
        return Header(first, rows[start + 1 :], note=note)
    note = "Found no header, so the first row is data. If it names the columns, use --header yes."
    return Header(None, _with_sparse_rows(grid, rows, start, numeric), note=note)


def _surely_names(grid: Grid, first: int, below: Array, numeric: Array, options: Options) -> bool:
    kinds, under = grid.kinds[first], grid.kinds[below]
    if grid.widths[first] == grid.widths[below].min() - 1 and under[:, grid.widths[first]].any():
        return True
    if (kinds[numeric] == WORD).any() or (kinds[numeric] == GARBLED).all():
        return True
    corner = int(np.argmax(under.any(axis=0)))
    if kinds[corner] == EMPTY and under[:, corner].all():
        return not (np.modf(grid.values[below, corner])[0] > 0).any()
    asked = {key(name) for name in (*options.wanted, *options.ignore, options.ids or "")}
    columns = np.flatnonzero(kinds == WORD)
    return any(
        (key(name) in asked or is_id_name(name) or says(LABEL, name))
        and name not in grid.texts(below, column)
        for name, column in zip(grid.texts(first, columns), columns.tolist(), strict=True)
    )


def _probably_names(grid: Grid, first: int, below: Array, numeric: Array) -> bool:
    numbers, data = grid.values[first, numeric], grid.values[np.ix_(below, numeric)]
    data = np.where(np.isinf(data), np.nan, data)
    if len(numbers) > 1 and numbers[0] in (0, 1) and _counts_up(numbers[None]).all():
        return not _counts_up(data).any() and (len(numbers) > 2 or bool((data % 1).any()))
    if in_order(numbers[None]).all():
        return not in_order(data).any()
    whole = all(map(str.isdecimal, grid.texts(first, numeric[:COMPARED_ROWS])))
    fractions = whole * (data % 1 > 0).sum() / max(np.isfinite(data).sum(), 1)
    if fractions > 0.9 and len(set(numbers)) > len(numbers) / 2 > 1:
        return True
    headings = np.flatnonzero(grid.kinds[first] == WORD).tolist()
    return any(_heads_ids(grid, first, below, column) for column in headings)


def _heads_ids(grid: Grid, first: int, below: Array, column: int) -> bool:
    """A word with no digit, above names that all have one, is their heading."""
    numbered = [any(map(str.isdigit, text)) for text in grid.texts(np.r_[first, below], column)]
    return len(below) >= FEWEST_IN_ORDER and not numbered[0] and all(numbered[1:])


def _counts_up(rows: Array) -> Array:
    return (rows[:, 1:] == rows[:, :-1] + 1).all(axis=1)


def _with_sparse_rows(grid: Grid, rows: Array, start: int, numeric: Array) -> Array:
    """Without a header, the first rows may be data that is mostly missing rather than titles."""
    early = rows[:start]
    has_numbers = (grid.kinds[early][:, numeric] == NUMBER).any(axis=1)
    data = has_numbers & (grid.widths[early] == grid.widths[rows[start]])
    return np.r_[early[data], rows[start:]]
