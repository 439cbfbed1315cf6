"""Taking the batches and the covariates out of the features."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearfar._compute.validation import dense
from nearfar._core.errors import require_choice
from nearfar._core.types import Array, MatrixLike
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._methods.estimator import Estimator, design_of, outcome_of
from nearfar._methods.selection.association import LEAST_RESIDUAL, ratio
from nearfar._methods.selection.marginal import variance_prior

#: So many samples show the directions in which samples differ anyway.
MOST_FOR_NOISE = 300
#: A batch's spread is left alone unless it has this many degrees of freedom.
LEAST_DOF = 3


class Adjustment(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Subtract what the batches and covariates do to each feature, beside the outcome.

    "centre" takes their least-squares effects. "empirical-bayes" pulls each feature's toward those
    of all features, and evens out the batches' spreads too, as ComBat does.

    Training samples are adjusted by their known batches. A new sample comes with no label and no
    batch: how much of each batch's shift it has is estimated from its own values. So a new batch
    loses the part of its shift that the known ones span, and keeps the rest.
    """

    _saved = ("mean_", "detectors_", "shifts_", "stretches_", "shares_")

    def __init__(self, method: str = "empirical-bayes") -> None:
        self.method = method

    def fit(self, X: MatrixLike, y: Any = None, groups: Any = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: MatrixLike, y: Any = None, groups: Any = None) -> Array:
        require_choice("method", self.method, ("centre", "empirical-bayes"))
        values = dense(self._fit_input(X))
        outcome = groups.labelled if isinstance(groups, Design) else None
        outcome = outcome or Outcome.of(outcome_of(X, y), len(values))
        design = design_of(X, values, outcome, groups)
        members = pd.get_dummies(design.strata).to_numpy(np.float64)
        known = members if design.covariates is None else np.c_[members, design.covariates]
        terms = np.c_[known, outcome.columns]
        terms -= terms.mean(axis=0)
        terms[:, members.shape[1] :] /= np.maximum(terms.std(axis=0), 1e-300)[members.shape[1] :]
        self.mean_, self.shares_, q = values.mean(axis=0), members.mean(axis=0), known.shape[1]

        solver, centred = np.linalg.pinv(terms, 1e-9), values - self.mean_
        effects, spare = solver @ centred, 1 - np.vecdot(terms, solver.T) - 1 / len(terms)
        residuals = centred - terms @ effects
        squares = np.vecdot(residuals.T, residuals.T)
        spread = np.sqrt(squares * (squares > LEAST_RESIDUAL * np.vecdot(centred.T, centred.T)))
        spread /= np.sqrt(max(spare.sum(), 1))
        residuals, effects = ratio(residuals, spread), ratio(effects, spread)
        self.stretches_ = np.zeros((len(self.shares_), len(spread)))
        if self.method == "empirical-bayes" and spread.any():
            noise, varies = np.sum(solver[:q] ** 2, axis=1, keepdims=True), spread > 0
            effects[:q, varies] = _shrunken(effects[:q, varies], noise)
            if len(self.shares_) > 1:
                own = members.T @ residuals[:, varies] ** 2
                self.stretches_[:, varies] = [*map(_log_spread, own, spare @ members)]
        self.shifts_ = effects[:q] * spread
        self.detectors_ = ratio(_detectors(effects, terms, residuals)[:q], spread)
        return self._adjusted(centred, terms[:, :q])

    def transform(self, X: MatrixLike) -> Array:
        centred = dense(self._new_input(X)) - self.mean_
        return self._adjusted(centred, centred @ self.detectors_.T)

    def _adjusted(self, centred: Array, amounts: Array) -> Array:
        members = (amounts[:, : len(self.shares_)] + self.shares_).clip(0, 1)
        return (centred - amounts @ self.shifts_) * np.exp(-members @ self.stretches_) + self.mean_


def _shrunken(effects: Array, noise: Array) -> Array:
    """Return the posterior means of (terms, features) effects, each with a variance of noise."""
    mean = effects.mean(axis=1, keepdims=True)
    real = np.maximum(effects.var(axis=1, keepdims=True) - noise, 0)
    return mean + (effects - mean) * ratio(real, real + noise)


def _log_spread(squares: Array, dof: float) -> Array:
    if dof < LEAST_DOF or not squares.any():
        return np.zeros(len(squares))
    prior_dof, prior = variance_prior(squares[squares > 0] / dof, dof)
    return np.log((squares + prior_dof * prior) / (dof + prior_dof)) / 2


def _detectors(effects: Array, terms: Array, residuals: Array) -> Array:
    """Return the best linear estimates of a sample's terms from its standardised features.

    The noise is taken to have the residuals' correlations, shrunk halfway to none.
    """
    R = residuals[:: 1 + len(residuals) // MOST_FOR_NOISE]
    whitened = effects - np.linalg.solve(R @ R.T + len(R) * np.eye(len(R)), R @ effects.T).T @ R
    prior = terms.T @ terms / len(terms)
    return prior @ np.linalg.solve(whitened @ effects.T @ prior + np.eye(len(prior)), whitened)
