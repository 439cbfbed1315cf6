"""Intervals of held-out scores, which count groups and not rows."""

import numpy as np
from scipy import special

from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._methods.selection.association import ratio

Interval = tuple[float, float]
#: The upper end of a two-sided 95% interval.
LEVEL = 0.975
N_RESAMPLES = 2000


def wilson(rate: float, n_trials: float) -> Interval:
    pull = special.ndtri(LEVEL) ** 2 / n_trials
    middle, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = np.clip((middle + np.array([-half, half])) / (1 + pull), 0, 1).tolist()
    return low, high


def mean_and_error(values: Array, design: Design | None = None) -> tuple[float, float]:
    count = len(values) if design is None else design.effective_size(values)
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(count))


def share_interval(values: Array, design: Design | None = None) -> Interval:
    """Return the interval of the mean of scores that lie between 0 and 1."""
    mean, error = mean_and_error(values, design)
    dof = (len(values) if design is None else design.n_groups) - 1
    reach = float(special.stdtrit(dof, LEVEL)) * error if dof else 1.0
    return max(0.0, mean - reach), min(1.0, mean + reach)


def r2_with_interval(
    errors: Array, spreads: Array, design: Design, rng: np.random.Generator
) -> tuple[Array, list[float]]:
    """Return each target's R², and the ends of the interval of their mean.

    Whole groups are bootstrapped, with exponential weights so that no resample lacks spread.
    """
    weights = rng.exponential(size=(N_RESAMPLES, design.n_groups)) * design.sizes
    losses = ratio(weights @ design.means(errors), weights @ design.means(spreads)).mean(axis=1)
    quantiles = np.quantile(1 - losses, [1 - LEVEL, LEVEL])
    return 1 - ratio(errors.sum(axis=0), spreads.sum(axis=0)), quantiles.tolist()


def overlap_error(values: Array, test_sets: Array) -> float:
    """Nadeau and Bengio's (2003) correction: more splits of the same samples add little."""
    if len(values) < 2:
        return np.nan
    share = test_sets.mean()
    return float(np.sqrt(values.var(ddof=1) * (1 / len(values) + share / (1 - share))))


def overlap_interval(values: Array, test_sets: Array) -> Interval:
    half = special.stdtrit(len(values) - 1, LEVEL) * overlap_error(values, test_sets)
    return float(values.mean() - half), float(values.mean() + half)
