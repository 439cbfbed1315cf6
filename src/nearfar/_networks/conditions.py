"""From samples to conditions: the replicates of one perturbation at one strength."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.blocks import column_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array
from nearfar._networks.experiment import Experiment, summing
from nearfar._networks.genes import Sources
from nearfar._networks.statistics import median_without
from nearfar._networks.strengths import knockdowns

#: Between these numbers of perturbations, the panel takes over by degrees from the wild types as
#: a gene's baseline, and from the replicates as the measure of its noise.
FEW, PANEL = 4, 20
#: The median of fewer perturbations than this cannot stand in for a wild type.
FEWEST_WITHOUT_WILD_TYPE = 3
ROUNDING = 1e-12
#: A block of columns holds this many values, so that it stays near the cache.
BLOCK_VALUES = 2**19


def trust_in_panel(n_perturbed: Array | int) -> Array:
    return np.asarray(np.interp(n_perturbed, (FEW, PANEL), (0, 1)))


@dataclass(frozen=True)
class Layout:
    """Which rows are wild types, and which are the replicates of each condition."""

    batches: Array
    weights: Array
    wild: Array
    mutants: Array
    #: Each mutant's condition, and each condition's source.
    condition: Array
    source: Array

    @classmethod
    def of(cls, experiment: Experiment) -> "Layout":
        wild, mutants = np.flatnonzero(experiment.wild), np.flatnonzero(~experiment.wild)
        keys = 2 * experiment.perturbed[mutants] + knockdowns(experiment, mutants)
        keys, condition = np.unique(keys, return_inverse=True)
        layout = cls(experiment.batches, experiment.weights, wild, mutants, condition, keys // 2)
        if (
            lacking := (layout.wild_weight == 0) & (layout.n_perturbed < FEWEST_WITHOUT_WILD_TYPE)
        ).any():
            names = experiment.batch_names
            where = f"batch {examples(np.array(names)[lacking])}" if names else "the data"
            raise InputError(
                f"There is nothing to compare the perturbed samples in {where} with. Add wild "
                f"types, or at least {FEWEST_WITHOUT_WILD_TYPE} perturbations"
                + (", or leave out the batches." if names else ".")
            )
        return layout

    @cached_property
    def size(self) -> Array:
        """Each condition's number of rows."""
        return np.bincount(self.condition)

    @cached_property
    def totals(self) -> sparse.csr_array:
        return summing(self.condition, self.weights[self.mutants])

    @cached_property
    def weight(self) -> Array:
        """How many typical rows each condition is worth."""
        return self.totals.sum(axis=1)

    @cached_property
    def wild_totals(self) -> sparse.csr_array:
        return summing(self.batches[self.wild], self.weights[self.wild], self.batches.max() + 1)

    @cached_property
    def wild_weight(self) -> Array:
        return self.wild_totals.sum(axis=1)

    @cached_property
    def per_batch(self) -> sparse.csr_array:
        """Each condition's weight in each batch."""
        batches = summing(self.batches, np.ones(len(self.batches)))
        return self.totals @ batches.T.tocsr()[self.mutants]

    @cached_property
    def n_perturbed(self) -> Array:
        """Each batch's number of perturbations."""
        counts = (
            pd.Series(self.source[self.condition]).groupby(self.batches[self.mutants]).nunique()
        )
        return counts.reindex(range(self.batches.max() + 1), fill_value=0).to_numpy()

    @property
    def crossed(self) -> Array:
        """Mark the perturbations that lie in several batches with wild types."""
        places = self.per_batch.sign() @ (1.0 * (self.wild_weight > 0))
        return np.isin(np.unique(self.source), self.source[places > 1])

    def of_rows(self, values: Array) -> Array:
        """Give each mutant its condition's row of ``values``, and each wild type zeros."""
        spread = np.zeros((len(self.batches), values.shape[1]))
        spread[self.mutants] = values[self.condition]
        return spread

    def baseline_variance(self, shares: Array) -> Array:
        """Return that of each condition's baseline, as a multiple of a typical row's."""
        of_wild = (1 - shares) ** 2 / np.where(self.wild_weight > 0, self.wild_weight, 1)
        of_panel = shares**2 * np.pi / 2 / np.maximum(self.per_batch.sum(axis=0), ROUNDING)
        return self.per_batch.power(2) @ (of_wild + of_panel) / self.weight**2

    def pool(self, block: Array, centres: Array, shares: Array) -> tuple[Array, Array, Array]:
        """Return the conditions' means and squares, and the wild types' squares.

        ``centres`` (batches, genes) holds the panel's levels, which have these ``shares`` in the
        baselines. It is turned into those.
        """
        gaps = block[self.wild]
        wild_means = self.wild_totals @ gaps / np.maximum(self.wild_weight, ROUNDING)[:, None]
        gaps -= wild_means[self.batches[self.wild]]
        centres[:] = shares * centres + (1 - shares) * wild_means
        wild_squares = np.einsum("i,ij,ij->j", self.weights[self.wild], gaps, gaps)
        wild_squares = _unrounded(wild_squares, abs(centres).max(axis=0))
        block = block[self.mutants] - centres[self.batches[self.mutants]]
        means = self.totals @ block / self.weight[:, None]
        block -= means[self.condition]
        return means, _unrounded(self.totals @ block**2, means), wild_squares

    def is_new(self, order: Array, against_wild: bool) -> Array:
        """Tell which conditions, with the rows in this order, neither are nor face a real one."""
        real = np.full(len(order), len(self.size))
        real[self.mutants] = self.condition
        dealt, sizes = real[order], np.r_[self.size, len(self.wild)]
        first = np.zeros(len(sizes), dtype=np.intp)
        first[real] = dealt
        again = np.bincount(real, dealt == first[real], len(sizes)) == sizes
        again &= (sizes[first] == sizes) & (first < len(self.size))
        return ~(again[:-1] | (again[-1] and against_wild))


@dataclass(frozen=True)
class Conditions:
    """Summaries of each condition. ``means`` and ``squares`` are (conditions, genes)."""

    layout: Layout
    sources: Sources
    #: Differences from the baseline of each sample's batch, and their centred sums of squares.
    means: Array
    squares: Array
    #: The wild types' sums of squares within batches.
    wild_squares: Array
    #: Each gene's mean in the data.
    levels: Array
    #: The baselines (batches, genes), in the units of ``Experiment.columns``.
    centres: Array
    #: The panel's share in each batch's baseline.
    shares: Array
    #: The genes that many perturbations move, of which the panel gives neither level nor noise.
    responsive: Array
    #: See ``Experiment.rarity``.
    rarity: Array | None

    @property
    def source(self) -> Array:
        return self.layout.source

    @property
    def size(self) -> Array:
        return self.layout.size

    @property
    def wild_dof(self) -> int:
        return len(self.layout.wild) - int(np.count_nonzero(self.layout.wild_weight))

    @property
    def pooled_dof(self) -> int:
        return int(np.sum(self.size - 1)) + self.wild_dof

    @property
    def replicated(self) -> bool:
        return bool(np.mean(self.size > 1) > 0.5)

    @property
    def trust(self) -> float:
        return float(trust_in_panel(len(np.unique(self.source))))

    def own(self, columns: slice = slice(None)) -> Array:
        """Mark the entries at which a gene was itself perturbed."""
        return self.sources.own(self.source, columns)

    @property
    def baseline_variance(self) -> Array:
        return self.layout.baseline_variance(self.shares)


def summarize(
    experiment: Experiment, layout: Layout, responsive: Array | None = None
) -> Conditions:
    """Compare each sample with its batch's baseline, and pool the replicates.

    The baseline is the mean of the wild types, or without any the median of the perturbed samples.
    Once the ``responsive`` genes are known, that median has its share in the others' baselines.
    """
    n_genes, batches, no_wild = experiment.genes.count, layout.batches, layout.wild_weight == 0
    # Pools of a few cells are too skewed for a median.
    by_panel = responsive is not None and not experiment.n_cells
    shares = np.where(no_wild, 1, trust_in_panel(layout.n_perturbed) * by_panel)
    responsive = np.zeros(n_genes, dtype=bool) if responsive is None else responsive
    panels = {b: layout.mutants[batches[layout.mutants] == b] for b in np.flatnonzero(shares)}
    (means, squares), wild_squares = np.empty((2, len(layout.size), n_genes)), np.empty(n_genes)
    centres = np.zeros((len(shares), n_genes))

    def fill(columns: slice) -> None:
        block, own = experiment.columns(columns), centres[:, columns]
        for batch, rows in panels.items():
            hit = experiment.sources.own(experiment.perturbed[rows], columns)
            own[batch] = median_without(block[rows], hit & ~hit.all(axis=0))
        parts = np.where(responsive[columns], no_wild[:, None], shares[:, None])
        means[:, columns], squares[:, columns], wild_squares[columns] = layout.pool(
            block, own, parts
        )

    thread_map(fill, column_blocks(experiment.X, BLOCK_VALUES))
    levels = np.asarray(experiment.X.mean(axis=0, dtype=np.float64)).ravel()
    return Conditions(
        layout,
        experiment.sources,
        means,
        squares,
        wild_squares,
        levels,
        centres,
        shares,
        responsive,
        experiment.rarity,
    )


def _unrounded(squares: Array, means: Array) -> Array:
    """Equal values must have no spread, though their mean is rounded."""
    return np.where(squares > (ROUNDING * means) ** 2, squares, 0)
