"""What ``evaluate`` returns, and the intervals that allow for overlapping splits."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from nearfar._core.errors import InputError
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array

#: The upper end of a two-sided 95% interval.
LEVEL = 0.975


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Record):
    """The mean ``difference`` in error on the same splits: negative where the first is better.

    ``interval`` (95%) and the two-sided ``p_value`` allow for the overlap of the splits.
    """

    difference: float
    interval: tuple[float, float]
    p_value: float


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Record):
    """Held-out errors: shares misclassified, or for a numeric target roots of mean squares.

    Fields that do not apply are None. docs/evaluation.md defines each.
    """

    mean: float
    median: float
    quartiles: tuple[float, float]
    interval: tuple[float, float]
    baseline: float
    relative_variance: float
    p_value: float | None
    n_samples: int
    n_unlabelled: int
    errors: Array
    test_sets: Array = field(metadata=BULKY, repr=False)
    balanced_error: float | None = None
    auc: float | None = None
    classes: Array | None = None
    confusion: Array | None = None
    r2: float | None = None

    def compare(self, other: "Evaluation") -> Comparison:
        """Compare with another method that was evaluated on the same samples and splits."""
        if not np.array_equal(self.test_sets, other.test_sets) or self.baseline != other.baseline:
            raise InputError(
                "Only evaluations on the same splits can be compared. Give both the same labels, "
                "groups, n_splits, test_size and random_state."
            )
        differences = self.errors - other.errors
        mean, error = float(differences.mean()), standard_error(differences, self.test_sets)
        # Differences that never vary are certain, unless they are zero.
        statistic = abs(mean) / error if error else np.inf if mean else 0.0
        p_value = float(2 * special.stdtr(len(differences) - 1, -statistic))
        return Comparison(mean, overlap_interval(differences, self.test_sets), p_value)


def standard_error(values: Array, test_sets: Array) -> float:
    """Nadeau and Bengio's (2003) correction: more splits of the same samples add little."""
    if len(values) < 2:
        return np.nan
    share = test_sets.mean()
    return float(np.sqrt(values.var(ddof=1) * (1 / len(values) + share / (1 - share))))


def overlap_interval(values: Array, test_sets: Array) -> tuple[float, float]:
    half = special.stdtrit(len(values) - 1, LEVEL) * standard_error(values, test_sets)
    return float(values.mean() - half), float(values.mean() + half)


def error_interval(errors: Array, test_sets: Array, n_trials: int | None) -> tuple[float, float]:
    """Return a 95% interval. A rate's is never narrower than Wilson's for ``n_trials`` cases.

    Without that, a model that made no errors in 30 samples would claim the interval 0 to 0.
    """
    low, high = overlap_interval(errors, test_sets)
    if n_trials is None:
        return float(np.maximum(low, 0)), high
    rate, pull = errors.mean(), special.ndtri(LEVEL) ** 2 / n_trials
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    least, most = (rate + pull / 2 + np.array([-half, half])) / (1 + pull)
    return float(np.fmin(low, least).clip(0, 1)), float(np.fmax(high, most).clip(0, 1))
