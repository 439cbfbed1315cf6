"""Methods that judge each feature beside the others."""

import numpy as np
from scipy import linalg

from nearfar._compute.blocks import centred_cross_product
from nearfar._compute.memory import require_memory
from nearfar._compute.validation import dense
from nearfar._core.types import Array
from nearfar._methods.selection.association import (
    class_deviations,
    ratio,
    target_basis,
)
from nearfar._methods.selection.residuals import Residuals, decorrelate
from nearfar._methods.selection.response import Ranking, Response
from nearfar._methods.selection.sizes import best_first

#: Iterated screening adds one feature a round, or several where it would need more rounds.
MOST_ROUNDS = 64
#: A feature or response with less than this share of its variation left is fully explained.
EXHAUSTED = 1e-9


def correlation_adjusted_t(response: Response, size: int) -> Ranking:
    """Zuber and Strimmer's CAT scores (2009); for a numeric target, their CAR scores (2011)."""
    X, association, means = response.X, response.association, response.moments.mean
    columns = np.arange(X.shape[1])
    if response.numeric:
        squares = own = response.moments.squares[0]
        effects = centred_cross_product(X, means[0], target_basis(response.targets))
    else:
        sizes = response.moments.count[:, 0]
        squares, own = association.residual, association.within(columns)
        weights = sizes * association.residual_dof / association.explained_dof
        effects = np.sqrt(weights)[:, None] * class_deviations(means, sizes / sizes.sum())
    scale, rows = ratio(1.0, np.sqrt(squares)), np.arange(X.shape[0])
    Z = Residuals(X, rows, columns, response.codes, means, scale, ratio(own, squares))
    return Ranking(np.linalg.norm(decorrelate(Z, (effects * scale).T), axis=1))


def best_subset(response: Response, size: int) -> Ranking:
    """Maximise ``Σsignal / Σnoise`` over subsets of one size (Kabán 2011, Eq. 22), exactly.

    Dinkelbach's iteration: a subset beats the ratio L only if its ``signal - L·noise`` is positive.
    """
    association, level = response.association, 0.0
    while True:
        scores = association.explained - level * association.residual
        kept = best_first(scores, association.varies, size)
        reached = ratio(association.explained[kept].sum(), association.residual[kept].sum())
        if not reached > level:
            return Ranking(scores / len(response.codes), chosen=kept)
        level = float(reached)


def iterated_correlation(response: Response, size: int) -> Ranking:
    """Screen again and again, by partial correlation given the features kept so far.

    A feature's score is its partial correlation on entry, or else in the last round. Once nothing
    is left to explain, the plain correlation fills the remaining places.
    """
    require_memory(24 * response.X.shape[0] * size, "Iterated screening", "Keep fewer features")
    rest, scores = _Remainder(response), np.zeros(response.X.shape[1])
    free, chosen = np.ones(len(scores), dtype=bool), list[int]()
    while len(chosen) < size:
        partial = rest.partial_correlations()
        if not partial[free].any():
            break
        scores[free] = partial[free]
        batch = best_first(partial, free, min(-(-size // MOST_ROUNDS), size - len(chosen)))
        batch = batch[partial[batch] > 0]
        chosen.extend(batch)
        free[batch] = False
        rest.remove(batch)
    marginal = np.where(free, response.association.signal_share(), -2.0)
    marginal[free & ~response.association.varies] = -1.0
    filling = np.argsort(-marginal, kind="stable")[: size - len(chosen)]
    return Ranking(scores, chosen=np.r_[chosen, filling].astype(np.intp))


class _Remainder:
    """What is left of the responses and the features once some features are regressed out."""

    def __init__(self, response: Response):
        self.X, self.mean = response.X, response.column_means()
        self.responses = target_basis(response.responses())
        self.products = centred_cross_product(self.X, self.mean, self.responses)
        self.total = response.association.explained + response.association.residual
        self.squares = self.total.copy()
        self.basis = np.empty((self.X.shape[0], 0))

    def partial_correlations(self) -> Array:
        left = np.vdot(self.responses, self.responses)
        usable = (self.squares > EXHAUSTED * self.total) & (left > EXHAUSTED)
        return np.sqrt(ratio(np.sum(self.products**2, axis=0), self.squares * left * usable))

    def remove(self, columns: Array) -> None:
        new = (dense(self.X[:, columns]) - self.mean[columns]) / np.sqrt(self.total[columns])
        for _ in range(2):  # The second pass removes what rounding left of the first.
            new -= self.basis @ (self.basis.T @ new)
        new = linalg.orth(new, rcond=np.sqrt(EXHAUSTED))
        loadings, overlap = centred_cross_product(self.X, self.mean, new), new.T @ self.responses
        self.basis = np.hstack([self.basis, new])
        self.responses = self.responses - new @ overlap
        self.products -= overlap.T @ loadings
        self.squares -= np.sum(loadings**2, axis=0)
