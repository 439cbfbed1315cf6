"""Shared-neighbour distance."""

import math

import numpy as np

from nearfar._compute.kernels.ranks import count_shared
from nearfar._core.types import Array
from nearfar._methods.manifold.secondary import Candidates, SizedGraph


class SharedNeighbors(SizedGraph):
    """Link each row to the samples whose neighbourhoods overlap most with its own.

    The distance is 1 - |N(x) ∩ N(y)|/s, where N(x) holds the s samples nearest to x, itself
    included (Houle et al. 2010). It rests on ranks alone, which outlast the contrast between
    distances. It costs a neighbour search, and O(s·n_candidates) for each row.

    Parameters
    ----------
    n_neighbors : int
        Links from each row, beside the one to itself.
    size : int or "auto"
        s. It does best near the size of a class or cluster. "auto" is √N, and at least twice
        ``n_neighbors``.
    n_candidates : int or "auto"
        Only this many nearest samples, and at least s, are re-ranked. "auto" is 100, or three for
        each neighbour if that is more.
    metric : "euclidean", "cosine", "correlation", "manhattan" or "precomputed"

    Attributes
    ----------
    neighborhoods_ : array (distinct samples, size_)
    size_, n_candidates_, n_duplicates_ : int

    Examples
    --------
    >>> graph = SharedNeighbors(1, size=2).fit_transform([[0], [1], [3], [9]])
    >>> graph[2].indices.tolist(), graph[2].data.tolist()
    ([2, 1], [0.0, 0.5])
    """

    _saved = (*SizedGraph._saved, "neighborhoods_")

    def _usual_size(self, n_samples: int) -> int:
        return max(math.isqrt(n_samples), 2 * self.n_neighbors)

    def _learn(self, own: Candidates) -> None:
        super()._learn(own)
        self.neighborhoods_ = own.indices[:, : self.size_].astype(np.int32)

    def _secondary(self, found: Candidates) -> Array:
        own = np.ascontiguousarray(found.indices[:, : self.size_])
        return 1 - count_shared(own, found.indices, self.neighborhoods_) / self.size_
