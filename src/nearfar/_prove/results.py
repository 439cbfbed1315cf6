"""What ``evaluate`` returns."""

from dataclasses import field

import numpy as np
import pandas as pd
from scipy import special

from nearfar._core.errors import InputError
from nearfar._core.records import BULKY, Finding, Record
from nearfar._core.types import Array
from nearfar._prove.batches import BatchScores
from nearfar._prove.figures import ClassFigures
from nearfar._prove.intervals import overlap_error, overlap_interval


class Comparison(Record):
    """Two methods on the same splits.

    Attributes
    ----------
    difference : in mean error; negative where the first is better
    interval, p_value : 95%, and two-sided; both allow for the overlap of the splits
    """

    difference: float
    interval: tuple[float, float]
    p_value: float


class Evaluation(ClassFigures):
    """Held-out errors: shares misclassified, or for a numeric target roots of mean squares.

    Attributes
    ----------
    errors, mean, median, quartiles, interval : one error a split; summaries; 95%, for the mean
    baseline, relative_variance, p_value : see docs/evaluation.md
    n_samples, n_groups, n_unlabelled, findings : who took part, and which rows were kept together
    test_sets, sample_names : (splits, samples), True where that sample was held out
    predictions : a row a sample: what it was most often taken for, or its mean prediction
    balanced_error, classes, confusion : for classes, else None; ``r2`` is for a target
    auc, sensitivity, specificity, … : for classes, as in ``analyze``'s details
    concordance, uno_c : for survival, Harrell's C and Uno's; the error is 1 less the first
    batch : the ``BatchScores``, if there is a batch
    """

    mean: float
    median: float
    quartiles: tuple[float, float]
    interval: tuple[float, float]
    baseline: float
    relative_variance: float
    p_value: float | None
    n_samples: int
    n_groups: int
    n_unlabelled: int
    findings: tuple[Finding, ...]
    errors: Array
    test_sets: Array = field(metadata=BULKY, repr=False)
    sample_names: list[str] = field(metadata=BULKY, repr=False)
    predictions: pd.DataFrame = field(metadata=BULKY, repr=False)
    batch: BatchScores | None = field(repr=False)
    balanced_error: float | None = None
    classes: Array | None = None
    confusion: Array | None = None
    r2: float | None = None
    concordance: float | None = None
    uno_c: float | None = None

    def compare(self, other: "Evaluation") -> Comparison:
        """Compare with another method that was evaluated on the same samples and splits."""
        if not np.array_equal(self.test_sets, other.test_sets) or self.baseline != other.baseline:
            raise InputError(
                "Only evaluations on the same splits can be compared. Give both the same labels, "
                "groups, n_splits, test_size and random_state."
            )
        differences = self.errors - other.errors
        mean, error = float(differences.mean()), overlap_error(differences, self.test_sets)
        # Differences that never vary are certain, unless they are zero.
        statistic = abs(mean) / error if error else np.inf if mean else 0.0
        p_value = float(2 * special.stdtr(len(differences) - 1, -statistic))
        return Comparison(mean, overlap_interval(differences, self.test_sets), p_value)
