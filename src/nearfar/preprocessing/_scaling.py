"""Putting samples, or features, on one scale."""

import numpy as np
from scipy import sparse

from nearfar._core.errors import InputError
from nearfar._core.memory import require_memory
from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense
from nearfar._numerics.blocks import map_rows
from nearfar._numerics.moments import column_moments
from nearfar.preprocessing._base import Step, divide_rows, rewrite_rows, with_values


class StandardizeSamples(Step):
    """Give each sample (row) mean 0 and standard deviation 1, dividing by the feature count.

    This removes an array's overall brightness. A constant sample becomes zeros. The result is
    dense. Cost: one pass.

    >>> StandardizeSamples().fit_transform([[1.0, 3.0], [10.0, 30.0]]).tolist()
    [[-1.0, 1.0], [-1.0, 1.0]]
    """

    def _learn(self, X: Matrix) -> None:
        if X.shape[1] < 2:
            raise InputError("Standardising samples needs at least 2 features; got 1 feature(s).")

    def _change(self, X: Matrix) -> Matrix:
        _require_room(X)
        return rewrite_rows(_standard_rows, X)


class StandardizeFeatures(Step):
    """Give each feature (column) mean 0 and standard deviation 1 over the training samples.

    ``mean_`` and ``scale_`` have shape (features,); the variance divides by the sample count.
    A constant feature has scale 1. The result is dense. Cost: one pass.

    >>> StandardizeFeatures().fit_transform([[1.0, 7.0], [3.0, 7.0]]).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """

    _saved = ("mean_", "scale_")

    def _learn(self, X: Matrix) -> None:
        moments = column_moments(X)
        self.mean_ = moments.mean
        self.scale_ = _nonzero(np.sqrt(moments.variance()))

    def _change(self, X: Matrix) -> Matrix:
        _require_room(X)
        return rewrite_rows(lambda block: (block - self.mean_) / self.scale_, X)


class UnitLength(Step):
    """Scale each sample (row) to Euclidean length 1, so that distances rank as cosines do.

    A sample of zeros stays so, and sparse data stays sparse. Cost: one pass.

    >>> UnitLength().fit_transform([[3.0, 4.0]]).tolist()
    [[0.6, 0.8]]
    """

    def _change(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            squares = with_values(X, dense(X.data) ** 2).sum(axis=1)
        else:
            squares = map_rows(lambda block: np.einsum("ij,ij->i", block, block), X)
        return divide_rows(X, _nonzero(np.sqrt(squares)))


def _standard_rows(block: Array) -> Array:
    centred = block - block[:, :1]  # A constant row is then exactly zero.
    centred -= centred.mean(axis=1, keepdims=True)
    return centred / _nonzero(centred.std(axis=1, keepdims=True))


def _nonzero(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)


def _require_room(X: Matrix) -> None:
    if sparse.issparse(X):
        require_memory(
            8 * X.shape[0] * X.shape[1],
            "Standardising fills in the zeros of sparse data, which",
            "Use --unit-length (UnitLength), which keeps them",
        )
