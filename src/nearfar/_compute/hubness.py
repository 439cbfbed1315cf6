"""How unevenly rows appear in one another's neighbour lists."""

import numpy as np

from nearfar._core.types import Array


def k_occurrences(indices: Array) -> Array:
    """Count, for each of the N rows, the (N, k) neighbour lists that it is in."""
    return np.bincount(indices.ravel(), minlength=len(indices))


def skewness(counts: Array) -> float:
    centred = counts - counts.mean()
    return float(np.mean(centred**3) / np.mean(centred**2) ** 1.5) if centred.any() else 0.0


def robin_hood(counts: Array) -> float:
    """Return the share of all places in the lists that must move for every row to have as many."""
    return float(np.abs(counts - counts.mean()).sum() / (2 * counts.sum()))
