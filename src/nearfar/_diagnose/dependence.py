"""A test of dependence between features that outliers and heavy tails do not fool."""

import numpy as np
from scipy import special, stats

from nearfar._compute.blocks import column_blocks
from nearfar._compute.relative_variance import power_sums
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array
from nearfar._diagnose.results import Dependence


def centred_ranks(X: Array) -> Array:
    """Return each column's mid-ranks less their mean, as float32, which holds them exactly."""
    ranks = np.empty(X.shape, dtype=np.float32)

    def fill(block: slice) -> None:
        columns = np.ascontiguousarray(X[:, block].T)
        ranks[:, block] = stats.rankdata(columns, axis=1).T - (len(X) + 1) / 2

    thread_map(fill, column_blocks(X, 2**18))
    return ranks


def dependence(ranks: Array) -> Dependence | None:
    """Compare B, the part of RV that is not the spread of row lengths, with shuffled columns.

    B's mean and variance under shuffling have closed forms; see docs/diagnosis.md.
    """
    n, m = ranks.shape
    if m < 2:
        return None
    lengths = np.sqrt(np.einsum("ij,ij->i", ranks, ranks, dtype=np.float64)).astype(np.float32)
    sums = power_sums(ranks / np.where(lengths > 0, lengths, 1)[:, None])
    s2, s4, T = sums.s2, sums.s4, sums.T
    c = (n - 1) / (2 * n * T**2)
    B = sums.relative_variance - c * n**2 * (sums.Q - T**2 / n) / (n - 2)
    A_k = c * n**2 * (s4 - s2**2 / n) / (n - 2)
    B_k = c * (n * s4 + 3 * s2**2 - 2 * n * s2**2 / (n - 1)) - A_k
    variance = 4 * (B_k.sum() ** 2 - B_k @ B_k) / (n * (n - 3))
    if variance <= 1e-12 * sums.relative_variance**2 / n**2:
        return None
    z = float((B - B_k.sum()) / np.sqrt(variance))
    # B is a sum of squares, of the pairs of columns or of rows, and as skewed as the fewer allow.
    freedom = min(m * (m - 1), n * (n - 3)) / 2
    p_value = special.chdtrc(freedom, max(0.0, freedom + z * np.sqrt(2 * freedom)))
    return Dependence(z, float(p_value))
