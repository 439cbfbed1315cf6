"""What the methods that map their training samples, and then place new ones, have in common."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from nearfar._compute.blocks import map_rows
from nearfar._compute.distinct import Distinct
from nearfar._compute.metrics import require_distance_table, require_symmetric
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples, require_count
from nearfar._core.types import Array, Matrix, MatrixLike, is_sparse
from nearfar._methods.estimator import Estimator
from nearfar._methods.manifold.pieces import members_of, piece_labels
from nearfar._methods.manifold.samples import Samples, reach_of

TABLES = ("precomputed", "scalar_products")
#: A sample is outlying when its nearest neighbour is this many times as far as the last one is for
#: nine samples in ten. One at 15 times that took modified LLE's error on a roll from 0.001 to 0.2.
OUTLYING = 5.0


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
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
    metric: str
    samples_: Matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric in TABLES
        tags.input_tags.sparse = self.metric not in TABLES
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Map the samples of ``X``, of shape (N, m), or (N, N) for a table between samples."""
        require_count("n_components", self.n_components)
        self._check_options()
        X = self._fit_input(X)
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

    def off_data(self, X: MatrixLike) -> Array:
        """Flag the rows that are much farther from every training sample than is usual."""
        return self._nearest(self._new_input(X), 1)[0][:, 0] > self.reach_

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _check_options(self) -> None:
        raise NotImplementedError

    def _fit(self, X: Matrix) -> None:
        raise NotImplementedError

    def _keep(self, X: Matrix, rows: Distinct, coordinates: Array, distances: Array) -> None:
        """Store the distinct rows ``X`` and their map; ``distances`` are to their neighbours."""
        self.embedding_ = coordinates[rows.inverse]
        self.distinct_, self.n_duplicates_ = rows.first, rows.n_copies
        self.samples_ = None if self.metric in TABLES else X.copy()
        self.reach_ = reach_of(distances)
        if rows.n_copies:
            copies = counted(rows.n_copies, "sample is a copy", "samples are copies")
            self.notes_.insert(0, f"{copies} of others. Copies count once, and share coordinates.")
        filled = np.count_nonzero(coordinates.any(axis=0))
        if filled < self.n_components:
            self.notes_.append(
                f"The data fill only {filled} of the {self.n_components} dimensions asked for. "
                "The other coordinates are zero."
            )

    def _require_enough(self, n_distinct: int) -> None:
        if self.n_components >= n_distinct:
            raise InputError(
                f"n_components={self.n_components} needs at least {self.n_components + 1:,} "
                f"samples that differ, and the data has {n_distinct:,}. Ask for fewer dimensions."
            )

    def _nearest(self, X: Matrix, count: int) -> tuple[Array, Array]:
        """Return the distances to, and positions in ``distinct_`` of, the nearest samples."""
        if self.metric != "precomputed":
            return kneighbors(self.samples_, count, queries=X, metric=self.metric)
        require_distance_table(X, square=False)
        indices = map_rows(
            lambda D: D[:, self.distinct_].argsort(kind="stable")[:, :count].copy(), X
        )
        return np.maximum(dense(np.take_along_axis(X, self.distinct_[indices], axis=1)), 0), indices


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

    def _samples(self, X: Matrix, most_neighbors: int) -> Samples:
        """Find the distinct samples, with the neighbours asked for or enough to choose from."""
        if self.n_neighbors != "auto":
            most_neighbors = require_count('n_neighbors, if not "auto",', self.n_neighbors)
        samples = Samples.of(X, self.metric, most_neighbors)
        if self.n_neighbors != "auto" and most_neighbors >= len(samples):
            raise InputError(
                f"n_neighbors={most_neighbors} needs at least {most_neighbors + 1:,} samples that "
                f'differ, and the data has {len(samples):,}. Ask for fewer neighbours, or "auto".'
            )
        self._require_enough(len(samples))
        self.copy_radius_ = samples.copy_radius
        self._note_outliers(samples)
        return samples

    def _note_outliers(self, samples: Samples) -> None:
        usual = np.quantile(samples.distances[:, -1], 0.9)
        far = samples.rows.first[samples.distances[:, 0] > OUTLYING * usual]
        if len(far):
            self._warn(
                f"{counted(len(far), 'sample lies', 'samples lie')} far from all others (row index "
                f"{examples(far)}). One such sample can distort the whole map: compare it with a "
                "map made without."
            )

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
