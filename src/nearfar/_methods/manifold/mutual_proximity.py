"""Mutual proximity."""

import numpy as np

from nearfar._compute.kernels.ranks import count_below
from nearfar._core.types import Array
from nearfar._methods.manifold.secondary import Candidates, SecondaryGraph

#: Distances that agree this far are equal, so that float32's rounding does not change a rank.
TIE = 1e-6


class MutualProximity(SecondaryGraph):
    """Link the pairs that are near as seen from both ends, which hubs are not.

    The distance is 1 - (1 - r/N)(1 - r'/N), where y is the r-th nearest of x and x is the r'-th
    nearest of y: mutual proximity (Schnitzer et al. 2012) with the two ends taken as independent.
    It assumes no distribution of distances, and costs a neighbour search.

    Parameters
    ----------
    n_neighbors : int
        Links from each row, beside the one to itself.
    n_candidates : int or "auto"
        Only this many nearest samples are re-ranked. Ranks up to it are exact, and later ones are
        extrapolated. "auto" is 100, or three for each neighbour if that is more.
    metric : "euclidean", "cosine", "correlation", "manhattan" or "precomputed"

    Attributes
    ----------
    n_candidates_, n_duplicates_ : int

    Examples
    --------
    >>> graph = MutualProximity(1).fit_transform([[0], [1], [3], [9]])
    >>> graph[2].indices.tolist(), graph[2].data.tolist()
    ([2, 1], [0.0, 0.625])
    """

    _saved = (*SecondaryGraph._saved, "radii_", "growth_")

    def __init__(
        self, n_neighbors: int = 5, *, n_candidates: int | str = "auto", metric: str = "euclidean"
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_candidates = n_candidates
        self.metric = metric

    def _learn(self, own: Candidates) -> None:
        # Each sample's count of neighbours goes as radius^growth over the outer half of its list.
        self.radii_ = own.to_others()
        count, half = self.n_candidates_, max(1, self.n_candidates_ // 2)
        widening = np.log(self.radii_[:, -1] / self.radii_[:, half - 1])
        self.growth_ = np.log(count / half) / np.maximum(widening, TIE)

    def _secondary(self, found: Candidates) -> Array:
        n, distances = len(self.radii_), found.distances * (1 - TIE)
        own_row = np.repeat(np.arange(len(distances))[:, None], distances.shape[1], axis=1)
        forward = 1 + count_below(distances, own_row, found.to_others())
        beyond = np.maximum(distances / self.radii_[found.indices, -1], 1.0)
        with np.errstate(over="ignore"):
            extrapolation = beyond ** self.growth_[found.indices]
            backward = 1 + count_below(distances, found.indices, self.radii_) * extrapolation
        return 1 - (1 - forward / n) * (1 - np.minimum(backward, n) / n)
