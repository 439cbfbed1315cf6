"""Sparse logistic regression with no penalty to tune (BLogReg)."""

from typing import Any, Self

import numpy as np
from scipy import special

from nearfar._core.memory import require_memory
from nearfar._core.targets import encode_labels
from nearfar._core.threads import serial_blas, thread_map
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._core.validation import dense, require_variation
from nearfar._kernels.logistic import coordinate_steps
from nearfar._linear.classifier import LinearClassifier, class_priors
from nearfar._numerics.moments import column_moments
from nearfar._selection.association import centred_cross_product, ratio
from nearfar._selection.sizes import best_first

#: The objective is not convex, and a feature can enter and leave for ever; it gets this many tries.
MOST_ENTRIES = 3
#: Features enter one at a time up to this many, and then in batches of half the model's size.
SINGLE_ENTRIES = 32
MOST_NEWTON_STEPS = 200
#: In log odds for one standard deviation of a feature: while the model grows, and at the end.
TOLERANCES = (3e-2, 1e-5)


class BayesianLogisticRegression(LinearClassifier):
    """Logistic regression that chooses its own features (Cawley and Talbot 2006).

    It finds a local minimum of ``log loss + W·log Σ|w|`` over standardised features, where W
    weights are nonzero: an L1 penalty of ``λ = W / Σ|w|``. More than two classes are fitted one
    against the rest. Each feature that enters costs a pass over the data and O(N·W²).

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

    def fit(self, X: MatrixLike, y: Any) -> Self:
        X = self._fit_input(X)
        self.classes_, codes = encode_labels(y, X.shape[0], min_per_class=2)
        sizes, moments = np.bincount(codes), column_moments(X)
        require_variation(moments.squares.any())
        self.priors_ = class_priors(self.priors, self.classes_, sizes)
        self.mean_, scale = moments.mean, ratio(1.0, np.sqrt(moments.variance()))
        shifts, binary = np.log(self.priors_ * len(codes) / sizes), len(sizes) == 2
        with serial_blas():
            fits = thread_map(
                lambda code: _Regression(X, self.mean_, scale, codes == code).solve(),
                range(binary, len(sizes)),
            )
        self.coef_ = np.array([weights for weights, _ in fits]) * scale
        self.offset_ = [bias for _, bias in fits] + (np.diff(shifts) if binary else shifts)
        return self


class _Regression:
    """One class against the rest. Only the ``active`` columns are ever standardised."""

    def __init__(self, X: Matrix, mean: Array, scale: Array, labels: Array):
        self.X, self.mean, self.scale, self.labels = X, mean, scale, labels.astype(np.float64)
        self.active, self.weights = np.empty(0, dtype=np.intp), np.empty(0)
        self.columns = np.empty((X.shape[0], 0))
        self.bias = float(special.logit(self.labels.mean()))

    def solve(self) -> tuple[Array, float]:
        entries = np.zeros(self.X.shape[1], dtype=int)
        for tolerance in TOLERANCES:
            self._settle(tolerance)
            while len(entering := self._entering(entries < MOST_ENTRIES)):
                entries[entering] += 1
                self._add(entering)
                self._settle(tolerance)
                if not len(self.active):  # Not even the best feature pays for its penalty.
                    entries[:] = MOST_ENTRIES
        weights = np.zeros(self.X.shape[1])
        weights[self.active] = self.weights
        return weights, self.bias

    def _entering(self, allowed: Array) -> Array:
        """Return the features with the steepest gradients, among those above ``λ(W+1)/W``."""
        errors, count = self._probabilities() - self.labels, len(self.active)
        slopes = np.abs(centred_cross_product(self.X, self.mean, errors[:, None])[0] * self.scale)
        allowed[self.active] = False
        allowed &= slopes > ((count + 1) / np.abs(self.weights).sum() if count else TOLERANCES[-1])
        batch = 1 if count < SINGLE_ENTRIES else count // 2
        return best_first(slopes, allowed, min(batch, int(allowed.sum())))

    def _add(self, new: Array) -> None:
        size = 24 * self.X.shape[0] * (len(self.active) + len(new))
        require_memory(size, "Bayesian logistic regression", "Screen the features first")
        standardised = (dense(self.X[:, new]) - self.mean[new]) * self.scale[new]
        self.columns = np.hstack([self.columns, standardised])
        self.active = np.r_[self.active, new]
        self.weights = np.r_[self.weights, np.zeros(len(new))]

    def _settle(self, tolerance: float) -> None:
        for _ in range(MOST_NEWTON_STEPS):
            # The tangent of W·log Σ|w|. The first feature's first step has no penalty.
            penalty = float(ratio(len(self.active), np.abs(self.weights).sum()))
            moved = self._move(*self._newton_target(penalty), penalty)
            if not (kept := self.weights != 0).all():
                self.active, self.weights = self.active[kept], self.weights[kept]
                self.columns = self.columns[:, kept]
            if moved < tolerance:
                return

    def _newton_target(self, penalty: float) -> tuple[Array, float]:
        """Minimise the quadratic model. Centring by its weights takes the bias out of it."""
        probabilities = self._probabilities()
        errors = probabilities - self.labels
        curvature = (probabilities * (1 - probabilities)).clip(1e-10)
        centre = curvature @ self.columns / curvature.sum()
        centred = self.columns - centre
        gradient = errors @ centred
        centred *= np.sqrt(curvature)[:, None]
        weights = coordinate_steps(centred.T @ centred, gradient, self.weights, penalty)
        shift = errors.sum() / curvature.sum() + centre @ (weights - self.weights)
        return weights, self.bias - shift

    def _move(self, weights: Array, bias: float, penalty: float) -> float:
        """Go toward the target as far as lowers the L1 objective; return the distance."""
        here = self._objective(self.weights, self.bias, penalty) + 1e-9
        for _ in range(20):
            if self._objective(weights, bias, penalty) <= here:
                break
            weights, bias = (weights + self.weights) / 2, (bias + self.bias) / 2
        distance = np.abs(np.r_[weights - self.weights, bias - self.bias]).max()
        self.weights, self.bias = weights, bias
        return float(distance)

    def _objective(self, weights: Array, bias: float, penalty: float) -> float:
        logits = self.columns @ weights + bias
        loss = np.logaddexp(0, logits).sum() - self.labels @ logits
        return float(loss + penalty * np.abs(weights).sum())

    def _probabilities(self) -> Array:
        return special.expit(self.columns @ self.weights + self.bias)
