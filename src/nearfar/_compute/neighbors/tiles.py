"""Rows grouped into blocks of nearby points, so that distant tiles can be skipped whole."""

from dataclasses import dataclass

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._core.types import Array


@dataclass(frozen=True)
class Blocks:
    """The rows of each block, and the corners of a box around it."""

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
