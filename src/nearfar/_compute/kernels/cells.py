"""Delimited text: where its cells end, and the exact value of those that are plain numbers.

The libraries are either quick or exact: pandas' default parser misses the last digit of a third
of 17-digit numbers and is slow on wide tables, and the exact ones take several times as long.
"""

from fractions import Fraction
from functools import partial

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: Kinds of cell; from WHOLE on they are numbers. A garbled one, such as "<0.01", is meant as a
#: number but is none. "1.234" and "1,234" are doubtful, as their mark may separate thousands.
EMPTY, MISSING, GARBLED, WORD, WHOLE, POINT, COMMA, DOUBTFUL_POINT, DOUBTFUL_COMMA = range(9)

NEWLINE, SPACE, QUOTE, PLUS, COMMA_MARK, MINUS, POINT_MARK, ZERO, NINE = b'\n "+,-.09'
SMALL_E, CAPITAL_E = b"eE"

#: Digits that fit in 64 bits, and powers of ten whose products neither overflow nor underflow.
MOST_DIGITS = 19
MOST_POWER = 250

#: A call that passes an array counts references, which doubled the time of a short cell.
inlined = partial(kernel, inline="always")


def _power_of_ten(exponent: int) -> tuple[float, float]:
    exact = Fraction(10) ** exponent
    return float(exact), float(exact - Fraction(float(exact)))


#: Each power of ten as the sum of two floats, which holds 106 bits of it.
POWERS = np.array([_power_of_ten(e) for e in range(-MOST_POWER, MOST_POWER + 1)])


@kernel
def split_cells(text: Array, separator: int, bounds: Array, firsts: Array) -> int:
    """Return the number of rows in ``text``, which ends in a newline.

    Cell c is ``text[bounds[c] : bounds[c + 1] - 1]``, and row r begins with cell ``firsts[r]``.
    """
    at = cell = row = 0
    bounds[0] = firsts[0] = 0
    while at < len(text):
        while text[at] == SPACE:
            at += 1
        if text[at] == QUOTE:
            at = _past_quoted(text, at, separator)
        while text[at] != separator and text[at] != NEWLINE:
            at += 1
        at += 1
        cell += 1
        bounds[cell] = at
        if text[at - 1] == NEWLINE:
            row += 1
            firsts[row] = cell
    return row


@inlined
def _past_quoted(text: Array, opening: int, separator: int) -> int:
    """Skip a quoted cell. A quote that does not enclose a whole cell is an ordinary character."""
    at = opening + 1
    while at < len(text) and (text[at] != QUOTE or text[at + 1] == QUOTE):
        at += 2 if text[at] == QUOTE else 1
    if at >= len(text):
        return opening
    at += 1
    while text[at] == SPACE and separator != SPACE:
        at += 1
    return at if text[at] == separator or text[at] == NEWLINE else opening


@kernel
def parse_cells(text: Array, bounds: Array, firsts: Array, values: Array, kinds: Array) -> None:
    """Fill a row of ``values`` and ``kinds`` for each row; what is not certain is a ``WORD``."""
    for row in range(len(values)):
        width = firsts[row + 1] - firsts[row]
        for column in range(width):
            start, stop = bounds[firsts[row] + column], bounds[firsts[row] + column + 1] - 1
            while start < stop and text[start] == SPACE:
                start += 1
            while start < stop and text[stop - 1] == SPACE:
                stop -= 1
            if stop - start >= 2 and text[start] == QUOTE and text[stop - 1] == QUOTE:
                start, stop = start + 1, stop - 1
            values[row, column], kinds[row, column] = _number(text, start, stop)
        for column in range(width, values.shape[1]):
            values[row, column], kinds[row, column] = np.nan, EMPTY


@inlined
def _number(text: Array, at: int, stop: int) -> tuple[float, int]:
    if at == stop:
        return np.nan, EMPTY
    sign = -1.0 if text[at] == MINUS else 1.0
    at += text[at] == MINUS or text[at] == PLUS
    first, mark, digits, significant = at, -1, np.uint64(0), 0
    while at < stop:
        if ZERO <= text[at] <= NINE:
            digits = digits * np.uint64(10) + np.uint64(text[at] - ZERO)
            significant += significant > 0 or text[at] != ZERO
        elif mark < 0 and (text[at] == POINT_MARK or text[at] == COMMA_MARK):
            mark = at
        else:
            break
        at += 1
    if at - first == (mark >= 0) or significant > MOST_DIGITS:
        return np.nan, WORD
    decimals = at - mark - 1 if mark >= 0 else 0
    value = _scaled(digits, _exponent(text, at, stop) - decimals)
    if np.isnan(value) or mark < 0:
        return sign * value, WORD if np.isnan(value) else WHOLE
    if decimals == 3 and at == stop and 1 <= mark - first <= 3 and text[first] != ZERO:
        return sign * value, DOUBTFUL_POINT if text[mark] == POINT_MARK else DOUBTFUL_COMMA
    return sign * value, POINT if text[mark] == POINT_MARK else COMMA


@inlined
def _exponent(text: Array, at: int, stop: int) -> int:
    """Read "e-12", or nothing; anything else gives an exponent that is out of range."""
    invalid = -2 * MOST_POWER
    if at == stop:
        return 0
    if text[at] != SMALL_E and text[at] != CAPITAL_E:
        return invalid
    sign = -1 if text[at + 1] == MINUS else 1
    at += 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
    if not 1 <= stop - at <= 3:
        return invalid
    exponent = 0
    for digit in range(at, stop):
        if not ZERO <= text[digit] <= NINE:
            return invalid
        exponent = 10 * exponent + int(text[digit] - ZERO)
    return sign * exponent


@inlined
def _scaled(digits: np.uint64, exponent: int) -> float:
    """Return the float nearest to digits × 10^exponent, or NaN where it is too close to call.

    The product is formed to about 95 bits (Dekker 1971), and accepted if both ends of its error
    interval round to the same float.
    """
    if abs(exponent) > MOST_POWER:
        return np.nan
    spare = digits & np.uint64(2047) if digits >> np.uint64(53) else np.uint64(0)
    high, low = float(digits - spare), float(spare)
    power, power_rest = POWERS[exponent + MOST_POWER, 0], POWERS[exponent + MOST_POWER, 1]
    product = high * power
    (a, b), (c, d) = _halves(high), _halves(power)
    rest = ((a * c - product) + a * d + b * c) + b * d + (high * power_rest + low * power)
    error = product * 2.0**-90
    value = product + (rest + error)
    return value if value == product + (rest - error) else np.nan


@inlined
def _halves(value: float) -> tuple[float, float]:
    """Split a float into two of 26 bits, whose products are exact."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
