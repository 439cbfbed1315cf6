"""Numbers as people write them, and the marks for a missing one."""

import re
import unicodedata

import numpy as np

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._kernels.cells import (
    COMMA,
    DOUBTFUL_COMMA,
    DOUBTFUL_POINT,
    EMPTY,
    MISSING,
    POINT,
    WHOLE,
    WORD,
)

#: These mean "missing" even as a label. The others can be classes, as "-" and "none" are.
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
NO_NUMBER = NO_LABEL | {"-", "--", "–", "—", ".", "none", "nd", "n.d.", "n.a.", "-nan", "missing"}
SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|num!|ref!|name\?|null!|nv)")
MAY_BE_NUMBER = re.compile(r"[\d+\-−.,]|inf", re.IGNORECASE)
NUMBER_FORMS = [
    (re.compile(r"[+-]?(\d+(e[+-]?\d+)?|inf|infinity)"), WHOLE),
    (re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}"), DOUBTFUL_POINT),
    (re.compile(r"[+-]?[1-9]\d{0,2},\d{3}"), DOUBTFUL_COMMA),
    (re.compile(r"[+-]?((\d+\.\d*|\.\d+)(e[+-]?\d+)?|\d{1,3}(,\d{3})+(\.\d+)?)"), POINT),
    (re.compile(r"[+-]?((\d+,\d*|,\d+)(e[+-]?\d+)?|\d{1,3}(\.\d{3})+(,\d+)?)"), COMMA),
]
SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")


def interpret(cell: str) -> tuple[float, int]:
    """Return the value and kind of any cell. The compiled parser does this for plain numbers."""
    text = cell.lower()
    if text in NO_NUMBER or (text[0] == "#" and SPREADSHEET_ERROR.fullmatch(text)):
        return np.nan, MISSING if text else EMPTY
    if not MAY_BE_NUMBER.match(text):
        return np.nan, WORD
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '’]", "", text)
    kind = next((kind for form, kind in NUMBER_FORMS if form.fullmatch(text)), WORD)
    if kind in (COMMA, DOUBTFUL_COMMA):
        return float(text.replace(".", "").replace(",", ".")), kind
    return np.nan if kind == WORD else float(text.replace(",", "")), kind


def settle_decimal_mark(
    values: Array, kinds: Array, separator: str, mark: str | None
) -> tuple[str, ...]:
    """Make all cells follow one decimal mark, in place, and return notes on the choice.

    A number with the other mark is thousands if it can be, and a word if it cannot.
    """
    if mark != "," and not ((kinds == COMMA) | (kinds == DOUBTFUL_COMMA)).any():
        return ()
    mark = mark or _likely_mark(values, kinds, separator)
    foreign, grouped = (POINT, DOUBTFUL_POINT) if mark == "," else (COMMA, DOUBTFUL_COMMA)
    values[kinds == foreign], kinds[kinds == foreign] = np.nan, WORD
    thousands = kinds == grouped
    values[thousands] = np.round(1000 * values[thousands])
    notes = ["Numbers were read with a decimal comma."] if mark == "," else []
    if thousands.any():
        written, other = ("1.234", "point") if mark == "," else ("1,234", "comma")
        notes.append(f"Numbers like {written} were read as 1234. If wrong, use --decimal {other}.")
    return tuple(notes)


def _likely_mark(values: Array, kinds: Array, separator: str) -> str:
    count = np.bincount(kinds.ravel(), minlength=DOUBTFUL_COMMA + 1)
    commas, points = (count[COMMA] + count[DOUBTFUL_COMMA], count[POINT] + count[DOUBTFUL_POINT])
    if commas > points and (count[COMMA] > count[POINT] or separator == ";"):
        return ","
    if separator == ";" and count[COMMA] > count[POINT]:
        return ","
    if points or (separator == "," and count[WHOLE]):
        return "."
    value = values[kinds == DOUBTFUL_COMMA][0]
    raise InputError(
        f"The number {f'{value:.3f}'.replace('.', ',')} could be {value:.3f} or "
        f"{1000 * value:.0f}, and nothing else in the file settles it. "
        "Give --decimal comma for the first, or --decimal point for the second."
    )
