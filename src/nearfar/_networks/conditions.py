"""From samples to conditions: the replicates of one gene perturbed at one strength."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats

from nearfar._compute.blocks import column_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array
from nearfar._networks.experiment import WILD_TYPE, Experiment
from nearfar._networks.statistics import MAD_TO_SD, median_without

#: From this many perturbed genes on, a gene's spread over them is a usable measure of its noise.
PANEL = 20
#: The median of fewer perturbations than this cannot stand in for a wild type.
FEWEST_WITHOUT_WILD_TYPE = 3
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
ROUNDING = 1e-12
#: A block of columns holds this many values, so that it stays near the cache.
BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class Layout:
    """Which rows are wild types, and which are the replicates of each condition."""

    batches: Array
    wild: Array
    mutants: Array
    #: Each mutant's condition, and each condition's number of rows.
    condition: Array
    size: Array
    #: For each batch, whether its baseline is the median of its mutants.
    by_median: Array
    #: These sum the mutants of each condition, and the wild types of each batch.
    totals: sparse.csr_array
    wild_totals: sparse.csr_array

    @property
    def per_batch(self) -> sparse.csr_array:
        """Each condition's number of rows in each batch."""
        return self.totals @ _indicator(self.batches).T.tocsr()[self.mutants]

    def pool(self, block: Array, centres: Array) -> tuple[Array, Array, Array]:
        """Return the conditions' means and squares, and the wild types' squares.

        ``centres`` holds the baselines that are medians, and is filled with the others.
        """
        gaps, batches = block[self.wild], self.batches[self.wild]
        counts = np.bincount(batches, minlength=len(centres))
        wild_means = self.wild_totals @ gaps / np.maximum(counts, 1)[:, None]
        gaps -= wild_means[batches]
        centres[~self.by_median] = wild_means[~self.by_median]
        wild_squares = _unrounded(np.einsum("ij,ij->j", gaps, gaps), abs(centres).max(axis=0))
        block = block[self.mutants] - centres[self.batches[self.mutants]]
        means = self.totals @ block / self.size[:, None]
        block -= means[self.condition]
        return means, _unrounded(self.totals @ block**2, means), wild_squares

    def is_new(self, order: Array) -> Array:
        """Tell which conditions, with the rows in this order, neither are nor face a real one."""
        real = np.full(len(order), len(self.size))
        real[self.mutants] = self.condition
        dealt, sizes = real[order], np.r_[self.size, len(self.wild)]
        first = np.zeros(len(sizes), dtype=np.intp)
        first[real] = dealt
        again = np.bincount(real, dealt == first[real], len(sizes)) == sizes
        again &= (sizes[first] == sizes) & (first < len(self.size))
        return ~(again[:-1] | (again[-1] and not self.by_median.all()))


@dataclass(frozen=True)
class Conditions:
    """Summaries of each condition. ``means`` and ``squares`` are (conditions, genes)."""

    gene: Array
    size: Array
    #: Differences from the baseline of each sample's batch, and their centred sums of squares.
    means: Array
    squares: Array
    #: The variance of that baseline, as a multiple of one sample's.
    baseline_variance: Array
    #: The wild types' sums of squares within batches, and their degrees of freedom.
    wild_squares: Array
    wild_dof: int
    #: Each gene's mean in the data.
    levels: Array
    layout: Layout
    #: The baselines (batches, genes), in the units of ``Experiment.columns``.
    centres: Array

    @property
    def pooled_dof(self) -> int:
        return int(np.sum(self.size - 1)) + self.wild_dof

    @property
    def replicated(self) -> bool:
        return bool(np.mean(self.size > 1) > 0.5)

    @property
    def panel(self) -> bool:
        return len(np.unique(self.gene)) >= PANEL

    def own(self, columns: slice = slice(None)) -> Array:
        """Mark the entries at which a gene was itself perturbed."""
        return self.gene[:, None] == np.arange(self.means.shape[1])[columns]


def summarize(experiment: Experiment) -> Conditions:
    """Compare each sample with its batch's baseline, and pool the replicates.

    The baseline is the mean of the wild types. In a batch that has none, or that holds a panel, it
    is the median of the perturbed samples, since few perturbations reach any one gene.
    """
    perturbed, batches, n_genes = experiment.perturbed, experiment.batches, experiment.genes.count
    wild, mutants = np.flatnonzero(perturbed == WILD_TYPE), np.flatnonzero(perturbed != WILD_TYPE)
    by_batch = pd.Series(perturbed).where(perturbed != WILD_TYPE).groupby(batches)
    n_perturbed, n_mutants = by_batch.nunique().to_numpy(), by_batch.count().to_numpy()
    n_wild = np.bincount(batches[wild], minlength=len(n_mutants))
    if (lacking := (n_wild == 0) & (n_perturbed < FEWEST_WITHOUT_WILD_TYPE)).any():
        names = experiment.batch_names
        where = f"batch {examples(np.array(names)[lacking])}" if names else "the data"
        raise InputError(
            f"There is nothing to compare the perturbed samples in {where} with. Add wild types, "
            f"or perturbations of at least {FEWEST_WITHOUT_WILD_TYPE} genes"
            + (", or leave out the batches." if names else ".")
        )
    by_median = (n_wild == 0) | (n_perturbed >= PANEL)
    median_rows = {batch: mutants[batches[mutants] == batch] for batch in np.flatnonzero(by_median)}
    keys = 2 * perturbed[mutants] + _knockdowns(experiment, mutants)
    keys, condition, size = np.unique(keys, return_inverse=True, return_counts=True)
    totals, in_batch = _indicator(condition), _indicator(batches)
    layout = Layout(batches, wild, mutants, condition, size, by_median, totals, in_batch[:, wild])
    (means, squares), wild_squares = np.empty((2, len(keys), n_genes)), np.empty(n_genes)
    centres = np.zeros((len(n_wild), n_genes))

    def fill(columns: slice) -> None:
        block, genes = experiment.columns(columns), np.arange(columns.start, columns.stop)
        own = centres[:, columns]
        for batch, rows in median_rows.items():
            own[batch] = median_without(block[rows], perturbed[rows, None] == genes)
        means[:, columns], squares[:, columns], wild_squares[columns] = layout.pool(block, own)

    thread_map(fill, column_blocks(experiment.X, BLOCK_VALUES))
    of_batch = 1 / np.where(by_median, n_mutants * 2 / np.pi, n_wild)
    variance = layout.per_batch.power(2) @ of_batch / size**2
    wild_dof = len(wild) - int(np.count_nonzero(n_wild))
    levels = np.asarray(experiment.X.mean(axis=0, dtype=np.float64)).ravel()
    return Conditions(
        keys // 2, size, means, squares, variance, wild_squares, wild_dof, levels, layout, centres
    )


def _knockdowns(experiment: Experiment, mutants: Array) -> Array:
    """Mark the knockdowns, where they stand beside knockouts of the same genes."""
    weaker = np.zeros(len(experiment.perturbed), dtype=bool)
    genes, counts = np.unique(experiment.perturbed[mutants], return_counts=True)
    genes = genes[counts > 1]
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


def _unrounded(squares: Array, means: Array) -> Array:
    """Equal values must have no spread, though their mean is rounded."""
    return np.where(squares > (ROUNDING * means) ** 2, squares, 0)


def _indicator(groups: Array) -> sparse.csr_array:
    """Return the matrix that sums the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
