"""Knowing a training sample again, from too little of it to restore it.

A few sums of its features put a sample in a small cell. A Bloom filter holds the cells.
"""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from nearfar._compute.blocks import centred_product
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix

#: There are up to so many sums, each of at least so many features, for up to so many samples.
MOST_SUMS, FEATURES_A_SUM, MOST_NOTED = 6, 3, 20_000
#: With these, a cell passes for one that was seen under once in 100,000 times.
BITS_A_SAMPLE, N_MARKS, MIXER = 32, 8, np.uint64(0x9E3779B97F4A7C15)


def sums(X: Matrix, mean: Array, weights: Array) -> Array:
    """Each feature goes into one of the sums, with a sign that its position fixes."""
    at, count = np.arange(X.shape[1]), min(MOST_SUMS, X.shape[1] // FEATURES_A_SUM)
    signs = np.where((at * at % 65521 * 40503) % 65536 < 32768, 1.0, -1.0)
    terms = sparse.csr_array((signs * np.sqrt(weights), (at, at % count)))
    return dense(centred_product(X, mean, terms))


def noted(sums: Array, independent: Array) -> tuple[Array | None, float]:
    """Return the filter, and the cells' width; None where different samples are equal by chance.

    The cells are so small that at most about one new sample in a thousand comes near one.
    """
    gaps = KDTree(sums[independent]).query(sums[independent[:2000]], 2, p=np.inf)[0][:, 1]
    width = float(np.quantile(gaps, 0.1) * 0.01 ** (1 / min(sums.shape[1], 2)))
    if width < 1e-9:
        return None, 0.0
    bits = np.zeros(2 ** (BITS_A_SAMPLE * len(sums)).bit_length(), dtype=bool)
    bits[_marks(sums / width, len(bits))] = True
    return np.packbits(bits), width


def among(places: Array, packed: Array) -> Array:
    """Tell which places, in units of a cell, are within half of one of a cell that was noted."""
    bits, corners = np.unpackbits(packed), product((-0.5, 0.5), repeat=places.shape[1])
    return np.any([bits[_marks(places + at, len(bits))].all(axis=1) for at in corners], axis=0)


def _marks(places: Array, n_bits: int) -> Array:
    """Return the (samples, ``N_MARKS``) bits that stand for their cells."""
    state, marks = np.zeros(len(places), dtype=np.uint64), []
    cells = np.floor(places.clip(-1e15, 1e15)).astype(np.int64).view(np.uint64)
    for part in (*cells.T, *np.arange(N_MARKS, dtype=np.uint64)):
        state = (state ^ state >> 29) * MIXER + part + np.uint64(1)
        marks.append((state * MIXER >> 32) % n_bits)
    return np.transpose(marks[-N_MARKS:])
