"""Sparse logistic regression with no penalty to tune (BLogReg)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from nearfar._compute.blocks import centred_cross_product
from nearfar._compute.kernels.logistic import coordinate_steps
from nearfar._compute.memory import require_memory
from nearfar._compute.moments import column_moments
from nearfar._compute.threads import serial_blas, thread_map
from nearfar._compute.validation import dense, require_variation
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.outcome import encode_labels
from nearfar._methods.estimator import outcome_of
from nearfar._methods.linear.classifier import LinearClassifier, class_priors
from nearfar._methods.selection.association import ratio
from nearfar._methods.selection.sizes import best_first

#: The bounds on a penalty's share of the one before. Steps are long where the fit asks for far
#: less than it was given, and otherwise short, so as not to miss a narrow dip.
LONG_STEP, SHORT_STEP = 0.4, 0.85
#: The path ends once the penalty asked for exceeds the one given by this factor over its best.
OVERSHOOT = 1.5
BISECTIONS = 5
#: In log odds for one standard deviation of a feature.
TOLERANCE = 1e-5
#: At most this many features enter together, or as many as the model already has.
ENTERING = 16
MOST_PENALTIES, MOST_STEPS = 200, 50


class BayesianLogisticRegression(LinearClassifier):
    """Logistic regression that chooses its own features (Cawley and Talbot 2006).

    It finds a local minimum of ``log loss + W·log Σ|w|`` over standardised features, where W
    weights are nonzero: the L1 regression whose penalty is ``λ = W / Σ|w|``. Where no penalty
    reproduces itself exactly, as with a weak signal, it takes the one that comes nearest. More
    than two classes are fitted one against the rest. It costs about a hundred steps of
    O(N·(m + W²)).

    Parameters
    ----------
    priors : None, "equal", or a list or dict of one number a class
        How common the classes are where the model will be used. None takes the training shares.

    Attributes
    ----------
    coef_, intercept_ : (1, m) and (1,) for two classes, else (classes, m) and (classes,)
    priors_, classes_ : the values used

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 500))
    >>> y = np.arange(60) % 2
    >>> X[:, 7] += 6 * y
    >>> int(BayesianLogisticRegression().fit(X, y).feature_weights().index[0])
    7
    """

    def __init__(self, *, priors: Any = None):
        self.priors = priors

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit to the labels ``y``, or to those of a Dataset."""
        X, y = self._fit_input(X), outcome_of(X, y)
        classes, codes = encode_labels(y, X.shape[0], min_per_class=2)
        sizes, moments = np.bincount(codes), column_moments(X)
        require_variation(moments.squares.any())
        self._set_classes(classes, class_priors(self.priors, classes, sizes))
        self.mean_, scale = moments.mean, ratio(1.0, np.sqrt(moments.variance()))
        shifts, binary = np.log(self.priors_ * len(codes) / sizes), len(sizes) == 2
        with serial_blas():
            fits = thread_map(
                lambda code: _self_consistent(Lasso.empty(X, self.mean_, scale, codes == code)),
                range(binary, len(sizes)),
            )
        self.coef_ = np.zeros((len(fits), X.shape[1]))
        for row, fit in zip(self.coef_, fits, strict=True):
            row[fit.active] = fit.weights * scale[fit.active]
        self.offset_ = [fit.bias for fit in fits] + (np.diff(shifts) if binary else shifts)
        return self


@dataclass(frozen=True)
class Lasso:
    """An L1-penalised fit to ``(X - mean) * scale``. Only the ``active`` columns are formed."""

    X: Matrix
    mean: Array
    scale: Array
    labels: Array
    active: Array
    columns: Array
    weights: Array
    bias: float
    penalty: float

    @classmethod
    def empty(cls, X: Matrix, mean: Array, scale: Array, labels: Array) -> "Lasso":
        none, bias = np.empty(0, dtype=np.intp), float(special.logit(labels.mean()))
        columns = np.empty((X.shape[0], 0))
        return cls(X, mean, scale, labels.astype(float), none, columns, np.empty(0), bias, np.inf)

    @property
    def asked(self) -> float:
        """The penalty that these weights ask for, ``W / Σ|w|``."""
        return len(self.weights) / np.abs(self.weights).sum() if len(self.weights) else np.inf

    def slopes(self) -> Array:
        """Return the size of the loss's gradient for the features left out; zero for the rest."""
        errors = (special.expit(self._logits()) - self.labels)[:, None]
        slopes = np.abs(centred_cross_product(self.X, self.mean, errors)[0] * self.scale)
        slopes[self.active] = 0
        return slopes

    def solved(self, penalty: float) -> "Lasso":
        """Return the minimum over all features, starting from this fit."""
        fit = self.settled(penalty)
        for _ in range(MOST_STEPS):
            slopes = fit.slopes()
            # The margin keeps out a copy of an active column, whose slope equals the penalty.
            steep = slopes > 1.001 * penalty
            if not steep.any():
                break
            count = min(int(steep.sum()), max(ENTERING, len(fit.active)))
            fit = fit._with(best_first(slopes, steep, count)).settled(penalty)
        return fit

    def settled(self, penalty: float) -> "Lasso":
        """Return the minimum over the active features, without those that fall to zero."""
        fit = replace(self, penalty=penalty)
        for _ in range(MOST_STEPS):
            fit, before = fit._toward(*fit._newton_target()), fit
            if np.abs(fit.weights - before.weights).max(initial=0) < TOLERANCE:
                break
        kept = fit.weights != 0
        return replace(
            fit, active=fit.active[kept], columns=fit.columns[:, kept], weights=fit.weights[kept]
        )

    def _with(self, new: Array) -> "Lasso":
        size = 48 * self.X.shape[0] * (len(self.active) + len(new))
        require_memory(size, "Bayesian logistic regression", "Screen the features first")
        standardised = (dense(self.X[:, new]) - self.mean[new]) * self.scale[new]
        return replace(
            self,
            active=np.concatenate([self.active, new]),
            columns=np.hstack([self.columns, standardised]),
            weights=np.concatenate([self.weights, np.zeros(len(new))]),
        )

    def _newton_target(self) -> tuple[Array, float]:
        """Minimise the quadratic model. Centring by its curvature takes the bias out of it."""
        probabilities = special.expit(self._logits())
        errors = probabilities - self.labels
        curvature = np.maximum(probabilities * (1 - probabilities), 1e-10)
        centre = curvature @ self.columns / curvature.sum()
        centred = self.columns - centre
        gradient = errors @ centred
        centred *= np.sqrt(curvature)[:, None]
        weights = coordinate_steps(centred.T @ centred, gradient, self.weights, self.penalty)
        shift = errors.sum() / curvature.sum() + centre @ (weights - self.weights)
        return weights, self.bias - shift

    def _toward(self, weights: Array, bias: float) -> "Lasso":
        """Halve the step until it lowers the objective."""
        here = self._objective() + 1e-9
        for _ in range(MOST_STEPS):
            moved = replace(self, weights=weights, bias=bias)
            if moved._objective() <= here:
                return moved
            weights, bias = (weights + self.weights) / 2, (bias + self.bias) / 2
        return self

    def _objective(self) -> float:
        logits = self._logits()
        loss = np.logaddexp(0, logits).sum() - self.labels @ logits
        return float(loss + self.penalty * np.abs(self.weights).sum())

    def _logits(self) -> Array:
        return self.columns @ self.weights + self.bias


def _self_consistent(empty: Lasso) -> Lasso:
    """Return the fit with the smallest penalty that equals its own ``W / Σ|w|``.

    Resetting λ after every coordinate step reaches such a point too, but often cycles instead.
    """
    penalty = float(empty.slopes().max())
    if penalty < TOLERANCE:
        return empty
    fit, least = empty.solved(penalty * SHORT_STEP), np.inf
    nearest, above = fit, None
    for _ in range(MOST_PENALTIES):
        excess = fit.asked / fit.penalty
        if excess < least:
            nearest, least = fit, excess
        if excess <= 1:
            above = fit
        if excess > OVERSHOOT * max(least, 1):
            break
        fit = fit.solved(fit.penalty * min(max(excess, LONG_STEP), SHORT_STEP))
    return nearest if above is None else _settled(above)


def _settled(fit: Lasso) -> Lasso:
    """Close in on the crossing from above. Often it is the jump at which a feature enters."""
    below = SHORT_STEP * fit.asked
    for _ in range(BISECTIONS):
        middle = fit.solved(np.sqrt(below * fit.penalty))
        fit, below = (middle, below) if middle.asked <= middle.penalty else (fit, middle.penalty)
    return _reset(fit) or fit


def _reset(fit: Lasso) -> Lasso | None:
    """Reset λ on the features held, unless another then passes the bar ``λ(W+1)/W`` for entry."""
    for _ in range(MOST_PENALTIES):
        fit = fit.settled(fit.asked)
        if not len(fit.weights) or fit.slopes().max() > fit.penalty * (1 + 1 / len(fit.weights)):
            return None
        if abs(fit.asked / fit.penalty - 1) < TOLERANCE:
            break
    return fit
