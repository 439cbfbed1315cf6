"""The two steps that a stored pipeline has beside the user's. Neither changes a value."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from nearfar._compute.blocks import radii
from nearfar._compute.moments import column_moments
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._methods.estimator import Estimator

#: A sample is off the data when it lies this many times as far from the centre as the training
#: samples' 99th percentile. docs/model-format.md gives the share of held-out samples flagged.
MARGIN = 1.5
PERCENTILE = 99


class MatchFeatures(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Put the named columns of new data in the order of the training data."""

    _streams = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        self._fit_input(X, min_samples=1, finite=False)
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        return self._new_input(X, finite=False)


class OffDataCheck(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Flag samples far outside the training data, such as those in other units.

    Each feature counts in units of its own spread, to which the typical spread is added so that
    a feature that hardly varied cannot decide alone.
    """

    _saved = ("mean_", "weights_", "radius_")
    _streams = True

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        matrix = self._fit_input(X)
        moments = column_moments(matrix)
        variance = moments.variance()
        typical = np.median(variance[variance > 0]) if variance.any() else 1.0
        self.mean_, self.weights_ = moments.mean, 1 / (variance + typical)
        # A training sample is n/(n - 1) times as far from the mean of the others as from this one.
        left_out = self._distances(matrix) * matrix.shape[0] / (matrix.shape[0] - 1)
        self.radius_ = MARGIN * float(np.percentile(left_out, PERCENTILE))
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        return self._new_input(X)

    def off_data(self, X: MatrixLike) -> Array:
        return self._distances(self._new_input(X)) > self.radius_

    def _distances(self, X: Matrix) -> Array:
        return radii(X, self.mean_, np.sqrt(self.weights_))
