"""k-means in a few dimensions, and the way back from its codes.

Points are the columns of a float32 array. The loops run along the points, which fills the vector
lanes however few the dimensions are; a matrix product would spend its time writing distances.
"""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: Points that meet all centres while they are in the fastest cache.
RUN = 256


@kernel
def nearest_centres(points: Array, centres: Array, labels: Array) -> None:
    """Label (dimensions, n) ``points`` by the nearest of (count, dimensions) ``centres``."""
    width, n = points.shape
    padded = -(-width // 4) * 4
    run, centre = np.zeros((padded, RUN), np.float32), np.zeros(padded, np.float32)
    sums, least = np.zeros(RUN, np.float32), np.empty(RUN, np.float32)
    best = np.zeros(RUN, np.int32)
    for start in range(0, n, RUN):
        count = min(RUN, n - start)
        for j in range(width):
            for i in range(count):
                run[j, i] = points[j, start + i]
        least[:] = np.inf
        for label in range(len(centres)):
            for j in range(width):
                centre[j] = centres[label, j]
            for j in range(0, padded, 4):
                a, b, c, d = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
                p, q, r, s = run[j], run[j + 1], run[j + 2], run[j + 3]
                if j == 0:
                    for i in range(len(sums)):
                        sums[i] = _square(p[i] - a, q[i] - b, r[i] - c, s[i] - d)
                else:
                    for i in range(len(sums)):
                        sums[i] += _square(p[i] - a, q[i] - b, r[i] - c, s[i] - d)
            own = np.int32(label)
            for i in range(len(sums)):
                total, so_far, other = sums[i], least[i], best[i]
                best[i] = other + (own - other) * np.int32(total < so_far)
                least[i] = min(total, so_far)
        for i in range(count):
            labels[start + i] = best[i]


@kernel
def _square(a: float, b: float, c: float, d: float) -> float:
    return (a * a + b * b) + (c * c + d * d)


@kernel
def lloyd(points: Array, centres: Array, n_rounds: int) -> None:
    """Move each centre to the mean of its points, so many times. One with none stays."""
    labels = np.empty(points.shape[1], np.uint8)
    for _ in range(n_rounds):
        nearest_centres(points, centres, labels)
        sums, counts = np.zeros(centres.shape), np.zeros(len(centres))
        for i in range(len(labels)):
            counts[labels[i]] += 1
            for j in range(len(points)):
                sums[labels[i], j] += points[j, i]
        for label in range(len(centres)):
            for j in range(len(points) if counts[label] else 0):
                centres[label, j] = sums[label, j] / counts[label]


@kernel
def spread_centres(points: Array, draws: Array, centres: Array) -> None:
    """Start as k-means++ does (Arthur and Vassilvitskii 2007), from uniform ``draws``."""
    n = points.shape[1]
    gaps, sums = np.full(n, np.inf, np.float32), np.empty(n, np.float32)
    chosen = int(draws[0] * n)
    for label in range(len(centres)):
        sums[:] = 0
        for j in range(len(points)):
            own = centres[label, j] = points[j, chosen]
            row = points[j]
            for i in range(n):
                sums[i] += (row[i] - own) * (row[i] - own)
        total = 0.0
        for i in range(n):
            gaps[i] = min(gaps[i], sums[i])
            total += gaps[i]
        left, chosen = total * draws[(label + 1) % len(draws)], 0
        while chosen < n - 1 and left >= gaps[chosen]:
            left -= gaps[chosen]
            chosen += 1


@kernel
def looked_up(codes: Array, centres: Array, group_of: Array, out: Array) -> None:
    """Fill ``out[i, j]`` with coordinate j of the centre that row i has in that one's group."""
    for i in range(len(out)):
        for j in range(len(group_of)):
            out[i, j] = centres[codes[i, group_of[j]], j]
