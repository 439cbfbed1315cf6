"""Column means and centred sums of squares by group, and the residuals from them."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: Columns handled together, so that the running sums stay in the cache.
STRIP = 4096


@kernel
def dense_moments(X: Array, rows: Array, start: int, mean: Array, squares: Array) -> None:
    """Fill ``mean`` and ``squares`` for ``X[rows, start : start + len(mean)]``.

    Values are taken relative to the first row, so an offset costs no precision and a constant
    column gives exactly zero.
    """
    padded = np.append(rows, np.full(3, rows[0]))
    for left in range(0, len(mean), STRIP):
        right = min(left + STRIP, len(mean))
        origin = X[rows[0], start + left : start + right].astype(np.float64)
        total = np.zeros(right - left)
        total_square = np.zeros(right - left)
        strip = slice(start + left, start + right)
        # Four rows at a time keep the memory bus busy. The first row, as padding, adds zero.
        for at in range(1, len(rows), 4):
            a, b = X[padded[at], strip], X[padded[at + 1], strip]
            c, d = X[padded[at + 2], strip], X[padded[at + 3], strip]
            for j in range(right - left):
                p, q, r, s = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
                total[j] += (p + q) + (r + s)
                total_square[j] += (p * p + q * q) + (r * r + s * s)
        for j in range(right - left):
            mean[left + j] = origin[j] + total[j] / len(rows)
            squares[left + j] = total_square[j] - total[j] * total[j] / len(rows)


@kernel
def stored_moments(
    data: Array, columns: Array, starts: Array, groups: Array, count: Array, mean: Array, m2: Array
) -> None:
    """Accumulate Welford's moments of a CSR matrix's stored values, each (groups, columns)."""
    for row in range(len(groups)):
        group = groups[row]
        for at in range(starts[row], starts[row + 1]):
            j = columns[at]
            count[group, j] += 1
            step = data[at] - mean[group, j]
            mean[group, j] += step / count[group, j]
            m2[group, j] += step * (data[at] - mean[group, j])


@kernel
def gather_residuals(
    X: Array, rows: Array, columns: Array, codes: Array, means: Array, scale: Array
) -> Array:
    """Return ``(X[rows][:, columns] - means[codes]) * scale`` in float64."""
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        values, mean = X[rows[i]], means[codes[i]]
        for j in range(len(columns)):
            out[i, j] = (values[np.uintp(columns[j])] - mean[j]) * scale[j]
    return out
