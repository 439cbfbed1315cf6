"""Distances along a connected neighbour graph.

Lengths are held as whole multiples of about 1e-9 of the graph's radius. That takes half the memory
of float64, and gives the same sums whatever the algorithm, the order or the batch.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csgraph, csr_array

from nearfar._compute.blocks import map_merge, spans
from nearfar._compute.kernels.paths import (
    LANES,
    UNREACHED,
    add_squared_strip,
    dijkstra,
    relax_lanes,
)
from nearfar._compute.progress import track
from nearfar._compute.threads import thread_imap
from nearfar._core.types import Array

#: Up to this many sources, Dijkstra's algorithm is used. A set of lanes costs as much as 3 of its
#: runs on 10,000 nodes, and 57 on a sheet of 1,000,000.
FEW_SOURCES = 16
STRIP_WIDTH = 4 * LANES
STRIPS_IN_TASK = 4


class Geodesics:
    """A graph renumbered so that neighbours are close: node i is the given node ``order[i]``."""

    def __init__(self, graph: csr_array) -> None:
        # No path is longer than twice the distance from one node to its farthest.
        self.unit = 2.01 * float(csgraph.dijkstra(graph, indices=0).max()) / UNREACHED
        self.order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.intp)
        self.position = np.argsort(self.order)
        rows = graph[self.order]
        starts, ends = rows.indptr.astype(np.uint32), self.position.astype(np.uint32)[rows.indices]
        self.edges = starts, ends, self._in_units(rows.data)

    def __len__(self) -> int:
        return len(self.order)

    def from_nodes(self, nodes: Array) -> Array:
        """Return the (N, len(nodes)) distances, in units."""
        table = np.empty((len(self), len(nodes)), dtype=np.uint32)
        for batch, distances in self.from_points(nodes[:, None], np.zeros((len(nodes), 1))):
            table[:, batch] = distances
        return table

    def from_points(self, seeds: Array, gaps: Array) -> Iterator[tuple[slice, Array]]:
        """Yield batches of points, each with its (N, batch) distances in units.

        Point i is joined to the nodes ``seeds[i]`` by edges of lengths ``gaps[i]``.
        """
        few = len(seeds) <= FEW_SOURCES
        batches, solve = spans(len(seeds), 1 if few else LANES), self._one if few else self._lanes
        tables = thread_imap(lambda s: solve(seeds[s], self._in_units(gaps[s])), batches)
        return zip(batches, track(tables, "Shortest paths", len(batches)), strict=True)

    def to_points(self, table: Array, seeds: Array, gaps: Array) -> Array:
        """Extend a table from ``from_nodes`` to points given as in ``from_points``."""
        return (table[seeds] + self._in_units(gaps)[:, :, None]).min(axis=1)

    def farthest_nodes(self, count: int, first: int) -> Array:
        """Choose each node as far as can be from those before it (max-min)."""
        distances = np.full(len(self), UNREACHED, dtype=np.uint32)
        nodes = np.full(count, first)
        for i in range(1, count):
            distances[nodes[i - 1]] = 0
            dijkstra(*self.edges, distances, nodes[i - 1 : i])
            nodes[i] = distances.argmax()
        return np.unique(nodes)

    def squared_table(self) -> Callable[[Array], Array]:
        """Find all distances, keep the lower triangle, and return the product with its square."""
        strips = spans(len(self), STRIP_WIDTH)
        tables = list(track(thread_imap(self._strip, strips), "Shortest paths", len(strips)))

        def product(vectors: Array) -> Array:
            def share(task: slice) -> Array:
                out = np.zeros(vectors.shape)
                for strip, table in zip(strips[task], tables[task], strict=True):
                    add_squared_strip(table, vectors[strip.start :], out[strip.start :])
                return out

            vectors = np.ascontiguousarray(vectors)
            return map_merge(share, spans(len(strips), STRIPS_IN_TASK), np.add)

        return product

    def _strip(self, columns: slice) -> Array:
        nodes = np.arange(columns.start, columns.stop)[:, None]
        strip = np.empty((len(self) - columns.start, len(nodes)), dtype=np.uint32)
        for batch in spans(len(nodes), LANES):
            gaps = np.zeros(nodes[batch].shape, dtype=np.uint32)
            strip[:, batch] = self._lanes(nodes[batch], gaps)[columns.start :]
        return strip

    def _lanes(self, seeds: Array, gaps: Array) -> Array:
        flat = np.full(len(self) * LANES + 16, UNREACHED, dtype=np.uint32)
        skip = -flat.ctypes.data % 64 // 4  # Rows start on cache lines, so no vector straddles two.
        table = flat[skip : skip + len(self) * LANES].reshape(-1, LANES)
        np.minimum.at(table, (seeds, np.arange(len(seeds))[:, None]), gaps)
        relax_lanes(*self.edges, table, seeds.ravel())
        return table[:, : len(seeds)]

    def _one(self, seeds: Array, gaps: Array) -> Array:
        distances = np.full(len(self), UNREACHED, dtype=np.uint32)
        np.minimum.at(distances, seeds[0], gaps[0])
        dijkstra(*self.edges, distances, seeds[0].copy())
        return distances[:, None]

    def _in_units(self, lengths: Array) -> Array:
        return np.rint(np.minimum(lengths / self.unit, UNREACHED - 1)).astype(np.uint32)


def exact_table_bytes(n: int) -> int:
    return 2 * n * (n + STRIP_WIDTH)
