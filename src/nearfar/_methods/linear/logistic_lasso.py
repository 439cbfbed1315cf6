"""L1-penalised logistic regression, which moves from one penalty to the next."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nearfar._compute.blocks import centred_cross_product
from nearfar._compute.kernels.logistic import coordinate_steps
from nearfar._compute.memory import require_memory
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix
from nearfar._methods.selection.sizes import best_first

#: In log odds for one standard deviation of a feature.
TOLERANCE = 1e-5
#: At most this many features enter together, or as many as the model already has.
ENTERING = 16
MOST_STEPS = 50


@dataclass(frozen=True)
class Lasso:
    """A fit to ``(X - mean) * scale``, of which only the ``active`` columns are ever formed."""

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

    def all_weights(self) -> Array:
        weights = np.zeros(self.X.shape[1])
        weights[self.active] = self.weights
        return weights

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
