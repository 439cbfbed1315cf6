"""What the unsupervised methods share: named outputs, and one rule for a sample off the data."""

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearfar._compute.validation import as_matrix, dense
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._methods.estimator import Estimator


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A subclass gives ``fit``, ``transform``, ``_remoteness`` and ``_n_features_out``."""

    def off_data(self, X: MatrixLike) -> Array:
        """Flag the rows that lie too far from the training data for their result to be trusted."""
        distances, limits = self._remoteness(self._new_input(X))
        return np.any(~(distances <= limits).reshape(len(distances), -1), axis=1)

    def _remoteness(self, X: Matrix) -> tuple[Array, Array | float]:
        """Return one or more distances of each row from the training data, and their limits."""
        raise NotImplementedError

    def _reduced_input(self, X: MatrixLike, name: str) -> Array:
        """Validate the input of ``inverse_transform``."""
        check_is_fitted(self)
        reduced = dense(as_matrix(X))
        if reduced.shape[1] != self._n_features_out:
            raise InputError(
                f"The {name} have {counted(reduced.shape[1], 'column')}, but the model has "
                f"{counted(self._n_features_out, 'component')}. Pass what transform returned."
            )
        return reduced
