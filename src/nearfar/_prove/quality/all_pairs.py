"""Passes over all pairs: the ranks of chosen neighbours, the sums of distances, and R_NX."""

import threading
from functools import partial

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.ranks import count_under, entry_sizes, lower_by, product_sums, recount
from nearfar._compute.neighbors.bounds import Bounds
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.neighbors.search import Search
from nearfar._compute.progress import track
from nearfar._compute.threads import thread_imap
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._prove.quality.space import TIE, Space

#: The curve needs each sample's distances sorted. All samples are used up to this many.
EXACT_SAMPLES = 2000
#: Above that, this many are drawn. Their area was within 0.01 of the exact one on Fashion-MNIST.
DRAWN_SAMPLES = 256
SORTED_VALUES = 2**21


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
