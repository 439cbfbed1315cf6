"""The distinct training samples, their neighbour graph, and its pieces on one map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csgraph, csr_array

from nearfar._compute.distinct import Distinct, distinct_rows
from nearfar._compute.metrics import Metric, Points, pairwise_distances
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.validation import require_variation
from nearfar._core.types import Array, InMemory

#: Rows are copies if they differ by less than this share of a typical distance, which is a
#: hundred times float32's rounding,
COPY_SHARE = 1e-5
#: and by less than this share of the way to any other row. Among a million random points of a
#: sheet, that happens by chance in one data set of a hundred.
ISOLATION = 1e-4
PILOT_ROWS = 64
#: The metrics under which the data is a table between the samples.
TABLES = ("precomputed", "scalar_products")

#: The space between two pieces, as a share of the largest extent of any.
MARGIN = 0.2


@dataclass(frozen=True)
class Samples:
    """``X`` holds the distinct rows, and ``rows`` says which of the given rows they are."""

    X: InMemory
    rows: Distinct
    metric: str
    distances: Array
    indices: Array
    #: A point this near to a sample is a copy of it.
    copy_radius: float = 0.0

    def __len__(self) -> int:
        return self.X.shape[0]

    @classmethod
    def of(cls, X: InMemory, metric: str, n_neighbors: int) -> "Samples":
        """Merge the copies, exact and near, and find up to ``n_neighbors`` for each sample."""

        def searched(rows: Distinct) -> Samples:
            require_variation(len(rows.first) - 1)
            kept = subset(X, rows.first, metric) if rows.n_copies else X
            count = min(n_neighbors, len(rows.first) - 1)
            return cls(kept, rows, metric, *kneighbors(kept, count, metric=metric))

        samples = searched(distinct_rows(X))
        original, radius = _near_copies(samples)
        merged = Distinct.from_originals(samples.rows.first[original][samples.rows.inverse])
        if len(merged.first) < len(samples):
            samples = searched(merged)
        rounding = float(np.abs(np.diagonal(X)).max()) if metric == "precomputed" else 0.0
        return replace(samples, copy_radius=max(radius, rounding))


def subset(X: InMemory, rows: Array, metric: str) -> InMemory:
    return X[np.ix_(rows, rows)] if metric in TABLES else X[rows]


def evenly(total: int, most: int) -> Array:
    return np.linspace(0, total - 1, min(most, total)).round().astype(np.intp)


def _near_copies(samples: Samples) -> tuple[Array, float]:
    """Return the first sample that each is a copy of, and a distance that covers all copies."""
    metric = Metric.named(samples.metric)
    exponent = 2 if metric.angular else 1  # Those distances go as the square of the angle.
    pilot = subset(samples.X, evenly(len(samples), PILOT_ROWS), samples.metric)
    table = pairwise_distances(pilot, pilot, samples.metric)
    # The lower quartile lies within a cluster where a few are very far apart.
    typical = max(0.0, float(np.quantile(table[np.triu_indices(len(table), 1)], 0.25)))
    limit, isolation = COPY_SHARE**exponent * typical, ISOLATION**exponent
    least_radius = min(limit, isolation * float(np.median(samples.distances[:, 0])))
    own = np.arange(len(samples))
    if samples.distances[:, 0].min() > limit:
        return own, least_radius
    # Join the samples within the limit of each other; a link beyond it becomes a loop.
    groups = piece_labels(np.where(samples.distances <= limit, samples.indices, own[:, None]))
    original = np.unique(groups, return_index=True)[1][groups]
    points, others = Points.pair(samples.X, samples.X, metric)[0], np.flatnonzero(original != own)
    radius, gap = np.zeros(len(own)), np.full(len(own), np.inf)
    spread = metric.distances(points.keys(points, others, original[others]))
    np.maximum.at(radius, original[others], spread)
    outside = original[samples.indices] != original[:, None]
    np.minimum.at(gap, original, samples.distances.min(axis=1, where=outside, initial=np.inf))
    copies = radius <= np.minimum(limit, isolation * gap)
    return np.where(copies[original], original, own), max(least_radius, 2 * radius[copies].max())


def directed_graph(values: Array, indices: Array) -> csr_array:
    """Return the square CSR array with ``values[i]`` in row i, at the columns ``indices[i]``."""
    n, k = indices.shape
    kind = np.int32 if 2 * n * k < 2**31 else np.int64
    columns, starts = indices.astype(kind).ravel(), np.arange(0, n * k + 1, k, dtype=kind)
    return csr_array((values.flatten(), columns, starts), shape=(n, n))


def undirected_graph(distances: Array, indices: Array, *, mutual: bool = False) -> csr_array:
    """Join two samples if either is a neighbour of the other.

    With ``mutual`` both must be, or the edge must be in the shortest tree that spans its piece.
    The pieces are the same, but a stray sample between two folds no longer joins them.
    """
    # SciPy would drop an edge of length zero, which a precomputed table can hold.
    graph = directed_graph(np.maximum(distances, np.finfo(float).tiny), indices)
    if mutual:
        graph = graph.minimum(graph.T).maximum(csgraph.minimum_spanning_tree(graph))
    return graph.maximum(graph.T)


def piece_labels(indices: Array) -> Array:
    """Number the connected pieces of the neighbour graph from the largest down."""
    graph = directed_graph(np.ones(indices.shape), indices)
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def members_of(labels: Array) -> list[Array]:
    """Return the sorted indices that have each label."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def subgraphs(graph: csr_array, pieces: list[Array]) -> Iterator[csr_array]:
    """Yield each piece's own graph, in time that does not grow with the other pieces."""
    local = positions_within(pieces, graph.shape[0]).astype(graph.indices.dtype)
    for members in pieces:
        if len(members) == graph.shape[0]:
            yield graph
        else:
            rows, shape = graph[members], (len(members),) * 2
            yield csr_array((rows.data, local[rows.indices], rows.indptr), shape=shape)


def positions_within(pieces: list[Array], total: int) -> Array:
    local = np.zeros(total, dtype=np.intp)
    for members in pieces:
        local[members] = np.arange(len(members))
    return local


def side_by_side(maps: list[Array]) -> Array:
    """Return the shift of each piece that sets them in rows. The first stays where it is."""
    low = np.array([piece[:, :2].min(axis=0) for piece in maps])
    sizes = np.array([piece[:, :2].max(axis=0) for piece in maps]) - low
    sizes += MARGIN * sizes.max()
    width = np.inf if sizes.shape[1] == 1 else np.sqrt(sizes.prod(axis=1).sum())
    shifts = np.zeros((len(maps), maps[0].shape[1]))
    x = y = row_height = 0.0
    for piece, size in enumerate(sizes):
        if x >= width:
            x, y, row_height = 0.0, y + row_height, 0.0
        shifts[piece, :2] = np.array([x, y])[: len(size)] - low[piece]
        x, row_height = x + size[0], max(row_height, size[-1])
    return shifts - shifts[0]


def on_one_map(maps: list[Array], pieces: list[Array]) -> tuple[Array, Array]:
    """Return the coordinates of all the pieces' members, and the shift that each piece got."""
    shifts = side_by_side(maps)
    shifted = np.concatenate([piece + shift for piece, shift in zip(maps, shifts, strict=True)])
    return shifted[np.argsort(np.concatenate(pieces))], shifts
