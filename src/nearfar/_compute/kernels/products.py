"""A CSR matrix times two columns, in about the time that SciPy takes for one.

Unsigned indices spare numba its test for negative ones.
"""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array


@kernel
def times_pair(data: Array, indices: Array, starts: Array, pair: Array) -> Array:
    """Return ``X @ pair``."""
    out = np.empty((len(starts) - 1, 2))
    for row in range(len(out)):
        a = b = 0.0
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value, column = data[at], np.uint64(indices[at])
            a += value * pair[column, 0]
            b += value * pair[column, 1]
        out[row, 0], out[row, 1] = a, b
    return out


@kernel
def transposed_times_pair(data: Array, indices: Array, starts: Array, pair: Array, m: int) -> Array:
    """Return ``X.T @ pair``, where ``X`` has ``m`` columns."""
    out = np.zeros((m, 2))
    for row in range(len(pair)):
        a, b = pair[row, 0], pair[row, 1]
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value, column = data[at], np.uint64(indices[at])
            out[column, 0] += value * a
            out[column, 1] += value * b
    return out
