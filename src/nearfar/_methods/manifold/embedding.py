"""What the methods that keep their training samples, and place new ones among them, share."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearfar._compute.blocks import map_rows
from nearfar._compute.distinct import Distinct
from nearfar._compute.metrics import require_distance_table, require_symmetric
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.stored import in_memory
from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples, require_count
from nearfar._core.types import Array, InMemory, Matrix, MatrixLike, is_sparse
from nearfar._methods.manifold.neighbor_graph import TABLES, Samples, members_of, piece_labels
from nearfar._methods.reducer import Reducer

#: The metrics of a neighbour graph.
METRICS = ("euclidean", "cosine", "correlation", "manhattan", "precomputed")
#: A new point is off the data beyond this quantile of the distances from a training sample to its
#: nearest, plus as much again as the quantile exceeds the median.
REACH_QUANTILE = 0.99
#: Replicates shrink those distances, so the reach is at least that quantile for this neighbour.
REACH_NEIGHBORS = 5
#: A sample is outlying when its nearest neighbour is this many times as far as the last one is for
#: nine samples in ten. One at 15 times that took modified LLE's error on a roll from 0.001 to 0.2.
OUTLYING = 5.0


class NeighborModel(Reducer):
    """A method that judges a new point by its nearest training samples."""

    metric: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric in TABLES
        tags.input_tags.sparse = self.metric not in TABLES
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _keep_samples(self, X: InMemory, rows: Distinct, distances: Array) -> None:
        """Store the distinct rows ``X``, and their reach; ``distances`` are to their neighbours."""
        self.samples_: Any = None if self.metric in TABLES else X.copy()
        self.n_duplicates_ = rows.n_copies
        median, high = np.quantile(distances[:, 0], [0.5, REACH_QUANTILE])
        past_replicates = np.quantile(distances[:, :REACH_NEIGHBORS][:, -1], REACH_QUANTILE)
        self.reach_ = float(max(2 * high - median, past_replicates))

    def _remoteness(self, X: Matrix) -> tuple[Array, float]:
        return self._nearest(X, 1)[0], self.reach_

    def _nearest(self, X: Matrix, count: int) -> tuple[Array, Array]:
        """Return the distances to, and positions in ``distinct_`` of, the nearest samples."""
        if self.metric != "precomputed":
            return kneighbors(self.samples_, count, queries=X, metric=self.metric)
        require_distance_table(X, square=False)
        rows = self.distinct_
        indices = map_rows(lambda D: D[:, rows].clip(0).argsort(kind="stable")[:, :count].copy(), X)
        return dense(X[np.arange(len(indices))[:, None], rows[indices]]).clip(0), indices


class Embedding(NeighborModel):
    """A subclass gives ``_fit``, which calls ``_keep``, and ``transform``."""

    _saved: ClassVar[tuple[str, ...]] = (
        "embedding_",
        "n_duplicates_",
        "notes_",
        "distinct_",
        "samples_",
        "reach_",
    )
    n_components: int

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Map the samples of ``X``, of shape (N, m), or (N, N) for a table between samples."""
        require_count("n_components", self.n_components)
        self._check_options()
        X = in_memory(self._fit_input(X))
        if self.metric in TABLES and is_sparse(X):
            raise InputError("A table between samples cannot be sparse. Give every pair's value.")
        if self.metric == "precomputed":
            require_distance_table(X)
            require_symmetric(X, "distances")
        self.notes_: list[str] = []
        with serial_blas():
            self._fit(X)
        return self

    def fit_transform(self, X: MatrixLike, y: Any = None) -> Array:
        """Map the samples, and return their (N, n_components) coordinates."""
        return self.fit(X).embedding_.copy()

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _check_options(self) -> None:
        """Check the number of landmarks, where there are any. A subclass adds its own options."""
        if getattr(self, "n_landmarks", None) not in (None, "auto"):
            name = 'n_landmarks, if not None or "auto",'
            require_count(name, self.n_landmarks, least=self.n_components + 1)

    def _fit(self, X: InMemory) -> None:
        raise NotImplementedError

    def _keep(self, X: InMemory, rows: Distinct, coordinates: Array, distances: Array) -> None:
        """Store the distinct rows ``X`` and their map; ``distances`` are to their neighbours."""
        self._keep_samples(X, rows, distances)
        self.embedding_, self.distinct_ = coordinates[rows.inverse], rows.first
        if rows.n_copies:
            copies = counted(rows.n_copies, "sample is a copy", "samples are copies")
            self.notes_.insert(0, f"{copies} of others. Copies count once, and share coordinates.")
        filled = np.count_nonzero(coordinates.any(axis=0))
        if filled < self.n_components:
            self.notes_.append(
                f"The data fill only {filled} of the {self.n_components} dimensions asked for. "
                "The other coordinates are zero."
            )


class GraphEmbedding(Embedding):
    """A map of each connected piece of a neighbour graph. A subclass gives ``_place``."""

    _saved = (
        *Embedding._saved,
        "n_neighbors_",
        "n_connected_components_",
        "component_labels_",
        "copy_radius_",
    )
    n_neighbors: int | str
    n_neighbors_: int

    def transform(self, X: MatrixLike) -> Array:
        """Place each row on the map, whatever other rows come with it; (n, n_components).

        A copy of a training sample gets that sample's coordinates. Any other row goes to the piece
        of its nearest sample, however far off that is: see ``off_data``.
        """
        distances, indices = self._nearest(self._new_input(X), self.n_neighbors_)
        coordinates = self.embedding_[self.distinct_[indices[:, 0]]]
        new = distances[:, 0] > self.copy_radius_
        if new.any():
            labels = self.component_labels_[self.distinct_[indices[new]]]
            with serial_blas():
                coordinates[new] = self._place(distances[new], indices[new], labels)
        return coordinates

    def _place(self, distances: Array, indices: Array, labels: Array) -> Array:
        """Return coordinates, from each point's neighbours and the pieces that they are in."""
        raise NotImplementedError

    def _samples(self, X: InMemory, most_neighbors: int) -> Samples:
        """Find the distinct samples, with the neighbours asked for or enough to choose from."""
        if self.n_neighbors != "auto":
            most_neighbors = require_count('n_neighbors, if not "auto",', self.n_neighbors)
        samples = Samples.of(X, self.metric, most_neighbors)
        if self.n_neighbors != "auto":
            require_samples("n_neighbors", most_neighbors, len(samples), ', or "auto"')
        require_samples("n_components", self.n_components, len(samples))
        self.copy_radius_ = samples.copy_radius
        usual = np.quantile(samples.distances[:, -1], 0.9)
        far = samples.rows.first[samples.distances[:, 0] > OUTLYING * usual]
        if len(far):
            self._warn(
                f"{counted(len(far), 'sample lies', 'samples lie')} far from all others (row index "
                f"{examples(far)}). One such sample can distort the whole map: compare it with a "
                "map made without."
            )
        return samples

    def _pieces(self, samples: Samples) -> list[Array]:
        """Return the members of each piece, largest first, and report if there are several."""
        labels = piece_labels(samples.indices[:, : self.n_neighbors_])
        pieces = members_of(labels)
        self.component_labels_ = labels[samples.rows.inverse]
        self.n_connected_components_ = len(pieces)
        if len(pieces) > 1:
            self._warn(
                f"With {counted(self.n_neighbors_, 'neighbour')} the samples fall into "
                f"{len(pieces):,} separate groups (connected components); the largest has "
                f"{len(pieces[0]):,} of the {len(samples):,}. Each is mapped alone, so distances "
                "between groups on the map mean nothing. More neighbours may join them."
            )
        return pieces

    def _warn(self, note: str) -> None:
        self.notes_.append(note)
        warnings.warn(note, UserWarning, stacklevel=5)


def require_samples(option: str, value: int, n_distinct: int, alternative: str = "") -> None:
    if value >= n_distinct:
        fewer = "dimensions" if option == "n_components" else "neighbours"
        raise InputError(
            f"{option}={value} needs at least {value + 1:,} samples that differ, and the data has "
            f"{n_distinct:,}. Ask for fewer {fewer}: at most {n_distinct - 1:,}{alternative}."
        )
