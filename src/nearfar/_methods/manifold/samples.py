"""The distinct training samples, and their neighbours."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nearfar._compute.distinct import Distinct, distinct_rows
from nearfar._compute.metrics import Metric, Points, pairwise_distances
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.validation import require_variation
from nearfar._core.types import Array, Matrix

#: Rows are copies if they differ by less than this share of a typical distance, which is a
#: hundred times float32's rounding,
COPY_SHARE = 1e-5
#: and by less than this share of the way to any other row. Among a million random points of a
#: sheet, that happens by chance in one data set of a hundred.
ISOLATION = 1e-4
PILOT_ROWS = 64

#: A new point is off the data beyond this quantile of the distances from a training sample to its
#: nearest, plus as much again as the quantile exceeds the median.
REACH_QUANTILE = 0.99
#: Replicates shrink those distances, so the reach is at least that quantile for this neighbour.
REACH_NEIGHBORS = 5


@dataclass(frozen=True)
class Samples:
    """``X`` holds the distinct rows, and ``rows`` says which of the given rows they are."""

    X: Matrix
    rows: Distinct
    metric: str
    distances: Array
    indices: Array
    #: A point this near to a sample is a copy of it.
    copy_radius: float = 0.0

    def __len__(self) -> int:
        return self.X.shape[0]

    @classmethod
    def of(cls, X: Matrix, metric: str, n_neighbors: int) -> "Samples":
        """Merge the copies, exact and near, and find up to ``n_neighbors`` for each sample."""
        samples = cls._searched(X, distinct_rows(X), metric, n_neighbors)
        original, radius = _near_copies(samples)
        merged = Distinct.from_originals(samples.rows.first[original][samples.rows.inverse])
        if len(merged.first) < len(samples):
            samples = cls._searched(X, merged, metric, n_neighbors)
        rounding = float(np.abs(np.diagonal(X)).max()) if metric == "precomputed" else 0.0
        return replace(samples, copy_radius=max(radius, rounding))

    @classmethod
    def _searched(cls, X: Matrix, rows: Distinct, metric: str, n_neighbors: int) -> "Samples":
        require_variation(len(rows.first) - 1)
        X = subset(X, rows.first, metric) if rows.n_copies else X
        return cls(X, rows, metric, *kneighbors(X, min(n_neighbors, X.shape[0] - 1), metric=metric))


def subset(X: Matrix, rows: Array, metric: str) -> Matrix:
    return X[np.ix_(rows, rows)] if metric in ("precomputed", "scalar_products") else X[rows]


def evenly(total: int, most: int) -> Array:
    return np.linspace(0, total - 1, min(most, total)).round().astype(np.intp)


def reach_of(distances: Array) -> float:
    """Return how far from the nearest sample a new point may lie, given neighbours' distances."""
    median, high = np.quantile(distances[:, 0], [0.5, REACH_QUANTILE])
    past_replicates = np.quantile(distances[:, :REACH_NEIGHBORS][:, -1], REACH_QUANTILE)
    return float(max(2 * high - median, past_replicates))


def _near_copies(samples: Samples) -> tuple[Array, float]:
    """Return the first sample that each is a copy of, and a distance that covers all copies."""
    metric = Metric.named(samples.metric)
    exponent = 2 if metric.angular else 1  # Those distances go as the square of the angle.
    limit, isolation = COPY_SHARE**exponent * _typical_distance(samples), ISOLATION**exponent
    least_radius = min(limit, isolation * float(np.median(samples.distances[:, 0])))
    own = np.arange(len(samples))
    if samples.distances[:, 0].min() > limit:
        return own, least_radius
    original = _first_of_group(samples, limit)
    points, others = Points.pair(samples.X, samples.X, metric)[0], np.flatnonzero(original != own)
    radius, gap = np.zeros(len(own)), np.full(len(own), np.inf)
    spread = metric.distances(points.keys(points, others, original[others]))
    np.maximum.at(radius, original[others], spread)
    outside = original[samples.indices] != original[:, None]
    np.minimum.at(gap, original, samples.distances.min(axis=1, where=outside, initial=np.inf))
    copies = radius <= np.minimum(limit, isolation * gap)
    return np.where(copies[original], original, own), max(least_radius, 2 * radius[copies].max())


def _typical_distance(samples: Samples) -> float:
    """Return the lower quartile, which lies within a cluster where a few are very far apart."""
    pilot = subset(samples.X, evenly(len(samples), PILOT_ROWS), samples.metric)
    table = pairwise_distances(pilot, pilot, samples.metric)
    return max(0.0, float(np.quantile(table[np.triu_indices(len(table), 1)], 0.25)))


def _first_of_group(samples: Samples, limit: float) -> Array:
    """Join the samples that are within ``limit`` of each other."""
    rows, ranks = np.nonzero(samples.distances <= limit)
    ends = rows.astype(np.int32), samples.indices[rows, ranks].astype(np.int32)
    links = sparse.csr_array((np.ones(len(rows)), ends), shape=(len(samples),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]
