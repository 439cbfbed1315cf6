"""How far each gene would move in each condition by chance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from nearfar._compute.blocks import column_blocks, row_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._methods.selection.marginal import dof_of_spread, log_variance_bias, log_variance_noise
from nearfar._networks.conditions import Conditions
from nearfar._networks.patterns import centre_panel, unrecorded
from nearfar._networks.statistics import (
    CLIPPED_EFFICIENCY,
    MAD_EFFICIENCY,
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
#: Genes are compared in at most so many bands of like precision, each of at least so many.
MOST_BANDS, BAND_GENES = 5, 60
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
    """Use the replicates, and the spread over the panel as far as it is trusted.

    A panel is centred in place. The noise of responsive genes is left for the caller to give.
    """
    trust = conditions.trust
    noise = _from_panel(conditions) if trust else _without_panel(conditions)
    if noise.exact:
        return noise
    if 0 < trust < 1:
        alone = _without_panel(conditions)
        variances = trust * noise.variances + (1 - trust) * alone.variances
        noise = replace(
            noise, variances=variances, dof=1 / (trust / noise.dof + (1 - trust) / alone.dof)
        )
    noise = allow_for_ties(noise, conditions)
    if conditions.rarity is not None:
        allow_for_rises(noise.variances, conditions)
    elif trust:
        noise = _allow_for_skew(noise, conditions)
    checked = conditions.replicated or noise.n_hidden_batches
    return _calibrated(noise, conditions, trust * PANEL_TOLERANCE, hubs=trust == 1 and not checked)


def _without_panel(conditions: Conditions) -> Noise:
    lone = len(conditions.size) if conditions.size.max() == 1 else 0
    # Two wild types say less of a gene's noise than a dozen unreplicated conditions do.
    if conditions.pooled_dof <= MAD_EFFICIENCY * lone * (lone >= FEWEST_FOR_OWN_SPREAD):
        return _from_few(conditions)
    noise = from_replicates(conditions)
    if not noise.variances.any() and not conditions.trust:
        raise InputError(
            "All replicates are exact copies, so they say nothing about the noise. Give "
            "separate measurements, or one sample for each condition."
        )
    return noise


def _from_panel(conditions: Conditions) -> Noise:
    scale, patterns = centre_panel(conditions)
    n_patterns, n_hidden = patterns.shape[1], unrecorded(patterns, conditions)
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
    replicates = from_replicates(conditions, baseline=False)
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
    ratio = ratio[~conditions.responsive]
    share = np.mean(1 / np.maximum(ratio, 1))
    return Noise(variances, 1 / (share**2 / replicates.dof + 1 / dof), n_hidden, np.median(ratio))


def from_replicates(conditions: Conditions, baseline: bool = True) -> Noise:
    """Pool each gene's replicates, and lean on a condition's own as far as the tails are heavy."""
    own_dof = conditions.size - 1
    pooled_dof = float(conditions.pooled_dof)
    pooled = (conditions.squares.sum(axis=0) + conditions.wild_squares) / pooled_dof
    prior_dof = _tail_dof(conditions, pooled)
    pooled, pooled_dof = moderate(pooled, pooled_dof, conditions.levels)
    variances = conditions.squares + prior_dof * pooled
    variances /= ((prior_dof + own_dof) * conditions.layout.weight)[:, None]
    of_baseline = conditions.baseline_variance
    for rows in row_blocks(variances) if baseline else ():
        variances[rows] += of_baseline[rows, None] * pooled
    return Noise(variances, 1 / (1 / (prior_dof + own_dof) + 1 / pooled_dof))


def _tail_dof(conditions: Conditions, pooled: Array) -> float:
    """Measure how much more a gene's variance differs between conditions than normal noise's."""
    rows = np.flatnonzero(conditions.size > 1)
    genes = np.flatnonzero(np.sum((conditions.squares == 0)[rows], axis=0) <= MOST_TIES * len(rows))
    if len(np.unique(conditions.source[rows])) < 2 or len(genes) < 3:
        return MOST_DOF
    genes = genes[np.argsort(pooled[genes], kind="stable")][:: -(-len(genes) // TAIL_GENES)]
    dof = conditions.size[rows, None] - 1
    squares = conditions.squares[np.ix_(rows, genes)]
    squares = np.maximum(squares, TIED_SHARE * _least_positive(squares))
    logs = np.log(squares / dof) - log_variance_bias(dof)
    others = ~conditions.own()[np.ix_(rows, genes)]  # A gene that is knocked out has no spread.
    others |= ~others.any(axis=0)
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
        scale = centre_and_scale(means, own & ~own.all(axis=0))[1]
        dof = MAD_EFFICIENCY * len(means)
        spread, dof = moderate(scale**2, dof, conditions.levels)
    variances = np.outer(1 / conditions.layout.weight + conditions.baseline_variance, spread)
    informative = (variances > 0) & ~own & (means != 0)
    if informative.any():
        # Deviations from a median of the same few values crowd around zero, so look further out.
        variances *= _excess(means[informative] ** 2 / variances[informative], dof, quantile=0.9)
    return Noise(variances, np.full(len(means), dof))


def allow_for_ties(noise: Noise, conditions: Conditions) -> Noise:
    least = least_variances(conditions)
    for rows in row_blocks(noise.variances):
        block = noise.variances[rows]
        np.maximum(block, least / conditions.layout.weight[rows, None], out=block)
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


def allow_for_rises(variances: Array, conditions: Conditions) -> None:
    """Few counts vary more where they are higher. Make t² of each rise its Poisson deviance."""
    for rows in row_blocks(variances) if conditions.rarity is not None else ():
        rise = np.maximum(conditions.means[rows] * conditions.rarity, 1e-3)
        variances[rows] *= rise**2 / (2 * ((1 + rise) * np.log1p(rise) - rise))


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
        z = (z - z.mean(axis=0)) * ~conditions.responsive[columns]
        squares = z * z
        return np.mean(squares * z, axis=0) / np.maximum(squares.mean(axis=0), 1e-12) ** 1.5

    order, skew = np.argsort(conditions.levels, kind="stable"), np.zeros(means.shape[1])
    own = np.concatenate(thread_map(skewness, blocks))
    skew[order] = ndimage.uniform_filter1d(own[order], LIKE_GENES, mode="reflect")
    chance = 3 * np.sqrt(6 / len(means) / min(LIKE_GENES, len(skew)))
    skew = np.where((np.abs(skew) > max(chance, LEAST_SKEW)) & ~conditions.responsive, skew, 0)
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
    inflated, usual, bands = [], ~conditions.responsive, precision_bands(conditions)
    for row, (means, variances) in enumerate(zip(conditions.means, noise.variances, strict=True)):
        genes, dof = (variances > 0) & usual, noise.dof[row]
        if genes.sum() < FEWEST_TO_CALIBRATE:
            continue
        t_squared = means**2 / np.where(genes, variances, np.inf)
        if hubs and _excess(t_squared[genes], dof, quantile=0.25) <= NOTABLE:
            continue
        excess, factors = excesses(t_squared, dof, genes, bands, tolerance)
        variances *= factors
        if excess > NOTABLE:
            inflated.append(row)
    return replace(noise, inflated=tuple(inflated))


def precision_bands(conditions: Conditions) -> list[Array]:
    """Split the genes into bands whose replicates agree about equally well."""
    order = np.argsort(conditions.squares.sum(axis=0), kind="stable")
    n_bands = np.clip(len(order) // BAND_GENES, 1, MOST_BANDS)
    return np.array_split(order, n_bands) if conditions.replicated else []


def excesses(
    t_squared: Array, dof: float, gauges: Array, bands: list[Array], tolerance: float
) -> tuple[float, Array]:
    """Return how far one condition's ``gauges`` exceed their noise, and a factor for each gene.

    A batch moves all genes about equally far, which is more standard errors in the precise ones.
    So a band that stands out from the rest gets a factor of its own.
    """
    excess = _excess(t_squared[gauges], dof)
    overall = excess if excess > 1 + tolerance / np.count_nonzero(gauges) ** 0.5 else 1.0
    factors = np.full(len(t_squared), overall)
    for genes in bands:
        if len(values := t_squared[genes[gauges[genes]]]) >= FEWEST_TO_CALIBRATE:
            own, chance = _excess(values, dof), PANEL_TOLERANCE / len(values) ** 0.5
            factors[genes] = own if own > max(1 + chance, excess * (1 + chance / 3)) else overall
    return excess, factors


def _excess(t_squared: Array, dof: float, quantile: float = 0.5) -> float:
    """Return the factor by which a quantile of t² exceeds its null value (genomic control)."""
    position = int(quantile * len(t_squared))
    expected = special.stdtrit(dof, (1 + quantile) / 2) ** 2
    return float(np.partition(t_squared, position)[position] / expected)
