"""The data and response that a screening method is given, and the ranking that it returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar._compute.moments import column_moments, group_moments
from nearfar._compute.validation import LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE
from nearfar._core.types import Array, Matrix
from nearfar._data.outcome import as_target, encode_labels, is_numeric_target
from nearfar._methods.selection.association import class_association, ratio, target_association


class Response:
    """``moments`` has a row for each class, or one row where the response is numeric."""

    def __init__(self, X: Matrix, y: Any, numeric: bool | None = None):
        self.X, n_samples = X, X.shape[0]
        self.numeric = is_numeric_target(y) if numeric is None else numeric
        # Missing values are found afterwards, in the moments, which saves a pass over the data.
        with np.errstate(invalid="ignore", over="ignore"):
            if self.numeric:
                self.targets = as_target(y, n_samples).reshape(n_samples, -1)
                self.codes = np.zeros(n_samples, dtype=np.intp)
                self.moments = group_moments(X, self.codes, 1)
                self.association = target_association(X, self.moments.group(0), self.targets)
            else:
                classes, self.codes = encode_labels(y, n_samples, min_per_class=2)
                self.moments = group_moments(X, self.codes, len(classes))
                self.association = class_association(self.moments)

    def surely_finite(self) -> bool:
        """Tell from the moments that all values are finite and in range; False is not sure."""
        mean, squares = self.moments.mean, self.moments.squares
        bound = np.maximum(-mean.min(), mean.max()) + np.sqrt(np.abs(squares.max()))
        return bool(SMALLEST_MAGNITUDE * self.X.shape[0] < bound < LARGEST_MAGNITUDE)

    def responses(self) -> Array:
        """Return standardised targets, or the indicators of the classes."""
        if self.numeric:
            centred = self.targets - self.targets.mean(axis=0)
            return ratio(centred, centred.std(axis=0))
        indicators = np.eye(len(self.moments.count))[self.codes]
        return indicators[:, 1:] if indicators.shape[1] == 2 else indicators

    def column_means(self) -> Array:
        return column_moments(self.X).mean


@dataclass(frozen=True)
class Ranking:
    """A score for each feature, and what a method knows beyond that.

    ``test`` is F statistics and their degrees of freedom, where the method has a test of its own.
    ``chosen`` lists the features to keep, where these are not simply the best scores.
    """

    scores: Array
    test: tuple[Array, tuple[float, float]] | None = None
    chosen: Array | None = None
