"""Scores that look at one feature at a time. Equation numbers are those of Kabán (2011)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._methods.selection.association import LEAST_RESIDUAL, class_deviations, ratio
from nearfar._methods.selection.distance_correlation import distance_correlation
from nearfar._methods.selection.response import Ranking, Response

#: Degrees of freedom at which an F distribution is its chi-squared limit for any practical use.
UNLIMITED_DOF = 1e7


def correlation(response: Response) -> Ranking:
    """Eq. 21: the size of the correlation; for several classes or targets, the multiple one."""
    shares = response.association.signal_share()
    return Ranking(np.sqrt(shares, out=shares))


def fisher_ratio(response: Response) -> Ranking:
    """Eq. 17, with numerator and denominator summed over the pairs of classes."""
    if response.numeric:
        return pooled_fisher_ratio(response)
    means, count = response.moments.mean, len(response.moments.mean)
    gaps = count * np.sum(class_deviations(means, np.full(count, 1 / count)) ** 2, axis=0)
    noise = (count - 1) * response.moments.variance(ddof=1).sum(axis=0)
    return Ranking(ratio(gaps, np.maximum(noise, LEAST_RESIDUAL * gaps)))


def pooled_fisher_ratio(response: Response) -> Ranking:
    """Eq. 17 with one variance for all classes; for a numeric target, Eq. 18."""
    if response.numeric:
        return Ranking(response.association.signal_to_noise())
    return Ranking(response.association.f_statistics() * np.mean(1 / response.moments.count))


def leading_relative_variance(response: Response) -> Ranking:
    """``(kurt/2 + 2)·ρ²``: ρ is the signal's share of the variance, and kurt its kurtosis."""
    if not response.numeric:
        shares = response.moments.count[:, 0] / len(response.codes)
        squares = class_deviations(response.moments.mean, shares) ** 2
        fourth_moment = shares @ ratio(squares, shares @ squares) ** 2
    elif response.targets.shape[1] == 1:
        fourth_moment = np.mean(response.responses() ** 4)
    else:
        raise InputError('The method "rv" takes one target. Give one, or use the method "sis".')
    return Ranking((fourth_moment + 1) / 2 * response.association.signal_share() ** 2)


def moderated_t(response: Response) -> Ranking:
    """Smyth's (2004) |t|, or the root of his F, with each variance pulled toward the others."""
    association = response.association
    dof = max(association.residual_dof, 1)
    own = association.within(np.arange(len(association.residual)))
    prior_dof, prior = variance_prior(own[own > 0] / dof, dof)
    variances = (prior_dof * prior + association.residual) / (prior_dof + dof)
    statistics = ratio(association.explained / association.explained_dof, variances)
    total_dof = min(dof + prior_dof, dof * len(own))
    return Ranking(np.sqrt(statistics), (statistics, (association.explained_dof, total_dof)))


def variance_prior(
    variances: Array,
    dof: float,
    most_dof: float = UNLIMITED_DOF,
    trend: Callable[[Array], Any] = np.mean,
) -> tuple[float, Any]:
    """Fit Smyth's inverse chi-squared prior by the moments of the logs; return its dof and scale.

    ``trend`` gives the expected logs: one for all variances, or one for each.
    """
    if len(variances) < 2:
        return 0.0, 0.0
    logs = np.log(variances) - log_variance_bias(dof)
    expected = trend(logs)
    spread = np.var(logs - expected, ddof=1) - log_variance_noise(dof)
    prior_dof = dof_of_spread(float(spread), most_dof)
    return prior_dof, np.exp(expected + log_variance_bias(prior_dof))


def log_variance_bias(dof: Array | float) -> Array:
    """Return E[log(s²/σ²)] for a variance of normal values."""
    return special.digamma(dof / 2) - np.log(dof / 2)


def log_variance_noise(dof: Array | float) -> Array:
    """Return Var[log s²] for a variance of normal values."""
    return special.polygamma(1, dof / 2)


def dof_of_spread(spread: float, most: float) -> float:
    """Invert ``log_variance_noise``: how tightly true variances with this log spread cluster."""
    if spread <= log_variance_noise(most):
        return most
    return optimize.brentq(lambda dof: log_variance_noise(dof) - spread, 2e-4, most)


def nonlinear_correlation(response: Response) -> Ranking:
    """Distance correlation, tested by taking N·score + 1 as chi-squared with 1 dof."""
    scores = distance_correlation(response.X, response.responses())
    statistics = (len(response.codes) * scores + 1).clip(0) * response.association.varies
    return Ranking(scores, (statistics, (1, UNLIMITED_DOF)))
