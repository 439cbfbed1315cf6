"""Telling a batch from biology, by what the wild types and the replicates show.

A pattern is a batch if the wild types move along it too. It is biology if they stay still, the
replicates agree, and most genes have no part in it. Neither rests on the number of perturbations.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats
from sklearn.utils.extmath import randomized_svd

from nearfar._compute.validation import dense
from nearfar._core.types import Array
from nearfar._networks.conditions import Conditions, Layout, summarize
from nearfar._networks.experiment import Experiment
from nearfar._networks.noise import (
    FEWEST_TO_CALIBRATE,
    NOTABLE,
    PANEL_TOLERANCE,
    Noise,
    allow_for_rises,
    allow_for_ties,
    excesses,
    from_replicates,
    precision_bands,
)
from nearfar._networks.statistics import CLIP, MAD_TO_SD, median_without, moderate

#: A gene is responsive if this share of the perturbations, and at least two, clearly move it. A
#: robust spread over the panel withstands fewer.
MANY = 0.05
#: Clearly is by this many standard errors; up to twice as many where all genes moved somewhat.
CLEARLY = 3.0
#: A larger share of the genes is no pathway.
MOST_RESPONSIVE = 0.5
#: At most so many patterns are sought, in about so many values of the wild types.
MOST_PATTERNS, GAUGED_VALUES = 16, 2**22
#: A pattern exceeds the largest singular value of noise by this factor, and the wild types must
#: vary along it more than replicates do, at this level.
MARGIN, LEVEL = 1.1, 1e-3
#: A perturbation is credited to a batch as far as this many standard deviations of the wild types.
REACH = 3.0
#: A pattern that one wild type holds this share of could be a sample with the wrong label.
LONE = 0.7


@dataclass(frozen=True)
class Comparison:
    """The conditions against the wild types alone, with the noise that replicates give."""

    conditions: Conditions
    noise: Noise
    #: The genes that many perturbations move, and those that all do.
    responsive: Array
    universal: Array
    #: The variances (conditions, responsive genes), with what other genes show of batches.
    variances: Array
    #: The conditions in which a batch cannot be ruled out.
    doubtful: Array
    #: How many patterns the wild types showed to be batches.
    n_batches: int


@dataclass(frozen=True)
class Batches:
    """Patterns along which the wild types differ: scores (rows, k) and loadings (k, genes)."""

    scores: Array
    loadings: Array
    #: Which rest on one wild type, and which also set some perturbations apart from others.
    lone: Array
    divides: Array


def compare(experiment: Experiment, layout: Layout) -> tuple[Experiment, Comparison | None]:
    """Return the experiment without the batches that its wild types show, and what is left."""
    if np.mean(layout.size > 1) <= 0.5 or experiment.varies.sum() < FEWEST_TO_CALIBRATE:
        return experiment, None
    conditions = summarize(experiment, layout)
    if not conditions.squares.any():
        return experiment, None
    noise = from_replicates(conditions)
    if experiment.factors is not None or experiment.depth_slopes is not None:
        experiment = _levelled(experiment, conditions, noise)
        conditions = summarize(experiment, layout)
    found, between = _batches(experiment, conditions)
    means, doubtful = conditions.means, np.zeros(len(layout.size), dtype=bool)
    if found:
        # What one wild type alone shows is left in the comparison, so that it can be reported.
        sure = _less(experiment, found.scores[:, ~found.lone], found.loadings[~found.lone])
        experiment = _less(experiment, found.scores, found.loadings)
        conditions = summarize(sure, layout)
        noise = from_replicates(conditions)
        scores = layout.totals @ found.scores[layout.mutants] / layout.weight[:, None]
        removed = (scores * found.lone) @ found.loadings
        means = conditions.means - removed
        doubtful = np.any(removed**2 > CLEARLY**2 * noise.variances, axis=1)
        doubtful &= np.any(found.lone & found.divides)
    allow_for_rises(noise.variances, conditions)
    noise = allow_for_ties(noise, conditions)
    votes, excess, variances = _votes(conditions, means, noise)
    responsive = votes >= max(2, MANY * len(means))
    responsive &= responsive.mean() < MOST_RESPONSIVE
    universal = responsive & (votes > 2) & (votes == np.sum(~conditions.own(), axis=0))
    noise.variances[:] += between
    doubtful |= excess > NOTABLE
    n_batches = int(found.divides.sum()) if found else 0
    return experiment, Comparison(
        conditions, noise, responsive, universal, variances[:, responsive], doubtful, n_batches
    )


def steady_responsive(conditions: Conditions, variances: Array) -> None:
    """Where most conditions leave a responsive gene alone, let those mend its baseline, in place.

    The error of a few wild types would otherwise pass for an effect of them all.
    """
    means = conditions.means[:, conditions.responsive]
    moved = (means**2 > CLEARLY**2 * variances) | conditions.own()[:, conditions.responsive]
    calm = moved.mean(axis=0) < 0.5
    share = conditions.trust if len(conditions.layout.wild) else 1
    means[:, calm] -= share * median_without(means[:, calm], moved[:, calm])
    conditions.means[:, conditions.responsive] = means


def _less(experiment: Experiment, scores: Array, loadings: Array) -> Experiment:
    old = experiment.offsets or (scores[:, :0], loadings[:0])
    return replace(experiment, offsets=(np.c_[old[0], scores], np.r_[old[1], loadings]))


def _levelled(experiment: Experiment, conditions: Conditions, noise: Noise) -> Experiment:
    """Read each condition's depth again, from the genes that it leaves alone.

    A pathway that lowers a fifth of the genes lowers the median too, and so lifts all the others.
    """
    layout, slopes = conditions.layout, experiment.depth_slopes
    if slopes is None:
        rows = layout.wild if len(layout.wild) else layout.mutants
        slopes = np.average(dense(experiment.X[rows]), axis=0, weights=layout.weights[rows])
    levels = np.zeros(len(conditions.means))
    for row, (means, variances) in enumerate(zip(conditions.means, noise.variances, strict=True)):
        if len(genes := np.flatnonzero((variances > 0) & (slopes > 0))) < FEWEST_TO_CALIBRATE:
            continue
        ratios, precision = means[genes] / slopes[genes], slopes[genes] ** 2 / variances[genes]
        # No few genes may rule the start, however precise they are.
        capped = np.minimum(precision, np.quantile(precision, 0.9))
        level = np.quantile(ratios, 0.5, weights=capped, method="inverted_cdf")
        for _ in range(4):
            squares = (ratios - level) ** 2 * precision
            still = squares <= CLIP**2 * max(MAD_TO_SD**2 * np.median(squares), 1)
            level = np.average(ratios[still], weights=capped[still])
        levels[row] = level
    if added := experiment.added:
        X = experiment.X.copy()
        depths = 2 ** levels[layout.condition, None]
        X[layout.mutants] = np.log2((2 ** X[layout.mutants] - added) / depths + added)
        return replace(experiment, X=X)
    if experiment.factors is None:
        return _less(experiment, layout.of_rows(levels[:, None]), slopes[None])
    factors = experiment.factors.copy()
    factors[layout.mutants] *= np.maximum(1 + levels, 0.1)[layout.condition]
    return replace(experiment, factors=factors)


def _batches(experiment: Experiment, conditions: Conditions) -> tuple[Batches | None, Array]:
    """Find the patterns along which the wild types differ, and replicates do not.

    Also returns how much more variance wild types have than replicates, going by the typical gene.
    """
    layout, means, dof = conditions.layout, conditions.means, int(np.sum(conditions.size - 1))
    within = moderate(conditions.squares.sum(axis=0) / dof, dof, conditions.levels)[0]
    unit, n_genes = np.sqrt(np.where(within > 0, within, np.inf)), np.count_nonzero(within)
    if not conditions.wild_dof or n_genes < FEWEST_TO_CALIBRATE:
        return None, 0 * within
    rows, others = (
        r[:: -(-len(r) * len(unit) // GAUGED_VALUES)] for r in (layout.wild, layout.mutants)
    )
    wild = _residuals(experiment, conditions, rows) / unit
    mutants = _residuals(experiment, conditions, others) / unit
    wild_dof = conditions.wild_dof * len(wild) / len(layout.wild)
    typical = np.median(np.sum(wild**2, axis=0)[within > 0]) / special.chdtri(wild_dof, 0.5)
    between = max(typical - 1, 0) * within

    rank = min(MOST_PATTERNS, *wild.shape)
    left, strength, right = randomized_svd(wild, rank, n_iter=3, random_state=0)
    strong = strength > MARGIN * max(typical, 1) ** 0.5 * (wild_dof**0.5 + n_genes**0.5)
    left, strength, right = left[:, strong], strength[strong], right[strong]
    # Noise in the loadings adds to a pattern's strength, and weakens all other samples' scores.
    signal = 1 - n_genes / strength**2
    of_wild = strength**2 * signal / wild_dof
    of_replicates = np.mean((mutants @ right.T) ** 2, axis=0) / signal * len(layout.mutants) / dof
    if not (shared := of_wild > stats.f.isf(LEVEL, wild_dof, dof) * of_replicates).any():
        return None, between
    right, signal, reach = right[shared], signal[shared], REACH * (of_wild / signal)[shared] ** 0.5
    table = np.where(conditions.own(), 0, means / unit)
    scores = table @ right.T / signal
    for _ in range(2):  # Large effects on a few genes are no part of a score.
        rest = table - scores @ right
        limit = REACH * CLIP * MAD_TO_SD * np.median(np.abs(rest), axis=1, keepdims=True)
        scores -= (rest - rest.clip(-limit, limit)) @ right.T / signal
    # Only the mutants judge this, for the patterns were chosen to fit the wild types.
    weight, n_free = layout.weight, max(len(means) - 1, 1)
    apart = weight @ (scores - np.average(scores, 0, weight)) ** 2 / n_free * signal
    divides = apart > stats.f.isf(LEVEL, n_free, dof) * of_replicates[shared]
    of_rows = layout.of_rows(scores.clip(-reach, reach))
    of_rows[rows] = (left * strength)[:, shared] * signal / np.sqrt(layout.weights[rows, None])
    lone = np.max(left[:, shared] ** 2, axis=0) > LONE
    return Batches(of_rows, right * np.sqrt(within), lone, divides), between


def _residuals(experiment: Experiment, conditions: Conditions, rows: Array) -> Array:
    """Return some rows less the mean of their own kind, at the precision of a typical row."""
    layout = conditions.layout
    values = experiment.rows(rows) - conditions.centres[layout.batches[rows]]
    if not experiment.wild[rows[0]]:
        values -= conditions.means[layout.condition[np.searchsorted(layout.mutants, rows)]]
    return values * np.sqrt(layout.weights[rows, None])


def _votes(conditions: Conditions, means: Array, noise: Noise) -> tuple[Array, Array, Array]:
    """Count the conditions that clearly move each gene.

    Also returns how far each condition's typical gene exceeds its noise, and the noise so widened.
    """
    variances, bands = noise.variances.copy(), precision_bands(conditions)
    usable = (variances > 0) & ~conditions.own()
    t_squared = means**2 / np.where(usable, variances, np.inf)
    limits = special.stdtrit(noise.dof, special.ndtr(CLEARLY)) ** 2
    least = max(2, MANY * len(means))
    suspects = np.sum(t_squared > limits[:, None], axis=0) >= least
    votes, excess = np.zeros(means.shape[1]), np.ones(len(means))
    for _ in range(1 + suspects.any()):
        proven, votes = votes >= least, 0 * votes
        for row, (own, dof) in enumerate(zip(t_squared, noise.dof, strict=True)):
            factors = np.ones(len(own))
            # If the other genes lie still, the suspects are no gauge of the noise. If those move
            # too, the suspects may be only the tail of a batch.
            for gauges in (usable[row] & ~suspects, usable[row] & ~proven):
                if (
                    (count := np.count_nonzero(gauges))
                    >= (1 - MOST_RESPONSIVE) * usable[row].sum()
                    > 0
                ):
                    excess[row], factors = excesses(own, dof, gauges, bands, 0)
                    if factors.max() < 1 + PANEL_TOLERANCE / count**0.5 or not suspects.any():
                        break
            variances[row] = noise.variances[row] * factors
            votes += own > limits[row] * factors * np.minimum(factors.max(), NOTABLE)
    return votes, excess, variances
