"""From a grid of cells, laid out by a person or a program, to a table."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._io.columns import Columns, has_a_word_for_gaps, table_from_columns
from nearfar._io.names import family, made_unique, positions
from nearfar._io.options import Options
from nearfar._io.table import Table, as_texts
from nearfar._io.text.grid import Grid
from nearfar._io.text.header import Header, column_names, find_header
from nearfar._io.text.numbers import EMPTY, GARBLED, MISSING, NUMBER, VECTOR, WORD, as_vector


def table_from_grid(grid: Grid, options: Options) -> Table:
    """Find the header, the row names, the annotations and the numbers."""
    filled = grid.filled_rows()
    rows, comments = without_comments(grid, filled)
    # In finding the header and the body, a vector that was written in one cell counts as a number.
    last: Any = grid.words[rows[-1], :1000] if len(rows) else []
    vectors = [at for at, word in enumerate(last) if word and len(as_vector(word)) > len(last)]
    for at in vectors:
        grid.kinds[[bool(word and VECTOR.fullmatch(word)) for word in grid.words[:, at]], at] = (
            NUMBER
        )
    numeric = _mostly_numbers(grid, rows)
    header = find_header(grid, rows, comments, numeric, options)
    names, shifted = column_names(grid, header, comments)
    body = _without_remarks(grid, header.body, numeric, names)
    if options.n_filled and len(body):
        body = np.union1d(body, _unmeasured(grid, header, body, numeric, options))
    describing = _text_rows(grid, body, numeric, options)
    beside, body = np.r_[header.beside, body[describing]].astype(int), body[~describing]
    columns = replace(_columns(grid, body, beside, names, options), row_names_first=shifted)
    columns.numeric[vectors] = False
    used = np.r_[body, beside, -1 if header.row is None else header.row]
    notes = filter(None, [header.note, _skipped_note(grid, filled[~np.isin(filled, used)])])
    table = table_from_columns(columns, options, grid.path)
    return replace(table, notes=(*grid.notes, *notes, *table.notes))


def _columns(
    grid: Grid, body: Array, beside: Array, names: list[str] | None, options: Options
) -> Columns:
    numeric, width = _mostly_numbers(grid, body), grid.kinds.shape[1]
    _require_whole_rows(grid, body, numeric, names)
    # In a sample or two, a model's feature may hold nothing but "BDL" or the like.
    known = [at for at, name in enumerate((names or [])[:width]) if name in options.model_features]
    numeric = np.union1d(numeric, known).astype(numeric.dtype)
    is_run = body[-1] - body[0] == len(body) - 1
    return Columns(
        names=names and (names + [""] * width)[:width],
        values=grid.values[body[0] : body[-1] + 1] if is_run else grid.values[body],
        numeric=np.isin(np.arange(width), numeric),
        empty=np.max(grid.kinds[body], axis=0) <= MISSING,
        texts=lambda column: grid.plain_texts(body, column),
        ids=cache(lambda column: grid.texts(body, column)),
        annotations=_annotation_rows(grid, beside, numeric),
        unread=describe_words(grid, body, numeric),
    )


def without_comments(grid: Grid, rows: Array) -> tuple[Array, Array]:
    """Set apart the rows that start with "#", unless that is how a row is named."""
    marked = np.array([(word or " ")[0] == "#" for word in grid.words[rows, 0]], dtype=bool)
    marked &= grid.kinds[rows, 0] == WORD
    if not marked.any():
        return rows, rows[:0]
    with_numbers = (grid.kinds[rows] == NUMBER).any(axis=1)
    like_data = with_numbers & (grid.widths[rows] == np.bincount(grid.widths[rows]).argmax())
    if not marked.all():
        like_data[: marked.argmin()] &= with_numbers[marked.argmin()]  # Else the header follows.
    # "#s3" among s1 and s2 was taken out by hand, and "#10" or "#A" is a name.
    usual = {family(word) for word in grid.words[rows[like_data & ~marked], 0][:1000] if word}
    for at in np.flatnonzero(marked & like_data).tolist():
        name = grid.words[rows[at], 0][1:]
        first = not like_data[:at].any() and not name[:1].isdigit() and (like_data & ~marked).any()
        marked[at] = first or name[:1] == " " or (family(name) in usual and not name.isdigit())
    return rows[~marked], rows[marked]


def describe_words(grid: Grid, rows: Array, columns: Array) -> Array | None:
    """Return, for these rows and all columns, the words that stand in ``columns``."""
    kinds = grid.kinds[rows][:, columns]
    at, which = np.divmod(np.flatnonzero((kinds == WORD) | (kinds == GARBLED)), len(columns))
    if not len(at):
        return None
    words = np.full((len(rows), grid.kinds.shape[1]), None)
    words[at, columns[which]] = grid.words[rows[at], columns[which]]
    return words


def _mostly_numbers(grid: Grid, rows: Array) -> Array:
    rows = rows[grid.kinds[rows].max(axis=1) == NUMBER]
    kinds = grid.kinds[rows]
    numbers, words = ((kinds == kind).sum(axis=0, dtype=np.int32) for kind in (NUMBER, WORD))
    numeric = (numbers > 0) & (numbers >= words)
    for at in np.flatnonzero((numbers > 1) & ~numeric).tolist():
        numeric[at] = has_a_word_for_gaps(grid.values[rows, at], grid.words[rows, at])
    if not numeric.any():
        raise InputError(
            f"{grid.path} has no rows of numbers. It must be a table of measurements, with commas, "
            "semicolons, tabs or spaces between them."
        )
    return np.flatnonzero(numeric)


def _without_remarks(grid: Grid, body: Array, numeric: Array, names: list[str] | None) -> Array:
    """Drop subheadings, units and footnotes: rows with no values that are short, or at an end."""
    kinds = grid.kinds[body]
    held = np.max(kinds[:, numeric], axis=1, initial=EMPTY)
    lone_word = (np.count_nonzero(kinds, axis=1) == 1) & (kinds == WORD).any(axis=1)
    nameless = ~kinds[:, : numeric[0]].any(axis=1) & (numeric[0] > 0)
    bare = (held == EMPTY) | (nameless & (held == MISSING)) | (lone_word & (len(numeric) > 1))
    at_an_end = np.logical_and.accumulate(bare) | np.logical_and.accumulate(bare[::-1])[::-1]
    remark = bare & (at_an_end | (grid.widths[body] <= numeric[-1]))
    for at in np.flatnonzero(remark).tolist():
        first = grid.texts(body[at], 0)[0]
        in_triangle = bool(first) and first in (names or ())  # Its first row has no distances.
        cut_off = body[at] == len(grid.kinds) - 1 and not grid.final_newline and " " not in first
        remark[at] = not (in_triangle or (cut_off and not first.startswith("`")))
    return body[~remark]


def _unmeasured(grid: Grid, header: Header, body: Array, numeric: Array, options: Options) -> Array:
    """Return the rows with no values that are samples or a model's features, and no remarks."""
    start = 0 if header.row is None else header.row + 1
    rows = np.setdiff1d(np.arange(start, len(grid.kinds)), body)
    rows = rows[grid.widths[rows] > max(numeric[-1], 1)]
    rows = rows[grid.kinds[rows][:, numeric].max(axis=1) <= MISSING]
    longest = max(len(name.split()) for name in grid.texts(body[:1000], 0))
    # Where the rows have no names, only its place tells which sample a result belongs to.
    nameless = numeric[0] == 0 and options.n_filled in (len(numeric), grid.kinds.shape[1])

    def is_data(name: str) -> bool:
        if not name:
            return nameless
        return name in options.model_features or (len(name.split()) <= longest and name[0] != "#")

    return rows[np.array([is_data(name) for name in grid.texts(rows, 0)], dtype=bool)]


def _text_rows(grid: Grid, body: Array, numeric: Array, options: Options) -> Array:
    """Mark the rows that annotate the columns: those of words, and those asked for."""
    kinds = grid.kinds[body][:, numeric]
    words = (kinds == WORD).sum(axis=1)
    wordy = (words > (kinds == NUMBER).sum(axis=1)) & (words > 1)
    for at in np.flatnonzero(wordy).tolist():
        cells = body[at], numeric
        wordy[at] = not has_a_word_for_gaps(grid.values[cells], grid.words[cells])
    doubtful = np.flatnonzero((words > 0) & ~wordy)
    for name in options.wanted:
        wordy[doubtful[positions(name, grid.texts(body[doubtful], 0))]] = True
    return wordy


def _annotation_rows(grid: Grid, rows: Array, numeric: Array) -> dict[str, Array]:
    every = np.arange(grid.kinds.shape[1])
    names = [
        next(filter(None, grid.texts(row, every[: max(numeric[0], 1)])), f"line {grid.line(row)}")
        for row in rows
    ]
    texts = (as_texts(grid.plain_texts(row, every)) for row in rows)
    return dict(zip(made_unique(names), texts, strict=True))


def _require_whole_rows(grid: Grid, body: Array, numeric: Array, names: list[str] | None) -> None:
    """A short row is a cut-off file, and a long one has a separator inside a name."""
    widths = grid.widths[body]
    if names and len(body) == len(names) - 1 and (np.diff(widths) == 1).all():
        return  # The lower triangle of a square table.
    usual = int(np.bincount(np.r_[widths, [len(names)] if names else []].astype(int)).argmax())
    width = max(usual, len(names or ()))
    needed = numeric[numeric < width].max(initial=0) + 1
    odd = (widths < needed) | (grid.kinds[body, width:] != EMPTY).any(axis=1)
    if odd.any():
        row = body[odd.argmax()]
        raise InputError(
            f"Line {grid.line(row)} of {grid.path} has {counted(grid.widths[row], 'field')}, where "
            f"the table has {width:,}. The file may be cut off, or a name may hold the separator "
            "and need quotation marks. Mend that line, or copy the file again."
        )


def _skipped_note(grid: Grid, rows: Array) -> str | None:
    if not len(rows):
        return None
    shown = [
        f"{grid.line(row)} ({next(filter(None, grid.row(row)), '')[:30]!r})" for row in rows[:3]
    ]
    rest = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
    noun = "line" if len(rows) == 1 else "lines"
    return f"Skipped as titles or comments: {noun} {examples(shown)}{rest}."
