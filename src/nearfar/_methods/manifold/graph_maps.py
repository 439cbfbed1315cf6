"""Maps of a neighbour graph, from all its nodes or from landmarks, and the choice of the graph.

Too few neighbours break the graph and make its paths zigzag. Too many join two folds of the
surface, a short circuit. Either way the path lengths stop being those of a flat map, which the
residual variance shows: on Swiss rolls it is under 0.01 for a sound graph, and over 0.04 after one
short circuit. Scores of neighbourhoods, such as trustworthiness, hardly move.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from nearfar._compute.blocks import map_rows
from nearfar._compute.kernels.paths import LANES
from nearfar._compute.memory import require_memory
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.validation import dense
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._methods.manifold.geodesics import FEW_SOURCES, Geodesics
from nearfar._methods.manifold.neighbor_graph import (
    Samples,
    evenly,
    members_of,
    piece_labels,
    subgraphs,
    undirected_graph,
)
from nearfar._methods.manifold.scaling import classical_scaling, residual_variances

#: Path lengths are rounded to 1e-9 of the longest, so an axis with less than this share of the
#: first one's eigenvalue is rounding alone.
NOISE = 1e-8
#: Residual variance is measured on up to this many rows and columns of the table.
PROBE_ROWS, PROBE_COLUMNS = 2048, 128
SAMPLES_PER_CENTRE, KMEANS_ROUNDS = 20, 5

#: Tried in this order. With 12 neighbours, 1,000 random points of a curve are seldom disconnected,
#: so the pieces that remain at the first candidate are taken to be real.
CANDIDATES = (12, 10, 15, 8, 20, 7, 6, 5)
MUTUAL_CANDIDATES = (12, 15, 10, 8)
#: A residual variance that ends the search. Swiss rolls under it had Procrustes errors under 0.01.
FLAT_ENOUGH = 0.002
#: The mutual graph is used only where it divides the residual variance by this, as removing a
#: short circuit does.
MUTUAL_GAIN = 2.0
#: Larger graphs are judged from fewer landmarks, for speed.
LARGE_GRAPH = 100_000
#: Edges are judged at no more than this many times the ninth decile of the neighbourhoods' radii.
#: The paths to one far outlier would otherwise fit any map well, and hide all the others.
LONGEST_EDGE = 5.0
PIECES_JUDGED = 8
MOST_DIMENSIONS = 10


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


def choose_graph(samples: Samples, dimension: int) -> tuple[int, bool]:
    """Return the number of neighbours, and whether only mutual neighbours are to be joined."""
    plain = graph_losses(samples, CANDIDATES, dimension)
    if min(plain.values()) > FLAT_ENOUGH:
        mutual = graph_losses(samples, MUTUAL_CANDIDATES, dimension, mutual=True)
        if MUTUAL_GAIN * min(mutual.values()) < min(plain.values()):
            return least_of(mutual), True
    return least_of(plain), False


def graph_losses(
    samples: Samples, candidates: Sequence[int], dimension: int, *, mutual: bool = False
) -> dict[int, float]:
    """Return residual variance plus the share of samples cut off, until a candidate is flat."""
    real_pieces = piece_labels(samples.indices[:, : CANDIDATES[0]])
    losses: dict[int, float] = {}
    for k in dict.fromkeys(min(k, samples.indices.shape[1]) for k in candidates):
        pieces, maps = rough_maps(samples, k, mutual, dimension)
        residuals = [found.residual_variances.min() for found in maps]
        sizes = np.array([len(members) for members in pieces])
        # Pieces come largest first, so the first to lie in a real piece is its main part.
        main = np.unique(real_pieces[[members[0] for members in pieces]], return_index=True)[1]
        cut_off = 1 - sizes[main].sum() / len(samples)
        losses[k] = float(np.average(residuals, weights=sizes[:PIECES_JUDGED]) + cut_off)
        if losses[k] <= FLAT_ENOUGH:
            break
    return losses


def least_of(losses: dict[int, float]) -> int:
    """Return the first candidate with the least loss, so that rounding cannot decide a tie."""
    return next(k for k, loss in losses.items() if loss <= min(losses.values()) + 1e-6)


def rough_maps(
    samples: Samples, k: int, mutual: bool, dimension: int
) -> tuple[list[Array], list[GraphMap]]:
    """Return all the pieces, and a quick Isomap of each of the largest."""
    pieces = members_of(piece_labels(samples.indices[:, :k]))
    distances = samples.distances[:, :k]
    longest = LONGEST_EDGE * np.quantile(distances[:, -1], 0.9)
    graph = undirected_graph(np.minimum(distances, longest), samples.indices[:, :k], mutual=mutual)
    axes, maps = int(np.clip(dimension, 2, MOST_DIMENSIONS)), []
    for paths in map(Geodesics, subgraphs(graph, pieces[:PIECES_JUDGED])):
        count = min(LANES if len(paths) <= LARGE_GRAPH else FEW_SOURCES, len(paths))
        maps.append(graph_map(paths, paths.farthest_nodes(count, paths.position[0]), axes, axes))
    return pieces, maps
