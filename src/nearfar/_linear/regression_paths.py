"""Ridge, lasso and PLS from scikit-learn, each over its whole range of flexibility.

A path takes centred columns of unit length and a centred target of unit length. It returns a
column of weights for each setting, from the simplest model to the most flexible.
"""

import warnings

import numpy as np
from scipy import linalg
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path, ridge_regression

from nearfar._core.types import Array

#: Ridge penalties, for each feature; the features' Gram matrix has a trace of one for each.
RIDGE_PENALTIES = np.logspace(2, -9, 34)
#: Lasso penalties, as shares of the smallest that keeps no feature.
LASSO_PENALTIES = np.logspace(0, -4, 33)
#: The lasso's path stops after this many steps.
MOST_LASSO_STEPS = 1000
MOST_COMPONENTS = 20


def ridge_path(X: Array, y: Array) -> Array:
    copies = np.tile(y[:, None], len(RIDGE_PENALTIES))
    return ridge_regression(X, copies, RIDGE_PENALTIES * X.shape[1], solver="svd").T


def lasso_path(X: Array, y: Array) -> Array:
    # LARS stops at a fixed small penalty, which is meant for a target of about this size.
    size = 1e3 * len(y)
    with warnings.catch_warnings():
        # It warns when it drops a copied feature, or stops on a perfect fit; both are expected.
        warnings.simplefilter("ignore", ConvergenceWarning)
        knots, _, weights = lars_path(X, y * size, method="lasso", max_iter=MOST_LASSO_STEPS)
    place = np.interp(-LASSO_PENALTIES * knots[0], -knots, np.arange(len(knots)))
    before, after = np.floor(place).astype(int), np.ceil(place).astype(int)
    return (weights[:, before] + (weights[:, after] - weights[:, before]) * (place - before)) / size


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


PATHS = {"ridge": ridge_path, "lasso": lasso_path, "pls": pls_path}


def small_equivalent(gram: Array, products: Array) -> tuple[Array, Array]:
    """Return a centred ``X`` and ``y`` with few rows, whose ``XᵀX`` and ``Xᵀy`` are those given.

    All three models depend on the data through these alone.
    """
    values, axes = linalg.eigh(gram, check_finite=False)
    kept = values > 1e-12 * values[-1]
    roots, axes = np.sqrt(values[kept]), axes[:, kept]
    X, y = (axes * roots).T, products @ axes / roots
    return np.r_[X, -X] / np.sqrt(2), np.r_[y, -y] / np.sqrt(2)
