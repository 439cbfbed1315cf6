"""The neighbour graph, its connected pieces, and their places on one map."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph, csr_array

from nearfar._core.types import Array

#: The space between two pieces, as a share of the largest extent of any.
MARGIN = 0.2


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
