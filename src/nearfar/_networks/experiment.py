"""The measurements, and what was done to each sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearfar._compute.validation import dense
from nearfar._core.errors import examples
from nearfar._core.types import Array, InMemory
from nearfar._data.dataset import Dataset
from nearfar._networks.genes import WILD_TYPE, Genes, Sources


@dataclass(frozen=True)
class Guides:
    """Each guide's mean shift from the wild types, as ``shifts`` (guides, genes)."""

    names: Array
    sources: Array
    #: How many rows of the data have it, and their share of all evidence on its source.
    counts: Array
    shares: Array
    shifts: Array
    #: The genes that a guide clearly moves on its own, if known, and the guides left out.
    clear: Array | None = None
    inactive: Array | bool = False


@dataclass(frozen=True)
class Experiment:
    """Checked input. ``perturbed`` holds a source or WILD_TYPE for each row of ``X``."""

    X: InMemory
    sources: Sources
    perturbed: Array
    #: Whether each source may be a regulator, and whether each gene varies at all.
    candidates: Array
    varies: Array
    #: Each row's position in ``batch_names``.
    batches: Array
    batch_names: list[str]
    notes: list[str]
    #: The values with what is known of their rows, in which replicates can be looked for.
    data: Dataset
    #: Each row's precision, beside a typical one's. Pools of cells differ in it.
    weights: Array
    #: Each row's guide, where the labels name guides; once rows are pooled, what each guide did.
    guide: Array | None = None
    guides: Guides | None = None
    #: How many cells the rows were pooled from.
    n_cells: int = 0
    #: Whether the values are known to be logarithms to base 2.
    log2: bool = False
    #: For pools of counts: what was added to the mean count of a cell, before its log was taken.
    added: float = 0.0
    #: Whether depth has been dealt with.
    levelled: bool = False
    #: Each sample's depth, where reading has to divide by it.
    factors: Array | None = None
    #: What reading subtracts: the product of scores (rows, k) and loadings (k, genes).
    offsets: tuple[Array, Array] | None = None
    #: How far each gene rises with a sample's log depth, where that was subtracted.
    depth_slopes: Array | None = None

    @property
    def genes(self) -> Genes:
        return self.sources.genes

    @property
    def wild(self) -> Array:
        return self.perturbed == WILD_TYPE

    @property
    def live(self) -> Array:
        """Mark the sources that are no constant gene."""
        return self.sources.extended(self.varies, True)

    @property
    def mean_counts(self) -> Array:
        """For pools of counts, each gene's mean count in a wild-type cell."""
        rows = self.wild if self.wild.any() else ~self.wild
        return np.average(2 ** self.X[rows] - self.added, 0, self.weights[rows]).clip(0)

    @property
    def rarity(self) -> Array | None:
        """What turns a gene's shift into a relative rise, where its counts are too few for logs."""
        if not self.added:
            return None
        return np.log(2) * self.added / np.maximum(self.mean_counts, 1 / self.n_cells)

    def take(self, rows: Array) -> "Experiment":
        return replace(
            self,
            X=self.X[rows],
            perturbed=self.perturbed[rows],
            batches=self.batches[rows],
            weights=self.weights[rows],
            guide=None,
            factors=None if self.factors is None else self.factors[rows],
            offsets=self.offsets and (self.offsets[0][rows], self.offsets[1]),
        )

    def columns(self, which: slice | Array) -> Array:
        return self._values(slice(None), which)

    def rows(self, which: Array) -> Array:
        return self._values(np.r_[0, which], slice(None))[1:]

    def _values(self, rows: slice | Array, genes: slice | Array) -> Array:
        """Return a float64 copy of a part, less its first row, which keeps the values' digits."""
        block = dense(self.X[:, genes] if isinstance(rows, slice) else self.X[rows])
        if self.factors is not None:
            block = block / self.factors[rows, None] * self.varies[genes]
        block = block - block[0]
        if self.offsets is not None:
            block -= self.offsets[0][rows] @ (self.offsets[1][:, genes] * self.varies[genes])
        return block

    def named(self, sources: Array) -> str:
        sources = np.flatnonzero(sources) if sources.dtype == bool else sources
        return examples(self.sources.labels()[sources])


def summing(groups: Array, weights: Array, n_groups: int | None = None) -> sparse.csr_array:
    """Return the matrix that gives the weighted sum of each group's rows."""
    shape = groups.max() + 1 if n_groups is None else n_groups, len(groups)
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))), shape)
