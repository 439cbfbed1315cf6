"""The noise as shuffled labels show it.

Real measurements have skew, outliers, and groups of samples that resemble each other, so replicates
agree by chance far more often than Student's t allows. No shift is therefore given a smaller
p-value than it has among the shifts of all genes under shuffled labels.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy import special

from nearfar._compute.blocks import column_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._networks.conditions import BLOCK_VALUES, PANEL, Conditions
from nearfar._networks.experiment import Experiment
from nearfar._networks.noise import Noise, allow_for_rises, least_variances
from nearfar._networks.pruning import PATH_RATE
from nearfar._networks.statistics import moderate

#: Shuffling stops once so many shuffled conditions have reached the cut-off (Besag and Clifford
#: 1991), and at the latest after so many rounds: the lower number for very large data.
ENOUGH_HITS = 20
MOST_ROUNDS = (20, 100)
MOST_VALUES = 10**8
#: A shift within this many standard errors is no candidate, and needs no exact p-value.
LEAST = 2.0
#: Replicates whose variance is over this many times the gene's are judged by their own. One stray
#: value then gives at most its root in standard errors, so shuffled effects do not pass for noise.
DISCORD = 4.0


def widened_by_shuffling(
    noise: Noise, conditions: Conditions, experiment: Experiment, rng: np.random.Generator
) -> Noise:
    """Widen ``noise.variances``, in place, until no shift is rarer than shuffling makes it."""
    if conditions.trust == 1 and conditions.replicated and (conditions.shares == 1).all():
        conditions = _without_wild_types(conditions)
    if conditions.pooled_dof < max(PANEL * conditions.trust * (not conditions.replicated), 1):
        return noise
    if not (conditions.squares.any() or conditions.wild_squares.any()):
        return noise
    statistic = partial(_statistic, varies=experiment.varies, least=least_variances(conditions))
    observed = statistic(conditions)
    tested = np.sort(observed[(observed > LEAST) & ~conditions.own()])[::-1]
    rounds = _shuffles(conditions, experiment, rng)
    most = int(np.clip(MOST_VALUES // np.prod(experiment.X.shape), *MOST_ROUNDS))
    # Whether most genes moved is judged by each round's largest median, which takes more rounds.
    fewest = MOST_ROUNDS[0] if noise.inflated else 1
    null, tops, typical, reached = [], np.zeros(0), 0.0, np.zeros(len(tested))
    for done, (shuffled, new) in enumerate(islice(rounds, most), start=1):
        t = statistic(shuffled)[np.ix_(new, experiment.varies)]
        null.append(np.sort(t[t > LEAST]))
        tops = np.r_[tops, t.max(axis=1)]
        if noise.inflated:
            typical = np.median(t, axis=1).max(initial=typical)
        reached += len(null[-1]) - np.searchsorted(null[-1], tested)
        passed = reached * len(observed) <= PATH_RATE * len(tops) * np.arange(1, len(tested) + 1)
        cut_off = tested[passed][-1] if passed.any() else tested.max(initial=LEAST)
        if done >= fewest and np.sum(tops >= cut_off) >= ENOUGH_HITS:
            break
    if not len(tops):
        return noise
    n_null = len(tops) * int(experiment.varies.sum())
    _widen(noise, conditions.means, observed, np.sort(np.concatenate(null)), n_null)
    moved = (row for row in noise.inflated if np.median(observed[row, experiment.varies]) > typical)
    return replace(noise, inflated=tuple(moved))


def _widen(noise: Noise, means: Array, observed: Array, null: Array, n_null: int) -> None:
    """``null`` holds, in order, those of ``n_null`` shuffled statistics that are above LEAST."""
    rows, genes = np.nonzero((means**2 > LEAST**2 * noise.variances) & (noise.variances > 0))
    t = observed[rows, genes]
    # Beyond the range of the shuffled shifts, the standard error stays as it is at their end.
    within = t.clip(LEAST, null.max(initial=LEAST))
    p_values = np.maximum(len(null) - np.searchsorted(null, within), 1) / n_null
    allowed = -special.stdtrit(noise.dof[rows], np.minimum(p_values, 0.5) / 2) * t / within
    least = (means[rows, genes] / np.where(t > 0, allowed, np.inf)) ** 2
    noise.variances[rows, genes] = np.maximum(noise.variances[rows, genes], least)


def _without_wild_types(conditions: Conditions) -> Conditions:
    """A panel is its own baseline. Its wild types may span batches that no replicates do."""
    layout = replace(conditions.layout, wild=conditions.layout.wild[:0])
    return replace(conditions, layout=layout, wild_squares=0 * conditions.wild_squares)


def _statistic(conditions: Conditions, varies: Array, least: Array) -> Array:
    """Return each shift's size in moderated standard errors; 0 for a gene that never varies."""
    dof, size = conditions.pooled_dof, conditions.size[:, None]
    pooled = (conditions.squares.sum(axis=0) + conditions.wild_squares) / dof
    pooled = np.maximum(pooled, pooled.min(where=pooled > 0, initial=np.inf))
    pooled = moderate(np.where(varies & np.isfinite(pooled), pooled, 0), dof, conditions.levels)[0]
    errors = conditions.squares / (DISCORD * np.maximum(size - 1, 1))
    np.maximum(errors, np.where(pooled > 0, np.maximum(pooled, least), np.inf), out=errors)
    errors *= (1 / conditions.layout.weight + conditions.baseline_variance)[:, None]
    allow_for_rises(errors, conditions)
    return np.abs(np.divide(conditions.means, np.sqrt(errors, out=errors), out=errors), out=errors)


def _shuffles(
    conditions: Conditions, experiment: Experiment, rng: np.random.Generator
) -> Iterator[tuple[Conditions, Array]]:
    """Yield the conditions under labels shuffled within batches, and which of them are new.

    One that is a real condition again must be left out: with three samples against three a tenth
    would be, and no effect could be shown. Each round overwrites the last.
    """
    layout, blocks = conditions.layout, column_blocks(experiment.X, BLOCK_VALUES)
    strata = 2 * layout.batches + experiment.wild * (not len(layout.wild))
    design = Design(np.arange(len(strata)), batches=strata)
    means, squares = np.empty((2, *conditions.means.shape))
    wild_squares = np.empty_like(conditions.wild_squares)

    def deal(columns: slice) -> None:
        block = experiment.columns(columns) - conditions.centres[:, columns][layout.batches]
        block[experiment.sources.own(experiment.perturbed, columns)] = 0
        if len(genes := np.flatnonzero(conditions.responsive[columns])) and not len(layout.wild):
            block[:, genes] -= block[np.ix_(layout.mutants, genes)].mean(axis=0)
        block = block[order]
        if np.ptp(layout.weights):  # A row takes on the precision of the place that it is dealt to.
            block *= np.sqrt(layout.weights[order] / layout.weights)[:, None]
        centres = np.zeros((len(conditions.centres), block.shape[1]))
        pooled = layout.pool(block, centres, conditions.shares[:, None])
        means[:, columns], squares[:, columns], wild_squares[columns] = pooled

    shuffled = replace(conditions, means=means, squares=squares, wild_squares=wild_squares)
    while True:
        order = design.permutations(1, rng)[0]
        thread_map(deal, blocks)
        yield shuffled, layout.is_new(order, bool((conditions.shares < 1).any()))
