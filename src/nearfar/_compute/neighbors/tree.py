"""Candidates from a k-d tree, which is quicker than tiles in very few dimensions."""

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.selection import offer, sort_heaps
from nearfar._compute.metrics import ROUNDING_OF_UNIT_ROWS, Points
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array

#: On 200,000 normal points the tree wins in 3 dimensions, and takes twice as long in 8.
MOST_DIMENSIONS = 5
FEWEST_QUERIES, BATCH = 2000, 8192
#: Keys this close may be tied, and the tree does not break ties by index.
NEAR_TIE = 1 + 1e-9


def suits_tree(queries: Points, points: Points, k: int) -> bool:
    dense = not sparse.issparse(points.X) and points.X.shape[1] <= MOST_DIMENSIONS
    many = len(queries) >= FEWEST_QUERIES and k + 2 <= len(points)
    return dense and many and points.metric.power == 2


def search_tree(queries: Points, points: Points, k: int) -> tuple[Array, Array, Array]:
    """Return keys, indices, and the queries whose lists may be wrong for a tie at their end."""
    own, tree = queries is points, cKDTree(points.rows(slice(None)), balanced_tree=False)
    keys, best = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.intp)
    order = tree.indices if own else np.arange(len(queries))  # The tree's order suits the cache.

    def search(batch: slice) -> Array:
        rows = order[batch]
        found = tree.query(queries.rows(rows), k + 1 + own)[1]
        places, columns = np.nonzero(found != rows[:, None] if own else np.ones_like(found))
        candidates = found[places, columns]
        heap = np.full((len(rows), k + 1), np.inf), np.full((len(rows), k + 1), -1, dtype=np.intp)
        offer(*heap, places.copy(), candidates, queries.keys(points, rows[places], candidates))
        sort_heaps(*heap)
        keys[rows], best[rows] = heap[0][:, :k], heap[1][:, :k]
        rounding = ROUNDING_OF_UNIT_ROWS * points.metric.angular
        return rows[heap[0][:, k] <= heap[0][:, k - 1] * NEAR_TIE + rounding]

    return keys, best, np.concatenate(thread_map(search, spans(len(order), BATCH)))
