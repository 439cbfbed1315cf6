"""The exact value of each cell of a text that is a plain number.

The libraries are either quick or exact: pandas' default parser misses the last digit of a third
of 17-digit numbers and is slow on wide tables, and the exact ones take three times as long.
"""

from fractions import Fraction
from functools import partial

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

SPACE, PLUS, MINUS, ZERO, NINE, SMALL_E, CAPITAL_E = b" +-09eE"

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
def parse_cells(text: Array, separator: int, point: int, values: Array, starts: Array) -> None:
    """Fill in each cell's value, or NaN, and its start. ``text`` ends in the separator."""
    starts[0] = 0
    for cell in range(len(values)):
        start = stop = starts[cell]
        while text[stop] != separator:
            stop += 1
        starts[cell + 1] = stop + 1
        while start < stop and text[start] == SPACE:
            start += 1
        while start < stop and text[stop - 1] == SPACE:
            stop -= 1
        values[cell] = _number(text, start, stop, point) if start < stop else np.nan


@inlined
def _number(text: Array, at: int, stop: int, point: int) -> float:
    sign = -1.0 if text[at] == MINUS else 1.0
    at += text[at] == MINUS or text[at] == PLUS
    first, mark, digits, significant = at, -1, np.uint64(0), 0
    while at < stop:
        if ZERO <= text[at] <= NINE:
            digits = digits * np.uint64(10) + np.uint64(text[at] - ZERO)
            significant += significant > 0 or text[at] != ZERO
        elif mark < 0 and text[at] == point:
            mark = at
        else:
            break
        at += 1
    if at - first == (mark >= 0) or significant > MOST_DIGITS:
        return np.nan
    decimals = at - mark - 1 if mark >= 0 else 0
    return sign * _scaled(digits, _exponent(text, at, stop) - decimals)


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
