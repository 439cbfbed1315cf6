"""Local scaling."""

import numpy as np

from nearfar._core.types import Array
from nearfar._methods.manifold.secondary import Candidates, SizedGraph

#: The usual choice in studies of hubness (Schnitzer et al. 2012).
USUAL_SIZE = 10


class LocalScaling(SizedGraph):
    """Measure each distance against how far the neighbours of its two ends lie.

    The distance is d(x, y)/√(σ(x)·σ(y)), with σ the mean distance to the ``size`` nearest samples:
    Zelnik-Manor and Perona's (2004) local scaling, in the steadier form known as NICDM. A hub is
    near to everything, so its σ is small and its distances grow. It costs a neighbour search.

    Parameters
    ----------
    n_neighbors : int
        Links from each row, beside the one to itself.
    size : int or "auto"
        "auto" is 10, or all other samples if they are fewer.
    n_candidates : int or "auto"
        Only this many nearest samples, and at least ``size``, are re-ranked. "auto" is 100, or
        three for each neighbour if that is more.
    metric : "euclidean", "cosine", "correlation", "manhattan" or "precomputed"

    Attributes
    ----------
    scales_ : array (distinct samples,)
    size_, n_candidates_, n_duplicates_ : int

    Examples
    --------
    >>> graph = LocalScaling(1, size=1).fit_transform([[0], [1], [5], [20]])
    >>> graph[2].indices.tolist(), graph[2].data.round(2).tolist()
    ([2, 3], [0.0, 1.94])
    """

    _saved = (*SizedGraph._saved, "scales_")

    def _usual_size(self, n_samples: int) -> int:
        return USUAL_SIZE

    def _learn(self, own: Candidates) -> None:
        super()._learn(own)
        self.scales_ = own.to_others()[:, : self.size_].mean(axis=1)

    def _secondary(self, found: Candidates) -> Array:
        scales = found.to_others()[:, : self.size_].mean(axis=1)
        return found.distances / np.sqrt(scales[:, None] * self.scales_[found.indices])
