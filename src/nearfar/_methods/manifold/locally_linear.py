"""Locally linear embedding, standard and modified."""

from numbers import Real

import numpy as np
from scipy.sparse import csgraph

from nearfar._compute.memory import require_memory
from nearfar._compute.metrics import Metric, Points
from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError, counted, require_choice
from nearfar._core.types import Array, InMemory
from nearfar._methods.manifold import local_weights
from nearfar._methods.manifold.embedding import GraphEmbedding
from nearfar._methods.manifold.graph_maps import (
    CANDIDATES,
    choose_graph,
    graph_losses,
    least_of,
    rough_maps,
)
from nearfar._methods.manifold.neighbor_graph import (
    Samples,
    directed_graph,
    members_of,
    on_one_map,
    piece_labels,
    subgraphs,
)

METRICS = ("euclidean", "cosine", "correlation")
#: Up to this many samples "auto" fits every candidate, which takes seconds. A sound graph is not
#: enough for LLE: on noisy Swiss rolls the best one for Isomap often had too few neighbours.
MOST_SAMPLES_TO_TRY = 5000
#: Beyond it, at most this many neighbours are given up. With under 8, LLE folded most rolls.
LEEWAY = 4


class LocallyLinearEmbedding(GraphEmbedding):
    """Lay samples out so that each is the same weighted mean of its neighbours as in the data.

    From Roweis and Saul (2000); the modified form is Zhang and Wang's (2006). After the search for
    neighbours, the cost is that of a sparse factorisation: about O(N^1.5) time for a sheet, and up
    to O(N³) for data of many dimensions. One that would not fit in memory is refused beforehand.

    Parameters
    ----------
    n_components : int
    n_neighbors : int or "auto"
        "auto" tries 5 to 20, and keeps the map that agrees best with the paths through the data.
        Beyond 5,000 samples it judges the graphs alone, as ``Isomap`` does.
    method : "standard" or "modified"
        "modified" uses several sets of weights for each sample, and distorts a sheet far less.
    reg : float
        The ridge on the weights, as a share of a neighbourhood's total squared distance.
    metric : "euclidean", "cosine" or "correlation"

    Attributes
    ----------
    embedding_ : array (N, n_components)
        Over the distinct samples of the largest component, columns have mean 0 and length 1.
    reconstruction_error_ : float
        The cost of that component's map: the sum of the eigenvalues used.
    n_neighbors_, n_duplicates_, n_connected_components_ : int
    component_labels_ : array (N,), with 0 for the largest component
    notes_ : list of sentences on what was done

    Examples
    --------
    >>> angle = np.linspace(0, 5, 100)
    >>> arc = np.column_stack([np.cos(angle), np.sin(angle)])
    >>> line = LocallyLinearEmbedding(1, n_neighbors=4).fit_transform(arc)
    >>> bool(abs(np.corrcoef(line[:, 0], angle)[0, 1]) > 0.99)
    True
    """

    _saved = (*GraphEmbedding._saved, "reconstruction_error_")

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | str = "auto",
        method: str = "standard",
        reg: float = 1e-3,
        metric: str = "euclidean",
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.method = method
        self.reg = reg
        self.metric = metric

    def _check_options(self) -> None:
        require_choice("method", self.method, ("standard", "modified"))
        require_choice("metric", self.metric, METRICS)
        if not isinstance(self.reg, Real) or not 1e-12 <= self.reg < np.inf:
            raise InputError(f"reg must be at least 1e-12, and is usually 0.001; got {self.reg!r}.")

    def _fit(self, X: InMemory) -> None:
        # A neighbourhood needs more samples than dimensions, so the candidates move up with them.
        candidates = [k + max(0, self.n_components - 2) for k in CANDIDATES]
        samples = self._samples(X, max(candidates))
        self.n_neighbors_ = samples.indices.shape[1]
        if self.n_neighbors == "auto":
            self.n_neighbors_ = self._choose(samples, candidates)
            chosen = counted(self.n_neighbors_, "neighbour")
            self.notes_.append(f"Chose {chosen}, which best kept the paths through the data.")
        coordinates, self.reconstruction_error_ = self._map(samples, self.n_neighbors_)
        self._pieces(samples)
        if extra := self._closed_groups(samples.indices[:, : self.n_neighbors_]):
            self._warn(
                "Some groups of samples have neighbours only among themselves, so up to "
                f"{counted(extra, 'axis', 'axes')} of the map will do no more than tell these "
                "groups apart. Use more neighbours, or modified LLE."
            )
        self._keep(samples.X, samples.rows, coordinates, samples.distances)

    def _choose(self, samples: Samples, candidates: list[int]) -> int:
        """Take the map that is nearest to a linear image of Isomap's, or else the best graph."""
        candidates = list(dict.fromkeys(min(k, samples.indices.shape[1]) for k in candidates))
        sound = [k for k in candidates if not self._closed_groups(samples.indices[:, :k])]
        sound = sound or [max(candidates)]
        if len(samples) > MOST_SAMPLES_TO_TRY:
            sound = [k for k in sound if k >= candidates[0] - LEEWAY] or sound
            return least_of(graph_losses(samples, sound, self.n_components))
        d = self.n_components
        pieces, guides = rough_maps(samples, *choose_graph(samples, d), d)

        def unexplained(k: int) -> float:
            """Return the share of the guides' variance that no linear image of the map gives."""
            coordinates, shares = self._map(samples, k)[0], []
            for members, guide in zip(pieces, guides, strict=False):
                Y, own = guide.coordinates[:, :d], coordinates[members]
                own = own - own.mean(axis=0)
                shares.append(np.sum((Y - own @ np.linalg.lstsq(own, Y)[0]) ** 2) / np.sum(Y**2))
            return float(np.average(shares, weights=list(map(len, pieces[: len(guides)]))))

        return least_of(dict(zip(sound, thread_map(unexplained, sound), strict=True)))

    def _map(self, samples: Samples, k: int) -> tuple[Array, float]:
        """Return the coordinates, and the cost of the largest piece."""
        job, d = f"LLE of {len(samples):,} samples with {k:,} neighbours", self.n_components
        require_memory(12 * len(samples) * min(k * k, len(samples)), job, "Use fewer neighbours")
        points = Points.pair(samples.X, samples.X, Metric.named(self.metric))[0]
        distances, indices = samples.distances[:, :k], samples.indices[:, :k]
        if self.method == "standard":
            cost = local_weights.standard_cost(points, distances, indices, self.reg)
        elif k > d:
            cost = local_weights.modified_cost(points, distances, indices, self.reg, d)
        else:
            raise InputError(
                f"Modified LLE needs more neighbours than dimensions, and has {k} for {d}. "
                "Ask for more neighbours, or for fewer dimensions."
            )
        pieces = members_of(piece_labels(indices))
        solved = [local_weights.lowest_eigenpairs(M, d) for M in subgraphs(cost, pieces)]
        # Unit vectors spread a small piece widest; this gives all sheets about the same density.
        maps = [Y * leading_signs(Y.T) * (len(Y) / len(pieces[0])) for _, Y in solved]
        return on_one_map(maps, pieces)[0], float(solved[0][0].sum())

    def _closed_groups(self, indices: Array) -> int:
        """Count the groups, beyond one in each piece, whose neighbours all lie among themselves.

        With one set of weights for each sample, each such group can be moved at no cost.
        """
        if self.method != "standard":
            return 0
        graph = directed_graph(np.ones(indices.shape), indices)
        count, groups = csgraph.connected_components(graph, connection="strong")
        leaking = np.unique(groups[(groups[indices] != groups[:, None]).any(axis=1)])
        return count - len(leaking) - csgraph.connected_components(graph, directed=False)[0]

    def _place(self, distances: Array, indices: Array, labels: Array) -> Array:
        points = Points.pair(self.samples_, self.samples_, Metric.named(self.metric))[0]
        known = self.embedding_[self.distinct_]

        def place(rows: slice) -> Array:
            grams = local_weights.local_grams(points, distances[rows], indices[rows])
            same_piece = labels[rows] == labels[rows, :1]
            weights = local_weights.barycentric_weights(grams, self.reg, same_piece)
            return np.einsum("ij,ijk->ik", weights, known[indices[rows]])

        return np.concatenate(thread_map(place, local_weights.blocks_of(indices)))
