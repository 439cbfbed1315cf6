"""k-means in a few dimensions, and the way back from its codes.

Points are the columns of a float32 array. The loops run along the points, which fills the vector
lanes however few the dimensions are; a matrix product would spend its time writing distances.
"""

from functools import partial

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: Points that meet all centres while they are in the fastest cache.
RUN = 256


@kernel
def nearest_centres(points: Array, centres: Array, labels: Array) -> None:
    """Label (dimensions, n) ``points`` by the nearest of (256, dimensions) ``centres``."""
    width, n = points.shape
    padded = -(-width // 4) * 4
    run, own = np.zeros((padded, RUN), np.float32), np.zeros((len(centres), padded), np.float32)
    for label in range(len(centres)):
        for j in range(width):
            own[label, j] = centres[label, j]
    sums, least = np.zeros(RUN, np.float32), np.empty(RUN, np.int32)
    # Positive floats sort as their bits do, so the last eight can carry a label through a minimum.
    bits, without_label = sums.view(np.int32), np.int32(-256)
    for start in range(0, n, RUN):
        count = min(RUN, n - start)
        for j in range(width):
            for i in range(count):
                run[j, i] = points[j, start + i]
        least[:] = 2**31 - 1
        for label in range(len(centres)):
            a, b, c, d = own[label, 0], own[label, 1], own[label, 2], own[label, 3]
            for i in range(count):
                sums[i] = _square(run[0, i] - a, run[1, i] - b, run[2, i] - c, run[3, i] - d)
            for j in range(4, padded, 4):
                a, b, c, d = own[label, j], own[label, j + 1], own[label, j + 2], own[label, j + 3]
                for i in range(count):
                    p, q, r, s = run[j, i], run[j + 1, i], run[j + 2, i], run[j + 3, i]
                    sums[i] += _square(p - a, q - b, r - c, s - d)
            for i in range(count):
                least[i] = min(least[i], np.int32(bits[i] & without_label | label))
        for i in range(count):
            labels[start + i] = least[i] & 255


@partial(kernel, fastmath={"contract"})
def _square(a: float, b: float, c: float, d: float) -> float:
    return a * a + b * b + c * c + d * d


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
