"""Ridge, lasso and PLS from scikit-learn, each over its whole range of flexibility.

A path takes centred columns of unit length and a centred target of unit length. It returns a
column of weights for each setting, from the simplest model to the most flexible.
"""

import threading
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from sklearn import linear_model
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning

from nearfar._core.types import Array

Path = Callable[[Array, Array], Array]

#: Ridge penalties, for each feature; the features' Gram matrix has a trace of one for each.
RIDGE_PENALTIES = np.logspace(2, -9, 34)
#: Lasso penalties, as shares of the smallest that keeps no feature.
LASSO_PENALTIES = np.logspace(0, -4, 33)
#: The most by which one feature's lasso penalty exceeds another's.
UNTYING = 1e-4
MOST_LASSO_STEPS = 1000
MOST_COMPONENTS = 20

#: LARS is a loop in Python, and two threads that fight over the interpreter are slower than one.
_turn = threading.Lock()


def ridge_path(X: Array, y: Array, n_features: int) -> Array:
    copies = np.tile(y[:, None], len(RIDGE_PENALTIES))
    return linear_model.ridge_regression(X, copies, RIDGE_PENALTIES * n_features, solver="svd").T


def lasso_path(X: Array, y: Array, most_steps: int = MOST_LASSO_STEPS) -> Array:
    # LARS goes astray on exact ties, such as copied columns, so no two are left the same length.
    # It also stops at a fixed small penalty, so the target is enlarged.
    lengths, size = np.linspace(1, 1 - UNTYING, X.shape[1]), 1e3 * len(y)
    least = LASSO_PENALTIES[-1] * np.abs(y @ X).max() * size / len(y) / 2
    with _turn, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # It warns on reaching a perfect fit.
        knots, _, weights = linear_model.lars_path(
            X * lengths, y * size, method="lasso", alpha_min=least, max_iter=most_steps
        )
    place = np.interp(-LASSO_PENALTIES * knots[0], -knots, np.arange(len(knots)))
    before, after = weights[:, np.floor(place).astype(int)], weights[:, np.ceil(place).astype(int)]
    return (before + (after - before) * (place % 1)) * (lengths[:, None] / size)


def pls_path(X: Array, y: Array) -> Array:
    weights = np.zeros((X.shape[1], MOST_COMPONENTS + 1))
    if np.abs(y @ X).max() < 1e-10:
        return weights
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        # Components past a perfect fit, or past the data's rank, are empty.
        warnings.filterwarnings("ignore", "y residual is constant")
        count = min(MOST_COMPONENTS, X.shape[0] - 1, np.linalg.matrix_rank(X, tol=1e-6))
        model = PLSRegression(count, scale=False).fit(X, y)
    weights[:, 1 : count + 1] = model.x_rotations_ * model.y_loadings_
    return np.cumsum(weights, axis=1)


def rotated(path: Path, X: Array, y: Array) -> Array:
    """Run a path that rotations leave alone on the few principal components of wide data."""
    if X.shape[1] <= X.shape[0] or not X.any():
        return path(X, y)
    roots, axes = _spectrum(X @ X.T)
    return X.T @ (axes / roots @ path(axes * roots, y))


PATHS: dict[str, Path] = {
    "ridge": lambda X, y: rotated(partial(ridge_path, n_features=X.shape[1]), X, y),
    "lasso": lasso_path,
    "pls": partial(rotated, pls_path),
}
#: Most of a lasso path's steps only trade one feature for a similar one, near a perfect fit. In a
#: blend the other two cover that range, so it stops there.
BLENDED = [
    PATHS["ridge"],
    lambda X, y: lasso_path(X, y, min(MOST_LASSO_STEPS, 5 * min(X.shape) // 4 + 1)),
    PATHS["pls"],
]


def small_equivalent(gram: Array, products: Array) -> tuple[Array, Array]:
    """Return a centred ``X`` and ``y`` with few rows, whose ``XᵀX`` and ``Xᵀy`` are those given.

    All three models depend on the data through these alone.
    """
    roots, axes = _spectrum(gram)
    X, y = (axes * roots).T, products @ axes / roots
    return np.r_[X, -X] / np.sqrt(2), np.r_[y, -y] / np.sqrt(2)


def _spectrum(gram: Array) -> tuple[Array, Array]:
    """Return the roots of the eigenvalues that are more than rounding, and their vectors."""
    values, axes = linalg.eigh(gram, check_finite=False)
    kept = values > 1e-12 * values[-1]
    return np.sqrt(values[kept]), axes[:, kept]
