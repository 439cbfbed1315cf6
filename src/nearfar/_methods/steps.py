"""The pipeline that users get, and the two steps that it has beside theirs."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags

from nearfar._compute.blocks import radii
from nearfar._compute.moments import column_moments
from nearfar._compute.sources import is_anndata
from nearfar._compute.stored import in_memory
from nearfar._compute.validation import Names, as_matrix, names_of
from nearfar._core.numbered import Numbered
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.dataset import Dataset
from nearfar._data.design import Design
from nearfar._data.meaning import Meaning, meaning_of
from nearfar._methods import seen
from nearfar._methods.codes.code import Code
from nearfar._methods.codes.model import SearchModel
from nearfar._methods.combined import WithCovariates
from nearfar._methods.estimator import Estimator
from nearfar._methods.fitting import names_after

#: A sample is off the data when it lies this many times as far from the centre as the training
#: samples' 99th percentile. docs/model-format.md gives the share of held-out samples flagged.
MARGIN = 1.5
PERCENTILE = 99


class MatchFeatures(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Put the named columns of new data in the order of the training data.

    A panel's also takes unnamed data of the full ``width_``, at its ``positions_``.
    """

    _saved = ("positions_", "width_")
    positions_: Array | None
    width_: int | None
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
        self.meaning_ = self.admit_ = self.positions_ = self.width_ = None
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        given = Meaning() if is_anndata(X) else meaning_of(X) if isinstance(X, Dataset) else None
        if self.meaning_ and given:
            self.meaning_.require_layer(given)
        if self.positions_ is not None and names_of(X)[1] is None:
            X = as_matrix(X, finite=False, stored=True)
            X = in_memory(X[:, self.positions_]) if X.shape[1] == self.width_ else X
        matrix = self._new_input(X, finite=False)
        return self.admit_(matrix, given or Meaning()) if self.admit_ else matrix


class OffDataCheck(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Flag samples far outside the training data, such as those in other units.

    Each feature counts in units of its own spread, to which the typical spread is added so that
    a feature that hardly varied cannot decide alone.
    """

    _saved = ("mean_", "weights_", "radius_", "seen_", "cell_")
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
        self.seen_: Array | None = None
        self.cell_ = 0.0
        return self

    def transform(self, X: MatrixLike) -> Matrix:
        return self._new_input(X)

    def off_data(self, X: MatrixLike) -> Array:
        return self._distances(self._new_input(X)) > self.radius_

    def note_samples(self, X: Matrix, independent: Array) -> None:
        """Keep enough of the training samples to know them again."""
        if (
            X.shape[1] >= seen.FEATURES_A_SUM
            and 2 < len(independent) <= X.shape[0] <= seen.MOST_NOTED
        ):
            self.seen_, self.cell_ = seen.noted(
                seen.sums(X, self.mean_, self.weights_), independent
            )

    def repeats(self, X: MatrixLike) -> Array:
        """Flag the samples that were among the training samples, up to rounding."""
        sums = seen.sums(self._new_input(X), self.mean_, self.weights_)
        return seen.among(sums / self.cell_, np.asarray(self.seen_))

    def variances(self) -> Array:
        """Return the training data's variances, from weights that hold each plus their median."""
        padded = 1 / self.weights_
        least = padded.min()  # That of a constant feature, if there is one.
        varied = padded[padded > least]
        return padded - min(least, np.median(varied if varied.size else padded) / 2)

    def _distances(self, X: Matrix) -> Array:
        return radii(X, self.mean_, np.sqrt(self.weights_))


def assemble_model(
    preparing: Sequence[Any],
    steps: Sequence[Any],
    X: Matrix,
    feature_names: Names,
    design: Design | None = None,
) -> Pipeline:
    """Join fitted steps into a pipeline that matches features by name and flags odd samples.

    ``X`` is the raw training data. The check for odd samples sees it after the ``preparing`` steps,
    so that a difference which those remove, such as sequencing depth, flags nothing. A predictor,
    fitted under a ``design`` with an outcome, can tell its training samples again.
    """
    match = MatchFeatures().fit(X)
    for step in (match, *preparing):
        X = step.transform(X)
    preparing = [*preparing, OffDataCheck().fit(X)]
    if design is not None and design.outcome is not None:
        preparing[-1].note_samples(X, design.first)
    if feature_names is not None and not isinstance(feature_names, Numbered):
        match.feature_names_in_ = np.array([str(name) for name in feature_names], dtype=object)
        if steps and hasattr(steps[0], "feature_weights"):
            # Under pandas output, a step without names would hand on x0, x1, ... in their place.
            for at, step in enumerate([*preparing, steps[0]]):
                names = names_after(preparing[:at], match.feature_names_in_, X)
                if isinstance(step, Estimator):
                    step.feature_names_in_ = np.asarray(names, dtype=object)
    return pipeline_of(make_pipeline(match, *preparing, *steps).steps)


def pipeline_of(named: Sequence[tuple[str, Any]]) -> Pipeline:
    """Join named steps, with the further methods or arguments that the last one calls for."""
    kinds, last = [type(step) for _, step in named], named[-1][1] if named else None
    if kinds[:1] == [MatchFeatures] and OffDataCheck in kinds and isinstance(last, Code):
        return SearchModel(list(named))
    return (WithCovariates if getattr(last, "coding_", None) else Pipeline)(list(named))


def is_by_feature(step: Any) -> bool:
    """Whether a step's result for each feature depends on that feature alone."""
    return getattr(step, "_by_feature", False)


def panel_model(
    preparing: Sequence[Any],
    steps: Sequence[Any],
    X: Matrix,
    feature_names: Sequence[str],
    design: Design,
) -> Pipeline:
    """The same, where the first of ``steps`` selects features. If each is prepared on its own, the
    model then reads no others."""
    if not all(map(is_by_feature, preparing)):
        return assemble_model(preparing, steps, X, feature_names, design)
    columns, narrowed = steps[0].get_support(indices=True), list[Any]()
    for step in reversed(preparing):
        narrowed.insert(0, own := copy(step))
        own.n_features_in_ = len(columns)
        if hasattr(step, "kept_"):
            columns, own.kept_ = step.kept_[columns], np.arange(len(columns))
        for name in {name for name in step._saved if np.ndim(getattr(step, name))} - {"kept_"}:
            setattr(own, name, getattr(step, name)[columns])
    names = [feature_names[at] for at in columns]
    model = assemble_model(narrowed, steps[1:], X[:, columns], names, design)
    model[0].positions_, model[0].width_ = columns, X.shape[1]
    return model
