"""The R_NX curve: neighbour recall at every neighbourhood size, corrected for chance."""

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.ranks import entry_sizes
from nearfar._compute.threads import thread_imap
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._prove.quality.space import TIE, Space

#: The curve needs each sample's distances sorted. All samples are used up to this many.
EXACT_SAMPLES = 2000
#: Above that, this many are drawn. Their area was within 0.01 of the exact one on Fashion-MNIST.
DRAWN_SAMPLES = 256
BLOCK_VALUES = 2**21


def rnx_curve(data: Space, embedding: Space, rng: np.random.Generator) -> Array:
    """Return R_NX(K) = ((N - 1)·recall(K) - K) / (N - 1 - K) for K = 1 to N - 2."""
    n = len(data)
    queries = sample_indices(n, n if n <= EXACT_SAMPLES else DRAWN_SAMPLES, rng)

    def entering(block: slice) -> Array:
        keys = data.whole_rows(queries[block])
        other_order = embedding.whole_rows(queries[block]).argsort(axis=1)
        return entry_sizes(keys, keys.argsort(axis=1), other_order, TIE)

    blocks = spans(len(queries), int(np.clip(BLOCK_VALUES // n, 8, DRAWN_SAMPLES // 2)))
    sizes = np.arange(1, n - 1)
    recall = np.cumsum(sum(thread_imap(entering, blocks)))[:-1] / (len(queries) * sizes)
    return ((n - 1) * recall - sizes) / (n - 1 - sizes)


def area_under(curve: Array) -> float:
    """Return the mean of the curve over log K, so that near neighbours count most."""
    return float(np.average(curve, weights=1 / np.arange(1, len(curve) + 1)))
