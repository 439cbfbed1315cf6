"""The exact search of points in memory.

A tile of cheap lower bounds rules out most pairs. The rest get their exact float64 distance from
the data itself, and only exact distances decide, so rounding in the tiles cannot change the answer.
"""

import threading

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.selection import offer, pairs_within_reach, sort_heaps
from nearfar._compute.metrics import Points
from nearfar._compute.neighbors.bounds import Bounds
from nearfar._compute.neighbors.tiles import Blocks
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array

#: Widens a row's reach past its rounding to float32, and past the keys that tie with it.
REACH_MARGIN = 1 + 1e-6
#: So many times k candidates set a row's first reach. On images, 2 spares a fifth of all distances.
FIRST_TRIED = 2


class Search:
    """Each query's best candidates so far, improved tile by tile."""

    def __init__(self, queries: Points, points: Points, n_neighbors: int, bounds: Bounds) -> None:
        self.queries, self.points = queries, points
        self.own = queries is points
        # One tile then serves its rows and its columns, and half of the tiles suffice.
        self.symmetric = self.own and points.metric.name != "precomputed"
        self.bounds = bounds
        self.blocks = self.query_blocks = Blocks.of(len(points), bounds.tile_size, bounds.boxes)
        if not self.own:
            # Even a few queries make work for several threads.
            size = min(bounds.tile_size, max(64, -(-len(queries) // 4)))
            self.query_blocks = Blocks.of(len(queries), size, bounds.query_boxes)
        self.keys = np.full((len(queries), n_neighbors), np.inf)
        self.best = np.full((len(queries), n_neighbors), -1, dtype=np.intp)
        self.block_reach = np.full(len(self.query_blocks.members), np.inf)
        self.lock = threading.Lock()

    def run(self) -> tuple[Array, Array]:
        tasks = range(len(self.query_blocks.members))
        homes = thread_map(self._start, tasks)
        thread_map(lambda block: self._finish(block, homes[block]), tasks)
        thread_map(lambda s: sort_heaps(self.keys[s], self.best[s]), spans(len(self.keys), 8192))
        return self.keys, self.best

    def _start(self, block: int) -> int:
        """Search the block's most promising tile, which gives each of its rows a reach."""
        home = block
        if not self.own:
            every = np.arange(len(self.blocks.members))
            home = int(self.query_blocks.nearest_first(block, self.blocks, every)[0])
        rows, columns = self.query_blocks.members[block], self.blocks.members[home]
        tile = self.bounds.against(rows)(columns)
        if self.own:
            np.fill_diagonal(tile, np.nan)  # NaN sorts last, and is within no reach.
        k = FIRST_TRIED * self.keys.shape[1]
        if k < len(columns):
            likely = np.argpartition(np.fmin(tile, np.inf), k - 1, axis=1)[:, :k]
            self._measure(np.repeat(rows, k), columns[likely.ravel()], both_ways=False)
            np.put_along_axis(tile, likely, np.nan, axis=1)
        self._scan(tile, rows, columns, both_ways=False)
        self.block_reach[block] = self._reach(rows).max()
        return home

    def _finish(self, block: int, home: int) -> None:
        rows = self.query_blocks.members[block]
        gaps = self.query_blocks.gaps(block, self.blocks)

        def matters(other: Array) -> Array:
            theirs = self.block_reach[other] if self.symmetric else 0
            return gaps[other] <= np.maximum(self.block_reach[block], theirs)

        others = np.arange(block if self.symmetric else 0, len(gaps))
        others = others[matters(others) & (others != home)]
        tile_with = self.bounds.against(rows)
        for other in self.query_blocks.nearest_first(block, self.blocks, others):
            if matters(other):
                columns = self.blocks.members[other]
                self._scan(tile_with(columns), rows, columns, both_ways=self.symmetric)
                self.block_reach[block] = self._reach(rows).max()

    def _scan(self, tile: Array, rows: Array, columns: Array, *, both_ways: bool) -> None:
        column_reach = self._reach(columns) if both_ways else np.full(len(columns), -np.inf)
        with np.errstate(over="ignore"):
            reaches = self._reach(rows).astype(tile.dtype), column_reach.astype(tile.dtype)
        found = np.empty(tile.size + 1, dtype=np.int32)
        i, j = np.divmod(found[: pairs_within_reach(tile, *reaches, found)], len(columns))
        self._measure(rows[i], columns[j], both_ways=both_ways)

    def _measure(self, rows: Array, columns: Array, *, both_ways: bool) -> None:
        keys = self.queries.keys(self.points, rows, columns)
        with self.lock:
            offer(self.keys, self.best, rows, columns, keys)
            if both_ways:
                offer(self.keys, self.best, columns, rows, keys)

    def _reach(self, rows: Array) -> Array:
        """Return the bound above which no candidate can enter. A stale value is only too high."""
        return np.maximum(self.keys[rows, 0], 0) * (self.bounds.unit * REACH_MARGIN)
