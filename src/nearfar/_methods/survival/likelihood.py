"""Who is at risk when, and Cox's model of a few columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearfar._compute.kernels.cox import efron, maximise
from nearfar._core.types import Array

#: The ridge on a standardised term that is not to be penalised. It keeps the coefficient of one
#: that orders the events perfectly finite, and moves any other by about 1e-7 of itself or less.
FREE = 1e-6
#: A fit is done once a step adds this little to the log likelihood.
EXACT = 1e-11
#: A column with a smaller share of its length outside the others' span adds nothing to them.
COLLINEAR = 1e-6


class RiskSets(NamedTuple):
    """Rows in the ``order`` of their stratum and time; each distinct time ``starts`` a run."""

    order: Array
    starts: Array
    #: For each run, whether it is the first of a stratum, and its number of events.
    opens: Array
    n_events: Array
    #: For all rows, 1.0 for an event among those in ``order``.
    event: Array

    @classmethod
    def of(
        cls, time: Array, event: Array, strata: Array | None = None, used: Array | None = None
    ) -> "RiskSets":
        """``used`` marks the rows that take part, by default all."""
        time, events = np.asarray(time), np.asarray(event, dtype=bool).astype(np.float64)
        codes = np.zeros(len(time)) if strata is None else pd.factorize(np.asarray(strata))[0]
        order = np.lexsort((time, codes))
        if used is not None:
            order, events = order[used[order]], events * used
        opens = np.diff(codes[order], prepend=-2) != 0
        starts = np.flatnonzero(opens | (np.diff(time[order], prepend=-1) != 0))
        n_events = np.add.reduceat(events[order], starts).astype(np.intp)
        return cls(order, np.append(starts, len(order)), opens[starts], n_events, events)

    def log_likelihood(self, risk: Array) -> float:
        return float(efron(np.ascontiguousarray(risk, dtype=np.float64), self)[0])


class Fit(NamedTuple):
    coef: Array
    risk: Array
    #: Each event less its expectation: the gradient of the log likelihood in the risks.
    residuals: Array
    log_likelihood: float


def fit_terms(
    terms: Array,
    sets: RiskSets,
    l2: Array | float = FREE,
    l1: Array | float = 0.0,
    start: Array | None = None,
    small: float = EXACT,
) -> Fit:
    """Fit (terms, samples), with the penalty ``Σ l1·|coef| + l2·coef²/2``."""
    zeros = np.zeros(len(terms))
    start = zeros if start is None else start
    return Fit(*maximise(np.ascontiguousarray(terms), zeros + l1, zeros + l2, start, sets, small))


def cox_fit(
    Z: Array, time: Array, event: Array, strata: Array | None = None, ridge: float = FREE
) -> Array:
    """Return the coefficients of a few columns ``Z`` in Cox's model, with Efron's ties.

    ``ridge`` applies to the standardised columns. A constant one gets 0, and copies share a weight.
    """
    steps = np.asarray(Z, dtype=np.float64).reshape(len(time), -1)
    steps = steps - steps[0]
    spread = np.where(steps.any(axis=0), steps.std(axis=0), np.inf)
    left, lengths, axes = np.linalg.svd((steps - steps.mean(axis=0)) / spread, full_matrices=False)
    kept = lengths > COLLINEAR * np.sqrt(len(time))
    terms = (left * lengths).T[kept]
    coef = fit_terms(terms, RiskSets.of(time, event, strata), max(ridge, 1e-12)).coef
    return coef @ axes[kept] / spread


def null_residuals(
    time: Array, event: Array, strata: Array | None, covariates: Array | None
) -> Array:
    """Return the martingale residuals of the model that has only strata and covariates."""
    risk = np.zeros(len(time))
    if covariates is not None:
        risk = (covariates - covariates[0]) @ cox_fit(covariates, time, event, strata)
    sets = RiskSets.of(time, event, strata)
    return sets.event - efron(risk, sets)[1]
