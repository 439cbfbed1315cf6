"""Delimited text as a rectangle of cells."""

import csv
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nearfar._compute.blocks import row_blocks
from nearfar._compute.kernels.cells import (
    COMMA,
    EMPTY,
    NEWLINE,
    QUOTE,
    WHOLE,
    WORD,
    parse_cells,
    split_cells,
)
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._io.source import require_room
from nearfar._io.text.numbers import WORD_STARTS, interpret

#: In order of preference. A space stands for any run of spaces.
SEPARATORS = "\t;,| "
#: The separator is judged on the start of this many lines, spread over the text.
JUDGED_LINES = 30
JUDGED_LENGTH = 2000
#: A cell's value, kind and bounds, and the copy of its value that becomes the matrix.
BYTES_PER_CELL = 25


@dataclass(frozen=True)
class Grid:
    """``values`` and ``kinds`` have shape (rows, widest row); short rows are padded as empty."""

    path: Path
    separator: str
    content: bytes
    bounds: Array
    firsts: Array
    values: Array
    kinds: Array
    final_newline: bool

    @property
    def widths(self) -> Array:
        return np.diff(self.firsts)

    def texts(self, rows: Array | int, columns: Array | int) -> list[str]:
        """Return the text of the cells at these positions, which broadcast."""
        return _decoded(self.raw_cells(rows, columns))

    def raw_cells(self, rows: Array | int, columns: Array | int) -> list[bytes]:
        rows, columns = np.broadcast_arrays(np.atleast_1d(rows), columns)
        present = self.firsts[rows] + columns < self.firsts[rows + 1]
        cells = np.where(present, self.firsts[rows] + columns, 0)
        starts, stops = self.bounds[cells], np.where(present, self.bounds[cells + 1] - 1, 0)
        return [self.content[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]

    def plain_texts(self, rows: Array | int, columns: Array | int) -> list[str]:
        """As ``texts``, but a number that was written with a comma or in groups gets a point."""
        texts = self.texts(rows, columns)
        kinds, values = self.kinds[rows, columns], self.values[rows, columns]
        for at in np.flatnonzero(kinds >= WHOLE):
            if kinds[at] == COMMA or not _reads_as(texts[at], values[at]):
                texts[at] = f"{values[at]:.17g}" if values[at] % 1 == 0 else str(values[at])
        return texts

    def first_bytes(self, rows: Array, columns: Array | int) -> Array:
        """Return the first byte of each of these cells, after any opening quote."""
        codes = np.frombuffer(self.content, np.uint8)
        cells: Array = self.firsts[rows] + columns
        starts = self.bounds[cells]
        return codes[np.where(codes[starts] == QUOTE, starts + 1, starts)]

    def row(self, row: int) -> list[str]:
        return self.texts(row, np.arange(self.firsts[row + 1] - self.firsts[row]))

    def line(self, row: int) -> int:
        """Return the line of the file on which a row starts, counted from 1."""
        return self.content.count(b"\n", 0, self.bounds[self.firsts[row]]) + 1

    def filled_rows(self) -> Array:
        return np.flatnonzero(self.kinds.max(axis=1) != EMPTY)


def split_text(text: str, path: Path, separator: str | None = None) -> Grid:
    """Split text into cells and read their numbers, in time linear in its length."""
    separator = separator or find_separator(text)
    final_newline = text.endswith("\n")
    content = text.encode() if final_newline else text.encode() + b"\n"
    codes = np.frombuffer(content, np.uint8)
    most_rows = int(np.count_nonzero(codes == NEWLINE))
    most_cells = most_rows + int(np.count_nonzero(codes == ord(separator)))
    require_room(8 * most_cells, path)
    bounds, firsts = np.empty(most_cells + 1, np.int64), np.empty(most_rows + 1, np.int64)
    firsts = firsts[: split_cells(codes, ord(separator), bounds, firsts) + 1]
    shape = len(firsts) - 1, int(np.diff(firsts).max())
    require_room(len(content) + BYTES_PER_CELL * shape[0] * shape[1], path)
    values, kinds = np.empty(shape), np.empty(shape, np.uint8)
    thread_map(
        lambda rows: parse_cells(codes, bounds, firsts[rows.start :], values[rows], kinds[rows]),
        row_blocks(values, 2**18),
    )
    grid = Grid(path, separator, content, bounds, firsts, values, kinds, final_newline)
    if shape[0] < most_rows:
        _require_no_swallowed_rows(grid)
    _read_words(grid)
    return grid


def find_separator(text: str) -> str:
    """Return the separator that most lines have and that leaves the most numbers."""
    lines = _some_lines(text)
    numbers, cells = {}, {}
    for separator in SEPARATORS:
        rows = [next(csv.reader([ln], delimiter=separator, skipinitialspace=True)) for ln in lines]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            kinds = [interpret(cell.strip())[1] for row in rows for cell in row]
            numbers[separator], cells[separator] = sum(k >= WHOLE for k in kinds), len(kinds)
    if "\t" in numbers or not numbers:
        return "\t"
    spaced = numbers.pop(" ", 0)
    if " " in cells and 2 * spaced >= cells[" "] and spaced > max(numbers.values(), default=0):
        return " "
    return max(numbers, key=numbers.__getitem__, default=" " if " " in cells else "\t")


def _some_lines(text: str) -> list[str]:
    places = np.linspace(0, len(text) - 1, JUDGED_LINES).astype(int)
    starts = sorted({text.rfind("\n", 0, max(place, 0)) + 1 for place in places.tolist()})
    lines = [text[start : start + JUDGED_LENGTH].partition("\n")[0] for start in starts]
    lines = [line for line in lines if line.strip()]
    return [line for line in lines if not line.startswith("#")] or lines


def _read_words(grid: Grid) -> None:
    """Give a second, slower reading to the cells that are neither plain numbers nor plain words."""
    for rows, columns in _words(grid):
        doubtful = ~WORD_STARTS[grid.first_bytes(rows, columns)]
        rows, columns = rows[doubtful], columns[doubtful]
        which, cells = pd.factorize(np.array(grid.raw_cells(rows, columns), dtype=object))
        readings = np.array([*map(interpret, _decoded(list(cells)))]).reshape(-1, 2)
        grid.values[rows, columns], grid.kinds[rows, columns] = readings[which].T


def _words(grid: Grid) -> Iterator[tuple[Array, Array]]:
    for block in row_blocks(grid.kinds):
        rows, columns = np.divmod(np.flatnonzero(grid.kinds[block] == WORD), grid.kinds.shape[1])
        yield rows + block.start, columns


def _require_no_swallowed_rows(grid: Grid) -> None:
    """Two stray quotes on different lines would make one cell of the rows between them."""
    row_of_separators = max(grid.kinds.shape[1] - 1, 2)
    for rows, columns in _words(grid):
        for row, cell in zip(rows, grid.raw_cells(rows, columns), strict=True):
            if b"\n" in cell and cell.count(grid.separator.encode()) >= row_of_separators:
                raise InputError(
                    f"Line {grid.line(row)} of {grid.path} has a quotation mark that is not closed "
                    "on that line, and hides the rows after it. Remove it, or close it."
                )


def _decoded(cells: list[bytes]) -> list[str]:
    """Return cells without their quotes and outer spaces, and with accents in one form."""
    joined = unicodedata.normalize("NFC", b"\0".join(cells).decode())
    texts = list(map(str.strip, joined.split("\0"))) if cells else []
    return list(map(_unquoted, texts)) if '"' in joined else texts


def _unquoted(text: str) -> str:
    quoted = len(text) >= 2 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"').strip() if quoted else text


def _reads_as(text: str, value: float) -> bool:
    try:
        return float(text) == value
    except ValueError:
        return False
