"""The independent units of a study, on which a feature can be tested."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nearfar._compute.blocks import column_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.slabs import per_column
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix
from nearfar._data.design import FEWEST_GROUPS, Design, paired
from nearfar._methods.selection.nuisance import lengths_of, orthonormal, outcome_columns


@dataclass(frozen=True)
class Units:
    """Rows that may exchange their outcomes ``y``, (rows, columns), inside each of the blocks."""

    X: Matrix
    y: Array
    #: Whether ``y`` may be ranked. The ranks of martingale residuals would follow the censoring.
    numeric: bool
    blocks: Design
    #: Orthonormal columns for what the covariates, and batches that groups span, do in the blocks.
    nuisance: Array

    @classmethod
    def of(cls, X: Matrix, design: Design) -> "Units | None":
        """Count each group's mean once, and compare units within their batch.

        Where the outcome varies mostly inside groups, as before and after a treatment, they are
        compared within their group instead. None says that the design explains the outcome.
        """
        outcome, cells = design.labelled, Design(design.cells)
        if design.coincides:
            return None
        columns = outcome_columns(design)
        y, owners = cells.means(columns), design.take(cells.first)
        spread, inside = y.var(axis=0), (y - owners.means(y)[owners.groups]).var(axis=0)
        in_pairs = spread.any() and np.mean(inside[spread > 0] / spread[spread > 0]) > 0.5
        rows, blocks = (cells, design.groups) if in_pairs else (design, design.batches)
        blocks = np.zeros(len(design), dtype=np.intp) if blocks is None else blocks
        y, numeric = rows.means(columns), outcome.numeric and not outcome.censored
        units = cls(X, y, numeric, Design(blocks).take(rows.first), y[:, :0])
        known = [] if design.covariates is None else [design.covariates - design.covariates[0]]
        if design.grouped and design.batches is not None:
            known.append(np.eye(design.batches.max() + 1)[design.batches])
        if known:
            terms = np.hstack(known)
            axes = orthonormal(units.centred(rows.means(terms)), lengths_of(terms))
            units = replace(units, nuisance=axes)
        if np.abs(units.centred(y)).max() <= 1e-9 * np.ptp(columns, axis=0).max():
            return None
        if not np.array_equal(rows.groups, np.arange(len(rows))):
            require_memory(8 * len(y) * X.shape[1], "Testing by group", "Screen fewer features")
            # Measured from its first value, a constant feature stays exactly constant.
            units = replace(units, X=_by_columns(lambda part: rows.means(part - part[0]), X))
        return units._slopes() if in_pairs and outcome.numeric and y.shape[1] == 1 else units

    def _slopes(self) -> "Units":
        """Make each group's trend one pair: a subject's course in time is one piece of evidence."""
        y, blocks = self.centred(self.y), self.blocks
        trending = np.flatnonzero(blocks.means(np.abs(y))[:, 0] > 1e-9 * np.abs(y).max())
        if blocks.sizes.max() <= 2 or len(trending) < FEWEST_GROUPS:
            return self

        def trends(part: Array) -> Array:
            sums = (blocks.means(y * self.centred(part)) * blocks.sizes[:, None])[trending]
            return np.r_[sums, -sums]

        signs, pairs = np.repeat([[1.0], [-1.0]], len(trending), axis=0), np.arange(len(trending))
        return Units(
            _by_columns(trends, self.X), signs, False, Design(np.tile(pairs, 2)), signs[:, :0]
        )

    @property
    def dof(self) -> int:
        return len(self.y) - self.blocks.n_groups - self.nuisance.shape[1]

    def centred(self, values: Array) -> Array:
        """Take out each block's mean, and the nuisance. What they explain wholly becomes zero."""
        steps = values - values[self.blocks.first[self.blocks.groups]]
        steps -= self.blocks.means(steps)[self.blocks.groups]
        if not self.nuisance.size:
            return steps
        rest = steps - self.nuisance @ (self.nuisance.T @ steps)
        return rest * (np.abs(rest).max(axis=0) > 1e-9 * np.abs(steps).max(axis=0))

    def permutations(self, count: int, rng: np.random.Generator) -> Array:
        batches = self.blocks.groups if self.blocks.n_groups > 1 else None
        return Design(np.arange(len(self.y)), batches=batches).permutations(count, rng)

    def log_arrangements(self) -> float:
        """Return the log of the number of ways in which the outcomes can be dealt."""
        levels = np.unique(self.y, axis=0, return_inverse=True)[1].ravel()
        ties = np.bincount(paired(self.blocks.groups, levels))
        return float(special.gammaln(self.blocks.sizes + 1).sum() - special.gammaln(ties + 1).sum())


def _by_columns(work: Callable[[Array], Array], X: Matrix) -> Array:
    def of_slab(values: Matrix, *_: slice) -> Array:
        return np.hstack([work(dense(values[:, at])) for at in column_blocks(values)])

    return per_column(of_slab, X, None)
