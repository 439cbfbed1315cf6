"""The exact search of points in memory.

A tile of cheap lower bounds rules out most pairs. The rest get their exact float64 distance from
the data itself, and only exact distances decide, so rounding in the tiles cannot change the answer.
"""

import threading
from dataclasses import dataclass

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.selection import empty_heaps, offer, pairs_within_reach, sort_heaps
from nearfar._compute.metrics import Points
from nearfar._compute.neighbors.bounds import Bounds
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array

#: Widens a row's reach past its rounding to float32, and past the keys that tie with it.
REACH_MARGIN = 1 + 1e-6
#: So many times k candidates set a row's first reach. On images, 2 spares a fifth of all distances.
FIRST_TRIED = 2


@dataclass(frozen=True)
class Blocks:
    """Rows in blocks of nearby points, with a box around each, so that far tiles are skipped."""

    members: list[Array]
    low: Array
    high: Array

    @classmethod
    def of(cls, n_rows: int, size: int, coordinates: Array | None) -> "Blocks":
        rows = np.arange(n_rows)
        if coordinates is None:
            members = [rows[span] for span in spans(n_rows, size)]
            return cls(members, *np.zeros((2, len(members), 1)))
        members = _halved(np.ascontiguousarray(coordinates.T), rows, size)
        low = np.array([coordinates[block].min(axis=0) for block in members], dtype=np.float64)
        high = np.array([coordinates[block].max(axis=0) for block in members], dtype=np.float64)
        rounding = np.finfo(np.float32).eps * np.maximum(np.abs(low), np.abs(high))
        return cls(members, low - rounding, high + rounding)

    def gaps(self, block: int, others: "Blocks") -> Array:
        """Return the least squared distance from this block to each of ``others``."""
        gap = np.maximum(others.low - self.high[block], self.low[block] - others.high)
        np.maximum(gap, 0, out=gap)
        return np.einsum("ij,ij->i", gap, gap)

    def nearest_first(self, block: int, others: "Blocks", which: Array) -> Array:
        between = others.low[which] + others.high[which] - self.low[block] - self.high[block]
        return which[np.argsort(np.einsum("ij,ij->i", between, between), kind="stable")]


def _halved(axes: Array, rows: Array, size: int) -> list[Array]:
    """Split at the median of the widest coordinate until the parts are small enough."""
    if len(rows) <= size:
        return [np.sort(rows)]
    widest = axes[:, rows[:: max(1, len(rows) // 256)]].std(axis=1, dtype=np.float64).argmax()
    n_parts = -(-len(rows) // size)
    cut = len(rows) * (n_parts // 2) // n_parts
    rows = rows[np.argpartition(axes[widest, rows], cut)]
    return _halved(axes, rows[:cut], size) + _halved(axes, rows[cut:], size)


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
        self.keys, self.best = empty_heaps(len(queries), n_neighbors)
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
