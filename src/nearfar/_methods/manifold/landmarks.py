"""Maps of a graph, from all its nodes or from a few landmarks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearfar._compute.blocks import row_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._methods.manifold.geodesics import Geodesics
from nearfar._methods.manifold.samples import evenly
from nearfar._methods.manifold.scaling import classical_scaling, residual_variances

#: Path lengths are rounded to 1e-9 of the longest, so an axis with less than this share of the
#: first one's eigenvalue is rounding alone.
NOISE = 1e-8
#: Residual variance is measured on up to this many rows and columns of the table.
PROBE_ROWS, PROBE_COLUMNS = 2048, 128
SAMPLES_PER_CENTRE, KMEANS_ROUNDS = 20, 5


@dataclass(frozen=True)
class GraphMap:
    """A map of the nodes of a ``Geodesics``, in its numbering and its units.

    A point at the distances d from ``references`` lies at ``offset - d² @ projection / 2``.
    """

    references: Array
    projection: Array
    offset: Array
    coordinates: Array
    eigenvalues: Array
    residual_variances: Array

    def as_given(self, paths: Geodesics, used: int) -> "GraphMap":
        """Return to the given numbering and units, with each axis's largest entry positive."""
        coordinates = self.coordinates[paths.position, :used]
        signs = leading_signs(coordinates.T)
        return replace(
            self,
            references=paths.order[self.references],
            projection=self.projection[:, :used] * signs / paths.unit,
            offset=self.offset[:used] * signs * paths.unit,
            coordinates=coordinates * signs * paths.unit,
            eigenvalues=self.eigenvalues * paths.unit**2,
        )


def exact_map(paths: Geodesics, *, count: int, used: int) -> GraphMap:
    squares, nodes = paths.squared_table(), np.arange(len(paths))
    fit = classical_scaling(
        lambda vectors: -0.5 * squares(vectors),
        np.ones(len(paths)),
        count=count,
        used=used,
        noise=NOISE,
    )
    probes = _spread_out(paths, PROBE_COLUMNS)
    residuals = _residuals(paths, paths.from_nodes(probes), probes, fit.coordinates)
    return GraphMap(nodes, fit.projection, fit.offset, fit.coordinates, fit.eigenvalues, residuals)


def landmark_map(paths: Geodesics, landmarks: Array, *, count: int, used: int) -> GraphMap:
    """Scale the landmarks, and place the other nodes by their distances to them.

    Each landmark weighs as much as the nodes nearest to it, so that the axes and eigenvalues
    are those of the whole graph even where the landmarks are spread evenly and the nodes are not.
    """
    table = paths.from_nodes(landmarks)
    weights = np.maximum(np.bincount(table.argmin(axis=1), minlength=len(landmarks)), 1)
    products = -0.5 * dense(table[landmarks]) ** 2
    fit = classical_scaling(products.__matmul__, weights, count=count, used=used, noise=NOISE)
    placed = thread_map(lambda rows: dense(table[rows]) ** 2 @ fit.projection, row_blocks(table))
    coordinates = -0.5 * np.concatenate(placed)
    offset = -coordinates.mean(axis=0)
    coordinates += offset
    residuals = _residuals(paths, table, landmarks, coordinates)
    return GraphMap(landmarks, fit.projection, offset, coordinates, fit.eigenvalues, residuals)


def kmeans_rows(X: Matrix, rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the positions in ``rows`` nearest to the centres that k-means finds in a sample."""
    job = f"k-means with {count:,} centres of {X.shape[1]:,} features"
    require_memory(24 * count * X.shape[1], job, 'Use landmarks="maxmin"')
    drawn = sample_indices(len(rows), SAMPLES_PER_CENTRE * count, rng)
    X = X[rows[drawn]]
    centres = dense(X[sample_indices(len(drawn), count, rng)])
    for _ in range(KMEANS_ROUNDS):
        nearest = kneighbors(centres, 1, queries=X)[1][:, 0]
        _, cell, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        centres = dense(sparse.csr_array((1 / sizes[cell], (cell, np.arange(len(cell))))) @ X)
    return drawn[np.unique(kneighbors(X, 1, queries=centres)[1])]


def _spread_out(paths: Geodesics, most: int) -> Array:
    return paths.position[evenly(len(paths), most)]


def _residuals(paths: Geodesics, table: Array, sources: Array, coordinates: Array) -> Array:
    rows, columns = _spread_out(paths, PROBE_ROWS), evenly(len(sources), PROBE_COLUMNS)
    distances = dense(table[np.ix_(rows, columns)])
    return residual_variances(distances, coordinates[rows], coordinates[sources[columns]])
