"""Estimates from how fast the number of neighbours grows with the radius, as r^d, and their bias.

In many dimensions most points lie near the edge of their cloud, and their neighbours are far.
Both slow the growth of r^d: 1000 normal points in 100 dimensions read as 50. The reading follows
from a shape's distribution of distances, so nothing here is simulated or fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from nearfar._core.types import Array
from nearfar._diagnose.dimension.cloud import Cloud

#: The lower end of Levina and Bickel's range of 10 to 20, since bias grows with the radius.
NEIGHBORS = 10
#: The correlation dimension is the slope between the radii that hold these many rows on average.
INNER_COUNT, OUTER_COUNT = 5, 50
#: Two standard errors, widened by √2 since close rows share their distances.
ERROR_BARS = 2 * np.sqrt(2)

#: Given d, and shares of the points (k,), the radii (places, k) that hold those shares.
Shape = Callable[[float, Array], Array]

#: Equally likely distances from the shape's centre, as quantiles.
PLACES = (np.arange(12)[:, None] + 0.5) / 12
BISECTIONS = 20
#: Beyond this the ball's volumes leave float64. Such estimates are lower bounds in any case.
HIGHEST = 1000.0


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def levina_bickel(nearest: Array, k: int = NEIGHBORS) -> Estimate:
    """Return the maximum-likelihood estimate from k neighbours; k = 2 is Facco et al.'s TwoNN.

    The rows' estimates of 1/d are pooled before inverting, as MacKay and Ghahramani advise.
    """
    inverses = inverse_dimension(nearest[:, :k])
    mean, error = inverses.mean(), _error_of_mean(inverses)
    with np.errstate(divide="ignore"):
        return Estimate(*map(float, 1 / np.maximum([mean, mean + error, mean - error], 0.0)))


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


def gaussian(d: float, shares: Array) -> Array:
    """A cloud with tails: squared distances from one point are noncentral chi-squared."""
    return np.sqrt(stats.ncx2.ppf(shares, d, stats.chi2.ppf(PLACES, d)))


def ball(d: float, shares: Array) -> Array:
    """A cloud with a sharp edge: the part within r of a point is a lens made of two caps."""
    offset = PLACES ** (1 / d)

    def cap(cosine: Array) -> Array:
        return special.betainc((d + 1) / 2, (d + 1) / 2, np.clip((1 - cosine) / 2, 0, 1))

    # The radius lies between that for a ball with no edge, and the far side.
    low, high = np.broadcast_arrays(np.log(shares) / d, np.log1p(offset))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        r = np.exp(middle)
        lens = cap((1 + offset**2 - r**2) / (2 * offset))
        lens += r**d * cap((r**2 + offset**2 - 1) / (2 * offset * r))
        low, high = np.where(lens < shares, middle, low), np.where(lens < shares, high, middle)
    return np.exp((low + high) / 2)


def reading(shape: Shape, d: float, n: int) -> float:
    """Return the Levina-Bickel estimate to expect from ``n`` points in ``d`` dimensions."""
    ranks = np.arange(1, min(NEIGHBORS, n - 1) + 1)
    # The share of the distribution within the j-th neighbour has this mean logarithm.
    shares = np.exp(special.digamma(ranks) - special.digamma(n))
    return float(1 / inverse_dimension(shape(d, shares)).mean())


def corrected(observed: float, shape: Shape, n: int, ceiling: float) -> float:
    """Return the dimension, from 1 to ``ceiling``, at which ``shape`` would read ``observed``."""
    highest = min(ceiling, HIGHEST)
    if observed <= 1 or observed >= highest:
        return min(observed, ceiling)

    @cache
    def excess(log_d: float) -> float:
        return np.log(reading(shape, np.exp(log_d), n) / observed)

    if excess(np.log(observed)) >= 0:
        return observed
    if excess(np.log(highest)) <= 0:
        return highest
    return float(np.exp(optimize.brentq(excess, np.log(observed), np.log(highest), xtol=1e-4)))
