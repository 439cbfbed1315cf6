"""From samples to conditions: the replicates of one gene perturbed at one strength."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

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
#: Strengths differ when more than a third of the perturbed genes vary among their own samples
#: by three times their noise variance. Pairs of true replicates do so 8% of the time, and a
#: knockout beside a knockdown most of the time.
GRADED_VARIANCE = 3
GRADED_SHARE = 1 / 3
GRADED_GENES = 200
#: Halfway between a knockout and a knockdown to half.
STRONG = 0.75
ROUNDING = 1e-12
#: A block of columns holds this many values, so that it stays near the cache.
BLOCK_VALUES = 2**19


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

    @property
    def replicated(self) -> bool:
        return bool(np.mean(self.size > 1) > 0.5)

    @property
    def panel(self) -> bool:
        return len(np.unique(self.gene)) >= PANEL

    def own(self, columns: slice = slice(None)) -> Array:
        """Mark the entries at which a gene was itself perturbed."""
        return self.gene[:, None] == np.arange(self.means.shape[1])[columns]


def summarize(design: Experiment) -> Conditions:
    mutants = np.flatnonzero(design.perturbed != WILD_TYPE)
    keys = 2 * design.perturbed[mutants] + _weaker(design, mutants)
    keys, condition, size = np.unique(keys, return_inverse=True, return_counts=True)
    totals = _indicator(condition)
    baselines = _Baselines(design)
    means, squares = np.empty((2, len(keys), design.genes.count))
    wild_squares = np.empty(design.genes.count)

    def fill(columns: slice) -> None:
        block = design.columns(columns)
        centres, wild_squares[columns] = baselines.of(block, columns)
        block = block[mutants] - centres[design.batches[mutants]]
        means[:, columns] = totals @ block / size[:, None]
        block -= means[:, columns][condition]
        squares[:, columns] = _unrounded(totals @ block**2, means[:, columns])

    thread_map(fill, column_blocks(design.X, BLOCK_VALUES))
    per_batch = totals @ _indicator(design.batches).T.tocsr()[mutants]
    baseline_variance = per_batch.power(2) @ baselines.variance / size**2
    levels = np.asarray(design.X.mean(axis=0, dtype=np.float64)).ravel()
    return Conditions(
        keys // 2, size, means, squares, baseline_variance, wild_squares, baselines.dof, levels
    )


class _Baselines:
    """The unperturbed level of each gene in each batch.

    It is the mean of the wild types. In a batch that has none, or that holds a panel, it is the
    median of the perturbed samples, since few perturbations reach any one gene.
    """

    def __init__(self, design: Experiment) -> None:
        self.design = design
        self.wild = np.flatnonzero(design.perturbed == WILD_TYPE)
        mutants = pd.Series(design.perturbed).where(design.perturbed != WILD_TYPE)
        by_batch = mutants.groupby(design.batches)
        n_genes, n_mutants = by_batch.nunique().to_numpy(), by_batch.count().to_numpy()
        self.n_wild = np.bincount(design.batches[self.wild], minlength=len(n_genes))
        _require_baseline(design, (self.n_wild == 0) & (n_genes < FEWEST_WITHOUT_WILD_TYPE))
        by_median = (self.n_wild == 0) | (n_genes >= PANEL)
        self.median_rows = {
            batch: np.flatnonzero((design.batches == batch) & (design.perturbed != WILD_TYPE))
            for batch in np.flatnonzero(by_median)
        }
        self.variance = 1 / np.where(by_median, n_mutants * 2 / np.pi, self.n_wild)
        self.dof = len(self.wild) - int(np.count_nonzero(self.n_wild))
        self.totals = _indicator(design.batches)[:, self.wild]

    def of(self, block: Array, columns: slice) -> tuple[Array, Array]:
        """Return the baselines (batches, genes), and the wild types' sums of squares."""
        wild = block[self.wild]
        centres = self.totals @ wild / np.maximum(self.n_wild, 1)[:, None]
        wild -= centres[self.design.batches[self.wild]]
        genes = np.arange(columns.start, columns.stop)
        for batch, rows in self.median_rows.items():
            centres[batch] = median_without(block[rows], self.design.perturbed[rows, None] == genes)
        return centres, _unrounded(np.einsum("ij,ij->j", wild, wild), np.abs(centres).max(axis=0))


def _require_baseline(design: Experiment, lacking: Array) -> None:
    if not lacking.any():
        return
    where = "the data"
    if design.batch_names:
        where = f"batch {examples(np.array(design.batch_names)[lacking])}"
    raise InputError(
        f"There is nothing to compare the perturbed samples in {where} with. Add wild types, or "
        f"perturbations of at least {FEWEST_WITHOUT_WILD_TYPE} genes"
        + (", or leave out the batches." if design.batch_names else ".")
    )


def _weaker(design: Experiment, mutants: Array) -> Array:
    """Mark the knockdowns, where they stand beside knockouts of the same genes."""
    weaker = np.zeros(len(design.perturbed), dtype=bool)
    genes, counts = np.unique(design.perturbed[mutants], return_counts=True)
    genes = genes[counts > 1]
    graded: list[int] = []
    for seen, gene in enumerate(genes):
        if seen == GRADED_GENES and np.mean(graded) <= GRADED_SHARE:
            break
        values, own = design.columns(np.array([gene])).ravel(), design.perturbed == gene
        if own.all():
            break
        values -= np.median(values[~own])
        noise = MAD_TO_SD * np.median(np.abs(values[~own]))
        changes = values[own]
        graded.append(changes.var(ddof=1) > GRADED_VARIANCE * noise**2)
        strongest = changes[np.abs(changes).argmax()]
        weaker[own] = changes * strongest < STRONG * strongest**2
    return weaker[mutants] & (sum(graded) > GRADED_SHARE * len(graded))


def _unrounded(squares: Array, means: Array) -> Array:
    """Equal values must have no spread, though their mean is rounded."""
    return np.where(squares > (ROUNDING * means) ** 2, squares, 0)


def _indicator(groups: Array) -> sparse.csr_array:
    """Return the matrix that sums the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
