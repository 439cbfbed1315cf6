"""The data and response that a screening method is given, and the ranking that it returns."""

from dataclasses import dataclass, replace

import numpy as np

from nearfar._compute.blocks import column_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.moments import group_moments
from nearfar._compute.slabs import per_column
from nearfar._compute.validation import LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE, dense
from nearfar._core.types import Array, Matrix
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._methods.selection.association import class_association, ratio, target_association

#: F statistics, and their degrees of freedom.
Test = tuple[Array, tuple[float, float]]


class Response:
    """``moments`` has a row for each class, or one row where the response is numeric."""

    def __init__(self, X: Matrix, outcome: Outcome):
        self.X, self.numeric, self.codes = X, outcome.numeric, outcome.codes
        # Missing values are found afterwards, in the moments, which saves a pass over the data.
        with np.errstate(invalid="ignore", over="ignore"):
            self.moments = group_moments(X, self.codes, self.codes.max() + 1)
            if self.numeric:
                self.targets = outcome.columns
                self.association = target_association(X, self.moments.group(0), self.targets)
            else:
                self.association = class_association(self.moments)

    def independent(self, design: Design) -> "Response | None":
        """Return the response on which a test is valid: each group's mean counts once.

        Where the outcome varies mostly inside groups, as before and after a treatment, rows are
        compared within their group instead; and otherwise within their batch. None says that
        the outcome and the batch coincide.
        """
        if design.outcome is None or (not design.grouped and design.batches is None):
            return self
        cells = Design(design.cells)
        y, units = cells.means(design.outcome.columns), design.take(cells.first)
        spread, inside = y.var(axis=0), (y - units.means(y)[units.groups]).var(axis=0)
        paired = np.mean(inside[spread > 0] / spread[spread > 0]) > 0.5
        rows = cells if paired else design
        blocks = design.groups if paired else design.batches
        y = rows.means(design.outcome.columns)
        blocks = None if blocks is None else Design(blocks).take(rows.first)

        def within(values: Array) -> Array:
            return values if blocks is None else values - blocks.means(values)[blocks.groups]

        def of_slab(values: Matrix, *_: slice) -> Array:
            # Measured from its first value, a constant feature stays exactly constant.
            blocks_of = (dense(values[:, at]) for at in column_blocks(values))
            return np.hstack([within(rows.means(block - block[0])) for block in blocks_of])

        if np.abs(within(y) - within(y).mean(axis=0)).max() < 1e-9 * np.abs(y).max():
            return None
        require_memory(8 * len(y) * self.X.shape[1], "Testing by group", "Screen fewer features")
        tested = Response(
            per_column(of_slab, self.X, None), Outcome(within(y), None, 0 * rows.first)
        )
        spent = 0 if blocks is None else blocks.n_groups - 1
        dof = tested.association.residual_dof - spent
        tested.association = replace(tested.association, residual_dof=dof)
        return tested

    def f_test(self) -> Test:
        association = self.association
        return association.f_statistics(), (association.explained_dof, association.residual_dof)

    def surely_finite(self) -> bool:
        """Tell from the moments that all values are finite and in range; False is not sure."""
        mean, squares = self.moments.mean, self.moments.squares
        bound = np.maximum(-mean.min(), mean.max()) + np.sqrt(np.abs(squares.max()))
        return bool(SMALLEST_MAGNITUDE * self.X.shape[0] < bound < LARGEST_MAGNITUDE)

    def responses(self) -> Array:
        """Return standardised targets, or the indicators of the classes."""
        if self.numeric:
            centred = self.targets - self.targets.mean(axis=0)
            return ratio(centred, centred.std(axis=0))
        indicators = np.eye(len(self.moments.count))[self.codes]
        return indicators[:, 1:] if indicators.shape[1] == 2 else indicators


@dataclass(frozen=True)
class Ranking:
    """A score for each feature, and what a method knows beyond that.

    ``test`` is set where the method has a test of its own.
    ``chosen`` lists the features to keep, where these are not simply the best scores.
    """

    scores: Array
    test: Test | None = None
    chosen: Array | None = None
