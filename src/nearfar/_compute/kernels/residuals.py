"""A block of standardised residuals, gathered in one pass."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array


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
