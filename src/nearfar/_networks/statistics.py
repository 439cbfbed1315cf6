"""Robust scales, variances that borrow strength, and false discovery rates."""

from functools import partial

import numpy as np
from scipy import special, stats

from nearfar._core.types import Array
from nearfar._methods.selection.marginal import variance_prior
from nearfar._methods.selection.significance import normal_scores

MAD_TO_SD = 1 / stats.norm.ppf(0.75)
#: Values are clipped at this many standard deviations, which leaves 98% of a normal variance.
CLIP = 2.5
CLIPPED_VARIANCE = 1 - 2 * CLIP * stats.norm.pdf(CLIP) + 2 * (CLIP**2 - 1) * stats.norm.sf(CLIP)
#: The degrees of freedom that one normal value is worth to the clipped scale, and to the MAD.
CLIPPED_EFFICIENCY = 0.9
MAD_EFFICIENCY = 0.37
#: A MAD below this share of the standard deviation means that most values are tied.
TIED = 1e-4
#: Stands for infinitely many degrees of freedom.
MOST_DOF = 1e6
#: Fewer genes than this say too little about how variance depends on the level.
FEWEST_FOR_TREND = 50


def centre_and_scale(values: Array, ignored: Array) -> tuple[Array, Array]:
    """Return Huber's location and scale of each column, without the ``ignored`` entries."""
    count = np.maximum(np.sum(~ignored, axis=0), 2)
    centre = median_without(values, ignored)
    deviations = np.where(ignored, 0, values - centre)
    plain = np.sqrt(np.sum(deviations**2, axis=0) / (count - 1))
    scale = MAD_TO_SD * median_without(np.abs(deviations), ignored)
    tied = scale <= TIED * plain
    for _ in range(3):
        clipped = np.where(ignored, 0, np.clip(values - centre, -CLIP * scale, CLIP * scale))
        centre = centre + clipped.sum(axis=0) / count
        scale = np.sqrt(np.sum(clipped**2, axis=0) / ((count - 1) * CLIPPED_VARIANCE))
    return centre, np.where(tied, plain, scale)


def median_without(values: Array, ignored: Array) -> Array:
    ordered = np.sort(np.where(ignored, np.inf, values).T, axis=1)
    count, columns = np.sum(~ignored, axis=0), np.arange(values.shape[1])
    return (ordered[columns, (count - 1) // 2] + ordered[columns, count // 2]) / 2


def moderate(variances: Array, dof: float, levels: Array) -> tuple[Array, float]:
    """Shrink the genes' variances towards their trend, as far as their spread warrants.

    Returns the posterior variances and their degrees of freedom (Smyth 2004). Zeros stay zero.
    """
    usable = variances > 0
    if usable.sum() < 3:
        return variances, dof
    # The prior is itself estimated, and is worth no more than all the genes together.
    most, fit = min(MOST_DOF, dof * (usable.sum() - 1)), partial(trend, levels=levels[usable])
    prior_dof, prior = variance_prior(variances[usable], dof, most, fit)
    posterior = np.zeros_like(variances)
    posterior[usable] = (prior_dof * prior + dof * variances[usable]) / (prior_dof + dof)
    return posterior, prior_dof + dof


def trend(values: Array, levels: Array) -> Array:
    """Return a smooth fit of ``values`` on the rank of the genes' expression ``levels``."""
    # Rounding keeps equal levels tied whatever the units of the data.
    ranks = stats.rankdata(np.round((levels - levels.min()) / (np.ptp(levels) or 1), 7))
    basis = np.vander(ranks / len(levels), 4 if len(levels) >= FEWEST_FOR_TREND else 1)
    return basis @ np.linalg.lstsq(basis, values)[0]


def rank_profiles(values: Array, batches: Array) -> Array:
    """Return one unit row a gene: its ranks within each batch, as centred normal quantiles."""
    profiles = np.zeros(values.shape[::-1])
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        normal = normal_scores(values[rows] - values[rows[0]], offset=0)
        profiles[:, rows] = (normal - normal.mean(axis=0)).T
    return unit_rows(profiles)


def unit_rows(profiles: Array) -> Array:
    """Scale the rows to length 1, in place. What is left of a row by rounding becomes zero."""
    lengths = np.linalg.norm(profiles, axis=1, keepdims=True)
    profiles /= np.where(lengths > 1e-7, lengths, np.inf)
    return profiles


def two_sided(t: Array, dof: Array | float) -> Array:
    return 2 * special.stdtr(dof, -np.abs(t))


def q_values(p_values: Array, n_tests: int) -> Array:
    """Adjust the smallest p-values of ``n_tests`` by Benjamini and Hochberg's rule.

    A result is exact if it is no larger than the smallest p-value that was left out.
    """
    if not len(p_values):
        return p_values
    adjusted = stats.false_discovery_control(p_values)
    return np.minimum(adjusted * (n_tests / len(p_values)), 1)
