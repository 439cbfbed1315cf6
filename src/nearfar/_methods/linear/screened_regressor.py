"""Screening followed by ridge, lasso or partial least squares."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn import base

from nearfar._compute.blocks import centred_cross_product, centred_gram, centred_product
from nearfar._compute.memory import require_memory
from nearfar._compute.moments import column_moments
from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import dense, require_variation
from nearfar._core.errors import require_choice
from nearfar._core.seeds import generator
from nearfar._core.types import Array, Matrix, MatrixLike, Seed
from nearfar._data.design import ENOUGH_HELD_OUT
from nearfar._data.outcome import Outcome
from nearfar._methods.estimator import ScoredByName, design_of, outcome_of
from nearfar._methods.linear.blend import TRUST
from nearfar._methods.linear.classifier import LinearModel
from nearfar._methods.linear.regression_paths import BLENDED, PATHS, Path, small_equivalent
from nearfar._methods.selection.association import ratio
from nearfar._methods.selection.sizes import best_first, screen_size, size_grid

#: "auto" tries screens for which N·k·min(N, k) is at most this, for N samples of k features:
#: a few seconds of decomposition. A screen of ``ALWAYS_TRIED`` features is tried for any N.
MOST_WORK = 3e9
ALWAYS_TRIED = 1000


class ScreenedRegressor(
    ScoredByName,
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.MultiOutputMixin,
    base.RegressorMixin,
    LinearModel,
):
    """Keep the features most correlated with a target, and fit a regularised regression to them.

    The screen's size and the model's penalty, or number of components, are chosen together by
    cross-validation inside the training data, with the screening repeated in every fold. Features
    are standardised, and each target is treated on its own. For N samples and k features kept it
    costs O(N·k·min(N, k)). Source: Fan and Lv (2008); Kabán (2011), section 3.3.

    Parameters
    ----------
    n_features : "auto", int, "n/log n", "n-1" or "all"
    model : "ridge", "lasso", "pls" or "blend"
        "blend" tunes all three, and averages them by their held-out errors: few samples can
        seldom tell which suits best.
    random_state : seeds the folds

    Attributes
    ----------
    coef_, intercept_ : (m,) and a number; for y of shape (N, targets), (targets, m) and (targets,)
    n_features_ : (targets,), the screen sizes used; in a blend, the largest

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 500))
    >>> model = ScreenedRegressor().fit(X, 3 * X[:, 4] - 2 * X[:, 9] + 1)
    >>> model.coef_[[4, 9]].round(2).tolist(), round(float(model.intercept_), 2)
    ([3.0, -2.0], 1.0)
    """

    _saved = ("mean_", "coef_", "offset_", "n_features_")

    def __init__(
        self, n_features: int | str = "auto", *, model: str = "ridge", random_state: Seed = 0
    ):
        self.n_features = n_features
        self.model = model
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, groups: Any = None) -> Self:
        """Fit to the targets ``y``, or to those of a Dataset; ``groups`` as for ``ScreenedLDA``."""
        require_choice("model", self.model, [*PATHS, "blend"])
        matrix = self._fit_input(X, min_samples=3)
        moments = column_moments(matrix)
        require_variation(moments.squares.any())
        outcome = Outcome.of(outcome_of(X, y), matrix.shape[0], numeric=True)
        targets, shape = outcome.columns.T, (len(outcome.y), int(np.count_nonzero(moments.squares)))
        automatic = self.n_features == "auto"
        sizes = _affordable(shape) if automatic else [screen_size(self.n_features, shape)]
        with serial_blas():
            # The folds ignore the targets, so that each is fitted as if it were alone.
            design = design_of(X, matrix, outcome, groups).blind()
            folds = design.tuning_folds(generator(self.random_state))
            models = BLENDED if self.model == "blend" else [PATHS[self.model]]
            fits = [_tuned(model, matrix, targets, sizes, folds) for model in models]
        weights, kept, errors = map(np.array, zip(*fits, strict=True))
        # Models vote by their held-out likelihood, tempered as the discriminants' is.
        evidence = TRUST * min(design.n_groups, ENOUGH_HELD_OUT) / 2
        votes = special.softmax(-evidence * np.log(errors + 1e-300), axis=0)
        self.coef_ = np.einsum("kt,ktj->tj", votes, weights).reshape(*outcome.y.shape[1:], -1)
        self.mean_, self.offset_ = moments.mean, outcome.y.mean(axis=0)
        self.n_features_ = kept.max(axis=0)
        return self

    def predict(self, X: MatrixLike) -> Array:
        """Return predictions, shaped like the y that was fitted."""
        output = self._output(X)
        return output[:, 0] if self.coef_.ndim == 1 else output

    def transform(self, X: MatrixLike) -> Array:
        """Return the projection on each target's direction, in its units: (samples, targets)."""
        return self._output(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.n_features_)


def _tuned(
    model: Path, X: Matrix, targets: Array, sizes: list[int], folds: tuple[Any, list[Array]]
) -> tuple[list[Array], Array, Array]:
    """Return each target's weights, its screen size, and their error in the tuning ``folds``."""
    rows, masks = folds
    part, known = X[rows] if isinstance(rows, np.ndarray) else X, targets[:, rows]

    def fold_errors(held_out: Array) -> list[Any]:
        """Return the squared errors by target, size and place on the model's path."""
        train, test = part[np.flatnonzero(~held_out)], part[np.flatnonzero(held_out)]
        fits = ((_Screened(train, y[~held_out]), y[held_out]) for y in known)
        return [[fit.errors(size, model, test, y) for size in sizes] for fit, y in fits]

    errors = np.sum(list(map(fold_errors, masks)), axis=0)
    at, places = np.unravel_index(errors.reshape(len(targets), -1).argmin(axis=1), errors.shape[1:])
    kept = np.array(sizes)[at]
    each = zip(targets, kept, places, strict=True)
    weights = [_Screened(X, y).weights(size, model, place) for y, size, place in each]
    return weights, kept, errors.min(axis=(1, 2))


def _affordable(shape: tuple[int, int]) -> list[int]:
    wide, tall = MOST_WORK / shape[0] ** 2, np.sqrt(MOST_WORK / shape[0])
    return size_grid(min(shape[1], int(max(wide if wide > shape[0] else tall, ALWAYS_TRIED))))


class _Screened:
    """One training set and one target, with the features' correlations."""

    def __init__(self, X: Matrix, y: Array):
        moments = column_moments(X)
        self.X, self.mean, self.scale = X, moments.mean, ratio(1.0, np.sqrt(moments.squares))
        self.offset, self.length = y.mean(), np.linalg.norm(y - y.mean())
        self.y = ratio(y - self.offset, self.length)
        self.correlations = centred_cross_product(X, self.mean, self.y[:, None])[0] * self.scale

    def weights(self, size: int, model: Path, place: int) -> Array:
        """Return the weights of all features, at one place on the model's path."""
        kept, path = self._path(size, model)
        return np.bincount(kept, path[:, place], self.X.shape[1])

    def errors(self, size: int, model: Path, X: Matrix, y: Array) -> Array:
        kept, path = self._path(size, model)
        predictions = centred_product(X[:, kept], self.mean[kept], path) + self.offset
        return np.sum((predictions - y[:, None]) ** 2, axis=0)

    def _path(self, size: int, model: Path) -> tuple[Array, Array]:
        kept = np.sort(best_first(np.abs(self.correlations), self.scale > 0, size))
        n_samples, scale = self.X.shape[0], self.scale[kept]
        job = f"Regression on {size:,} features of {n_samples:,} samples"
        require_memory(40 * size * min(n_samples, 2 * size), job, "Keep fewer features")
        X = self.X if size == self.X.shape[1] else self.X[:, kept]
        if n_samples > 2 * size and scale.any():
            gram = centred_gram(X, self.mean[kept]) * scale * scale[:, None]
            design, y = small_equivalent(gram, self.correlations[kept])
        else:
            design, y = (dense(X) - self.mean[kept]) * scale, self.y
        return kept, model(design, y) * (scale[:, None] * self.length)
