"""Directions of extreme kurtosis in white data."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nearfar._core.types import Array

RANDOM_STARTS = 8
#: The climb has only to tell the peaks apart; Newton's method then finds the best one's summit.
MOST_STEPS, LEAST_GAIN = 100, 1e-5
NEWTON_STEPS = 5


@dataclass(frozen=True)
class Index:
    """``sign``·kurt(w·z) + 2·(wᵀ·signal·w)² for unit vectors w, on white data ``Z`` (N, p).

    ``signal`` (p, p) is the covariance of what is not noise, or zero for plain kurtosis.
    """

    Z: Array
    sign: float
    signal: Array

    def within(self, basis: Array) -> "Index":
        return Index(self.Z @ basis, self.sign, basis.T @ self.signal @ basis)

    def value_and_slope(self, W: Array) -> tuple[Array, Array]:
        """Return the index of each column of ``W``, and a quarter of its gradient."""
        Y, pull = self.Z @ W, self.signal @ W
        cubes, share = Y * Y * Y, np.sum(W * pull, axis=0)
        value = self.sign * (np.mean(cubes * Y, axis=0) - 3) + 2 * share**2
        return value, self.sign * (self.Z.T @ cubes) / len(Y) + 2 * share * pull

    def curvature(self, w: Array) -> Array:
        """Return a quarter of the Hessian."""
        weighted, pull = self.Z * (self.Z @ w)[:, None], self.signal @ w
        of_kurtosis = 3 * self.sign * (weighted.T @ weighted) / len(weighted)
        return of_kurtosis + 2 * (w @ pull) * self.signal + 4 * np.outer(pull, pull)


def pursue(index: Index, count: int, rng: np.random.Generator) -> Array:
    """Return ``count`` orthonormal columns, each the best that is orthogonal to those before."""
    basis, found = np.eye(index.Z.shape[1]), []
    for _ in range(count):
        w = _best_direction(index, rng)
        found.append(basis @ w)
        rest = _complement(w)
        index, basis = index.within(rest), basis @ rest
    return np.column_stack(found)


def _best_direction(index: Index, rng: np.random.Generator) -> Array:
    Z, p = index.Z, index.Z.shape[1]
    if p == 1:
        return np.ones(1)
    # Start from the first axes, the extremes of the fourth moments (Cardoso), and at random.
    _, by_moments = np.linalg.eigh((Z * np.sum(Z * Z, axis=1, keepdims=True)).T @ Z)
    starts = [np.eye(p, 2), by_moments[:, [0, -1]], rng.standard_normal((p, RANDOM_STARTS))]
    W, values = _climb(index, _unit(np.column_stack(starts)))
    if index.sign > 0:
        # Each sample makes a peak of its own, so peaks are compared without their farthest one.
        values = values - np.max((Z @ W) ** 2, axis=0) ** 2 / len(Z)
    return _summit(index, W[:, values.argmax()])


def _climb(index: Index, W: Array) -> tuple[Array, Array]:
    """Go uphill on the unit sphere from every column, lengthening the steps that succeed."""
    values, slopes = index.value_and_slope(W)
    steps, active = np.full(W.shape[1], 0.5), np.arange(W.shape[1])
    for _ in range(MOST_STEPS):
        here, slope = W[:, active], slopes[:, active]
        tangent = slope - here * np.sum(here * slope, axis=0)
        trial = _unit(here + steps[active] * tangent)
        new_values, new_slopes = index.value_and_slope(trial)
        better = new_values > values[active]
        moved = active[better]
        W[:, moved], slopes[:, moved] = trial[:, better], new_slopes[:, better]
        values[moved] = new_values[better]
        steps[active] *= np.where(better, 1.3, 0.4)
        active = active[4 * steps[active] * np.sum(tangent**2, axis=0) > LEAST_GAIN]
        if not len(active):
            break
    return W, values


def _summit(index: Index, w: Array) -> Array:
    value, slope = index.value_and_slope(w)
    for _ in range(NEWTON_STEPS):
        tangents = _complement(w)
        bend = tangents.T @ index.curvature(w) @ tangents - (w @ slope) * np.eye(len(w) - 1)
        trial = _unit(w - tangents @ np.linalg.pinv(bend, hermitian=True) @ (slope @ tangents))
        new_value, slope = index.value_and_slope(trial)
        if new_value < value - 1e-12 * (1 + abs(value)):
            break
        w, value, step = trial, new_value, np.linalg.norm(trial - w)
        if step < 1e-6:  # The error is now about the square of that.
            break
    return w


def _complement(w: Array) -> Array:
    return linalg.qr(w[:, None], check_finite=False)[0][:, 1:]


def _unit(W: Array) -> Array:
    return W / np.linalg.norm(W, axis=0)
