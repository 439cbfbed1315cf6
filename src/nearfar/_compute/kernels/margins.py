"""Support vector machines and logistic regression, by coordinate steps on their duals.

Both minimise ``|w|²/2 + Σ boundᵢ·loss(signᵢ·w·xᵢ)``, and ``w = Σ signᵢ·αᵢ·xᵢ`` with each αᵢ
between 0 and its bound. Tuning solves thousands of small problems, for which scikit-learn's
overhead is many times the work.
"""

import numpy as np

from nearfar._compute.kernels.jit import kernel, summing_kernel
from nearfar._core.types import Array


@kernel
def _logistic_step(alpha: float, bound: float, length: float, margin: float) -> float:
    """Return ``a = bound·σ(t)`` at which ``length·(a - alpha) + margin + t`` is zero."""
    low, high = -margin - length * (bound - alpha), -margin + length * alpha
    t = min(max(np.log((alpha + 1e-300) / (bound - alpha + 1e-300)), low), high)
    for _ in range(60):
        share = 1 / (1 + np.exp(-t))
        excess = length * (bound * share - alpha) + margin + t
        if abs(excess) < 1e-6:
            break
        low, high = (low, t) if excess > 0 else (t, high)
        t -= excess / (1 + length * bound * share * (1 - share))
        if not low < t < high:
            t = (low + high) / 2
    return bound * share


@summing_kernel
def dual_path(
    K: Array, signs: Array, weights: Array, costs: Array, logistic: bool, sweeps: int, close: float
) -> Array:
    """Return ``sign·α`` for each cost, (costs, rows); a row's bound is the cost times its weight.

    ``K`` holds the rows' products. A cost is done when no step moves a margin by ``close``.
    """
    order, state = np.flatnonzero(weights), 1
    alphas, scores, path = np.zeros(len(K)), np.zeros(len(K)), np.zeros((len(costs), len(K)))
    for at, cost in enumerate(costs):
        for _ in range(sweeps):
            largest = 0.0
            for place in range(len(order)):  # A fixed order converges many times more slowly.
                state = state * 48271 % 2147483647
                other = place + state % (len(order) - place)
                order[place], order[other] = order[other], order[place]
                i = order[place]
                bound, margin = cost * weights[i], signs[i] * scores[i]
                if logistic:
                    new = _logistic_step(alphas[i], bound, K[i, i], margin)
                else:
                    new = min(max(alphas[i] + (1 - margin) / K[i, i], 0.0), bound)
                step = new - alphas[i]
                if step != 0:
                    alphas[i], largest, row = new, max(largest, abs(step) * K[i, i]), K[i]
                    for j in range(len(row)):
                        scores[j] += step * signs[i] * row[j]
            if largest < close:
                break
        for i in order:
            path[at, i] = signs[i] * alphas[i]
    return path
