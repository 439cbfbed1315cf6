"""The best features of many splits, from each split's class sums."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array

#: A bound on the rounding of a sum of squares, as a share of it, with a wide margin.
ROUNDING = 1e-10


@kernel
def best_of_splits(sums: Array, squares: Array, sizes: Array, count: int) -> tuple[Array, Array]:
    """Return each split's ``count`` features of largest between-class share, and whether sure.

    ``sums`` is (splits, classes, features), ``squares`` (splits, features) and ``sizes`` (splits,
    classes). A split is not sure where rounding could change which features are kept.
    """
    best, sure = np.empty((len(sums), count), dtype=np.intp), np.empty(len(sums), dtype=np.bool_)
    low, high = np.empty(squares.shape[1]), np.empty(squares.shape[1])
    for split in range(len(sums)):
        _share_bounds(sums[split], squares[split], sizes[split], low, high)
        least = _largest(low, best[split])
        rivals = 0
        for j in range(len(high)):
            rivals += high[j] >= least
        sure[split] = least > 0 and rivals == count
    return best, sure


@kernel
def _share_bounds(sums: Array, squares: Array, sizes: Array, low: Array, high: Array) -> None:
    low[:], high[:] = 0, 0
    for k in range(len(sizes)):
        weight, own = 1 / sizes[k], sums[k]
        for j in range(len(low)):
            low[j] += own[j]
            high[j] += own[j] * own[j] * weight
    weight = 1 / sizes.sum()
    for j in range(len(low)):
        centre, doubt = low[j] * low[j] * weight, ROUNDING * squares[j]
        between, total = high[j] - centre, squares[j] - centre
        low[j] = (between - doubt) / (total + doubt + 1e-300)
        high[j] = (between + doubt) / max(total - doubt, 1e-300)


@kernel
def _largest(values: Array, indices: Array) -> float:
    """Fill ``indices`` with the places of the largest values, and return the least of these."""
    kept = np.full(len(indices), -np.inf)
    least = -np.inf
    for j in range(len(values)):
        if values[j] > least:
            place = len(kept) - 1
            while place and kept[place - 1] < values[j]:
                kept[place], indices[place] = kept[place - 1], indices[place - 1]
                place -= 1
            kept[place], indices[place] = values[j], j
            least = kept[-1]
    return least
