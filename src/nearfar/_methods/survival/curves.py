"""The chance of being free of the event, over time."""

from typing import Any

import numpy as np

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._data.survival import risk_sets

#: A stored curve has knots at quantiles of the events' times, rounded to two digits: at most so
#: many, with so many events between them.
MOST_KNOTS, EVENTS_PER_KNOT = 33, 3
#: Beyond this risk a survival is 0 or 1 for any purpose, and its exponential is still finite.
LARGEST_RISK = 300


def kaplan_meier(time: Array, event: Array) -> tuple[Array, Array]:
    """Return the distinct times, and the share that is free of the event just after each."""
    times, _, events, at_risk = risk_sets(np.asarray(time), np.asarray(event, bool))
    return times, np.cumprod(1 - events / at_risk)


def baseline_hazard(risk: Array, time: Array, event: Array) -> tuple[Array, Array]:
    """Return times from 0 to the last follow-up, and Breslow's cumulative hazard at a risk of 0.

    The times are a rounded grid, so that a saved model does not list those of its patients.
    """
    time, event = np.asarray(time, np.float64), np.asarray(event, bool)
    times, at, events, _ = risk_sets(time, event)
    at_risk = np.cumsum(np.bincount(at, _hazard_ratios(risk))[::-1])[::-1]
    shares = np.linspace(0, 1, min(MOST_KNOTS, 2 + event.sum() // EVENTS_PER_KNOT))
    quantiles: Any = np.quantile(time[event], shares) if event.any() else []
    rounded = [float(f"{knot:.2g}") for knot in quantiles]
    knots = np.unique(np.minimum([0, *rounded, times[-1]], times[-1]))
    return knots, np.r_[0, np.cumsum(events / at_risk)][np.searchsorted(times, knots, "right")]


def survival_at(risk: Array, baseline: tuple[Array, Array], times: Any) -> Array:
    """Return (samples, times): the chance of no event so far; NaN past the last follow-up."""
    asked = np.atleast_1d(times)
    if asked.ndim > 1 or asked.dtype.kind not in "fiu" or not (asked >= 0).all():
        raise InputError(
            f"The times must be numbers from 0, in the unit of the training data; got {times!r}."
        )
    return np.exp(-np.outer(_hazard_ratios(risk), np.interp(asked, *baseline, right=np.nan)))


def _hazard_ratios(risk: Array) -> Array:
    return np.exp(np.clip(np.ravel(risk), -LARGEST_RISK, LARGEST_RISK))
