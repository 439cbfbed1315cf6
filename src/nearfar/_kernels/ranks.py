"""Ranks found by counting, with no sort, and the sums that stress needs."""

import numpy as np

from nearfar._core.types import Array
from nearfar._kernels.jit import kernel, summing_kernel


@kernel
def count_nearer(tile: Array, row_limits: Array, column_limits: Array) -> tuple[Array, Array]:
    """Count the entries of each row and of each column that lie under each of its limits.

    The limits, and the counts returned, are (k, rows) and (k, columns).
    """
    in_rows = np.zeros(row_limits.shape, np.int64)
    in_columns = np.zeros(column_limits.shape, np.int64)
    for i in range(tile.shape[0]):
        row = tile[i]
        for rank in range(len(row_limits)):
            limit, limits, counts = row_limits[rank, i], column_limits[rank], in_columns[rank]
            count = 0
            for j in range(len(row)):
                count += row[j] < limit
                counts[j] += row[j] < limits[j]
            in_rows[rank, i] = count
    return in_rows, in_columns


@summing_kernel
def product_sums(a: Array, b: Array) -> Array:
    """Return Σa², Σab and Σb² for two flat arrays."""
    aa = ab = bb = 0.0
    for i in range(len(a)):
        aa += a[i] * a[i]
        ab += a[i] * b[i]
        bb += b[i] * b[i]
    return np.array([aa, ab, bb])


@kernel
def distances_from_products(
    tile: Array, a_sizes: Array, b_sizes: Array, cancellation: float
) -> int:
    """Turn scalar products into distances in place. Doubtful ones become -1, and are counted."""
    doubtful = 0
    for i in range(tile.shape[0]):
        row = tile[i]
        for j in range(len(row)):
            sizes = a_sizes[i] + b_sizes[j]
            square = sizes - 2 * row[j]
            lost = square <= cancellation * sizes
            row[j] = -1.0 if lost else np.sqrt(abs(square))
            doubtful += lost
    return doubtful


@kernel
def entry_sizes(distances: Array, order: Array, other_order: Array, tie: float) -> Array:
    """Count, for each K, the points that are first among both orders' nearest at size K.

    Rows of ``order`` sort ``distances``, whose ties share their best rank. In both orders the
    point itself comes first, and is not counted.
    """
    entering = np.zeros(distances.shape[1], np.int64)
    rank = np.zeros(distances.shape[1], np.int64)
    for i in range(len(distances)):
        best, limit = 1, -1.0
        for position in range(1, len(rank)):
            distance = distances[i, order[i, position]]
            if distance > limit:
                best, limit = position, distance * (1 + tie)
            rank[order[i, position]] = best
        for position in range(1, len(rank)):
            entering[max(position, rank[other_order[i, position]])] += 1
    return entering[1:]
