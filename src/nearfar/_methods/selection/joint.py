"""Methods that judge each feature beside the others."""

import numpy as np
from scipy import linalg

from nearfar._compute.blocks import centred_cross_product
from nearfar._compute.memory import require_memory
from nearfar._compute.validation import dense
from nearfar._methods.selection.association import Basis, class_deviations, ratio
from nearfar._methods.selection.residuals import Residuals, decorrelate
from nearfar._methods.selection.response import Adjusted, Ranking, Response
from nearfar._methods.selection.sizes import best_first

#: Iterated screening adds one feature a round, or several where it would need more rounds.
MOST_ROUNDS = 64
#: A feature or response with less than this share of its variation left is fully explained.
EXHAUSTED = 1e-9


def correlation_adjusted_t(response: Response, size: int) -> Ranking:
    """Zuber and Strimmer's CAT scores (2009); for a numeric target, their CAR scores (2011)."""
    X, association, means = response.X, response.association, response.moments.mean
    columns, fitted = np.arange(X.shape[1]), None
    if isinstance(response, Adjusted):
        basis, effects, axes = response.basis, response.effects, response.nuisance.axes
        squares = own = association.explained + association.residual
        fitted = axes, response.loadings
        if response.of_classes:
            fitted = np.c_[axes, basis.columns], np.r_[response.loadings, effects]
            squares, own = association.residual, association.within(columns)
            effects = effects * np.sqrt(max(association.residual_dof, 1) / basis.dof)
    elif response.numeric:
        squares = own = response.moments.squares[0]
        basis = Basis.of(response.targets)
        effects = centred_cross_product(X, means[0], basis.columns)
    else:
        sizes = response.moments.count[:, 0]
        squares, own = association.residual, association.within(columns)
        weights = sizes * association.residual_dof / association.explained_dof
        effects = np.sqrt(weights)[:, None] * class_deviations(means, sizes / sizes.sum())
    scale, rows = ratio(1.0, np.sqrt(squares)), np.arange(X.shape[0])
    Z = Residuals(X, rows, columns, response.codes, means, scale, ratio(own, squares), fitted)
    adjusted = decorrelate(Z, (effects * scale).T).T
    squares = basis.explained(adjusted) if response.numeric else np.sum(adjusted**2, axis=0)
    return Ranking(np.sqrt(squares))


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
    X, mean, scores = response.X, response.mean, np.zeros(response.X.shape[1])
    total = response.association.explained + response.association.residual
    # What is left of the responses and the features once those in ``basis`` are regressed out.
    outcome, nuisance = response.basis, response.nuisance
    Y, squares, basis = outcome.columns, total.copy(), np.empty((X.shape[0], 0))
    products = centred_cross_product(X, mean, Y)
    free, chosen = np.ones(len(scores), dtype=bool), list[int]()
    while len(chosen) < size:
        left = outcome.explained(np.linalg.norm(Y, axis=0))
        usable = (squares > EXHAUSTED * total) & (left > EXHAUSTED)
        partial = np.sqrt(ratio(outcome.explained(products), squares * left * usable))
        if not partial[free].any():
            break
        scores[free] = partial[free]
        batch = best_first(partial, free, min(-(-size // MOST_ROUNDS), size - len(chosen)))
        batch = batch[partial[batch] > 0]
        chosen.extend(batch)
        free[batch] = False
        new = (dense(X[:, batch]) - mean[batch]) / np.sqrt(total[batch])
        new = new if nuisance is None else nuisance.removed(new)
        for _ in range(2):  # The second pass removes what rounding left of the first.
            new -= basis @ (basis.T @ new)
        new = linalg.orth(new, rcond=np.sqrt(EXHAUSTED))
        loadings, overlap = centred_cross_product(X, mean, new), new.T @ Y
        basis, Y = np.hstack([basis, new]), Y - new @ overlap
        products -= overlap.T @ loadings
        squares -= np.sum(loadings**2, axis=0)
    marginal = np.where(free, response.association.signal_share(), -2.0)
    marginal[free & ~response.association.varies] = -1.0
    filling = np.argsort(-marginal, kind="stable")[: size - len(chosen)]
    return Ranking(scores, chosen=np.r_[chosen, filling].astype(np.intp))
