"""Passes over all pairs: the ranks of chosen neighbours, the sums of distances, and R_NX."""

import threading
from functools import partial

import numpy as np

from nearfar._compute.blocks import row_blocks, spans
from nearfar._compute.kernels.ranks import (
    count_under,
    entry_sizes,
    lower_by,
    product_sums,
    recount,
    squares_from_products,
)
from nearfar._compute.metrics import Metric, Points, require_distance_table, require_symmetric
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.neighbors.search import Bounds, Search
from nearfar._compute.progress import track
from nearfar._compute.threads import thread_imap, thread_map
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix, is_sparse

#: Keys this close are tied. A table of exact keys is good to 8 digits or better.
TIE = 2e-8
#: Rows on the side of a tile, and the values that such a block of rows may hold.
TILE_SIDE = 1024
BLOCK_VALUES = 2**23
#: Tiles are float32 products beyond this many samples, up to a width at which their error bound
#: leaves too many entries in doubt.
FEW_SAMPLES, WIDEST_FLOAT32 = 2000, 4096

#: The curve needs each sample's distances sorted. All samples are used up to this many.
EXACT_SAMPLES = 2000
#: Above that, this many are drawn. Their area was within 0.01 of the exact one on Fashion-MNIST.
DRAWN_SAMPLES = 256
SORTED_VALUES = 2**21


class Space:
    """One side of a comparison. Its keys, which sort as its distances do, come a tile at a time.

    ``tile`` gives ``unit`` times the keys, each to within the ``errors`` of its two samples.
    """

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
        if not self.rough:
            return
        # A centred float32 copy, whose entries are at most 1 so that nothing overflows.
        values, blocks = self.points.X, row_blocks(self.points.X, 2**17)
        centre = np.median(self.points.rows(slice(None, None, max(1, len(self) // 64))), axis=0)
        extent = 2.0 if self.metric.angular else float(values.max()) - float(values.min())
        scale = 1 / (extent or 1)
        self.coordinates = np.empty(values.shape, dtype=np.float32)

        def fill(rows: slice) -> Array:
            block = self.points.rows(rows) - centre
            self.coordinates[rows] = np.multiply(block, scale, out=block)
            return np.vecdot(block, block)

        self.unit, rounding = scale**2, np.finfo(np.float32)
        self.sizes = np.concatenate(thread_map(fill, blocks)).astype(np.float32)
        self.errors = (width / 2 + 8) * (rounding.eps * self.sizes + 4 * rounding.tiny)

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


class Ranks:
    """Ranks each sample's chosen others, once it has seen the tiles on and above the diagonal.

    A rank is one more than the number of samples that are strictly nearer, so it needs no sort.
    Entries that a rough tile leaves in doubt are measured exactly, so the ranks are exact.
    """

    def __init__(self, space: Space, chosen: Array) -> None:
        n, k = chosen.shape
        keys = space.keys(np.repeat(np.arange(n), k), chosen.ravel()).reshape(n, k)
        self.space, self.limits = space, keys.T * (space.unit * (1 - TIE))
        self.nearer, self.lock = np.zeros((k, n), dtype=np.int64), threading.Lock()

    def see(self, tile: Array, rows: slice, columns: slice) -> None:
        space, sides = self.space, (rows, columns)
        limits = [self.limits[:, side].copy() for side in sides]
        rough_limits = [limit.astype(tile.dtype) for limit in limits]
        errors = space.errors[rows], space.errors[columns]
        *counts, doubtful = count_under(tile, *rough_limits, *errors)
        i, j = np.divmod(np.flatnonzero(doubtful), tile.shape[1])
        rough, exact = tile[i, j], space.unit * space.keys(rows.start + i, columns.start + j)
        for side, owners in enumerate((i,) if rows == columns else (i, j)):
            recount(counts[side], owners, rough, rough_limits[side], exact, limits[side])
            with self.lock:
                self.nearer[:, sides[side]] += counts[side]


def cross_ranks(data: Space, embedding: Space, k: int) -> tuple[Array, Array, Array]:
    """Return each side's ranks, (N, k), for the other side's neighbours, and Σd², Σde, Σe²."""
    side = min(data.tile_side, embedding.tile_side)
    in_data = Ranks(data, kneighbors(embedding.points.X, k, **embedding.metric.options)[1])
    sums: dict[tuple[int, int], Array] = {}

    def lower_bounds(row_numbers: Array, column_numbers: Array) -> Array:
        rows, columns = (slice(int(n[0]), int(n[-1]) + 1) for n in (row_numbers, column_numbers))
        tile = data.tile(rows, columns)
        if rows.start <= columns.start:
            in_data.see(tile, rows, columns)
            other = embedding.tile(rows, columns)
            products = product_sums(tile.ravel(), other.ravel(), data.exponent, embedding.exponent)
            sums[rows.start, columns.start] = products if rows != columns else products / 2
        lower_by(tile, data.errors[rows], data.errors[columns])
        return tile

    # The search uses our tiles, so that the dearest step, their product, is done only once.
    # Bounds without boxes make it ask for every tile, in blocks of consecutive rows.
    bounds = Bounds(lambda rows: partial(lower_bounds, rows), side, data.unit)
    in_embedding = Ranks(embedding, Search(data.points, data.points, k, bounds).run()[1])
    blocks = spans(len(data), side)
    pairs = [(rows, columns) for i, rows in enumerate(blocks) for columns in blocks[i:]]
    seen = thread_imap(lambda pair: in_embedding.see(embedding.tile(*pair), *pair), pairs)
    list(track(seen, "Ranking neighbours", len(pairs)))
    total = np.sum([sums[rows.start, columns.start] for rows, columns in pairs], axis=0)
    # A sample counts itself as nearer, which supplies the one, except beside a copy of itself.
    return np.maximum(in_data.nearer, 1).T, np.maximum(in_embedding.nearer, 1).T, total


def rnx_curve(data: Space, embedding: Space, rng: np.random.Generator) -> Array:
    """Return R_NX(K) = ((N - 1)·recall(K) - K) / (N - 1 - K) for K = 1 to N - 2."""
    n = len(data)
    queries = sample_indices(n, n if n <= EXACT_SAMPLES else DRAWN_SAMPLES, rng)

    def entering(block: slice) -> Array:
        keys = data.whole_rows(queries[block])
        other_order = embedding.whole_rows(queries[block]).argsort(axis=1)
        return entry_sizes(keys, keys.argsort(axis=1), other_order, TIE)

    blocks = spans(len(queries), int(np.clip(SORTED_VALUES // n, 8, DRAWN_SAMPLES // 2)))
    sizes = np.arange(1, n - 1)
    recall = np.cumsum(sum(thread_imap(entering, blocks)))[:-1] / (len(queries) * sizes)
    return ((n - 1) * recall - sizes) / (n - 1 - sizes)
