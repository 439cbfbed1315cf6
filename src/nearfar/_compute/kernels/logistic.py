"""Coordinate steps for an L1-penalised quadratic model of a loss."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

MOST_SWEEPS = 200


@kernel
def coordinate_steps(hessian: Array, gradient: Array, start: Array, penalty: float) -> Array:
    """Minimise the quadratic model around ``start``, plus ``penalty · Σ|w|``."""
    weights, gradient = start.copy(), gradient.copy()
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for j in range(len(weights)):
            pull = hessian[j, j] * weights[j] - gradient[j]
            new = np.sign(pull) * max(abs(pull) - penalty, 0.0) / max(hessian[j, j], 1e-300)
            step, weights[j] = new - weights[j], new
            for k in range(len(weights)):
                gradient[k] += hessian[j, k] * step
            largest = max(largest, abs(step))
        if largest < 1e-7:
            break
    return weights
