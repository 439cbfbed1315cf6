"""Neighbour graphs under a secondary distance: one that is read from the neighbour lists."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix

from nearfar._compute.blocks import row_blocks
from nearfar._compute.metrics import require_distance_table
from nearfar._compute.stored import in_memory
from nearfar._compute.threads import thread_map
from nearfar._core.errors import require_choice, require_count
from nearfar._core.types import Array, MatrixLike
from nearfar._methods.manifold.embedding import METRICS, NeighborModel, require_samples
from nearfar._methods.manifold.neighbor_graph import Samples

#: "auto" re-ranks this many nearest samples, or this many for each neighbour wanted.
#: benchmarks/hubs.py compares that with re-ranking all of them.
CANDIDATES, CANDIDATES_PER_NEIGHBOR = 100, 3


@dataclass(frozen=True)
class Candidates:
    """Queries' nearest samples, (n, k + 1). ``known`` (n,) marks queries that are their first."""

    distances: Array
    indices: Array
    known: Array

    def to_others(self) -> Array:
        """Return the (n, k) distances to samples other than the query itself."""
        return np.where(self.known[:, None], self.distances[:, 1:], self.distances[:, :-1])

    def part(self, rows: slice | Array) -> "Candidates":
        return Candidates(self.distances[rows], self.indices[rows], self.known[rows])


class SecondaryGraph(NeighborModel):
    """Re-ranks each row's nearest samples, and returns the best as a sparse graph."""

    _saved: ClassVar[tuple[str, ...]] = (
        "samples_",
        "sample_of_row_",
        "copy_radius_",
        "reach_",
        "n_candidates_",
        "n_duplicates_",
    )

    n_neighbors: int
    n_candidates: int | str

    def _least_candidates(self, n_samples: int) -> int:
        """Return how many neighbours ``_learn`` must see."""
        return 1

    def _learn(self, own: Candidates) -> None:
        """Keep what the method needs to know of each training sample."""
        raise NotImplementedError

    def _secondary(self, found: Candidates) -> Array:
        """Return the secondary distance to each candidate."""
        raise NotImplementedError

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn the neighbourhoods of the rows of ``X`` (N, m), or of their (N, N) distances."""
        self._fit(X)
        return self

    def fit_transform(self, X: MatrixLike, y: Any = None) -> csr_matrix:
        """Fit, and return the training rows' own graph, from a single search."""
        return self._graph(self._fit(X).part(self.sample_of_row_))

    def transform(self, X: MatrixLike) -> csr_matrix:
        """Return an (n, N) CSR graph with ``n_neighbors + 1`` distances a row, nearest first.

        As in scikit-learn's ``KNeighborsTransformer``, a training row is its own first neighbour,
        at a stored zero. Copies of a training row count as one neighbour, and up to
        ``n_neighbors + 1`` of them get its link, which lengthens the row.
        """
        distances, indices = self._nearest(self._new_input(X), self.n_candidates_ + 1)
        return self._graph(Candidates(distances, indices, distances[:, 0] <= self.copy_radius_))

    def _fit(self, X: MatrixLike) -> Candidates:
        require_choice("metric", self.metric, METRICS)
        require_count("n_neighbors", self.n_neighbors)
        X = in_memory(self._fit_input(X))
        if self.metric == "precomputed":
            require_distance_table(X)
        samples = Samples.of(X, self.metric, self._wanted_candidates(X.shape[0]))
        n = len(samples)
        require_samples("n_neighbors", self.n_neighbors, n)
        self._keep_samples(samples.X, samples.rows, samples.distances)
        self.sample_of_row_, self.copy_radius_ = samples.rows.inverse, samples.copy_radius
        self.n_candidates_ = min(self._wanted_candidates(n), n - 1)
        distances = np.column_stack([np.zeros(n), samples.distances[:, : self.n_candidates_]])
        indices = np.column_stack([np.arange(n), samples.indices[:, : self.n_candidates_]])
        own = Candidates(distances, indices, np.ones(n, dtype=bool))
        self._learn(own)
        return own

    def _wanted_candidates(self, n_samples: int) -> int:
        if self.n_candidates == "auto":
            wanted = max(CANDIDATES, CANDIDATES_PER_NEIGHBOR * self.n_neighbors)
        else:
            name = 'n_candidates, unless "auto",'
            wanted = require_count(name, self.n_candidates, least=self.n_neighbors)
        return max(wanted, self._least_candidates(n_samples))

    def _graph(self, found: Candidates) -> csr_matrix:
        width = self.n_neighbors + 1

        def best(rows: slice) -> tuple[Array, Array]:
            """Take the nearest by the secondary distance; ties go to the nearer by the metric."""
            part = found.part(rows)
            values = self._secondary(part)
            values[part.known, 0] = 0.0
            order = np.argsort(values, axis=1, kind="stable")[:, :width]
            return np.take_along_axis(values, order, 1), np.take_along_axis(part.indices, order, 1)

        parts = thread_map(best, row_blocks(found.indices))
        values, samples = (np.concatenate(part, axis=None) for part in zip(*parts, strict=True))
        # Each sample's link goes to the first ``width`` training rows that stand for it.
        sizes = np.bincount(self.sample_of_row_)
        counts = np.minimum(sizes, width)[samples]
        shifts = (np.cumsum(sizes) - sizes)[samples] - (np.cumsum(counts) - counts)
        places = np.arange(counts.sum()) + np.repeat(shifts, counts)
        columns = np.argsort(self.sample_of_row_, kind="stable")[places]
        starts = np.r_[0, np.cumsum(counts)[width - 1 :: width]]
        # The matrix class narrows the indices to 32 bits, which scikit-learn's graph code needs.
        shape = (len(found.known), self._n_features_out)
        return csr_matrix((np.repeat(values, counts), columns, starts), shape=shape)

    @property
    def distinct_(self) -> Array:
        return np.unique(self.sample_of_row_, return_index=True)[1]

    @property
    def _n_features_out(self) -> int:
        return len(self.sample_of_row_)


class SizedGraph(SecondaryGraph):
    """A secondary distance that reads each sample's ``size`` nearest."""

    _saved = (*SecondaryGraph._saved, "size_")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        size: int | str = "auto",
        n_candidates: int | str = "auto",
        metric: str = "euclidean",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.size = size
        self.n_candidates = n_candidates
        self.metric = metric

    def _usual_size(self, n_samples: int) -> int:
        raise NotImplementedError

    def _least_candidates(self, n_samples: int) -> int:
        if self.size == "auto":
            return min(self._usual_size(n_samples), n_samples - 1)
        return require_count('size, unless "auto",', self.size)

    def _learn(self, own: Candidates) -> None:
        self.size_ = self._least_candidates(len(own.known))
        require_samples("size", self.size_, len(own.known))
