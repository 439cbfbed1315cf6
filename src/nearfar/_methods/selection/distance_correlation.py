"""The bias-corrected squared distance correlation of Székely and Rizzo (2014)."""

import numpy as np

from nearfar._compute.blocks import column_blocks
from nearfar._compute.kernels.distance_covariance import distance_products
from nearfar._compute.slabs import per_column
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array, InMemory, Matrix, is_sparse
from nearfar._methods.selection.association import ratio

#: A feature that differs in one sample has no distance variance; below this share of its sum of
#: squared distances, what is computed is rounding.
ROUNDING = 1e-10


def distance_correlation(X: Matrix, responses: Array) -> Array:
    """Score each column of ``X`` in O(N log N); samples are compared by city-block distance."""
    if X.shape[0] < 4:
        raise InputError("Distance correlation needs at least 4 samples.")
    Y = np.ascontiguousarray((responses - responses.mean(axis=0)).T)
    ranks = [np.unique(y, return_inverse=True)[1] for y in Y]
    response_sums = _row_sums(*_sorted(Y)).sum(axis=0)

    def products(values: Array, orders: Array) -> Array:
        each = [distance_products(values, orders, *y) for y in zip(Y, ranks, strict=True)]
        return np.sum(each, axis=0)

    response_variance = _variance(products(*_sorted(Y)).sum(), response_sums)

    def score(block: Matrix) -> Array:
        values, orders = _sorted(np.ascontiguousarray(dense(block).T))
        sums = _row_sums(values, orders)
        variance = _variance(2 * block.shape[0] ** 2 * values.var(axis=1), sums)
        covariance = _covariance(products(values, orders), sums, response_sums)
        return ratio(covariance, np.sqrt(variance) * np.sqrt(response_variance))

    def of_slab(values: InMemory, *_: slice) -> Array:
        values = values.tocsc() if is_sparse(values) else values
        return np.concatenate(thread_map(lambda at: score(values[:, at]), column_blocks(values)))

    return per_column(of_slab, X, None)


def _sorted(rows: Array) -> tuple[Array, Array]:
    orders = np.argsort(rows, axis=1)
    values = np.take_along_axis(rows, orders, axis=1)
    return values - values[:, [rows.shape[1] // 2]], orders


def _row_sums(values: Array, orders: Array) -> Array:
    """Return each sample's summed distance to the others, in the samples' own order."""
    n, running = values.shape[1], np.cumsum(values, axis=1)
    sums = np.empty_like(values)
    in_order = (2 * np.arange(1, n + 1) - n) * values + running[:, -1:] - 2 * running
    np.put_along_axis(sums, orders, in_order, axis=1)
    return sums


def _covariance(products: Array, a: Array, b: Array) -> Array:
    """Return N(N-3) times the unbiased squared distance covariance."""
    n = a.shape[-1]
    totals = a.sum(axis=-1) * b.sum(axis=-1)
    return products - 2 * np.sum(a * b, axis=-1) / (n - 2) + totals / ((n - 1) * (n - 2))


def _variance(products: Array, sums: Array) -> Array:
    variance = _covariance(products, sums, sums)
    return np.where(variance > ROUNDING * products, variance, 0.0)
