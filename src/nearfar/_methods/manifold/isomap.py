"""Isomap, exact and with landmarks."""

import numpy as np

from nearfar._compute.blocks import BLOCK_VALUES, spans
from nearfar._compute.distinct import distinct_rows
from nearfar._compute.kernels.paths import LANES
from nearfar._compute.memory import memory_budget, require_memory
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, require_choice
from nearfar._core.seeds import generator
from nearfar._core.types import Array, InMemory, Seed
from nearfar._methods.manifold.embedding import METRICS, GraphEmbedding
from nearfar._methods.manifold.geodesics import Geodesics, exact_table_bytes
from nearfar._methods.manifold.graph_maps import CANDIDATES, choose_graph, graph_map, kmeans_rows
from nearfar._methods.manifold.neighbor_graph import (
    members_of,
    on_one_map,
    positions_within,
    subgraphs,
    undirected_graph,
)

#: Eigenvalues and residual variances are given for at least this many dimensions.
REPORTED_DIMENSIONS = 10
#: "auto" takes as many landmarks as fill this share of the memory budget, within these limits.
LANDMARK_SHARE = 0.15
FEWEST_LANDMARKS, MOST_LANDMARKS = 64, 1024
#: The usual edge must be this many units of the paths, so that rounding changes it by under 1%.
FEWEST_UNITS = 100


class Isomap(GraphEmbedding):
    """Lay samples out so that distances match the shortest paths through their neighbours.

    From Tenenbaum, de Silva and Langford (2000); landmarks from de Silva and Tenenbaum (2002).
    The exact method takes about O(N²·k) time and 2·N² bytes; with L landmarks it takes O(L·N·k)
    time and 4·L·N bytes. The fitted model holds the samples and their graph, and no table of paths.

    Parameters
    ----------
    n_components : int
    n_neighbors : int or "auto"
        "auto" chooses from 5 to 20 by residual variance, which avoids short circuits between folds.
    n_landmarks : int, None or "auto"
        None is exact. "auto" is exact while that fits the memory budget (``NEARFAR_MEMORY``).
    landmarks : "maxmin" or "kmeans"
        Spread evenly along the graph, or nearest to the centres of k-means.
    metric : "euclidean", "cosine", "correlation", "manhattan" or "precomputed"
    random_state : seeds the choice of landmarks.

    Attributes
    ----------
    embedding_ : array (N, n_components)
    eigenvalues_, residual_variance_ : arrays for dimensions 1 to max(10, n_components)
        Of the largest connected component. They level off at the dimension of the data.
    n_neighbors_, n_duplicates_, n_connected_components_ : int
    mutual_ : bool
        Whether "auto" joined only mutual neighbours, to cut a short circuit.
    landmarks_ : array of row numbers, or None if the map is exact
    component_labels_ : array (N,), with 0 for the largest component
    notes_ : list of sentences on what was done

    Examples
    --------
    >>> angle = np.linspace(0, 5, 100)
    >>> arc = np.column_stack([np.cos(angle), np.sin(angle)])
    >>> round(float(np.ptp(Isomap(1, n_neighbors=2).fit_transform(arc))), 2)
    5.0
    """

    _saved = (
        *GraphEmbedding._saved,
        "eigenvalues_",
        "residual_variance_",
        "mutual_",
        "landmarks_",
        "graph_",
        "references_",
        "projection_",
        "offsets_",
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | str = "auto",
        n_landmarks: int | str | None = "auto",
        landmarks: str = "maxmin",
        metric: str = "euclidean",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.metric = metric
        self.random_state = random_state

    def _check_options(self) -> None:
        require_choice("metric", self.metric, METRICS)
        require_choice("landmarks", self.landmarks, ("maxmin", "kmeans"))
        if self.landmarks == "kmeans" and self.metric == "precomputed":
            raise InputError('k-means needs features, not distances. Use landmarks="maxmin".')
        super()._check_options()

    def _fit(self, X: InMemory) -> None:
        if self.n_landmarks != "auto":  # Refuse before the search for neighbours, which is slow.
            self._landmark_count(len(distinct_rows(X).first))
        samples, used = self._samples(X, max(CANDIDATES)), self.n_components
        k, self.mutual_ = samples.indices.shape[1], False
        if self.n_neighbors == "auto":
            k, self.mutual_ = choose_graph(samples, used)
            chosen = counted(k, "neighbour")
            self.notes_.append(f"Chose {chosen}, with which the paths best fitted a flat map.")
        if self.mutual_:
            self.notes_.append("Joined only mutual neighbours, since others made short circuits.")
        self.n_neighbors_ = k
        distances, indices = samples.distances[:, :k], samples.indices[:, :k]
        self.graph_ = undirected_graph(distances, indices, mutual=self.mutual_)
        pieces, rng = self._pieces(samples), generator(self.random_state)
        count, maps, references = self._landmark_count(len(pieces[0])), [], []
        for graph, members in zip(subgraphs(self.graph_, pieces), pieces, strict=True):
            paths = Geodesics(graph)
            if np.median(graph.data) < FEWEST_UNITS * paths.unit:
                farthest = members[np.minimum.reduceat(graph.data, graph.indptr[:-1]).argmax()]
                raise InputError(
                    "Some samples lie millions of times farther apart than the usual neighbours, "
                    "which would all fall on one spot of the map. The most isolated is row index "
                    f"{samples.rows.first[farthest]}. Remove such outliers, or codes for missing "
                    "values, or take logs."
                )
            if count is None or count >= len(members):
                landmarks = None
            elif self.landmarks == "kmeans":
                landmarks = paths.position[kmeans_rows(samples.X, members, count, rng)]
            else:
                landmarks = paths.farthest_nodes(count, paths.position[rng.integers(len(members))])
            maps.append(graph_map(paths, landmarks, max(used, REPORTED_DIMENSIONS), used))
            references.append(members[maps[-1].references])
        coordinates, shifts = on_one_map([piece.coordinates for piece in maps], pieces)
        self._keep(samples.X, samples.rows, coordinates, samples.distances)
        self.references_ = np.concatenate(references)
        self.projection_ = np.concatenate([piece.projection for piece in maps])
        self.offsets_ = np.array([piece.offset for piece in maps]) + shifts
        self.eigenvalues_, self.residual_variance_ = maps[0].eigenvalues, maps[0].residual_variances
        self.landmarks_ = None if count is None else self.distinct_[self.references_]
        if self.landmarks_ is not None:
            some = counted(len(self.landmarks_), "landmark")
            self.notes_.append(f"The map is approximate: paths were measured from {some} only.")

    def _landmark_count(self, n: int) -> int | None:
        """Return None for the exact method, and refuse what cannot fit."""
        count = self.n_landmarks
        if isinstance(count, str):
            fitting = int(LANDMARK_SHARE * memory_budget() / (4 * n)) // LANES * LANES
            least = max(FEWEST_LANDMARKS, 2 * self.n_components)
            exact = exact_table_bytes(n) <= memory_budget()
            count = None if exact else max(least, min(fitting, MOST_LANDMARKS))
        if count is None or count >= n:
            job = f"Exact Isomap of {n:,} samples"
            require_memory(exact_table_bytes(n), job, 'Use landmarks (n_landmarks="auto")')
            return None
        job = f"Isomap of {n:,} samples with {count:,} landmarks"
        # With many threads all the batches of paths are held at once, beside their table.
        require_memory(8 * count * (n + 2 * count), job, "Use fewer landmarks")
        return count

    def _place(self, distances: Array, indices: Array, labels: Array) -> Array:
        own = self.component_labels_[self.distinct_]
        pieces, references = members_of(own), members_of(own[self.references_])
        local = positions_within(pieces, len(own))
        # A neighbour in another piece is replaced by the nearest one, which adds no path.
        distances = np.where(labels == labels[:, :1], distances, distances[:, :1])
        indices = np.where(labels == labels[:, :1], indices, indices[:, :1])
        present, which = np.unique(labels[:, 0], return_inverse=True)
        graphs = subgraphs(self.graph_, [pieces[piece] for piece in present])
        coordinates = self.offsets_[labels[:, 0]]
        for piece, rows, graph in zip(present, members_of(which), graphs, strict=True):
            paths, chosen = Geodesics(graph), references[piece]
            nodes = paths.position[local[self.references_[chosen]]]
            seeds = paths.position[local[indices[rows]]]
            coordinates[rows] += _project(
                paths, nodes, self.projection_[chosen], seeds, distances[rows]
            )
        return coordinates


def _project(
    paths: Geodesics, references: Array, projection: Array, seeds: Array, distances: Array
) -> Array:
    """Return -d² @ projection / 2, where d runs from each point through its seeds to a reference.

    The paths are found from whichever side has fewer sources; both give the same whole numbers.
    """
    # The first step is kept apart, since a far point's does not fit the graph's whole numbers.
    first, gaps = distances[:, :1], distances - distances[:, :1]

    def from_units(rest: Array, rows: slice) -> Array:
        rest = dense(rest) * paths.unit
        # first² is left out: it is the same for all references, whose projections sum to zero.
        return -(rest * (first[rows] + rest / 2)) @ projection

    if len(seeds) <= len(references) or len(references) == len(paths):
        batches = paths.from_points(seeds, gaps)
        return np.concatenate([from_units(table[references].T, rows) for rows, table in batches])
    table = paths.from_nodes(references)
    blocks = spans(len(seeds), max(1, BLOCK_VALUES // (len(references) * seeds.shape[1])))
    placed = thread_map(lambda s: from_units(paths.to_points(table, seeds[s], gaps[s]), s), blocks)
    return np.concatenate(placed)
