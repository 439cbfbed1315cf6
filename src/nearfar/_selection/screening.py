"""The estimator that keeps the best features."""

from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearfar._core.estimator import Estimator
from nearfar._core.targets import as_target, encode_labels, is_numeric_target
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._numerics.moments import group_moments
from nearfar._selection.association import class_association, target_association
from nearfar._selection.sizes import best_first, screen_size


class Screening(SelectorMixin, Estimator):
    """Keep the features that say most about the labels or the target."""

    _saved = ("scores_", "selected_")

    def __init__(self, n_features: int | str = "n/log n"):
        self.n_features = n_features

    def fit(self, X: MatrixLike, y: Any) -> Self:
        X = self._fit_input(X)
        if is_numeric_target(y):
            association = target_association(X, as_target(y, X.shape[0]).reshape(X.shape[0], -1))
        else:
            classes, codes = encode_labels(y, X.shape[0])
            association = class_association(group_moments(X, codes, len(classes)))
        self.scores_ = np.sqrt(association.signal_share())
        size = screen_size(self.n_features, X.shape)
        self.selected_ = best_first(self.scores_, association.varies, size)
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        return self._new_input(X)[:, self.get_support(indices=True)]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selected_] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
