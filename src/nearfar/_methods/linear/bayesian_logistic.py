"""Sparse logistic regression with no penalty to tune (BLogReg)."""

from typing import Any, Self

import numpy as np

from nearfar._compute.moments import column_moments
from nearfar._compute.threads import serial_blas, thread_map
from nearfar._compute.validation import require_variation
from nearfar._core.types import MatrixLike
from nearfar._data.outcome import encode_labels
from nearfar._methods.estimator import outcome_of
from nearfar._methods.linear.classifier import LinearClassifier, class_priors
from nearfar._methods.linear.logistic_lasso import TOLERANCE, Lasso
from nearfar._methods.selection.association import ratio

#: The bounds on a penalty's share of the one before. Steps are long where the fit asks for far
#: less than it was given, and otherwise short, so as not to miss a narrow dip.
LONG_STEP, SHORT_STEP = 0.4, 0.85
#: The path ends once the penalty asked for exceeds the one given by this factor over its best.
OVERSHOOT = 1.5
BISECTIONS = 5
MOST_STEPS = 200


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

    _saved = ("classes_", "priors_", "mean_", "coef_", "offset_")

    def __init__(self, *, priors: Any = None):
        self.priors = priors

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit to the labels ``y``, or to those of a Dataset."""
        X, y = self._fit_input(X), outcome_of(X, y)
        self.classes_, codes = encode_labels(y, X.shape[0], min_per_class=2)
        sizes, moments = np.bincount(codes), column_moments(X)
        require_variation(moments.squares.any())
        self.priors_ = class_priors(self.priors, self.classes_, sizes)
        self.mean_, scale = moments.mean, ratio(1.0, np.sqrt(moments.variance()))
        shifts, binary = np.log(self.priors_ * len(codes) / sizes), len(sizes) == 2
        with serial_blas():
            fits = thread_map(
                lambda code: _self_consistent(Lasso.empty(X, self.mean_, scale, codes == code)),
                range(binary, len(sizes)),
            )
        self.coef_ = np.array([fit.all_weights() for fit in fits]) * scale
        self.offset_ = [fit.bias for fit in fits] + (np.diff(shifts) if binary else shifts)
        return self


def _self_consistent(empty: Lasso) -> Lasso:
    """Return the fit with the smallest penalty that equals its own ``W / Σ|w|``.

    Resetting λ after every coordinate step reaches such a point too, but often cycles instead.
    """
    penalty = float(empty.slopes().max())
    if penalty < TOLERANCE:
        return empty
    fit, least = empty.solved(penalty * SHORT_STEP), np.inf
    nearest, above = fit, None
    for _ in range(MOST_STEPS):
        excess = _asked(fit) / fit.penalty
        if excess < least:
            nearest, least = fit, excess
        if excess <= 1:
            above = fit
        if excess > OVERSHOOT * max(least, 1):
            break
        fit = fit.solved(fit.penalty * min(max(excess, LONG_STEP), SHORT_STEP))
    return nearest if above is None else _settled(above)


def _asked(fit: Lasso) -> float:
    return len(fit.weights) / np.abs(fit.weights).sum() if len(fit.weights) else np.inf


def _settled(fit: Lasso) -> Lasso:
    """Close in on the crossing from above. Often it is the jump at which a feature enters."""
    below = SHORT_STEP * _asked(fit)
    for _ in range(BISECTIONS):
        middle = fit.solved(np.sqrt(below * fit.penalty))
        fit, below = (middle, below) if _asked(middle) <= middle.penalty else (fit, middle.penalty)
    return _reset(fit) or fit


def _reset(fit: Lasso) -> Lasso | None:
    """Reset λ on the features held, unless another then passes the bar ``λ(W+1)/W`` for entry."""
    for _ in range(MOST_STEPS):
        fit = fit.settled(_asked(fit))
        if not len(fit.weights) or fit.slopes().max() > fit.penalty * (1 + 1 / len(fit.weights)):
            return None
        if abs(_asked(fit) / fit.penalty - 1) < TOLERANCE:
            break
    return fit
