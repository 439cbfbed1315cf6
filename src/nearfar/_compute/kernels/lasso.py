"""The lasso's whole path, by least angle regression (Efron et al. 2004)."""

import numpy as np

from nearfar._compute.kernels.jit import kernel, summing_kernel
from nearfar._core.types import Array

#: A feature with less than this share of its square outside the others' span cannot join them.
LEAST_PIVOT = 1e-11


@summing_kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _remove_row(factor: Array, row: int, size: int) -> None:
    """Take a feature out of a lower Cholesky factor, and turn that triangular again."""
    for i in range(row, size - 1):
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for i in range(row, size - 1):
        length = np.hypot(factor[i, i], factor[i, i + 1])
        cos, sin = factor[i, i] / length, factor[i, i + 1] / length
        for j in range(i, size - 1):
            a, b = factor[j, i], factor[j, i + 1]
            factor[j, i], factor[j, i + 1] = cos * a + sin * b, cos * b - sin * a


@kernel
def lasso_weights(features: Array, pulls: Array, penalties: Array, most_steps: int) -> Array:
    """Return the (features, penalties) minimisers of ``|y - Xw|²/2 + penalty·Σ|w|``.

    ``features`` is Xᵀ, ``pulls`` is Xᵀy, and the penalties fall from the largest of those. The
    weights move in a straight line until a feature joins or leaves; after ``most_steps`` such
    events they stay.
    """
    (m, n), pulls = features.shape, pulls.copy()
    room = min(m, n, most_steps) + 1
    path, factor, active = (
        np.zeros((m, len(penalties))),
        np.zeros((room, room)),
        np.zeros(room, np.intp),
    )
    weights, direction, slopes, free = (
        np.zeros(room),
        np.zeros(room),
        np.zeros(m),
        np.ones(m, np.bool_),
    )
    size, done, penalty, joining = 0, 0, penalties[0], int(np.argmax(np.abs(pulls)))
    for _ in range(most_steps):
        if joining >= 0:
            new, row, free[joining] = features[joining], factor[size], False
            for i in range(size):
                row[i] = (dot(features[active[i]], new) - dot(factor[i, :i], row[:i])) / factor[
                    i, i
                ]
            pivot = dot(new, new) - dot(row[:size], row[:size])
            if pivot > LEAST_PIVOT and size < room - 1:
                row[size], active[size], weights[size] = np.sqrt(pivot), joining, 0.0
                size += 1
        for i in range(size):
            known = dot(factor[i, :i], direction[:i])
            direction[i] = (np.sign(pulls[active[i]]) - known) / factor[i, i]
        fit = np.zeros(n)
        for i in range(size - 1, -1, -1):
            direction[i] /= factor[i, i]
            for j in range(i):
                direction[j] -= factor[i, j] * direction[i]
            for j in range(n):
                fit[j] += direction[i] * features[active[i], j]

        step, joining, leaving = penalty, -1, -1
        for j in range(m):
            slopes[j] = dot(features[j], fit)
            for sign in (-1.0, 1.0):
                gap, closing = max(penalty - sign * pulls[j], 0.0), 1 - sign * slopes[j]
                if free[j] and gap < step * closing:
                    step, joining = gap / closing, j
        for i in range(size):
            if (
                direction[i] * np.sign(pulls[active[i]]) < 0
                and abs(weights[i] / direction[i]) < step
            ):
                step, joining, leaving = abs(weights[i] / direction[i]), -1, i
        while done < len(penalties) and penalties[done] >= penalty - step:
            for i in range(size):
                path[active[i], done] = weights[i] + (penalty - penalties[done]) * direction[i]
            done += 1
        if done == len(penalties):
            break
        penalty -= step
        for j in range(m):
            pulls[j] -= step * slopes[j]
        for i in range(size):
            weights[i] += step * direction[i]
        if leaving >= 0:
            _remove_row(factor, leaving, size)
            size, free[:] = size - 1, True
            for i in range(size):
                if i >= leaving:
                    active[i], weights[i] = active[i + 1], weights[i + 1]
                free[active[i]] = False
    for i in range(size):
        path[active[i], done:] = weights[i]
    return path
