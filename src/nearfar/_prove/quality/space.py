"""One side of a comparison. Its keys, which sort as its distances do, come a tile at a time."""

import numpy as np

from nearfar._compute.blocks import row_blocks, spans
from nearfar._compute.kernels.ranks import squares_from_products
from nearfar._compute.metrics import Metric, Points, require_distance_table, require_symmetric
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array, Matrix, is_sparse

#: Keys this close are tied. A table of exact keys is good to 8 digits or better.
TIE = 2e-8
#: Rows on the side of a tile, and the values that such a block of rows may hold.
TILE_SIDE = 1024
BLOCK_VALUES = 2**23
#: Tiles are float32 products beyond this many samples, up to a width at which their error bound
#: leaves too many entries in doubt.
FEW_SAMPLES, WIDEST_FLOAT32 = 2000, 4096


class Space:
    """``tile`` gives ``unit`` times the keys, each to within the ``errors`` of its two samples."""

    def __init__(self, X: Matrix, metric: Metric) -> None:
        if metric.name == "precomputed":
            require_distance_table(X)
            require_symmetric(X, "distances")
        self.metric = metric
        self.points = Points.pair(X, X, self.metric)[0]
        #: The power of the distance that a key is a multiple of.
        self.exponent = 1.0 if metric.angular else metric.power
        dense_rows = metric.name != "precomputed" and not is_sparse(self.points.X)
        width = X.shape[1] if dense_rows else 1
        self.tile_side = int(np.clip(BLOCK_VALUES // width, 16, TILE_SIDE))
        self.unit, self.errors = 1.0, np.zeros(len(self))
        long = len(self) > FEW_SAMPLES and width <= WIDEST_FLOAT32
        self.rough = dense_rows and long and self.metric.power == 2
        if self.rough:
            self._round()

    def __len__(self) -> int:
        return len(self.points)

    def keys(self, rows: Array, columns: Array) -> Array:
        """Return the exact key between each ``rows[i]`` and ``columns[i]``."""
        return self.points.keys(self.points, rows, columns)

    def tile(self, rows: slice, columns: slice) -> Array:
        if not self.rough:
            return self._table(np.r_[rows], columns)
        # Of an array with itself NumPy makes a triangle and mirrors it, which takes longer.
        left = self.coordinates[rows].copy() if rows == columns else self.coordinates[rows]
        tile = left @ self.coordinates[columns].T
        squares_from_products(tile, self.sizes[rows], self.sizes[columns])
        return tile

    def whole_rows(self, rows: Array) -> Array:
        """Return the exact keys from some samples to all, with -1 for a sample itself."""
        keys = np.hstack([self._table(rows, part) for part in spans(len(self), self.tile_side)])
        keys[np.arange(len(rows)), rows] = -1
        return keys

    def _table(self, rows: Array, columns: slice) -> Array:
        return np.ascontiguousarray(self.points.key_table(self.points, rows, np.r_[columns]))

    def _round(self) -> None:
        """Keep a centred float32 copy, whose entries are at most 1 so that nothing overflows."""
        X, blocks = self.points.X, row_blocks(self.points.X, 2**17)
        centre = np.median(self.points.rows(slice(None, None, max(1, len(self) // 64))), axis=0)
        extent = 2.0 if self.metric.angular else float(X.max()) - float(X.min())
        scale = 1 / (extent or 1)
        self.coordinates = np.empty(X.shape, dtype=np.float32)

        def fill(rows: slice) -> Array:
            block = self.points.rows(rows) - centre
            self.coordinates[rows] = np.multiply(block, scale, out=block)
            return np.vecdot(block, block)

        self.unit, rounding = scale**2, np.finfo(np.float32)
        self.sizes = np.concatenate(thread_map(fill, blocks)).astype(np.float32)
        self.errors = (X.shape[1] / 2 + 8) * (rounding.eps * self.sizes + 4 * rounding.tiny)
