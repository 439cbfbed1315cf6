"""Delimited text as a rectangle of cells."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._io.source import BYTES_PER_CELL, BYTES_PER_NAME, require_room
from nearfar._io.table import spread
from nearfar._io.text.numbers import (
    EMPTY,
    NUMBER,
    WORD,
    decimal_mark,
    is_number,
    other_cells,
    read_cells,
)

#: In order of preference. A space stands for any run of spaces.
SEPARATORS = "\t;,| "
#: The separator and the decimal mark are judged on this many lines, spread over the text.
JUDGED_LINES = 30
#: Cells are read about so many characters at a time.
BLOCK = 2**20
#: What stands for a separator within quotes, once they are removed.
QUOTED = "\x01"
#: The apostrophe that nearfar, like others, writes before text that would run as a formula.
ESCAPE = re.compile(r"(?<![^\0])'(?='*\s*[=+\-@])")


@dataclass(frozen=True)
class Grid:
    """``values``, ``kinds`` and ``words`` have shape (rows, widest row), padded as empty.

    ``words`` has the text of the cells that are no plain numbers. The others are split from
    ``lines`` again when asked for, as their text would take eight times the memory.
    """

    path: Path
    separator: str
    lines: list[str]
    widths: Array
    values: Array
    kinds: Array
    words: Array
    final_newline: bool
    notes: tuple[str, ...]

    def texts(self, rows: Array | int, columns: Array | int) -> list[str]:
        """Return the text of the cells at these positions, which broadcast."""
        rows, columns = np.broadcast_arrays(np.atleast_1d(rows), columns)
        texts = self.words[rows, columns]
        plain = np.flatnonzero(np.equal(texts, None))  # type: ignore[call-overload]
        found, last, most = [], -1, int(columns.max(initial=0)) + 1
        for row, column in zip(rows[plain].tolist(), columns[plain].tolist(), strict=True):
            if row != last:
                cells, last = self.lines[row].split(self.separator, most), row
            found.append(cells[column] if column < len(cells) else "")
        texts[plain] = _cleaned(found, self.separator)
        return texts.tolist()

    def plain_texts(self, rows: Array | int, columns: Array | int) -> list[str]:
        """As ``texts``, but a number that was written with a comma or in groups gets a point."""
        texts, values = self.texts(rows, columns), self.values[rows, columns]
        numbers = np.flatnonzero(np.isfinite(values))
        as_is = read_cells("\0".join(texts[at] for at in numbers), "\0", ".")[0]
        for at in numbers[as_is[: len(numbers)] != values[numbers]]:
            texts[at] = f"{values[at]:.17g}" if values[at] % 1 == 0 else str(values[at])
        return texts

    def row(self, row: int) -> list[str]:
        return self.texts(row, np.arange(self.widths[row]))

    def line(self, row: int) -> int:
        """Return the line of the file on which a row starts, counted from 1."""
        return row + 1 + sum(line.count("\n") for line in self.lines[:row])

    def filled_rows(self) -> Array:
        return np.flatnonzero(self.kinds.max(axis=1) != EMPTY)


def split_text(
    text: str, path: Path, separator: str = "", decimal: str | None = None, sure: bool = True
) -> Grid:
    """Split text into cells and read their numbers, in time linear in its length.

    ``sure`` refuses a decimal mark that is in doubt.
    """
    lines = text.split("\n")
    final_newline = len(lines) > 1 and not lines[-1] and not lines.pop()
    wrapped = re.search(r'([\t;,])"\[[^"]*\n', text[: 10**5])  # As NumPy prints a vector.
    separator = separator or (wrapped[1] if wrapped else find_separator(lines))
    if '"' in text or separator == " ":
        lines = _unquoted(lines, separator, path)
    notes, comma = list[str](), QUOTED if separator == "," else ","
    if decimal is None:
        marks = [comma] if separator == "," else ["", ",", "."]
        judged = [*chain(*(spread([ln for ln in lines if m in ln], JUDGED_LINES) for m in marks))]
        rows = [line[:5000].split(separator)[: -1 if line[5000:] else None] for line in judged]
        decimal, notes = decimal_mark([_cleaned(row, separator) for row in rows], separator, sure)
    step, mark = max(1, BLOCK * len(lines) // (len(text) + 1)), decimal.replace(",", comma)
    parts = [lines[at : at + step] for at in range(0, len(lines), step)]
    blocks = thread_map(lambda part: read_cells(separator.join(part), separator, mark), parts)
    numbers = np.concatenate([own for own, _ in blocks])
    others = _cleaned([cell for _, own in blocks for cell in own], separator)
    widths = np.array([line.count(separator) + 1 for line in lines])
    shape = len(lines), int(widths.max())
    require_room(len(text) + (BYTES_PER_CELL * shape[1] + BYTES_PER_NAME) * shape[0], path)

    present = np.arange(shape[1]) < widths[:, None]
    values = numbers.reshape(shape) if present.all() else np.full(shape, np.nan)
    if not present.all():
        values[present] = numbers
    kinds, words = present * np.uint8(NUMBER), np.empty(shape, dtype=object)
    at = np.divmod(np.flatnonzero(np.isnan(values) & present), shape[1])
    (values[at], kinds[at]), words[at] = other_cells(others, decimal), others
    notes += _settle_truth_values(values, kinds, at)
    return Grid(path, separator, lines, widths, values, kinds, words, final_newline, (*notes,))


def find_separator(lines: list[str]) -> str:
    """Return the separator that most lines have and that leaves the most numbers."""
    lines = [line[:2000] for line in spread(lines, JUDGED_LINES) if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    numbers, cells = {}, {}
    for separator in SEPARATORS:
        rows = [next(csv.reader([ln], delimiter=separator, skipinitialspace=True)) for ln in lines]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            texts = [cell.strip() for row in rows for cell in row[:60]]
            numbers[separator], cells[separator] = sum(map(is_number, texts)), len(texts)
    if "\t" in numbers or not numbers:
        return "\t"
    spaced, header = numbers.pop(" ", 0), not re.search(r"\d,\d", "".join(lines[:1]))
    if header and any(lines[0].count(other) > lines[0].count(" ") for other in numbers):
        spaced = 0  # The spaces are those of vectors in cells.
    if " " in cells and 2 * spaced >= cells[" "] and spaced > max(numbers.values(), default=0):
        return " "
    return max(numbers, key=numbers.__getitem__, default=" " if " " in cells else "\t")


def _unquoted(lines: list[str], separator: str, path: Path) -> list[str]:
    """Return rows without quotes and runs of spaces; a quoted cell may run across lines."""
    rows, at = list[str](), 0
    left_open = re.compile(re.escape(separator) + r' *"(?:[^"]++|"")*+$')
    while at < len(lines):
        line = lines[at].strip(" ") if separator == " " else lines[at]
        # The csv module is slow, and most lines quote only their names.
        cut = line.find(separator, line.rfind('"')) if '"' in line else 0
        head, tail = (line, "") if cut < 0 else (line[:cut], line[cut:])
        tail = re.sub("  +", " ", tail) if separator == " " and "  " in tail else tail
        if not head or (head[0] == head[-1] == '"' and head.count('"') == 2):
            rows.append(head[1:-1].replace(separator, QUOTED) + tail)
            at += 1
            continue
        head, tail = (line, "") if left_open.search(separator + line) else (head, tail)
        later = (f"{lines[own]}\n" for own in range(at + 1, len(lines)))
        source = chain([head + "\n"], later)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, span = next(reader), reader.line_num
        except csv.Error:  # A quote that does not enclose a whole cell is an ordinary character.
            cells, span = [re.sub(r'^\s*"(.*)"\s*$', r"\1", c) for c in head.split(separator)], 1
        if any("\n" in cell and cell.count(separator) >= max(len(cells) - 1, 2) for cell in cells):
            raise InputError(
                f"Line {at + 1} of {path} has a quotation mark that is not closed on that line, "
                "and hides the rows after it. Remove it, or close it."
            )
        rows.append(separator.join(cell.replace(separator, QUOTED) for cell in cells) + tail)
        at += span
    return rows


def _cleaned(cells: list[str], separator: str) -> list[str]:
    """Return cells without outer spaces and escapes, and with accents in one form."""
    joined = "\0".join(map(str.strip, cells)).replace(QUOTED, separator)
    joined = unicodedata.normalize("NFC", joined)
    return (ESCAPE.sub("", joined) if "'" in joined else joined).split("\0") if cells else []


def _settle_truth_values(values: Array, kinds: Array, others: tuple[Array, Array]) -> list[str]:
    """Read TRUE and FALSE as numbers, in place, where they are the data and not annotations."""
    truths = tuple(at[(kinds[others] == WORD) & ~np.isnan(values[others])] for at in others)
    if len(truths[0]) <= np.count_nonzero(kinds == NUMBER):
        values[truths] = np.nan
        return []
    kinds[truths] = NUMBER
    return ["TRUE and FALSE were read as 1 and 0."]
