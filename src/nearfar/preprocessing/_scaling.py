"""Putting samples, or features, on one scale."""

import numpy as np

from nearfar._compute.blocks import radii
from nearfar._compute.memory import require_memory
from nearfar._compute.moments import column_moments
from nearfar._compute.stored import rewritten
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix, is_sparse
from nearfar.preprocessing._base import Step, divide_rows


class StandardizeSamples(Step):
    """Give each sample (row) mean 0 and standard deviation 1, dividing by the feature count.

    This removes an array's overall brightness. A constant sample becomes zeros. The result is
    dense. Cost: one pass.

    Attributes
    ----------
    n_features_in_, feature_names_in_ : all that it learns

    Examples
    --------
    >>> StandardizeSamples().fit_transform([[1.0, 3.0], [10.0, 30.0]]).tolist()
    [[-1.0, 1.0], [-1.0, 1.0]]
    """

    def _learn(self, X: Matrix) -> None:
        if X.shape[1] < 2:
            raise InputError("Standardising samples needs at least 2 features; got 1 feature(s).")

    def _change(self, X: Matrix) -> Matrix:
        _require_room(X)
        rows = np.column_stack(_mean_and_scale(X.T.tocsr() if is_sparse(X) else X.T))
        return rewritten(
            lambda values, own: _standard(values, own[:, :1], own[:, 1:]), X, rows=rows
        )


class StandardizeFeatures(Step):
    """Give each feature (column) mean 0 and standard deviation 1 over the training samples.

    The variance divides by the sample count. The result is dense. Cost: one pass.

    Attributes
    ----------
    mean_, scale_ : (features,); a constant feature has scale 1

    Examples
    --------
    >>> StandardizeFeatures().fit_transform([[1.0, 7.0], [3.0, 7.0]]).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """

    _saved = ("mean_", "scale_")
    _by_feature = True

    def _learn(self, X: Matrix) -> None:
        self.mean_, self.scale_ = _mean_and_scale(X)

    def _change(self, X: Matrix) -> Matrix:
        _require_room(X)
        columns = np.column_stack([self.mean_, self.scale_])
        return rewritten(lambda values, own: _standard(values, *own.T), X, columns=columns)


class UnitLength(Step):
    """Scale each sample (row) to Euclidean length 1, so that distances rank as cosines do.

    A sample of zeros stays so, and sparse data stays sparse. Cost: one pass.

    Attributes
    ----------
    n_features_in_, feature_names_in_ : all that it learns

    Examples
    --------
    >>> UnitLength().fit_transform([[3.0, 4.0]]).tolist()
    [[0.6, 0.8]]
    """

    def _change(self, X: Matrix) -> Matrix:
        return rewritten(divide_rows, X, rows=_nonzero(radii(X, np.zeros(X.shape[1]))))


def _mean_and_scale(X: Matrix) -> tuple[Array, Array]:
    moments = column_moments(X)
    return moments.mean, _nonzero(np.sqrt(moments.variance()))


def _standard(X: Matrix, mean: Array, scale: Array) -> Array:
    result = np.subtract(X.toarray() if is_sparse(X) else X, mean, order="C")
    return np.divide(result, scale, out=result)


def _nonzero(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)


def _require_room(X: Matrix) -> None:
    if is_sparse(X):
        require_memory(
            8 * X.shape[0] * X.shape[1],
            "Standardising fills in the zeros of sparse data, which",
            "Use --unit-length (UnitLength), which keeps them",
        )
