"""Scores that look at one feature at a time. Equation numbers are those of Kabán (2011)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

from nearfar._compute.blocks import column_blocks
from nearfar._compute.kernels.ranks import distance_products
from nearfar._compute.slabs import per_column
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array, InMemory, Matrix, is_sparse
from nearfar._methods.selection.association import LEAST_RESIDUAL, class_deviations, ratio
from nearfar._methods.selection.nuisance import Nuisance
from nearfar._methods.selection.response import Adjusted, Ranking, Response

#: Degrees of freedom at which an F distribution is its chi-squared limit for any practical use.
UNLIMITED_DOF = 1e7

#: A feature that differs in one sample has no distance variance; below this share of its sum of
#: squared distances, what is computed is rounding.
ROUNDING = 1e-10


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
    elif response.targets.shape[1] == 1 or (isinstance(response, Adjusted) and response.of_classes):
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
    return Ranking(np.sqrt(ratio(association.explained / association.explained_dof, variances)))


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
    return Ranking(distance_correlation(response.X, response.responses(), response.nuisance))


def distance_correlation(X: Matrix, responses: Array, nuisance: Nuisance | None = None) -> Array:
    """Return Székely and Rizzo's (2014) bias-corrected squared distance correlation of each column.

    It costs O(N log N) a column. Samples' responses are compared by city-block distance.
    """
    if X.shape[0] < 4:
        raise InputError("Distance correlation needs at least 4 samples.")
    Y = np.ascontiguousarray((responses - responses.mean(axis=0)).T)
    ranks = [np.unique(y, return_inverse=True)[1] for y in Y]
    response_sums = _row_sums(*_sorted(Y)).sum(axis=0)

    def products(values: Array, orders: Array) -> Array:
        each = [distance_products(values, orders, *y) for y in zip(Y, ranks, strict=True)]
        return np.sum(each, axis=0)

    response_variance = _variance(products(*_sorted(Y)).sum(), response_sums)

    def score(block: Matrix) -> Array:
        block = dense(block) if nuisance is None else nuisance.removed(dense(block))
        values, orders = _sorted(np.ascontiguousarray(block.T))
        sums = _row_sums(values, orders)
        variance = _variance(2 * block.shape[0] ** 2 * values.var(axis=1), sums)
        covariance = _covariance(products(values, orders), sums, response_sums)
        return ratio(covariance, np.sqrt(variance) * np.sqrt(response_variance))

    def of_slab(values: InMemory, *_: slice) -> Array:
        values = values.tocsc() if is_sparse(values) else values
        return np.concatenate(thread_map(lambda at: score(values[:, at]), column_blocks(values)))

    return per_column(of_slab, X, None)


def _sorted(rows: Array) -> tuple[Array, Array]:
    orders = np.argsort(rows, axis=1)
    values = np.take_along_axis(rows, orders, axis=1)
    return values - values[:, [rows.shape[1] // 2]], orders


def _row_sums(values: Array, orders: Array) -> Array:
    """Return each sample's summed distance to the others, in the samples' own order."""
    n, running = values.shape[1], np.cumsum(values, axis=1)
    sums = np.empty_like(values)
    in_order = (2 * np.arange(1, n + 1) - n) * values + running[:, -1:] - 2 * running
    np.put_along_axis(sums, orders, in_order, axis=1)
    return sums


def _covariance(products: Array, a: Array, b: Array) -> Array:
    """Return N(N-3) times the unbiased squared distance covariance."""
    n = a.shape[-1]
    totals = a.sum(axis=-1) * b.sum(axis=-1)
    return products - 2 * np.sum(a * b, axis=-1) / (n - 2) + totals / ((n - 1) * (n - 2))


def _variance(products: Array, sums: Array) -> Array:
    variance = _covariance(products, sums, sums)
    return np.where(variance > ROUNDING * products, variance, 0.0)
