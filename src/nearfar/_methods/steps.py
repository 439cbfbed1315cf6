"""The pipeline that users get, and the two steps that it has beside theirs."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags

from nearfar._compute.blocks import radii
from nearfar._compute.moments import column_moments
from nearfar._compute.sources import is_anndata
from nearfar._compute.validation import Names
from nearfar._core.numbered import Numbered
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.dataset import Dataset
from nearfar._data.meaning import Meaning, meaning_of
from nearfar._methods.codes.model import pipeline_of
from nearfar._methods.estimator import Estimator
from nearfar._methods.fitting import names_after

#: A sample is off the data when it lies this many times as far from the centre as the training
#: samples' 99th percentile. docs/model-format.md gives the share of held-out samples flagged.
MARGIN = 1.5
PERCENTILE = 99


class MatchFeatures(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Put the named columns of new data in the order of the training data."""

    _streams = True
    #: Set for a command's model, and stored beside it.
    meaning_: Meaning | None = None
    #: Made from the whole model when that is finished or loaded: it marks gaps, or refuses them.
    admit_: Callable[[Matrix, Meaning], Matrix] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        self._fit_input(X, min_samples=1, finite=False)
        self.meaning_ = self.admit_ = None
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        given = Meaning() if is_anndata(X) else meaning_of(X) if isinstance(X, Dataset) else None
        if self.meaning_ and given:
            self.meaning_.require_layer(given)
        matrix = self._new_input(X, finite=False)
        return self.admit_(matrix, given or Meaning()) if self.admit_ else matrix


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

    def variances(self) -> Array:
        """Return the training data's variances, from weights that hold each plus their median."""
        padded = 1 / self.weights_
        least = padded.min()  # That of a constant feature, if there is one.
        varied = padded[padded > least]
        return padded - min(least, np.median(varied if varied.size else padded) / 2)

    def _distances(self, X: Matrix) -> Array:
        return radii(X, self.mean_, np.sqrt(self.weights_))


def assemble_model(
    preparing: Sequence[Any], steps: Sequence[Any], X: Matrix, feature_names: Names
) -> Pipeline:
    """Join fitted steps into a pipeline that matches features by name and flags odd samples.

    ``X`` is the raw training data. The check for odd samples sees it after the ``preparing`` steps,
    so that a difference which those remove, such as sequencing depth, flags nothing.
    """
    match = MatchFeatures().fit(X)
    for step in (match, *preparing):
        X = step.transform(X)
    preparing = [*preparing, OffDataCheck().fit(X)]
    if feature_names is not None and not isinstance(feature_names, Numbered):
        match.feature_names_in_ = np.array([str(name) for name in feature_names], dtype=object)
        if steps and hasattr(steps[0], "feature_weights"):
            # Under pandas output, a step without names would hand on x0, x1, ... in their place.
            for at, step in enumerate([*preparing, steps[0]]):
                names = names_after(preparing[:at], match.feature_names_in_, X)
                if isinstance(step, Estimator):
                    step.feature_names_in_ = np.asarray(names, dtype=object)
    return pipeline_of(make_pipeline(match, *preparing, *steps).steps)
