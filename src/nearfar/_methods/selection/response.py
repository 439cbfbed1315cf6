"""The data and response that a screening method is given, and the ranking that it returns."""

from dataclasses import dataclass

import numpy as np

from nearfar._compute.moments import group_moments
from nearfar._compute.validation import LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE
from nearfar._core.types import Array, Matrix
from nearfar._data.outcome import Outcome
from nearfar._methods.selection.association import class_association, ratio, target_association


class Response:
    """``moments`` has a row for each class, or one row where the response is numeric."""

    def __init__(self, X: Matrix, outcome: Outcome):
        self.X, self.numeric, self.codes = X, outcome.numeric, outcome.codes
        # Missing values are found afterwards, in the moments, which saves a pass over the data.
        with np.errstate(invalid="ignore", over="ignore"):
            self.moments = group_moments(X, self.codes, self.codes.max() + 1)
            if self.numeric:
                self.targets = outcome.columns
                self.association = target_association(X, self.moments.group(0), self.targets)
            else:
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


@dataclass(frozen=True)
class Ranking:
    """A score for each feature, and what a method knows beyond that.

    ``chosen`` lists the features to keep, where these are not simply the best scores.
    """

    scores: Array
    chosen: Array | None = None
