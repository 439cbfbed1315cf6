"""What the steps share: they map a matrix to one with the same rows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearfar._compute.blocks import row_blocks
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix, MatrixLike, is_sparse
from nearfar._methods.estimator import Estimator


class Step(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """A transformer that keeps the features, and by default learns only their names."""

    _streams = True
    #: Whether each feature's result depends on that feature alone.
    _by_feature = False

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn from the training samples ``X``, of shape (samples, features)."""
        self._learn(self._fit_input(X, min_samples=1))
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        """Return the changed values as float64, of shape (samples, features)."""
        return self._change(self._new_input(X))

    def _learn(self, X: Matrix) -> None:
        pass

    def _change(self, X: Matrix) -> Matrix:
        raise NotImplementedError


def rewrite_rows(work: Callable[[Array], Array], X: Matrix) -> Array:
    """Apply ``work`` to dense float64 row blocks, with no memory beyond the result's."""
    result = np.empty(X.shape)

    def fill(rows: slice) -> None:
        result[rows] = work(np.ascontiguousarray(dense(X[rows])))

    thread_map(fill, row_blocks(X))
    return result


def with_values(X: sparse.csr_array, values: Array) -> Matrix:
    """Return a CSR array with the pattern of ``X`` and other stored values."""
    return sparse.csr_array((values, X.indices.copy(), X.indptr.copy()), shape=X.shape)


def divide_rows(X: Matrix, divisors: Array) -> Matrix:
    if is_sparse(X):
        return with_values(X, X.data / np.repeat(divisors, np.diff(X.indptr)))
    return X / divisors[:, None]
