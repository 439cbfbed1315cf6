"""How far each gene would move in each condition by chance.

Patterns that run through most genes in many experiments of a panel are removed first. A batch that
nobody recorded looks like this. A cascade does not: it moves a minority of genes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special
from scipy.sparse.linalg import lsqr
from sklearn.utils.extmath import randomized_svd

from nearfar._compute.blocks import column_blocks, row_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._methods.selection.marginal import dof_of_spread, log_variance_bias, log_variance_noise
from nearfar._networks.conditions import BLOCK_VALUES, Conditions
from nearfar._networks.statistics import (
    CLIP,
    CLIPPED_EFFICIENCY,
    MAD_EFFICIENCY,
    MAD_TO_SD,
    MOST_DOF,
    TIED,
    centre_and_scale,
    moderate,
    trend,
)

#: Replicates that were rounded to one value had, on average in logs, this share of the least sum
#: of squares that the rounding can show: 1/(2e)².
TIED_SHARE = 0.034
#: A gene whose replicates tie more often than this says nothing about the tails.
MOST_TIES = 0.1
#: With fewer genes, those that a perturbation leaves alone may not be the majority.
FEWEST_TO_CALIBRATE = 30
#: With fewer unreplicated conditions, a gene's own spread would mostly measure the effects.
FEWEST_FOR_OWN_SPREAD = 5
#: A panel's noise is already calibrated, so one condition's is widened only where it stands out
#: by three standard errors. That of a median of n values of t² is 2.33/√n of it.
PANEL_TOLERANCE = 3 * 2.33
#: Noise with this many times the variance that replicates explain is worth telling the user of.
NOTABLE = 4
#: The prior of tails is estimated on this many genes, which is ample.
TAIL_GENES = 500
#: Skewness is averaged over so many genes, from scores that are clipped to keep the effects out.
LIKE_GENES, SKEW_CLIP = 15, 3.0
#: The expansion holds only while its correction is small, so a standard error at most doubles.
MOST_LEAN = 6.0
#: Real effects alone give symmetric noise a skewness of up to about this.
LEAST_SKEW = 0.25

#: Patterns are sought in these numbers, until some are weak. If all are strong, the batches are
#: so many that a gene's spread over the panel takes them in as noise.
RANKS = (16, 100)
#: A pattern must exceed the largest singular value of noise, √rows + √columns, by this factor.
#: At 1.25 a hub was taken for a batch in 6 of 20 networks with large hubs; at 1.5, in one.
MARGIN = 1.5
#: One that rests on fewer experiments than this may be the work of a master regulator.
FEWEST_EXPERIMENTS = 4
#: With fewer genes, a cascade can easily move most of them.
FEWEST_GENES = 50
#: Each round uncovers weaker patterns. Two or three are usual.
MOST_ROUNDS = 8
HUBER_STEPS = 4


@dataclass(frozen=True)
class Noise:
    """Variances of the conditions' means (0 where nothing can be told), and a dof for each row."""

    variances: Array
    dof: Array
    n_hidden_batches: int = 0
    #: How many times the variance that replicates explain the typical gene has over the panel.
    unexplained: float = 1.0
    #: The conditions whose variances were widened, because most genes moved in them.
    inflated: tuple[int, ...] = ()
    exact: bool = False


def estimate_noise(conditions: Conditions) -> Noise:
    """Use the replicates, the spread over a panel, or both. A panel is centred in place."""
    if conditions.panel:
        noise = _from_panel(conditions)
        if noise.exact:
            return noise
        noise = _allow_for_skew(_allow_for_counts(noise, conditions), conditions)
        checked = conditions.replicated or noise.n_hidden_batches
        return _calibrated(noise, conditions, PANEL_TOLERANCE, hubs=not checked)
    lone = len(conditions.size) if conditions.size.max() == 1 else 0
    # Two wild types say less of a gene's noise than a dozen unreplicated conditions do.
    if conditions.pooled_dof > MAD_EFFICIENCY * lone * (lone >= FEWEST_FOR_OWN_SPREAD):
        noise = _from_replicates(conditions, conditions.baseline_variance)
        if not noise.variances.any():
            raise InputError(
                "All replicates are exact copies, so they say nothing about the noise. Give "
                "separate measurements, or one sample for each condition."
            )
        return _calibrated(_allow_for_counts(noise, conditions), conditions, 0)
    return _calibrated(_allow_for_counts(_from_few(conditions), conditions), conditions, 0)


def _from_panel(conditions: Conditions) -> Noise:
    scale, patterns = centre_panel(conditions)
    n_patterns, n_hidden = patterns.shape[1], _unrecorded(patterns, conditions)
    n_free = len(conditions.size) - 1 - n_patterns
    dof = CLIPPED_EFFICIENCY * n_free
    # A robust fit does not follow an outlier, so the fit's own error adds to it.
    inflation = 1 + (1 + n_patterns) / n_free
    if not conditions.replicated:
        spread, dof = moderate(scale**2 * inflation, dof, conditions.levels)
        sizes = conditions.size
        return Noise(np.tile(spread, (len(sizes), 1)), np.full(len(sizes), dof), n_hidden)
    exact = not conditions.squares.any()
    if exact and np.mean(np.median(np.abs(conditions.means), axis=0) <= TIED * scale) > 0.5:
        # A simulation without noise: most genes lie still. The effects set a least error.
        tiny = np.tile((TIED**2 * scale) ** 2, (len(conditions.size), 1))
        return Noise(tiny, np.full(len(tiny), MOST_DOF), n_hidden, exact=True)
    replicates = _from_replicates(conditions, 0.0)
    variances = replicates.variances
    within = variances.mean(axis=0)
    ratio = np.divide(scale**2, within, out=np.zeros_like(within), where=within > 0)
    ratio, dof = moderate(ratio, dof, conditions.levels)
    spread = np.where(within > 0, ratio * within, scale**2)
    # What replicates share, as when they are processed together, shows only between conditions.
    # What they do not share can cancel, as when every condition has one replicate in each batch.
    variances *= np.minimum(ratio, 1)
    variances += np.maximum(spread - within, 0)
    variances *= inflation
    # Satterthwaite's rule: the replicates' uncertainty counts only for their share of the variance.
    share = np.mean(1 / np.maximum(ratio, 1))
    return Noise(variances, 1 / (share**2 / replicates.dof + 1 / dof), n_hidden, np.median(ratio))


def _from_replicates(conditions: Conditions, baseline_variance: Array | float) -> Noise:
    """Pool each gene's replicates, and lean on a condition's own as far as the tails are heavy."""
    own_dof = conditions.size - 1
    pooled_dof = float(conditions.pooled_dof)
    pooled = (conditions.squares.sum(axis=0) + conditions.wild_squares) / pooled_dof
    prior_dof = _tail_dof(conditions, pooled)
    pooled, pooled_dof = moderate(pooled, pooled_dof, conditions.levels)
    variances = conditions.squares + prior_dof * pooled
    variances /= ((prior_dof + own_dof) * conditions.size)[:, None]
    for rows in row_blocks(variances):
        variances[rows] += np.broadcast_to(baseline_variance, len(own_dof))[rows, None] * pooled
    return Noise(variances, 1 / (1 / (prior_dof + own_dof) + 1 / pooled_dof))


def _tail_dof(conditions: Conditions, pooled: Array) -> float:
    """Measure how much more a gene's variance differs between conditions than normal noise's."""
    rows = np.flatnonzero(conditions.size > 1)
    genes = np.flatnonzero(np.sum((conditions.squares == 0)[rows], axis=0) <= MOST_TIES * len(rows))
    if len(np.unique(conditions.gene[rows])) < 2 or len(genes) < 3:
        return MOST_DOF
    genes = genes[np.argsort(pooled[genes], kind="stable")][:: -(-len(genes) // TAIL_GENES)]
    dof = conditions.size[rows, None] - 1
    squares = conditions.squares[np.ix_(rows, genes)]
    squares = np.maximum(squares, TIED_SHARE * _least_positive(squares))
    logs = np.log(squares / dof) - log_variance_bias(dof)
    others = conditions.gene[rows, None] != genes  # A gene that is knocked out has no spread.
    deviations = logs - np.mean(logs, axis=0, where=others)
    spread = np.sum(deviations**2, where=others) / (others.sum() - len(genes))
    return dof_of_spread(spread - log_variance_noise(dof).mean(), MOST_DOF)


def _from_few(conditions: Conditions) -> Noise:
    """With no replicates, judge a gene by the other conditions and by genes of a like level."""
    means, own = conditions.means, conditions.own()
    moves = np.where(own, 0, means).any(axis=0)
    if len(means) < FEWEST_FOR_OWN_SPREAD:
        if moves.sum() < FEWEST_TO_CALIBRATE:
            raise InputError(
                "With so few genes and perturbations and no replicates, an effect cannot be told "
                "from noise. Add replicates, or wild types."
            )
        typical = np.sqrt(np.sum(np.where(own, 0, means**2), axis=0))[moves]
        spread, dof = np.zeros(np.size(moves)), MAD_EFFICIENCY * moves.sum()
        spread[moves] = np.exp(2 * trend(np.log(typical), conditions.levels[moves]))
    else:
        scale = centre_and_scale(means, own)[1]
        dof = MAD_EFFICIENCY * len(means)
        spread, dof = moderate(scale**2, dof, conditions.levels)
    variances = np.outer(1 + conditions.baseline_variance, spread)
    informative = (variances > 0) & ~own & (means != 0)
    if informative.any():
        # Deviations from a median of the same few values crowd around zero, so look further out.
        variances *= _excess(means[informative] ** 2 / variances[informative], dof, quantile=0.9)
    return Noise(variances, np.full(len(means), dof))


def _allow_for_counts(noise: Noise, conditions: Conditions) -> Noise:
    least = least_variances(conditions)
    for rows in row_blocks(noise.variances):
        block = noise.variances[rows]
        np.maximum(block, least / conditions.size[rows, None], out=block)
    return noise


def least_variances(conditions: Conditions) -> Array:
    """Where a gene's values tie, as low counts do, one count more or less is no evidence.

    Its standard deviation is taken to be at least about half of the smallest step that it shows.
    """
    floors = np.empty(conditions.means.shape[1])
    for columns in column_blocks(conditions.means):
        others = ~conditions.own(columns)
        if conditions.replicated:
            steps = np.where(others, conditions.squares[:, columns], 0)
            tied = np.any((steps == 0) & others & (conditions.size > 1)[:, None], axis=0)
            least = _least_positive(steps) / 2
        else:
            steps = np.where(others, conditions.means[:, columns] ** 2, 0)
            tied = np.sum((steps == 0) & others, axis=0) > max(1, len(steps) / 2)
            least = _least_positive(steps) / 4
        floors[columns] = tied * least
    return floors


def _allow_for_skew(noise: Noise, conditions: Conditions) -> Noise:
    """Widen the noise on the side of its long tail, as the Cornish-Fisher expansion does.

    Logged counts lean to the left, and the lowest to the right. A gene's skewness is the mean over
    genes of a like level, and counts only beyond three standard errors.
    """
    means, variances = conditions.means, noise.variances
    blocks = column_blocks(variances)

    def scores(columns: slice) -> Array:
        usable = (variances[:, columns] > 0) & ~conditions.own(columns)
        return means[:, columns] / np.sqrt(np.where(usable, variances[:, columns], np.inf))

    def skewness(columns: slice) -> Array:
        z = np.clip(scores(columns), -SKEW_CLIP, SKEW_CLIP)
        z -= z.mean(axis=0)
        squares = z * z
        return np.mean(squares * z, axis=0) / np.maximum(squares.mean(axis=0), 1e-12) ** 1.5

    order, skew = np.argsort(conditions.levels, kind="stable"), np.zeros(means.shape[1])
    own = np.concatenate(thread_map(skewness, blocks))
    skew[order] = ndimage.uniform_filter1d(own[order], LIKE_GENES, mode="reflect")
    chance = 3 * np.sqrt(6 / len(means) / min(LIKE_GENES, len(skew)))
    skew = np.where(np.abs(skew) > max(chance, LEAST_SKEW), skew, 0)
    for columns in blocks:
        lean = np.clip(skew[columns] * scores(columns), 0, MOST_LEAN)
        variances[:, columns] *= (1 + lean / 6) ** 2
    return noise


def _least_positive(values: Array) -> Array:
    least = np.min(values, axis=0, where=values > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)


def _calibrated(
    noise: Noise, conditions: Conditions, tolerance: float, hubs: bool = False
) -> Noise:
    """Widen the noise of a condition in which the typical gene moves more than it should.

    Without replicates ``hubs`` look like noisy samples, but leave a quarter of the genes still.
    """
    inflated = []
    for row, variances in enumerate(noise.variances):
        genes = variances > 0
        if genes.sum() < FEWEST_TO_CALIBRATE:
            continue
        t_squared = conditions.means[row, genes] ** 2 / variances[genes]
        if hubs and _excess(t_squared, noise.dof[row], quantile=0.25) <= NOTABLE:
            continue
        excess = _excess(t_squared, noise.dof[row])
        if excess > 1 + tolerance / genes.sum() ** 0.5:
            variances *= excess
        if excess > NOTABLE:
            inflated.append(row)
    return replace(noise, inflated=tuple(inflated))


def _excess(t_squared: Array, dof: float, quantile: float = 0.5) -> float:
    """Return the factor by which a quantile of t² exceeds its null value (genomic control)."""
    position = int(quantile * len(t_squared))
    expected = special.stdtrit(dof, (1 + quantile) / 2) ** 2
    return float(np.partition(t_squared, position)[position] / expected)


def centre_panel(conditions: Conditions) -> tuple[Array, Array]:
    """Take each gene's centre and the hidden batches out of ``conditions.means``, in place.

    Returns each gene's remaining spread over the panel, and the conditions' orthonormal scores on
    the patterns that were removed.
    """
    means = conditions.means
    scale = _recentre(conditions)
    if np.count_nonzero(scale) < FEWEST_GENES:
        return scale, np.zeros((len(means), 0))
    # The patterns found so far are scores @ loadings, in the units of the data.
    scores, loadings = np.zeros((len(means), 0)), np.zeros((0, means.shape[1]))
    for _ in range(MOST_ROUNDS):
        found = _patterns(conditions, scale, scores, loadings)
        if found.shape[1] == scores.shape[1] == 0:
            break
        # Removing only some of too many batches would leave heavy tails, so none are removed.
        settled = found.shape[1] in (0, scores.shape[1])
        means += scores @ loadings
        scores, loadings = found, _robust_loadings(conditions, found)
        means -= scores @ loadings
        scale = _recentre(conditions)
        if settled:
            break
    return scale, scores


def _unrecorded(patterns: Array, conditions: Conditions) -> int:
    """Count the patterns that are not just the error of a recorded batch's baseline."""
    left = (lsqr(conditions.layout.per_batch, pattern)[3] ** 2 for pattern in patterns.T)
    return round(sum(left))


def _recentre(conditions: Conditions) -> Array:
    def recentre(columns: slice) -> Array:
        centre, scale = centre_and_scale(conditions.means[:, columns], conditions.own(columns))
        conditions.means[:, columns] -= centre
        return scale

    return np.concatenate(thread_map(recentre, column_blocks(conditions.means, BLOCK_VALUES)))


def _patterns(conditions: Conditions, scale: Array, scores: Array, loadings: Array) -> Array:
    """Return orthonormal scores of the experiments on the patterns that are dense and strong."""
    unit = np.where(scale > 0, scale, np.inf)
    # Clipping the residuals hides the large, sparse effects of regulation.
    table = conditions.means / unit
    np.clip(table, -CLIP, CLIP, out=table)
    table[np.arange(len(table)), conditions.gene] = 0
    if len(loadings):
        table += scores @ (loadings / unit)
    table = table[:, scale > 0]
    table -= table.mean(axis=0)
    for rank in np.minimum(RANKS, min(table.shape) // 2):
        left, strength, right = randomized_svd(table, int(rank), n_iter=3, random_state=0)
        # The length of each pattern, had all genes the loading of the typical one.
        dense = strength * MAD_TO_SD * np.median(np.abs(right), axis=1) * table.shape[1] ** 0.5
        strong = dense > MARGIN * np.sqrt(table.shape).sum()
        if not strong[-1]:
            return left[:, strong & (1 / np.sum(left**4, axis=0) >= FEWEST_EXPERIMENTS)]
    return left[:, :0]


def _robust_loadings(conditions: Conditions, scores: Array) -> Array:
    """Regress each gene on the scores, by Huber's method of modified residuals."""

    def regress(columns: slice) -> Array:
        own = conditions.own(columns)
        values = np.where(own, 0, conditions.means[:, columns])
        loadings = scores.T @ values
        for _ in range(HUBER_STEPS):
            residuals = values - scores @ loadings
            centre, scale = centre_and_scale(residuals, own)
            clipped = np.clip(residuals - centre, -CLIP * scale, CLIP * scale)
            loadings += scores.T @ np.where(own, 0, clipped)
        return loadings

    return np.hstack(thread_map(regress, column_blocks(conditions.means, BLOCK_VALUES)))
