"""Weka's ARFF. SciPy's reader takes neither sparse rows nor string attributes, so this one does."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Matrix
from nearfar._io.columns import Columns, table_from_columns
from nearfar._io.options import Options
from nearfar._io.source import require_room
from nearfar._io.table import Table, as_names
from nearfar._io.text.numbers import interpret
from nearfar._io.vocabulary import Y, says

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
TOKEN = re.compile(rf"{QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
START = re.compile(r"(?:%.*\n|\s)*+@relation", re.IGNORECASE)
#: "0," is two characters, and twelve bytes as a value with its position.
BYTES_PER_CHARACTER = 6


@dataclass(frozen=True)
class Attribute:
    """``levels`` maps a nominal attribute's values to their positions, and is empty for others."""

    name: str
    numeric: bool
    levels: dict[str, int]


def is_arff(text: str) -> bool:
    return START.match(text) is not None


def read_arff(text: str, path: Path, options: Options) -> Table:
    """Nominal attributes whose values are all numbers are features, except for the class."""
    lines = [line.strip() for line in text.split("\n")]
    start = next((at for at, line in enumerate(lines) if line.lower().startswith("@data")), None)
    attributes = [_attribute(found) for found in map(ATTRIBUTE.match, lines[:start]) if found]
    numbers = [n for n in range((start or 0) + 1, len(lines)) if lines[n][:1] not in ("", "%")]
    if start is None or not attributes or not numbers:
        raise InputError(f"{path} lacks its @attribute lines or its @data. Copy it again.")
    label = _class_position(attributes)
    attributes = [replace(a, numeric=a.numeric and at != label) for at, a in enumerate(attributes)]
    values, texts = _read_rows({n + 1: lines[n] for n in numbers}, attributes, path)

    def column_texts(at: int) -> list[str]:
        return texts[at] if at in texts else as_names(dense(values[:, [at]]).ravel())

    numeric = np.array([attribute.numeric for attribute in attributes])
    names = [attribute.name for attribute in attributes]
    columns = Columns(names, values, numeric, np.zeros_like(numeric), column_texts, column_texts)
    y_name = None if label is None else names[label]
    options = options if options.y_names else replace(options, label=y_name)
    return replace(table_from_columns(columns, options, path), samples_in="rows", y_name=y_name)


def _attribute(found: re.Match[str]) -> Attribute:
    name, kind = _unquoted(found[1]), found[2]
    if not kind.startswith("{"):
        return Attribute(name, kind.lower().startswith(("numeric", "real", "integer")), {})
    levels = [_unquoted(token) for token in _tokens(kind) if token not in "{}"]
    coded = all(np.isfinite(interpret(level)[0]) for level in levels)
    return Attribute(name, coded, {level: at for at, level in enumerate(levels)})


def _class_position(attributes: list[Attribute]) -> int | None:
    """The class is the nominal attribute so named, or else the last attribute, as in Weka."""
    named = [at for at, one in enumerate(attributes) if one.levels and says(Y, one.name)]
    last = len(attributes) - 1
    like_the_rest = last > 1 and all(one.levels == attributes[last].levels for one in attributes)
    return named[-1] if named else last if attributes[last].levels and not like_the_rest else None


def _read_rows(
    lines: dict[int, str], attributes: list[Attribute], path: Path
) -> tuple[Matrix, dict[int, list[str]]]:
    """Return the numbers, sparse if the rows are, and the text of the other attributes."""
    require_room(BYTES_PER_CHARACTER * sum(map(len, lines.values())), path)
    # A sparse row omits a nominal attribute that has its first value.
    first = {at: next(iter(one.levels), "") for at, one in enumerate(attributes)}
    texts: dict[int, list[str]] = {at: [] for at, one in enumerate(attributes) if not one.numeric}
    implied = {at: v for at, v in first.items() if at in texts or (v and float(v) != 0)}
    columns, values = [], []
    for number, line in lines.items():
        try:
            cells = implied | _cells(line, len(attributes))
            for at, column in texts.items():
                column.append(_unquoted(cells.pop(at)))
            values.append(np.array([_number(cell) for cell in cells.values()]))
            columns.append(np.fromiter(cells, np.int32))
        except ValueError as error:
            raise InputError(
                f"Line {number} of {path} does not fit the attributes ({error}). "
                "The file may be cut off: mend that line, or copy it again."
            ) from error
    parts = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)])
    matrix = sparse.csr_array(parts, shape=(len(lines), len(attributes)))
    return matrix if any(line[0] == "{" for line in lines.values()) else matrix.toarray(), texts


def _cells(line: str, width: int) -> dict[int, str]:
    """Return a row's cells by position. A weight, in braces at the end, is passed over."""
    tokens = _tokens(line)
    if tokens[:1] == ["{"]:
        pairs = tokens[1 : tokens.index("}")]
        cells = dict(zip(map(int, pairs[::2]), pairs[1::2], strict=True))
        if not all(0 <= at < width for at in cells):
            raise ValueError(f"a position is not among the {width} attributes")
        return cells
    tokens = tokens[:-3] if tokens[-1:] == ["}"] else tokens
    if len(tokens) != width:
        raise ValueError(f"{len(tokens)} values for {width} attributes")
    return dict(enumerate(tokens))


def _tokens(line: str) -> list[str]:
    return [token for token in TOKEN.findall(line) if token[0] != "%"]


def _number(token: str) -> float:
    return np.nan if token == "?" else float(token.strip("'\""))


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[:1] in ("'", '"') else token
