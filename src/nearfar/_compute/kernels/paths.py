"""Walks over graphs: the fill of a factorisation, and exact paths over whole-number lengths."""

import heapq
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: Sources that are relaxed together. With 32 or 64 a table of 10,000 nodes took the same time.
LANES = 64
#: Longer than any path or edge, and small enough that the two add up inside a uint32.
UNREACHED = 2**31
#: Rows of a strip that are squared at a time, so that they stay in the second-level cache.
CHUNK_ROWS = 256


def _vector_minimum(_: Any, table: Any, source: Any, target: Any, length: Any) -> Any:
    """Set ``table[target] = minimum(table[target], table[source] + length)``; say if it changed.

    Written as one vector operation because the compiler cannot prove that two rows are distinct.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, mask = ir.VectorType(ir.IntType(32), LANES), ir.IntType(LANES)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        rows = builder.bitcast(data, vector.as_pointer())
        start, end = builder.gep(rows, [arguments[1]]), builder.gep(rows, [arguments[2]])
        zeros = ir.Constant(vector, None)
        first = builder.insert_element(zeros, arguments[3], ir.IntType(32)(0))
        new = builder.add(builder.load(start, align=4), builder.shuffle_vector(first, zeros, zeros))
        old = builder.load(end, align=4)
        shorter = builder.icmp_unsigned("<", new, old)
        builder.store(builder.select(shorter, new, old), end, align=4)
        return builder.icmp_unsigned("!=", builder.bitcast(shorter, mask), mask(0))

    return types.boolean(table, types.intp, types.intp, types.uint32), generate


_relax: Any = intrinsic(_vector_minimum)


@kernel
def relax_lanes(starts: Array, ends: Array, lengths: Array, table: Array, seeds: Array) -> None:
    """Finish a C-ordered (nodes, LANES) table of distances that is set at the nodes ``seeds``.

    Sweeps to and fro over the nodes that have changed, so neighbours should have near numbers.
    """
    n = len(table)
    changed = np.zeros(n, np.bool_)
    changed[seeds] = True
    forwards = busy = True
    while busy:
        busy = False
        for step in range(n):
            node = step if forwards else n - 1 - step
            if changed[node]:
                changed[node], busy = False, True
                for edge in range(starts[node], starts[node + 1]):
                    changed[ends[edge]] |= _relax(table, node, ends[edge], lengths[edge])
        forwards = not forwards


@kernel
def dijkstra(starts: Array, ends: Array, lengths: Array, distances: Array, seeds: Array) -> None:
    """Lower ``distances`` wherever a path from one of ``seeds`` is shorter."""
    queue = [np.int64(distances[seed]) << 32 | seed for seed in seeds]
    heapq.heapify(queue)
    while queue:
        entry = heapq.heappop(queue)
        distance, node = entry >> 32, entry & 0xFFFFFFFF
        if distance == distances[node]:
            for edge in range(starts[node], starts[node + 1]):
                end, longer = np.int64(ends[edge]), distance + np.int64(lengths[edge])
                if longer < distances[end]:
                    distances[end] = longer
                    heapq.heappush(queue, longer << 32 | end)


@kernel
def add_squared_strip(strip: Array, vectors: Array, out: Array) -> None:
    """Add a strip's share of ``D² @ vectors`` to ``out``, for a symmetric table D.

    The strip holds some columns of D from the diagonal down, and stands for its mirror image too.
    ``vectors`` and ``out`` start at the strip's first row.
    """
    height, width = strip.shape
    buffer = np.empty((max(width, CHUNK_ROWS), width))
    top = 0
    while top < height:
        bottom = min(top + CHUNK_ROWS, height) if top else width
        squares = buffer[: bottom - top]
        source, target = strip[top:bottom].ravel(), squares.ravel()
        for at in range(len(source)):
            target[at] = np.float64(source[at]) ** 2
        out[top:bottom] += squares @ vectors[:width]
        if top:
            out[:width] += squares.T @ vectors[top:bottom]
        top = bottom


@kernel
def factor_entries(starts: Array, columns: Array, position: Array, most: int) -> int:
    """Count the entries under the diagonal of a symmetric matrix's Cholesky factor, up to ``most``.

    Row i is eliminated at step ``position[i]``. A row of the factor holds every node on the paths
    from the row's own entries up the elimination tree.
    """
    n = len(position)
    parent, visited = np.full(n, -1), np.full(n, -1)
    count = 0
    for step, row in enumerate(np.argsort(position)):
        for at in range(starts[row], starts[row + 1]):
            node = np.int64(position[columns[at]])
            while node < step and visited[node] != step:
                visited[node] = step
                count += 1
                if parent[node] < 0:
                    parent[node] = step
                node = parent[node]
        if count > most:
            break
    return count
