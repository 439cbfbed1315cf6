"""How often the sample with the higher risk has its event first."""

import numpy as np

from nearfar._compute.kernels.cox import weight_below
from nearfar._core.types import Array
from nearfar._data.survival import risk_sets, strata_rows

#: Risks this close are tied, as in scikit-survival.
TIED = 1e-8


def pair_counts(
    time: Array,
    event: Array,
    risk: Array,
    strata: Array | None = None,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """Return each row's concordant and comparable pairs, in O(n log n). A pair counts for both.

    An event is comparable with the later times of its stratum, and with those censored at its own.
    Tied risks are half concordant. A pair has the weight of the row whose event comes first.
    """
    time, event, risk = np.asarray(time), np.asarray(event, bool), np.asarray(risk, np.float64)
    weights = event * (np.ones(len(time)) if weights is None else weights)
    concordant, comparable = np.zeros((2, len(time)))
    for rows in strata_rows(strata, len(time)):
        turns = 2 * np.unique(time[rows], return_inverse=True)[1] + ~event[rows]
        rows, turns, ones = rows[np.argsort(turns)], np.sort(turns), np.ones(len(rows))
        as_later = _earlier_and_riskier(turns, risk[rows], weights[rows])
        as_first = _earlier_and_riskier(-turns[::-1], -risk[rows][::-1], ones)[:, ::-1]
        concordant[rows], comparable[rows] = as_later + as_first * weights[rows]
    return concordant, comparable


def _earlier_and_riskier(turns: Array, risk: Array, weights: Array) -> Array:
    """For rows in turn, return the weight of the earlier ones with a higher risk, and of all."""
    line, seen = np.sort(-risk), np.searchsorted(turns, turns)
    bounds = np.c_[np.searchsorted(line, -risk - TIED), np.searchsorted(line, TIED - risk, "right")]
    higher = weight_below(np.searchsorted(line, -risk), weights, seen, bounds).mean(axis=1)
    return np.array([higher, np.r_[0, np.cumsum(weights)][seen]])


def harrell_c(
    time: Array,
    event: Array,
    risk: Array,
    strata: Array | None = None,
    weights: Array | None = None,
) -> float:
    """Return the share of the comparable pairs that are concordant; NaN if there are none."""
    concordant, comparable = pair_counts(time, event, risk, strata, weights)
    return float(concordant.sum() / comparable.sum()) if comparable.any() else np.nan


def uno_c(
    time: Array, event: Array, risk: Array, strata: Array | None = None, tau: float | None = None
) -> float:
    """Return the concordance for events before ``tau``, freed of the censoring (Uno et al. 2011).

    Each event is weighted by one over the squared chance of being uncensored in its stratum.
    """
    time, event, weights = np.asarray(time), np.asarray(event, bool), np.zeros(len(time))
    for rows in strata_rows(strata, len(time)):
        _, at, events, at_risk = risk_sets(time[rows], event[rows])
        followed = np.cumprod(1 - (np.bincount(at) - events) / np.maximum(at_risk - events, 1))
        weights[rows] = np.where(followed > 0, followed, np.inf)[at] ** -2.0
    return harrell_c(time, event, risk, strata, weights * (tau is None or time < tau))
