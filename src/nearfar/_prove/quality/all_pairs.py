"""Passes over all pairs, which rank chosen neighbours and sum the distances."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.ranks import count_under, lower_by, product_sums, recount
from nearfar._compute.neighbors.bounds import Bounds
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.neighbors.search import Search
from nearfar._compute.progress import track
from nearfar._compute.threads import thread_imap
from nearfar._core.types import Array
from nearfar._prove.quality.space import TIE, Space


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

    def result(self) -> Array:
        # A sample counts itself as nearer, which supplies the one, except beside a copy of itself.
        return np.maximum(self.nearer, 1).T


def cross_ranks(data: Space, embedding: Space, k: int) -> tuple[Array, Array, Array]:
    """Return each side's ranks, (N, k), for the other side's neighbours, and Σd², Σde, Σe²."""
    side = min(data.tile_side, embedding.tile_side)
    in_data = Ranks(data, kneighbors(embedding.points.X, k, metric=embedding.metric.name)[1])
    sums: dict[tuple[int, int], Array] = {}

    def see(tile: Array, rows: slice, columns: slice) -> None:
        in_data.see(tile, rows, columns)
        other = embedding.tile(rows, columns)
        products = product_sums(tile.ravel(), other.ravel(), data.squared, embedding.squared)
        sums[rows.start, columns.start] = products if rows != columns else products / 2

    in_embedding = Ranks(embedding, _neighbors_showing_tiles(data, k, side, see))
    blocks = spans(len(data), side)
    pairs = [(rows, columns) for i, rows in enumerate(blocks) for columns in blocks[i:]]
    seen = thread_imap(lambda pair: in_embedding.see(embedding.tile(*pair), *pair), pairs)
    list(track(seen, "Ranking neighbours", len(pairs)))
    total = np.sum([sums[rows.start, columns.start] for rows, columns in pairs], axis=0)
    return in_data.result(), in_embedding.result(), total


def _neighbors_showing_tiles(
    space: Space, k: int, side: int, see: Callable[[Array, slice, slice], None]
) -> Array:
    """Search with our own tiles, so that the dearest step, their product, is done only once.

    Bounds without boxes make the search ask for every tile, in blocks of consecutive rows.
    """

    def lower_bounds(row_numbers: Array, column_numbers: Array) -> Array:
        rows, columns = (slice(int(n[0]), int(n[-1]) + 1) for n in (row_numbers, column_numbers))
        tile = space.tile(rows, columns)
        if rows.start <= columns.start:
            see(tile, rows, columns)
        lower_by(tile, space.errors[rows], space.errors[columns])
        return tile

    bounds = Bounds(lambda rows: partial(lower_bounds, rows), side, space.unit)
    return Search(space.points, space.points, k, bounds).run()[1]
