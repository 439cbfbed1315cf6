"""Numbers as people write them, and the marks for a missing one."""

import re
import unicodedata
from string import ascii_lowercase

import numpy as np

from nearfar._compute.kernels.cells import (
    COMMA,
    DOUBTFUL_COMMA,
    DOUBTFUL_POINT,
    EMPTY,
    GARBLED,
    MISSING,
    POINT,
    WHOLE,
    WORD,
)
from nearfar._core.errors import InputError
from nearfar._core.types import Array

#: These mean "missing" even as a label. The others can be classes, as "-" and "none" are.
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
NO_NUMBER = NO_LABEL | {"-", "--", "–", "—", ".", "none", "nd", "n.d.", "n.a.", "-nan", "missing"}
SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|num!|ref!|name\?|null!|nv)")
MAY_BE_NUMBER = re.compile(r"[\d+\-−.,(<>≤≥~]|inf", re.IGNORECASE)
NUMBER_FORMS = [
    (re.compile(r"[+-]?(\d+(e[+-]?\d+)?|inf|infinity)"), WHOLE),
    (re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}"), DOUBTFUL_POINT),
    (re.compile(r"[+-]?[1-9]\d{0,2},\d{3}"), DOUBTFUL_COMMA),
    (re.compile(r"[+-]?((\d+\.\d*|\.\d+)(e[+-]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)"), POINT),
    (re.compile(r"[+-]?((\d+,\d*|,\d+)(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)"), COMMA),
]
SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")

DECORATED = re.compile(r"[(<>≤≥~]?=? ?[+-]?[\d.,]*\d ?[)%*-]?")
TRUTH = {"true": 1.0, "false": 0.0}
#: Whether a cell that starts with this byte is surely a word.
WORD_STARTS = np.array(
    [
        chr(code).lower() in set(ascii_lowercase) - {w[:1] for w in (*NO_NUMBER, *TRUTH, "inf")}
        for code in range(256)
    ]
)


def interpret(cell: str) -> tuple[float, int]:
    """Return the value and kind of any cell. The compiled parser does this for plain numbers."""
    text = cell.lower()
    if text in NO_NUMBER or (text[0] == "#" and SPREADSHEET_ERROR.fullmatch(text)):
        return np.nan, MISSING if text else EMPTY
    if not MAY_BE_NUMBER.match(text):
        return TRUTH.get(text, np.nan), WORD
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '’]", "", text)
    kind = next((kind for form, kind in NUMBER_FORMS if form.fullmatch(text)), WORD)
    if kind in (COMMA, DOUBTFUL_COMMA):
        return float(text.replace(".", "").replace(",", ".")), kind
    if kind == WORD:
        return np.nan, GARBLED if DECORATED.fullmatch(text) else WORD
    return float(text.replace(",", "")), kind


def settle_truth_values(values: Array, kinds: Array) -> tuple[str, ...]:
    """Read TRUE and FALSE as numbers, in place, where they are the data and not annotations."""
    words = np.divmod(np.flatnonzero(kinds == WORD), kinds.shape[1])
    truths = tuple(axis[~np.isnan(values[words])] for axis in words)
    if len(truths[0]) <= np.count_nonzero(kinds >= WHOLE):
        values[truths] = np.nan
        return ()
    kinds[truths] = WHOLE
    return ("TRUE and FALSE were read as 1 and 0.",)


def settle_decimal_mark(
    values: Array, kinds: Array, separator: str, mark: str | None
) -> tuple[str, ...]:
    """Make all cells follow one decimal mark, in place, and return notes on the choice.

    A number with the other mark is thousands if it can be, and garbled if it cannot.
    """
    if mark != "," and not ((kinds == COMMA) | (kinds == DOUBTFUL_COMMA)).any():
        return () if mark or separator == "," else _thousands_warning(values, kinds)
    mark = mark or _likely_mark(values, kinds, separator)
    foreign, grouped = (POINT, DOUBTFUL_POINT) if mark == "," else (COMMA, DOUBTFUL_COMMA)
    values[kinds == foreign], kinds[kinds == foreign] = np.nan, GARBLED
    thousands = kinds == grouped
    values[thousands] = np.round(1000 * values[thousands])
    notes = ["Numbers were read with a decimal comma."] if mark == "," else []
    if thousands.any():
        written, other = ("1.234", "point") if mark == "," else ("1,234", "comma")
        notes.append(f"Numbers like {written} were read as 1234. If wrong, use --decimal {other}.")
    return tuple(notes)


def _thousands_warning(values: Array, kinds: Array) -> tuple[str, ...]:
    """Counts written as 987 and 1.234 mix whole numbers with ones of exactly three decimals."""
    if (kinds == POINT).any():
        return ()
    mixed = (kinds == DOUBTFUL_POINT).any(axis=0)
    wholes = values[1:, mixed][kinds[1:, mixed] == WHOLE]
    note = "Numbers like 1.234 were read as fractions. If they are thousands, use --decimal comma."
    return (note,) if wholes.any() and wholes.max() < 1000 else ()


def _likely_mark(values: Array, kinds: Array, separator: str) -> str:
    count = np.bincount(kinds.ravel(), minlength=DOUBTFUL_COMMA + 1)
    commas, points = (count[COMMA] + count[DOUBTFUL_COMMA], count[POINT] + count[DOUBTFUL_POINT])
    if sum([commas > points, count[COMMA] > count[POINT], separator == ";"]) >= 2:
        return ","
    if points or (separator == "," and count[WHOLE]):
        return "."
    value = values[kinds == DOUBTFUL_COMMA][0]
    raise InputError(
        f"The number {f'{value:.3f}'.replace('.', ',')} could be {value:.3f} or "
        f"{1000 * value:.0f}, and nothing else in the file settles it. "
        "Give --decimal comma for the first, or --decimal point for the second."
    )
