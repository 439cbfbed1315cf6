"""Each gene's ranks over the samples, freed of what would correlate genes that are not linked."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nearfar._compute.blocks import column_blocks
from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._networks.depth import FEWEST_GENES, sample_factor, without_factor
from nearfar._networks.experiment import Experiment
from nearfar._networks.statistics import rank_profiles, unit_rows


@dataclass(frozen=True)
class Ranks:
    #: One unit row a gene, with a column for each set of replicates, and their degrees of freedom.
    profiles: Array
    n_free: int
    #: Ranks have few orders where samples are few or tied, and a perfect match is one of them. This
    #: is the 1/r² - 1 at which Student's t gives that order's chance, for each gene.
    grain: Array
    #: Whether depth was taken out.
    levelled: bool

    def inflation(self, targets: Array, sources: Array, correlations: Array) -> Array:
        """Return how many times its variance under Student's t each correlation has.

        ``targets`` is (t, 1), and the others are (t, k). A correlation that rests on a few samples,
        as one of rare counts does, is worth only those few. Σx²y² shows this, where it lies above
        that of normal values by more than its own error.
        """
        n, pairs = self.profiles.shape[1], zip(targets[:, 0], sources, strict=True)
        fourth = [self.profiles[rows] ** 2 @ self.profiles[own] ** 2 for own, rows in pairs]
        lumpy = (n + 2) * np.array(fourth) / (1 + 2 * correlations**2) - 2 / np.sqrt(n)
        coarse = 1 + correlations**2 * np.maximum(self.grain[targets], self.grain[sources])
        return np.maximum(lumpy, coarse)


def rank_genes(experiment: Experiment, design: Design, keep_depth: bool) -> Ranks:
    n_genes, batches = experiment.genes.count, experiment.batches
    profiles, orders = np.empty((n_genes, design.n_groups)), np.empty(n_genes)
    for columns in column_blocks(experiment.X):
        block = experiment.columns(columns)
        scores = design.means(rank_profiles(block, batches).T)
        profiles[columns] = unit_rows((scores - scores.mean(axis=0)).T)
        orders[columns] = log_orders(block[design.first], batches[design.first])
    n_free = design.n_groups - max(len(experiment.batch_names), 1)
    factor = None if keep_depth else sample_factor(profiles)
    if factor is not None:
        n_free -= without_factor(profiles, factor)
        # Depth fixes a part of each order: the mutual information of the two.
        left = np.einsum("ij,ij->i", profiles, profiles)
        orders += design.n_groups / 2 * np.log(np.maximum(left, np.finfo(float).tiny))
    if np.count_nonzero(experiment.varies) >= FEWEST_GENES:
        # A sample that is extreme in all genes would correlate them all, one way or the other.
        spreads = np.linalg.norm(unit_rows(profiles), axis=0)
        profiles /= np.maximum(spreads / (np.median(spreads) or np.inf), 1)
        profiles -= profiles.mean(axis=1, keepdims=True)
    chance = 2 * np.exp(-np.maximum(orders, np.log(4)))
    unexplained = special.betaincinv((n_free - 1) / 2, 0.5, chance)
    return Ranks(unit_rows(profiles), n_free, unexplained / (1 - unexplained), factor is not None)


def log_orders(values: Array, batches: Array) -> Array:
    """Return the log of the number of distinct ways to shuffle each column within the batches."""
    total = np.zeros(values.shape[1])
    for batch in np.unique(batches):
        ordered = np.sort(values[batches == batch], axis=0)
        place = np.arange(len(ordered))[:, None]
        starts = np.maximum.accumulate(place * (np.diff(ordered, axis=0, prepend=0) > 0))
        total += np.log((place + 1) / (place - starts + 1)).sum(axis=0)
    return total
