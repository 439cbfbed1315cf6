"""Knockdowns that stand beside knockouts of the same genes, under the same label."""

import numpy as np
from scipy import stats

from nearfar._core.types import Array
from nearfar._networks.experiment import Experiment
from nearfar._networks.statistics import MAD_TO_SD

#: Strengths differ when significantly over a third of the perturbed genes vary among their own
#: samples by three times their noise variance. Pairs of true replicates do so 8% of the time, and
#: a knockout beside a knockdown most of the time.
GRADED_VARIANCE = 3
GRADED_SHARE = 1 / 3
GRADED_LEVEL = 0.01
GRADED_GENES = 200
#: That takes five genes. Fewer must each show two replicated levels, with at most this share of
#: the whole range inside either.
DISTINCT = 0.25
#: Halfway between a knockout and a knockdown to half.
STRONG = 0.75


def knockdowns(experiment: Experiment, mutants: Array) -> Array:
    """Mark the weaker samples among ``mutants``, if each gene's own transcript shows two kinds."""
    if experiment.n_cells or experiment.guides:  # Guides are each other's replicates.
        return np.zeros(len(mutants), dtype=bool)
    weaker = np.zeros(len(experiment.perturbed), dtype=bool)
    genes, counts = np.unique(experiment.perturbed[mutants], return_counts=True)
    genes = genes[(counts > 1) & (genes < experiment.genes.count)]
    graded: list[bool] = []
    distinct = True
    for seen, gene in enumerate(genes):
        if seen == GRADED_GENES and np.mean(graded) <= GRADED_SHARE:
            break
        values, own = experiment.columns(np.array([gene])).ravel(), experiment.perturbed == gene
        if own.all():
            break
        values -= np.median(values[~own])
        noise = MAD_TO_SD * np.median(np.abs(values[~own]))
        changes = values[own]
        strongest = changes[np.abs(changes).argmax()]
        weak = weaker[own] = changes * strongest < STRONG * strongest**2
        graded.append(weak.any() and changes.var(ddof=1) > GRADED_VARIANCE * noise**2)
        levels = changes[weak], changes[~weak]
        distinct &= graded[-1] and min(map(len, levels)) > 1
        distinct = distinct and max(map(np.ptp, levels)) < DISTINCT * np.ptp(changes)
    by_chance = stats.binom.sf(sum(graded) - 1, len(graded), GRADED_SHARE)
    return weaker[mutants] & (distinct or by_chance < GRADED_LEVEL)
