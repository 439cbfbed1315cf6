"""Word vectors as GloVe, word2vec and fastText write them. A word may be "#", '"' or ". . ."."""

import re
from pathlib import Path

import numpy as np

from nearfar._core.errors import InputError
from nearfar._io.table import Axis, Table
from nearfar._io.text.numbers import numbers_in

#: Perhaps the counts of words and of dimensions; then a word and its numbers.
START = re.compile(r"(?:(\d+) (\d+) ?\n)?[^ \t\n]{1,200}((?: -?\d[\d.e+-]*){3,}) ?\n")


def read_word_vectors(text: str, path: Path) -> Table | None:
    """Return None for any other text, and for words that would do as the names of any table."""
    if not (start := START.match(text)):
        return None
    size = start[3].count(" ")
    lines = text[start.end(2) + 1 if start[1] else 0 :].strip("\n ").split("\n")
    if start[1] and (int(start[1]), int(start[2])) != (len(lines), size):
        raise InputError(
            f"{path} declares {start[1]} × {start[2]} values, but has {len(lines)} × {size}. "
            "It may be cut off: copy it again."
        )
    if not start[1] and all(
        line[:1].isalnum() and line.rstrip().count(" ") == size for line in lines
    ):
        return None
    words, values = [], np.empty((len(lines), size))
    for row, line in zip(values, lines, strict=True):
        word, *cells = line.rstrip(" ").rsplit(" ", size)
        if len(cells) < size or re.search(r" -?\d+\.\d+$", word):
            return None
        words.append(word)
        row[:] = numbers_in(cells)
    numbered = 2 * np.isfinite(numbers_in(words)).sum() > len(words) and not start[1]
    if numbered or np.isnan(values).any() or not (start[1] or (values[0] % 1).any()):
        return None
    return Table(values, Axis(words), Axis.unnamed(size), "rows")
