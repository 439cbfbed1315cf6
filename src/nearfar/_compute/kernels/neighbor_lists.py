"""Look-ups in the neighbour lists of each query's candidates."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array


@kernel
def count_shared(own: Array, candidates: Array, lists: Array) -> Array:
    """Count the members of ``own[i]`` in ``lists[candidates[i, j]]``, for each i and j."""
    marked = np.zeros(len(lists), dtype=np.uint8)
    shared = np.zeros(candidates.shape, dtype=np.int64)
    for i in range(len(own)):
        for member in own[i]:
            marked[member] = 1
        for j in range(candidates.shape[1]):
            for member in lists[candidates[i, j]]:
                shared[i, j] += marked[member]
        for member in own[i]:
            marked[member] = 0
    return shared


@kernel
def count_below(values: Array, rows: Array, ascending: Array) -> Array:
    """Count the entries of ``ascending[rows[i, j]]`` below ``values[i, j]``, for each i and j."""
    below = np.zeros(values.shape, dtype=np.int64)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            below[i, j] = np.searchsorted(ascending[rows[i, j]], values[i, j])
    return below
