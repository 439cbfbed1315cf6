"""Ridge, lasso and PLS, each over its whole range of flexibility.

A path takes centred columns of unit length and a centred target of unit length. It returns a
column of weights for each setting, from the simplest model to the most flexible. Tuning
runs thousands of small paths, on which scikit-learn's solvers took three times as long.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nearfar._compute.kernels.lasso import lasso_weights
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


def ridge_path(squares: Array, products: Array, n_features: int) -> Array:
    return products[:, None] / (squares[:, None] + RIDGE_PENALTIES * n_features)


def pls_path(squares: Array, products: Array, n_features: int) -> Array:
    """PLS with k components is least squares within the span of Xᵀy, (XᵀX)Xᵀy, … to k terms."""
    steps, gradient = np.zeros((MOST_COMPONENTS + 1, len(squares))), products
    directions = steps.copy()  # Their scores are orthonormal.
    for k in range(1, min(MOST_COMPONENTS, len(squares)) + 1):
        if np.abs(gradient).max() < 1e-10:  # The fit is perfect, or past the data's rank.
            break
        new = gradient
        for _ in range(2):  # The second pass removes what rounding left of the first.
            new = new - (directions @ (squares * new)) @ directions
        directions[k] = new / np.sqrt(new @ (squares * new))
        steps[k] = directions[k] * (directions[k] @ gradient)
        gradient = gradient - squares * steps[k]
    return np.cumsum(steps, axis=0).T


def lasso_path(X: Array, y: Array, most_steps: int = MOST_LASSO_STEPS) -> Array:
    # LARS goes astray on exact ties, such as copied columns, so no two are left the same length.
    lengths = np.linspace(1, 1 - UNTYING, X.shape[1])[:, None]
    features = np.ascontiguousarray(X.T * lengths)
    pulls = features @ y
    return (
        lasso_weights(features, pulls, LASSO_PENALTIES * np.abs(pulls).max(), most_steps) * lengths
    )


def rotated(path: Callable[[Array, Array, int], Array], X: Array, y: Array) -> Array:
    """Run a path that rotations leave alone on the principal axes, where XᵀX is diagonal."""
    wide = X.shape[1] > X.shape[0]
    roots, axes = _spectrum(X @ X.T if wide else X.T @ X)
    if not wide:
        return axes @ path(roots**2, y @ X @ axes, X.shape[1])
    return X.T @ (axes / roots @ path(roots**2, y @ axes * roots, X.shape[1]))


PATHS: dict[str, Path] = {
    "ridge": partial(rotated, ridge_path),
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
    values, axes = np.linalg.eigh(gram)
    kept = values > 1e-12 * values[-1]
    return np.sqrt(values[kept]), axes[:, kept]
