"""Numbers as people write them, and the marks for a missing one."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from nearfar._compute.kernels.cells import parse_cells
from nearfar._core.errors import InputError
from nearfar._core.types import Array

#: Kinds of cell. A garbled one, such as "<0.01", stands for a number but is none.
EMPTY, MISSING, GARBLED, WORD, NUMBER = range(5)

#: These mean "missing" even as a label. The others can be classes, as "-" and "none" are.
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
NO_NUMBER = NO_LABEL | {"-", "--", "–", "—", ".", "none", "nd", "n.d.", "n.a.", "-nan", "missing"}
SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|num!|ref!|name\?|null!|nv)")
TRUTH = {"true": 1.0, "false": 0.0}
BELOW_LIMIT = re.compile(
    r"[<≤]=? ?(?:(?P<limit>[\d.,]*\d(?:e-?\d+)?)|[a-z ]+)|b[dq]l|bl[dq]|b?l?lo[dq]|below .*", re.I
)
PLAIN = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?|inf(inity)?)"
)
SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")
DECORATED = re.compile(r"[(<>≤≥~]?=? ?[+-]?[\d.,]*\d ?[)%*-]?")
VECTOR = re.compile(
    r"(?:array\(|tensor\()?([\[({]+)?\s*([-+\d.][-+\d.,;|eEnaN\s]*)([\])}].*)?", re.S
)
#: With fewer elements, and no brackets, a cell is a list of exons or the like.
FEWEST_ELEMENTS = 8
OTHER_MARK = str.maketrans(".,", ",.")


def interpret(cell: str, mark: str = ".") -> tuple[float, int]:
    """Return the value and kind of a cell whose decimal mark is ``mark``."""
    text = cell.lower()
    if text in NO_NUMBER or SPREADSHEET_ERROR.fullmatch(text):
        return np.nan, MISSING if text else EMPTY
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = text.translate(OTHER_MARK) if mark == "," else text
    if SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '’]", "", text)
    if PLAIN.fullmatch(text):
        return float(text.replace(",", "")), NUMBER
    garbled = DECORATED.fullmatch(text) or BELOW_LIMIT.fullmatch(text)
    return TRUTH.get(text, np.nan), GARBLED if garbled else WORD


def is_word(cell: str) -> bool:
    return interpret(cell)[1] == WORD


def is_number(cell: str) -> bool:
    return any(interpret(cell, mark)[1] == NUMBER for mark in ".,")


def read_cells(text: str, separator: str, mark: str) -> tuple[Array, list[str]]:
    """Return the value of each cell, or NaN; and the text of those that are no plain numbers."""
    content = (text + separator).encode()
    codes = np.frombuffer(content, np.uint8)
    values = np.empty(np.count_nonzero(codes == ord(separator)))
    starts = np.empty(len(values) + 1, np.int64)
    parse_cells(codes, ord(separator), ord(mark), values, starts)
    others = np.flatnonzero(np.isnan(values))
    spans = zip(starts[others].tolist(), starts[others + 1].tolist(), strict=True)
    return values, b"".join([content[a:b] for a, b in spans]).decode().split(separator)[:-1]


def numbers_in(cells: list[str]) -> Array:
    """Return the float nearest to each cell that is a number, and NaN for the others."""
    values, others = read_cells("\0".join(cells), "\0", ".")
    if others:
        values[np.isnan(values)] = other_cells(others)[0]
    return values[: len(cells)]


def as_vector(cell: str) -> Array:
    """Return the numbers of a cell such as "[0.1, 0.2, 0.3]", and none for any other."""
    found = VECTOR.fullmatch(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell))  # As NumPy 2 prints.
    parts = re.split(r"[,;|\s]+", found[2].strip()) if found else []
    if "..." in parts[1:]:
        raise InputError(
            f"A vector was cut short when it was saved: {cell[:60]!r}. Save the table again as "
            "Parquet, or after making each vector a list."
        )
    enough = len(parts) >= (3 if found and found[1] else FEWEST_ELEMENTS)
    return numbers_in(parts) if enough else np.empty(0)


def other_cells(texts: list[str], mark: str = ".") -> tuple[Array, Array]:
    """Return the values and kinds of any cells; this is the slow way, except for numbered names."""
    which, distinct = pd.factorize(np.array(texts, dtype=object))
    values, kinds = np.full(len(distinct), np.nan), np.full(len(distinct), WORD, np.uint8)
    for at, text in enumerate(distinct.tolist()):
        if not (text[-1:].isdigit() and text[0].isalpha()):
            values[at], kinds[at] = interpret(text, mark)
    return values[which], kinds[which]


def decimal_mark(rows: list[list[str]], separator: str, sure: bool) -> tuple[str, list[str]]:
    """Judge the mark from some rows, and return notes on it. ``sure`` refuses a doubtful one."""
    cells = [cell for row in rows for cell in row]
    forms = Counter(_form(cell) for mark in ",." for cell in [c for c in cells if mark in c][:200])
    commas, points = forms["1,5"] + forms["1,234"], forms["1.5"] + forms["1.234"]
    if sum([commas > points, forms["1,5"] > forms["1.5"], separator == ";"]) >= 2:
        return ",", ["Numbers were read with a decimal comma.", *_grouped(forms, "1.234", "point")]
    wholes = any(cell.strip().isdigit() for cell in cells[:1000])
    if sure and commas and not points and not (separator == "," and wholes):
        raise _doubtful(next(cell for cell in cells if _form(cell) == "1,234"))
    if sure and separator != "," and forms["1.234"] and not forms["1.5"] and not commas:
        return ".", _thousands_warning(rows)
    return ".", _grouped(forms, "1,234", "comma")


def _form(cell: str) -> str:
    """Return an example of how a number is written: "1.5", "1,5", or the doubtful "1.234"."""
    (point, _), (comma, _) = (interpret(cell.strip(), mark) for mark in ".,")
    if np.isnan(point) != np.isnan(comma):
        return "1,5" if np.isnan(point) else "1.5"
    return "1,234" if abs(point) > abs(comma) else "1.234" if abs(point) < abs(comma) else ""


def _grouped(forms: Counter[str], form: str, other: str) -> list[str]:
    note = f"Numbers like {form} were read as 1234. If wrong, use --decimal {other}."
    return [note] if forms[form] else []


def _thousands_warning(rows: list[list[str]]) -> list[str]:
    """Counts written as 987 and 1.234 mix whole numbers with ones of exactly three decimals."""
    grouped = {at: c for row in rows for at, c in enumerate(row[:200]) if _form(c) == "1.234"}
    mixed = ((c for at, c in enumerate(row) if at in grouped and c.isdecimal()) for row in rows[1:])
    wholes = {max(map(float, cells), default=0) for cells in mixed} - {0}
    if not 0 < max(wholes, default=0) < 1000:
        return []
    if len(wholes) > 2 and max(wholes) >= 100:
        raise _doubtful(next(iter(grouped.values())))
    return ["Numbers like 1.234 were taken for fractions. For thousands, use --decimal comma."]


def _doubtful(cell: str) -> InputError:
    small, large = sorted((interpret(cell.strip(), mark)[0] for mark in ".,"), key=abs)
    first, second = ("comma", "point") if "," in cell else ("point", "comma")
    return InputError(
        f"The number {cell} could be {small:.3f} or {large:.0f}, and nothing else in the file "
        f"settles it. Give --decimal {first} for the first, or --decimal {second} for the second."
    )
