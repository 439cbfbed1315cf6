"""Linear discriminants: from class moments to weights, and from weights to coordinates."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearfar._core.errors import InputError
from nearfar._core.targets import encode_labels
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._core.validation import require_variation
from nearfar._linear.classifier import LinearClassifier, class_priors
from nearfar._numerics.moments import Moments, group_moments
from nearfar._selection.association import Association, class_association, class_deviations, ratio
from nearfar._selection.residuals import shrunken_solve, standardised_residuals


@dataclass(frozen=True)
class Classes:
    """Training data with its class moments."""

    X: Matrix
    codes: Array
    moments: Moments
    association: Association

    @classmethod
    def of(cls, X: Matrix, codes: Array, n_classes: int) -> "Classes":
        moments = group_moments(X, codes, n_classes)
        return cls(X, codes, moments, class_association(moments))

    @property
    def sizes(self) -> Array:
        return self.moments.count[:, 0]

    @property
    def shares(self) -> Array:
        return self.sizes / len(self.codes)

    def deviations(self) -> Array:
        return class_deviations(self.moments.mean, self.shares)

    def mean(self) -> Array:
        return self.moments.mean[0] - self.deviations()[0]

    def columns(self, kept: Array) -> "Classes":
        whole = self.moments
        moments = Moments(whole.count, whole.mean[:, kept], whole.squares[:, kept])
        return Classes(self.X[:, kept], self.codes, moments, class_association(moments))


def discriminant_weights(data: Classes, shrinkage: float | None) -> tuple[Array, float]:
    """Return ``Σ⁻¹(mean_k - mean)`` as (classes, features), and the shrinkage used in Σ."""
    squares, dof = data.association.residual, data.association.residual_dof
    if shrinkage == 1:
        return dof * ratio(data.deviations(), squares), 1.0
    Z = standardised_residuals(data.X, data.codes, data.moments.mean, squares)
    solved, shrinkage = shrunken_solve(Z, (data.deviations() * Z.scale).T, shrinkage)
    return dof * solved.T * Z.scale, shrinkage


def as_shrinkage(shrinkage: Any) -> float | None:
    """Return a number from 0 to 1, or None for "auto"."""
    if isinstance(shrinkage, str) and shrinkage == "auto":
        return None
    if not isinstance(shrinkage, Real) or not 0 <= float(shrinkage) <= 1:
        raise InputError(f'shrinkage must be "auto" or a number from 0 to 1; got {shrinkage!r}.')
    return float(shrinkage)


def canonical_axes(weights: Array, deviations: Array, shares: Array) -> Array:
    """Return Fisher's axes, (features, classes - 1): most separating first, unit noise on each."""
    root = np.sqrt(shares)[:, None]
    values, vectors = np.linalg.eigh(root * (weights @ deviations.T) * root.T)
    count = min(len(shares) - 1, weights.shape[1])
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    lengths = np.sqrt(np.where(values > 1e-14 * values[0], values, 0).clip(0))
    # The last class that an axis moves lies on its positive side.
    last = len(vectors) - 1 - np.argmax(np.abs(vectors[::-1]) > 1e-6, axis=0)
    return ratio(weights.T @ (root * vectors), lengths) * np.sign(vectors[last, range(count)])


class Discriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier):
    """A classifier that also projects onto the axes that separate the classes."""

    _saved: Any = ("classes_", "priors_", "mean_", "coef_", "offset_", "scalings_", "shrinkage_")
    priors: Any

    def transform(self, X: MatrixLike) -> Array:
        """Return Fisher's coordinates, of shape (samples, classes - 1) given enough features."""
        return self._project(self._new_input(X), self.scalings_)

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    def _training_data(self, X: MatrixLike, y: Any) -> Classes:
        X = self._fit_input(X)
        self.classes_, codes = encode_labels(y, X.shape[0], min_per_class=2)
        data = Classes.of(X, codes, len(self.classes_))
        require_variation(data.association.varies.any())
        self.priors_ = class_priors(self.priors, self.classes_, data.sizes)
        return data

    def _set_model(self, data: Classes, weights: Array) -> None:
        deviations = data.deviations()
        offsets = np.log(self.priors_) - np.sum(weights * deviations, axis=1) / 2
        binary = len(weights) == 2
        self.mean_ = data.mean()
        self.coef_ = np.diff(weights, axis=0) if binary else weights
        self.offset_ = np.diff(offsets) if binary else offsets
        self.scalings_ = canonical_axes(weights, deviations, data.shares)
