"""The independent units of a study, on which a feature can be tested."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nearfar._compute.blocks import column_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.slabs import per_column
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix
from nearfar._data.design import Design, paired


@dataclass(frozen=True)
class Units:
    """Rows that may exchange their outcomes ``y``, (rows, columns), inside each of the blocks."""

    X: Matrix
    y: Array
    numeric: bool
    blocks: Design

    @classmethod
    def of(cls, X: Matrix, design: Design) -> "Units | None":
        """Count each group's mean once, and compare units within their batch.

        Where the outcome varies mostly inside groups, as before and after a treatment, they are
        compared within their group instead. None says that the outcome and the batch coincide.
        """
        outcome, cells = design.labelled, Design(design.cells)
        y, owners = cells.means(outcome.columns), design.take(cells.first)
        spread, inside = y.var(axis=0), (y - owners.means(y)[owners.groups]).var(axis=0)
        in_pairs = np.mean(inside[spread > 0] / spread[spread > 0]) > 0.5
        rows, blocks = (cells, design.groups) if in_pairs else (design, design.batches)
        blocks = np.zeros(len(design), dtype=np.intp) if blocks is None else blocks
        y = rows.means(outcome.columns)
        units = cls(X, y, outcome.numeric, Design(blocks).take(rows.first))
        if np.abs(units.centred(y)).max() < 1e-9 * np.ptp(outcome.columns, axis=0).max():
            return None
        if np.array_equal(rows.groups, np.arange(len(rows))):
            return units

        def of_slab(values: Matrix, *_: slice) -> Array:
            # Measured from its first value, a constant feature stays exactly constant.
            parts = (dense(values[:, at]) for at in column_blocks(values))
            return np.hstack([rows.means(part - part[0]) for part in parts])

        require_memory(8 * len(y) * X.shape[1], "Testing by group", "Screen fewer features")
        return cls(per_column(of_slab, X, None), y, units.numeric, units.blocks)

    @property
    def dof(self) -> int:
        return len(self.y) - self.blocks.n_groups

    def centred(self, values: Array) -> Array:
        """Take out each block's mean. What is constant in every block becomes exactly zero."""
        steps = values - values[self.blocks.first[self.blocks.groups]]
        return steps - self.blocks.means(steps)[self.blocks.groups]

    def permutations(self, count: int, rng: np.random.Generator) -> Array:
        batches = self.blocks.groups if self.blocks.n_groups > 1 else None
        return Design(np.arange(len(self.y)), batches=batches).permutations(count, rng)

    def log_arrangements(self) -> float:
        """Return the log of the number of ways in which the outcomes can be dealt."""
        levels = np.unique(self.y, axis=0, return_inverse=True)[1].ravel()
        ties = np.bincount(paired(self.blocks.groups, levels))
        return float(special.gammaln(self.blocks.sizes + 1).sum() - special.gammaln(ties + 1).sum())
