"""The metrics, and exact distances under them.

Inside, a distance is handled as its *key*: the sum of |difference|^p, which sorts the same way.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._compute.blocks import map_rows
from nearfar._compute.kernels import distances as kernels
from nearfar._compute.moments import column_moments
from nearfar._compute.stored import Stored
from nearfar._compute.validation import dense, read_only
from nearfar._core.errors import InputError, counted, require_choice
from nearfar._core.types import Array, Matrix

METRICS = ("euclidean", "cosine", "correlation", "manhattan", "minkowski", "precomputed")
#: Outside this range the sums of powers, or their roots, can overflow.
LEAST_POWER, GREATEST_POWER = 0.05, 4.0
#: Above this share of stored values, dense products are several times faster than sparse ones.
DENSE_ENOUGH = 0.15
#: Rows that are proportional come out of normalising with keys of up to about 1e-31.
ROUNDING_OF_UNIT_ROWS = 1e-28
#: A squared distance from scalar products keeps 8 digits while above this share of the norms.
CANCELLATION = 1e-6


@dataclass(frozen=True)
class Metric:
    name: str
    power: float

    @classmethod
    def named(cls, name: str, p: float = 2) -> "Metric":
        require_choice("metric", name, METRICS)
        if name != "minkowski":
            if p != 2:
                raise InputError(f"p applies to the metric 'minkowski' only, not to {name!r}.")
            return cls(name, 1.0 if name in ("manhattan", "precomputed") else 2.0)
        if not isinstance(p, Real) or not LEAST_POWER <= p <= GREATEST_POWER:
            raise InputError(f"p must be from {LEAST_POWER} to {GREATEST_POWER:g}; got {p!r}.")
        return cls(name, float(p))

    @property
    def angular(self) -> bool:
        return self.name in ("cosine", "correlation")

    @property
    def title(self) -> str:
        return f"minkowski (p = {self.power:g})" if self.name == "minkowski" else self.name

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that ask for this metric."""
        return {"metric": self.name, "p": self.power if self.name == "minkowski" else 2}

    def distances(self, keys: Array) -> Array:
        return keys / 2 if self.angular else keys ** (1 / self.power)


@dataclass(frozen=True)
class Points:
    """Rows as a metric sees them: ``(X[i] - norm[i, 0]) * norm[i, 1]``."""

    X: Matrix
    norm: Array
    metric: Metric

    @classmethod
    def pair(cls, A: Matrix, B: Matrix, metric: Metric) -> tuple["Points", "Points"]:
        """Prepare two matrices alike: both dense or both sparse, as suits ``B``."""
        keep_sparse = sparse.issparse(B) and B.nnz < DENSE_ENOUGH * B.shape[0] * B.shape[1]
        second = cls._of(B, metric, keep_sparse)
        return second if A is B else cls._of(A, metric, keep_sparse), second

    @classmethod
    def _of(cls, X: Matrix, metric: Metric, keep_sparse: bool) -> "Points":
        if keep_sparse:
            X = sparse.csr_array(X)
            X = X if X.has_sorted_indices else X.sorted_indices()
        else:
            X = read_only(np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X))
        if not metric.angular:
            return cls(X, np.broadcast_to([0.0, 1.0], (X.shape[0], 2)), metric)
        return cls(X, row_norms(X, metric), metric)

    def __len__(self) -> int:
        return self.X.shape[0]

    def rows(self, which: slice | Array) -> Array:
        """Return some rows, dense and in float64. The caller must not change them."""
        block = dense(self.X[which])
        if not self.metric.angular:
            return block
        return (block - self.norm[which, :1]) * self.norm[which, 1:]

    def keys(self, other: "Points", rows: Array, columns: Array) -> Array:
        """Return the exact key between ``self[rows[i]]`` and ``other[columns[i]]``."""
        A, B, metric = self.X, other.X, self.metric
        if metric.name == "precomputed":
            return A[rows, columns].astype(np.float64)
        out = np.empty(len(rows))
        if sparse.issparse(A):
            a, b = (A.data, A.indices, A.indptr), (B.data, B.indices, B.indptr)
            norms = self.norm, other.norm
            kernels.sparse_power_sums(a, b, A.shape[1], rows, columns, *norms, metric.power, out)
        elif metric.angular:
            kernels.normalised_squared_sums(A, B, rows, columns, self.norm, other.norm, out)
        elif metric.power == 2:
            kernels.squared_sums(A, B, rows, columns, out)
        else:
            kernels.power_sums(A, B, rows, columns, metric.power, out)
        if metric.angular:
            out[out < ROUNDING_OF_UNIT_ROWS] = 0
        return out

    def all_keys(self, other: "Points", rows: Array, columns: Array) -> Array:
        """Return the exact keys of all pairs, of shape (rows, columns)."""
        keys = self.keys(other, np.repeat(rows, len(columns)), np.tile(columns, len(rows)))
        return keys.reshape(len(rows), len(columns))

    def key_table(self, other: "Points", rows: Array, columns: Array) -> Array:
        """Return the keys of all pairs, good to 8 digits, by a matrix product where one serves."""
        if self.metric.power != 2:
            return self.all_keys(other, rows, columns)
        keys, sizes = self.product_keys(other, rows, columns)
        sizes *= CANCELLATION
        i, j = np.divmod(np.flatnonzero(keys <= sizes), len(columns))
        keys[i, j] = self.keys(other, rows[i], columns[j])
        return keys

    def distances(self, other: "Points", rows: Array, columns: Array) -> Array:
        return self.metric.distances(self.key_table(other, rows, columns))

    def product_keys(self, other: "Points", rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return squared distances from one matrix product, and the sizes that cancelled in it."""
        if not sparse.issparse(self.X):
            a, b = self.rows(rows), other.rows(columns)
            centre = b.mean(axis=0)
            a, b = a - centre, b - centre
            sizes = np.add.outer(np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b))
            keys = (-2 * a) @ b.T
            return np.add(keys, sizes, out=keys), sizes
        (a, a_size, a_shift), (b, b_size, b_shift) = self._scaled(rows), other._scaled(columns)
        sizes = np.add.outer(a_size, b_size)
        keys = sizes - 2 * (a @ b.T).toarray()
        if self.metric.name == "correlation":
            keys -= self.X.shape[1] * np.subtract.outer(a_shift, b_shift) ** 2
        return keys, sizes

    def _scaled(self, rows: Array) -> tuple[Matrix, Array, Array]:
        shift, scale = self.norm[rows].T
        block = sparse.diags_array(scale) @ self.X[rows]
        return block, block.power(2).sum(axis=1), shift * scale


def pairwise_distances(A: Matrix, B: Matrix, metric: str = "euclidean", p: float = 2) -> Array:
    """Return the (len(A), len(B)) distances in float64, good to 8 digits; copies are at 0."""
    kind = Metric.named(metric, p)
    if metric == "precomputed":
        return dense(A)
    a, b = Points.pair(A, B, kind)
    return a.distances(b, np.arange(len(a)), np.arange(len(b)))


def row_norms(X: Matrix, metric: Metric) -> Array:
    """Return each row's shift and scale under an angular metric, of shape (rows, 2)."""
    shift, length = row_spreads(X, centre=metric.name == "correlation")
    _require_direction(length, metric)
    return np.column_stack([shift, 1 / length])


def row_spreads(X: Matrix, *, centre: bool) -> tuple[Array, Array]:
    """Return each row's mean (or zero), and its length after taking that away."""
    if isinstance(X, Stored):
        rows = column_moments(X.T)
        shift = rows.mean if centre else np.zeros(len(X))
        length = np.sqrt(rows.squares + X.shape[1] * (rows.mean - shift) ** 2)
    elif sparse.issparse(X):
        X = X.astype(np.float64)
        stored = np.diff(X.indptr)
        shift = X.mean(axis=1) if centre else np.zeros(X.shape[0])
        X.data = (X.data - np.repeat(shift, stored)) ** 2
        length = np.sqrt(X.sum(axis=1) + (X.shape[1] - stored) * shift**2)
    else:

        def spread(block: Array) -> Array:
            mean = block.mean(axis=1) if centre else np.zeros(len(block))
            return np.column_stack([mean, np.linalg.norm(block - mean[:, None], axis=1)])

        shift, length = map_rows(spread, X).T
    only_rounding = length <= 8 * np.finfo(float).eps * np.abs(shift) * np.sqrt(X.shape[1])
    return shift, np.where(only_rounding, 0.0, length)


def require_distance_table(D: Matrix, *, square: bool = True) -> None:
    """Refuse a table that cannot hold distances."""
    if sparse.issparse(D):
        raise InputError(
            "For distances, sparse input is not supported: give a table with every pair."
        )
    if square and D.shape[0] != D.shape[1]:
        raise InputError(
            f"Precomputed distances must be a square table; this one is {D.shape[0]:,} × "
            f"{D.shape[1]:,}. If the columns are features, choose another metric."
        )
    # Tables made as 1 - similarity carry float32 rounding around zero.
    tolerance = 1e-5 * D.max()
    if D.min() < -tolerance:
        raise InputError(
            "Negative values in data: distances cannot be negative. If these are similarities or "
            "correlations, convert them first, for example to 1 - similarity."
        )
    if square and np.diagonal(D).max() > 100 * tolerance:
        raise InputError(
            "The diagonal is not zero, so these are not distances. If they are similarities, "
            "convert them first, for example to 1 - similarity."
        )


def _require_direction(length: Array, metric: Metric) -> None:
    flat = np.flatnonzero(length == 0)
    if len(flat):
        what = "all zero" if metric.name == "cosine" else "constant"
        raise InputError(
            f"The {metric.name} distance is undefined for a row that is {what}, and the data has "
            f"{counted(len(flat), 'such row')} (the first at index {flat[0]}). Remove them, or "
            "use the Euclidean distance."
        )
