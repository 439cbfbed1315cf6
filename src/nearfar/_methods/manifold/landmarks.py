"""Maps of a graph, from all its nodes or from a few landmarks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from nearfar._compute.blocks import map_rows
from nearfar._compute.memory import require_memory
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.validation import dense
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._methods.manifold.geodesics import Geodesics
from nearfar._methods.manifold.neighbor_graph import evenly
from nearfar._methods.manifold.scaling import classical_scaling, residual_variances

#: Path lengths are rounded to 1e-9 of the longest, so an axis with less than this share of the
#: first one's eigenvalue is rounding alone.
NOISE = 1e-8
#: Residual variance is measured on up to this many rows and columns of the table.
PROBE_ROWS, PROBE_COLUMNS = 2048, 128
SAMPLES_PER_CENTRE, KMEANS_ROUNDS = 20, 5


@dataclass(frozen=True)
class GraphMap:
    """A map of the nodes of a graph, with each axis's largest entry positive.

    A point at the distances d from ``references`` lies at ``offset - d² @ projection / 2``.
    """

    references: Array
    projection: Array
    offset: Array
    coordinates: Array
    eigenvalues: Array
    residual_variances: Array


def graph_map(paths: Geodesics, landmarks: Array | None, count: int, used: int) -> GraphMap:
    """Scale all nodes; or the landmarks, and place the other nodes by their distances to them.

    Each landmark weighs as much as the nodes nearest to it, so that the axes and eigenvalues
    are those of the whole graph even where the landmarks are spread evenly and the nodes are not.
    """
    n, scale = len(paths), partial(classical_scaling, count=count, used=used, noise=NOISE)
    sources = paths.position[evenly(n, PROBE_COLUMNS)] if landmarks is None else landmarks
    table = paths.from_nodes(sources)
    if landmarks is None:
        squares = paths.squared_table()
        fit = scale(lambda vectors: -0.5 * squares(vectors), np.ones(n))
        coordinates, offset = fit.coordinates, fit.offset
    else:
        weights = np.maximum(np.bincount(table.argmin(axis=1), minlength=len(landmarks)), 1)
        fit = scale((-0.5 * dense(table[landmarks]) ** 2).__matmul__, weights)
        coordinates = -0.5 * map_rows(lambda block: block**2 @ fit.projection, table)
        offset = -coordinates.mean(axis=0)
        coordinates += offset
    rows, columns = paths.position[evenly(n, PROBE_ROWS)], evenly(len(sources), PROBE_COLUMNS)
    probed = dense(table[np.ix_(rows, columns)])
    residuals = residual_variances(probed, coordinates[rows], coordinates[sources[columns]])
    # Return from the numbering and the units of the paths to those of the graph.
    coordinates = coordinates[paths.position, :used]
    signs = leading_signs(coordinates.T)
    return GraphMap(
        references=paths.order if landmarks is None else paths.order[landmarks],
        projection=fit.projection[:, :used] * signs / paths.unit,
        offset=offset[:used] * signs * paths.unit,
        coordinates=coordinates * signs * paths.unit,
        eigenvalues=fit.eigenvalues * paths.unit**2,
        residual_variances=residuals,
    )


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
