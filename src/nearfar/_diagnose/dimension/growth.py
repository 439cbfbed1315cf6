"""Estimates from how fast the number of neighbours grows with the radius: as r^d."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nearfar._core.types import Array
from nearfar._diagnose.dimension.cloud import Cloud

#: The lower end of Levina and Bickel's range of 10 to 20, since bias grows with the radius.
NEIGHBORS = 10
#: The correlation dimension is the slope between the radii that hold these many rows on average.
INNER_COUNT, OUTER_COUNT = 5, 50
#: Two standard errors, widened by √2 since close rows share their distances.
ERROR_BARS = 2 * np.sqrt(2)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def from_inverses(cls, inverses: Array) -> "Estimate":
        """Invert the mean of each row's estimate of 1/d, which is the pooled likelihood's peak."""
        mean, error = inverses.mean(), _error_of_mean(inverses)
        with np.errstate(divide="ignore"):
            return cls(*map(float, 1 / np.maximum([mean, mean + error, mean - error], 0.0)))


def levina_bickel(nearest: Array) -> Estimate:
    """Return the maximum-likelihood estimate, pooled over rows as MacKay and Ghahramani advise."""
    return Estimate.from_inverses(inverse_dimension(nearest[:, :NEIGHBORS]))


def two_nn(nearest: Array) -> Estimate:
    """Return Facco et al.'s estimate, from the ratio of the two nearest distances."""
    return Estimate.from_inverses(inverse_dimension(nearest[:, :2]))


def inverse_dimension(radii: Array) -> Array:
    """Return the mean of log(r_k / r_j) over j < k, whose expectation is 1/d."""
    return np.log(radii[:, -1:] / radii[:, :-1]).mean(axis=1)


def correlation_dimension(distances: Array) -> Estimate:
    """Return Grassberger and Procaccia's slope of log(pairs within r) against log(r)."""
    outer_share = min(OUTER_COUNT / distances.shape[1], 0.5)
    shares = [outer_share * INNER_COUNT / OUTER_COUNT, outer_share]
    radii = np.quantile(distances, shares, method="lower")
    inner, outer = ((distances <= radius).sum(axis=1) for radius in radii)
    if radii[0] == radii[1]:
        return Estimate(np.inf, 0.0, np.inf)
    span = np.log(radii[1] / radii[0])
    slope = np.log(outer.mean() / inner.mean()) / span
    error = _error_of_mean(outer / outer.mean() - inner / inner.mean()) / span
    return Estimate(float(slope), float(max(slope - error, 0.0)), float(slope + error))


def curve_over_scales(cloud: Cloud) -> tuple[Array, Array]:
    """Return the median radius of 2k neighbours, and the dimension between k and 2k of them."""
    inner = 2 ** np.arange(int(np.log2(cloud.n - 1)))
    growth = []
    for k in inner:
        radii = cloud.nearest if 2 * k <= cloud.nearest.shape[1] else cloud.reach[:, 1:]
        growth.append(np.log(radii[:, 2 * k - 1] / radii[:, k - 1]).mean())
    with np.errstate(divide="ignore"):
        dimensions = (special.digamma(2 * inner) - special.digamma(inner)) / np.array(growth)
    return np.median(cloud.reach[:, 2 * inner], axis=0), dimensions


def _error_of_mean(values: Array) -> float:
    return float(ERROR_BARS * values.std(ddof=1) / np.sqrt(len(values)))
