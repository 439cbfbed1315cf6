"""``ScreenedLDA`` with a fixed number of features, fitted to many splits in a few products.

A matrix of class memberships, times the data and its square, gives every split's moments. Those
sums round differently from a single fit's, so a split in which that could change a kept feature
or a prediction is marked as not sure, and is fitted on its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.split_screening import best_of_splits
from nearfar._core.types import Array
from nearfar._methods.linear.classifier import class_priors
from nearfar._methods.linear.discriminant import as_shrinkage
from nearfar._methods.linear.screened_lda import ScreenedLDA
from nearfar._methods.selection.association import ratio
from nearfar._methods.selection.residuals import shrinkage_for
from nearfar._methods.selection.sizes import screen_size
from nearfar._prove.scoring import ClassScores, score_classes
from nearfar._prove.study import Study

#: Beyond these, solving dominates a fit, or two float64 copies of the data are too large.
MOST_FEATURES = 128
MOST_VALUES = 2**23
#: Values in the arrays of one batch of splits, and in those of one product, which stay in cache.
BATCH_VALUES = 2**19
#: A gap between two classes' scores, a share of variance within classes, or a shrinkage that is
#: smaller than this leaves the outcome to rounding.
CLOSE = 1e-6


@dataclass(frozen=True)
class Batches:
    """Scores runs of splits. ``X`` is shifted, which changes no result and keeps sums small."""

    estimator: ScreenedLDA
    study: Study
    X: Array
    squared: Array
    count: int

    @classmethod
    def prepare(cls, estimator: Any, study: Study, test_sets: Array) -> "Batches | None":
        """Return None where the estimator or the data must go one split at a time."""
        if type(estimator) is not ScreenedLDA or estimator.n_features == "auto":
            return None
        if not isinstance(study.X, np.ndarray) or study.X.size > MOST_VALUES:
            return None
        trained = np.unique(np.sum(~test_sets, axis=1))
        counts = {screen_size(estimator.n_features, (size, study.X.shape[1])) for size in trained}
        if len(counts) > 1 or max(counts) > MOST_FEATURES:
            return None
        # A median of three is the usual value of a mostly constant feature, whose sums are then 0.
        a, b, c = study.X[:3].astype(np.float64)
        X = np.subtract(study.X, a.clip(np.minimum(b, c), np.maximum(b, c)), order="C")
        return cls(estimator, study, X, X * X, counts.pop())

    def runs(self, n_splits: int) -> list[slice]:
        width = max(self.count, self.study.design.codes.max() + 1)
        return spans(n_splits, max(1, BATCH_VALUES // 4 // (width * max(len(self.X), width))))

    def score(self, tested: Array) -> tuple[ClassScores, Array]:
        """Return the scores of some splits, and which of them are sure."""
        codes = self.study.design.codes
        members = (~tested[:, None] & (codes == np.arange(codes.max() + 1)[:, None])).astype(float)
        step = max(1, BATCH_VALUES // (self.X.shape[1] * members.shape[1]))
        parts = [self._screen(members[run]) for run in spans(len(members), step)]
        kept, sure = map(np.concatenate, zip(*parts, strict=True))
        scores, steady = self._discriminate(self.X.T[kept], members)
        ordered = np.sort(scores, axis=2)
        close = ordered[..., -1] - ordered[..., -2] <= CLOSE * np.abs(ordered).max(axis=2).clip(1)
        evidence = np.diff(scores) if scores.shape[2] == 2 else special.softmax(scores, axis=2)
        result = score_classes(codes, tested, scores.argmax(axis=2), evidence)
        return result, sure & steady & ~np.any(close & tested, axis=1)

    def _screen(self, members: Array) -> tuple[Array, Array]:
        sums = (members.reshape(-1, len(self.X)) @ self.X).reshape(*members.shape[:2], -1)
        squares = members.sum(axis=1) @ self.squared
        return best_of_splits(sums, squares, members.sum(axis=2), self.count)

    def _discriminate(self, X: Array, members: Array) -> tuple[Array, Array]:
        """Fit to (splits, features, samples); return class scores, and which fits are steady."""
        sizes, trained = members.sum(axis=2), members.sum(axis=1)[:, None]
        n_trained = sizes.sum(axis=1)[:, None, None]
        dof = n_trained - members.shape[1]
        X -= X @ trained.mT / n_trained
        deviations = X @ (members / sizes[..., None]).mT
        residuals = X * trained - deviations @ members
        gram = residuals @ residuals.mT
        squares = np.einsum("sjj->sj", gram).copy()
        scale = ratio(1.0, np.sqrt(squares))[..., None]
        gram *= scale * scale.mT
        shrinkage = self._shrinkage(gram, dof[:, 0, 0])[:, None, None]
        shrunk = shrinkage.clip(CLOSE) * np.eye(self.count) + (1 - shrinkage) * gram
        weights = np.linalg.solve(shrunk, deviations * scale) * scale * dof
        offsets = np.log(self._priors(sizes)) - np.sum(weights * deviations, axis=1) / 2
        noisy = squares > CLOSE * np.einsum("sjk,sk->sj", deviations**2, sizes)
        return X.mT @ weights + offsets[:, None], noisy.all(axis=1) & (shrinkage.ravel() >= CLOSE)

    def _shrinkage(self, gram: Array, dof: Array) -> Array:
        asked = as_shrinkage(self.estimator.shrinkage)
        ones = np.ones(gram.shape[:2])
        return shrinkage_for(gram, ones, dof) if asked is None else np.full(len(gram), asked)

    def _priors(self, sizes: Array) -> Array:
        if self.estimator.priors is None:
            return sizes / sizes.sum(axis=1, keepdims=True)
        return class_priors(self.estimator.priors, np.asarray(self.study.classes), sizes[0])
