"""What the Levina-Bickel estimate reads for N points of a known shape, and so its correction.

In many dimensions most points lie near the edge of their cloud, and their neighbours are far.
Both slow the growth of r^d: 1000 normal points in 100 dimensions read as 50. The reading follows
from a shape's distribution of distances, so nothing here is simulated or fitted.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from nearfar._core.types import Array
from nearfar._diagnose.dimension.growth import NEIGHBORS, inverse_dimension

#: Given d, and shares of the points (k,), the radii (places, k) that hold those shares.
Shape = Callable[[float, Array], Array]

#: Equally likely distances from the shape's centre, as quantiles.
PLACES = (np.arange(12)[:, None] + 0.5) / 12
BISECTIONS = 20
#: Beyond this the ball's volumes leave float64. Such estimates are lower bounds in any case.
HIGHEST = 1000.0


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
