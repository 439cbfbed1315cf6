"""Passes over the data, written as a function of a block and a merge.

Blocks depend on the shape alone and merge in order, so results do not depend on the threads.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeVar

import numpy as np
from scipy import sparse

from nearfar._core.threads import thread_imap, thread_map
from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense

Result = TypeVar("Result")

#: Values in a block: 8 MB as float64.
BLOCK_VALUES = 2**20


def spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def row_blocks(X: Matrix, values: int = BLOCK_VALUES) -> list[slice]:
    """Split the rows so that a block holds about ``values`` numbers when dense."""
    return spans(X.shape[0], max(1, values // X.shape[1]))


def column_blocks(X: Matrix, values: int = BLOCK_VALUES) -> list[slice]:
    return spans(X.shape[1], max(1, values // X.shape[0]))


def map_merge(
    work: Callable[[slice], Result],
    blocks: Iterable[slice],
    merge: Callable[[Result, Result], Result],
) -> Result:
    return reduce(merge, thread_imap(work, blocks))


def map_rows(work: Callable[[Array], Array], X: Matrix) -> Array:
    """Stack ``work(block)`` over dense float64 row blocks, which it must not change."""
    return np.concatenate(thread_map(lambda rows: work(dense(X[rows])), row_blocks(X)))


def centred_product(X: Matrix, mean: Array, weights: Array) -> Array:
    """Return ``(X - mean) @ weights`` in float64, with no centred copy of ``X``."""
    if not sparse.issparse(X):
        return map_rows(lambda block: (block - mean) @ weights, X)
    X, rest = centre_full_columns(X, mean)
    return X @ weights - rest @ weights


def centre_full_columns(X: Matrix, mean: Array) -> tuple[Matrix, Array]:
    """Return a float64 CSR array ``Z`` and a vector ``rest`` with ``X - mean == Z - rest``.

    Sparse data is centred implicitly, which cancels digits where a column lies far from zero.
    Only a column with no zeros can, and centring those outright costs no sparsity.
    """
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    data = X.data - np.where(full, mean, 0.0)[X.indices] if full.any() else X.data
    Z = sparse.csr_array((data.astype(np.float64, copy=False), X.indices, X.indptr), shape=X.shape)
    return Z, np.where(full, 0.0, mean)


def centred_gram(X: Matrix, mean: Array) -> Array:
    """Return the smaller of ``CᵀC`` and ``CCᵀ`` for ``C = X - mean``; ``CᵀC`` if they tie."""
    tall = X.shape[0] >= X.shape[1]
    side = min(X.shape)
    X = X.tocsc() if sparse.issparse(X) and not tall else X

    def gram(block: slice) -> Array:
        part = dense(X[block]) - mean if tall else (dense(X[:, block]) - mean[block]).T
        return part.T @ part

    # A block at least as long as it is wide keeps the product dearer than the merge.
    return map_merge(gram, spans(max(X.shape), max(side, BLOCK_VALUES // side)), np.add)
