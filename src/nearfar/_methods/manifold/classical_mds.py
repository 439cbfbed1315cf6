"""Classical multidimensional scaling."""

import numpy as np
from scipy import linalg

from nearfar._compute.blocks import BLOCK_VALUES, centred_product, row_blocks, spans
from nearfar._compute.distinct import nearly_distinct_rows
from nearfar._compute.memory import memory_budget, require_memory
from nearfar._compute.metrics import pairwise_distances, require_distance_table, require_symmetric
from nearfar._compute.moments import column_moments
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.principal_axes import leading_signs, principal_axes
from nearfar._compute.progress import track
from nearfar._compute.threads import thread_imap, thread_map
from nearfar._compute.validation import dense, require_variation
from nearfar._core.errors import InputError, require_choice
from nearfar._core.seeds import generator, sample_indices
from nearfar._core.types import Array, InMemory, Matrix, MatrixLike, Seed
from nearfar._methods.manifold.embedding import METRICS, REACH_NEIGHBORS, Embedding, require_samples
from nearfar._methods.manifold.neighbor_graph import TABLES, evenly, subset
from nearfar._methods.manifold.scaling import classical_scaling

#: Eigenvalues under this share of the largest are rounding errors.
NOISE = 1e-12
#: All the eigenvalues cost O(N³), so the negative ones are those of at most this many samples.
SPECTRUM_SAMPLES = 2000
#: A negative mass from which the user is told that no flat map holds the distances.
NOTABLE_MASS = 0.01
AUTO_LANDMARKS = 2000
#: The usual spacing of the samples is judged from this many.
PILOT_SAMPLES = 500


class ClassicalMDS(Embedding):
    """Lay samples out so that their scalar products match those that the distances imply.

    From Torgerson (1952); new points by Gower's formula (1968). For Euclidean features the result
    is that of PCA, and so is the cost. Otherwise it takes O(N²·m) time and 8·N² bytes, or with L
    landmarks O(L·N·m) time and 8·L² bytes.

    Parameters
    ----------
    n_components : int
    metric : "euclidean", "cosine", "correlation", "manhattan", "precomputed" or "scalar_products"
        With the last two, ``fit`` takes an (N, N) table of distances or of scalar products, and
        ``transform`` an (n, N) table from the new samples to the training samples.
    n_landmarks : int, None or "auto"
        None is exact. "auto" is exact while that fits the memory budget (``NEARFAR_MEMORY``).
        Euclidean features need no landmarks, and use none.
    random_state : draws the landmarks.

    Attributes
    ----------
    embedding_ : array (N, n_components)
    eigenvalues_ : array (n_components,)
        An axis whose eigenvalue is not positive has coordinates of zero.
    negative_eigenvalues_ : array, the most negative first
        Distances that no Euclidean space holds give these. Of at most 2,000 samples.
    negative_mass_ : float
        Their share of the sum of the sizes of all eigenvalues.
    landmarks_ : array of row numbers, or None if the map is exact
    n_duplicates_ : int
    notes_ : list of sentences on what was done

    Examples
    --------
    >>> table = [[0, 1, 4], [1, 0, 3], [4, 3, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(table).ravel().round(2)
    array([-1.67, -0.67,  2.33])
    """

    _saved = (
        *Embedding._saved,
        "eigenvalues_",
        "negative_eigenvalues_",
        "negative_mass_",
        "landmarks_",
        "references_",
        "centre_",
        "projection_",
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: str = "euclidean",
        n_landmarks: int | str | None = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def transform(self, X: MatrixLike) -> Array:
        """Place each row on the map, whatever other rows come with it; (n, n_components)."""
        X = self._new_input(X)
        if self.metric == "precomputed":
            require_distance_table(X, square=False)
        if self.metric in TABLES:
            return self._project(X, self.distinct_[self.references_])
        if self.metric == "euclidean":
            return centred_product(X, self.centre_, self.projection_)
        return self._project(X, self.samples_[self.references_])

    def _remoteness(self, X: Matrix) -> tuple[Array, float]:
        """Scalar products do not give a new point's distances, so it is then judged on the map."""
        if self.metric != "scalar_products":
            return super()._remoteness(X)
        placed = self._project(X, self.distinct_[self.references_])
        return kneighbors(self.embedding_, 1, queries=placed)[0], self.reach_

    def _check_options(self) -> None:
        require_choice("metric", self.metric, (*METRICS, "scalar_products"))
        super()._check_options()

    def _fit(self, X: InMemory) -> None:
        if self.metric == "scalar_products":
            _require_scalar_products(X)
        rows = nearly_distinct_rows(X)
        require_variation(len(rows.first) - 1)
        X = subset(X, rows.first, self.metric) if rows.n_copies else X
        count = n = X.shape[0]
        require_samples("n_components", self.n_components, n)
        if self.metric != "euclidean":
            budget = memory_budget()
            fitting = n if 8 * n * n <= budget else min(AUTO_LANDMARKS, int(np.sqrt(budget / 8)))
            count = min(n, fitting if self.n_landmarks == "auto" else int(self.n_landmarks or n))
            job = f"Classical MDS on a table of {count:,} samples"
            remedy = 'Use landmarks (n_landmarks="auto"), or fewer of them'
            require_memory(8 * count**2, job, remedy)
        self.references_ = sample_indices(n, count, generator(self.random_state))
        self.landmarks_ = None if count == n else rows.first[self.references_]
        coordinates = self._fit_features(X) if self.metric == "euclidean" else self._fit_table(X)
        signs = leading_signs(coordinates.T)
        coordinates *= signs
        self.projection_ *= signs
        on_map = self.metric == "scalar_products"
        space, metric = (coordinates, "euclidean") if on_map else (X, self.metric)
        pilot, k = space[evenly(n, PILOT_SAMPLES)], min(REACH_NEIGHBORS + 1, n)
        spacing = kneighbors(space, k, queries=pilot, metric=metric)[0][:, 1:]
        self._keep(X, rows, coordinates, spacing)
        if self.landmarks_ is not None:
            used = f"{len(self.landmarks_):,} landmarks"
            self.notes_.append(f"The map is approximate: its axes come from {used} only.")
        if self.negative_mass_ >= NOTABLE_MASS:
            self.notes_.append(
                f"Negative eigenvalues carry {self.negative_mass_:.0%} of the total. No map, of "
                "any number of dimensions, holds these distances exactly."
            )

    def _fit_features(self, X: Matrix) -> Array:
        self.centre_ = column_moments(X).mean
        missing = max(0, self.n_components - X.shape[1])
        spread, axes = principal_axes(X, self.centre_, self.n_components - missing)
        self.eigenvalues_ = np.pad(spread**2, (0, missing))
        real = spread > NOISE * spread[0]
        self.projection_ = np.pad(axes.T * real, ((0, 0), (0, missing)))
        self.negative_eigenvalues_, self.negative_mass_ = np.zeros(0), 0.0
        return centred_product(X, self.centre_, self.projection_)

    def _fit_table(self, X: Matrix) -> Array:
        references = self.references_ if self.metric in TABLES else X[self.references_]
        table = np.empty((len(self.references_),) * 2)

        def fill(rows: slice) -> None:
            table[rows] = self._products(X[self.references_[rows]], references)

        blocks = row_blocks(table)
        list(track(thread_imap(fill, blocks), "Distances", len(blocks)))
        self.centre_ = table.mean(axis=0)
        table -= self.centre_
        table -= table.mean(axis=1, keepdims=True)

        def product(vectors: Array) -> Array:
            return np.concatenate(thread_map(lambda rows: table[rows] @ vectors, blocks))

        weight, k = X.shape[0] / len(table), self.n_components
        fit = classical_scaling(product, np.full(len(table), weight), count=k, used=k, noise=NOISE)
        self.eigenvalues_, self.projection_ = fit.eigenvalues, fit.projection
        kept = evenly(len(table), SPECTRUM_SAMPLES)
        part = table[np.ix_(kept, kept)]
        part -= part.mean(axis=0)
        part -= part.mean(axis=1, keepdims=True)
        values = linalg.eigvalsh(part) * (X.shape[0] / len(kept))
        self.negative_eigenvalues_ = values[values < -NOISE * np.abs(values).max()]
        self.negative_mass_ = float(np.abs(self.negative_eigenvalues_).sum() / np.abs(values).sum())
        return self._project(X, references) if weight > 1 else table @ self.projection_

    def _products(self, X: Matrix, references: Matrix) -> Array:
        """Return scalar products with the references, up to what centring removes."""
        if self.metric == "scalar_products":
            return dense(X[:, references])
        if self.metric == "precomputed":
            return -0.5 * dense(X[:, references]) ** 2
        return -0.5 * pairwise_distances(X, references, self.metric) ** 2

    def _project(self, X: Matrix, references: Matrix) -> Array:
        def place(rows: slice) -> Array:
            return (self._products(X[rows], references) - self.centre_) @ self.projection_

        step = max(1, BLOCK_VALUES // len(self.references_))
        return np.concatenate(thread_map(place, spans(X.shape[0], step)))


def _require_scalar_products(X: InMemory) -> None:
    if X.shape[0] != X.shape[1]:
        raise InputError(
            f"Scalar products must be a square table; this one is {X.shape[0]:,} × "
            f"{X.shape[1]:,}. If the columns are features, choose another metric."
        )
    require_symmetric(X, "scalar products")
    if np.diagonal(X).mean(dtype=np.float64) < X.mean(dtype=np.float64):
        raise InputError(
            "The diagonal is smaller than the other entries, so these are not scalar products or "
            'similarities. If they are distances, use metric="precomputed".'
        )
