"""Missing values, which are NaN or infinite."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearfar._compute.blocks import column_blocks
from nearfar._compute.slabs import per_column
from nearfar._compute.stored import rewritten
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix, MatrixLike, is_sparse
from nearfar.preprocessing._base import Step, rewrite_rows, with_values


class Impute(Step):
    """Fill each missing or infinite value with its feature's median over the training samples.

    Sparse data stays sparse. Cost: a sort of each column.

    Attributes
    ----------
    medians_ : (features,); a feature with no training value gets the median of the other medians

    Examples
    --------
    >>> Impute().fit_transform([[1.0], [float("nan")], [3.0]]).tolist()
    [[1.0], [2.0], [3.0]]
    """

    _saved: ClassVar[tuple[str, ...]] = ("medians_",)
    _by_feature = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn from the training samples ``X``, of shape (samples, features)."""
        self._learn(self._fit_input(X, min_samples=1, finite=False))
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        """Return the samples as float64, with no missing value."""
        return self._change(self._new_input(X, finite=False))

    def _learn(self, X: Matrix) -> None:
        medians = per_column(lambda values, *_: _column_medians(values), X, None)
        known = ~np.isnan(medians)
        if not known.any():
            raise InputError("Every value is missing, so there is nothing to fill them from.")
        self.medians_ = np.where(known, medians, np.median(medians[known]))

    def _change(self, X: Matrix) -> Matrix:
        return rewritten(_filled, X, columns=self.medians_)


class DropMissing(Impute):
    """Drop each feature that has a missing or infinite value in the training samples.

    If no feature is complete, the most complete are kept, with a warning. Cost: as ``Impute``.

    Attributes
    ----------
    kept_ : the positions of the other features
    medians_ : (features,) what a new sample gets where it lacks a value

    Examples
    --------
    >>> DropMissing().fit_transform([[1.0, 5.0], [float("nan"), 6.0]]).tolist()
    [[5.0], [6.0]]
    """

    _saved = ("medians_", "kept_")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the features that are kept."""
        return super().get_feature_names_out(input_features)[self.kept_]

    def _learn(self, X: Matrix) -> None:
        super()._learn(X)
        gaps = count_missing(X)
        self.kept_ = np.flatnonzero(gaps == gaps.min())
        if gaps.min():
            warnings.warn(
                f"Every feature has a missing value, so the {len(self.kept_):,} with the fewest "
                "were kept and filled in. To keep all of them, use Impute.",
                stacklevel=3,
            )

    def _change(self, X: Matrix) -> Matrix:
        return super()._change(X)[:, self.kept_]


def count_missing(X: Matrix) -> Array:
    """Return the number of missing or infinite values in each column."""

    def count(values: Matrix, *_: slice) -> Array:
        if is_sparse(values):
            return np.bincount(values.indices[~np.isfinite(values.data)], minlength=values.shape[1])
        return values.shape[0] - np.isfinite(values).sum(axis=0)

    return per_column(count, X)


def _filled(X: Matrix, medians: Array) -> Matrix:
    if is_sparse(X):
        return with_values(X, np.where(np.isfinite(X.data), X.data, medians[X.indices]))
    return rewrite_rows(lambda block: np.where(np.isfinite(block), block, medians), X)


def _column_medians(X: Matrix) -> Array:
    """Return the median of each column's finite values, or NaN where it has none."""
    if not is_sparse(X):
        return np.concatenate(thread_map(lambda part: _medians(X[:, part]), column_blocks(X)))
    medians = np.zeros(X.shape[1])
    # A column that is more than half zeros has median zero.
    full = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0])
    if len(full):
        columns = X[:, full].tocsc()
        parts = column_blocks(columns)
        medians[full] = np.concatenate(thread_map(lambda part: _medians(columns[:, part]), parts))
    return medians


def _medians(block: Matrix) -> Array:
    values = dense(block)
    finite = np.isfinite(values)
    ordered = np.sort(np.where(finite, values, np.nan), axis=0)
    count, columns = finite.sum(axis=0), np.arange(values.shape[1])
    return (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2
