"""Choosing the neighbour graph.

Too few neighbours break the graph and make its paths zigzag. Too many join two folds of the
surface, a short circuit. Either way the path lengths stop being those of a flat map, which the
residual variance shows: on Swiss rolls it is under 0.01 for a sound graph, and over 0.04 after one
short circuit. Scores of neighbourhoods, such as trustworthiness, hardly move.
"""

from collections.abc import Sequence

import numpy as np

from nearfar._compute.kernels.paths import LANES
from nearfar._core.types import Array
from nearfar._methods.manifold.geodesics import FEW_SOURCES, Geodesics
from nearfar._methods.manifold.landmarks import GraphMap, graph_map
from nearfar._methods.manifold.neighbor_graph import (
    Samples,
    members_of,
    piece_labels,
    subgraphs,
    undirected_graph,
)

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
