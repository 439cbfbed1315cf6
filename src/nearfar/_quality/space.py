"""One side of a comparison, whose distances are made a tile at a time."""

import numpy as np
from scipy import sparse

from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense
from nearfar._kernels.ranks import distances_from_products
from nearfar._numerics.blocks import spans
from nearfar._numerics.metrics import CANCELLATION, Metric, Points, pairwise_distances
from nearfar._numerics.moments import column_moments
from nearfar._numerics.neighbors import kneighbors

#: Distances this close are tied. Tiles are good to 8 digits or better.
TIE = 1e-8
#: Rows on the side of a tile, and the values that such a block of rows may hold.
TILE_SIDE = 1024
BLOCK_VALUES = 2**23


class Space:
    """The samples, and the metric between them."""

    def __init__(self, X: Matrix, metric: str) -> None:
        self.metric = Metric.named(metric)
        self.points = Points.pair(X, X, self.metric)[0]
        self.X = self.points.X
        width = 1 if metric == "precomputed" or sparse.issparse(self.X) else X.shape[1]
        self.tile_side = int(np.clip(BLOCK_VALUES // width, 16, TILE_SIDE))
        direct = metric == "euclidean" and not sparse.issparse(self.X)
        self.centre = column_moments(self.X).mean if direct else None

    def __len__(self) -> int:
        return self.X.shape[0]

    def neighbors(self, n_neighbors: int) -> Array:
        return kneighbors(self.X, n_neighbors, metric=self.metric.name)[1]

    def distances_to(self, chosen: Array) -> Array:
        """Return the distance from each sample i to the samples ``chosen[i]``."""
        rows = np.repeat(np.arange(len(chosen)), chosen.shape[1])
        return self._exact(rows, chosen.ravel()).reshape(chosen.shape)

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        if self.metric.name == "precomputed":
            return np.ascontiguousarray(dense(self.X[rows, columns]))
        if self.centre is None:
            tile = pairwise_distances(self.X[rows], self.X[columns], self.metric.name)
            return np.ascontiguousarray(tile)
        a, b = self.X[rows] - self.centre, self.X[columns] - self.centre
        tile = a @ b.T
        if distances_from_products(tile, np.vecdot(a, a), np.vecdot(b, b), CANCELLATION):
            doubtful = np.flatnonzero(tile < 0)
            i, j = np.divmod(doubtful, len(b))
            tile.flat[doubtful] = self._exact(np.arange(len(self))[rows][i], columns.start + j)
        return tile

    def whole_rows(self, rows: Array) -> Array:
        """Return the distances from some samples to all, with -1 for a sample itself."""
        tiles = [self.tile(rows, columns) for columns in spans(len(self), self.tile_side)]
        distances = np.hstack(tiles)
        distances[np.arange(len(rows)), rows] = -1
        return distances

    def _exact(self, rows: Array, columns: Array) -> Array:
        return self.metric.distances(self.points.keys(self.points, rows, columns))
