"""What the unsupervised linear maps share."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearfar._compute.distinct import nearly_distinct_rows
from nearfar._compute.validation import require_variation
from nearfar._core.types import InMemory, Matrix, MatrixLike
from nearfar._methods.estimator import Estimator


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map from features to ``len(components_)`` coordinates, fitted on the distinct rows."""

    components_: InMemory

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def _distinct_input(self, X: MatrixLike) -> Matrix:
        matrix = self._fit_input(X)
        distinct = nearly_distinct_rows(matrix)
        require_variation(len(distinct.first) > 1)
        self.n_duplicates_ = distinct.n_copies
        return matrix[distinct.first] if distinct.n_copies else matrix
