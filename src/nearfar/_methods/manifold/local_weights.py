"""The weights that rebuild each sample from its neighbours, their cost, and its least vectors."""

from functools import reduce
from operator import add

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csr_array
from scipy.sparse.linalg import spilu, splu

from nearfar._compute.blocks import spans
from nearfar._compute.kernels.paths import factor_entries
from nearfar._compute.lanczos import largest_eigenpairs
from nearfar._compute.memory import memory_budget, require_memory
from nearfar._compute.metrics import Points
from nearfar._compute.threads import thread_imap, thread_map
from nearfar._core.types import Array
from nearfar._methods.manifold.neighbor_graph import members_of, piece_labels

#: Values in a block of local Gram matrices.
BLOCK_VALUES = 2**19
#: Blocks whose costs are summed in one sparse product.
BLOCKS_IN_SUM = 8
#: Shares of a neighbourhood's variance that differ by less than this are equal.
ROUNDING = 1e-11

DENSE_SIZE = 200
#: Added to the diagonal, as a share of its mean, so that rounding leaves the matrix definite.
SHIFT = 1e-13
#: SuperLU keeps both triangles, with 10 to 12 bytes for an entry of each.
BYTES_PER_ENTRY = 24
#: Counting takes a step for each entry, so it stops at this many times what would fit.
COUNT_PAST_BUDGET = 10
#: A definite matrix needs no pivoting, and a symmetric ordering then leaves far less fill-in.
SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True},
}


def blocks_of(indices: Array, blocks: int = 1) -> list[slice]:
    return spans(len(indices), blocks * max(1, BLOCK_VALUES // indices.shape[1] ** 2))


def local_grams(points: Points, distances: Array, indices: Array) -> Array:
    """Return the (n, k, k) scalar products of the steps to each point's neighbours, at trace 1.

    They come from distances alone, so sparse rows stay sparse and an offset costs no digits.
    """
    n, k = indices.shape
    a, b = np.triu_indices(k, 1)
    between = np.zeros((n, k, k))
    keys = points.keys(points, indices[:, a].ravel(), indices[:, b].ravel())
    between[:, a, b] = between[:, b, a] = keys.reshape(n, len(a))
    own = 2 * distances if points.metric.angular else distances**2
    trace = np.maximum(own.sum(axis=1), np.finfo(float).tiny)
    return (own[:, :, None] + own[:, None, :] - between) / (2 * trace[:, None, None])


def barycentric_weights(grams: Array, reg: float, allowed: Array | None = None) -> Array:
    """Minimise wᵀ(G + reg·I)w over the weights that sum to 1 and are zero unless ``allowed``."""
    allowed = np.ones(grams.shape[:2]) if allowed is None else allowed.astype(np.float64)
    grams = grams * allowed[:, :, None] * allowed[:, None, :]
    grams += reg * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(grams.shape[1])
    weights = np.linalg.solve(grams, allowed[:, :, None])[:, :, 0]
    return weights / weights.sum(axis=1, keepdims=True)


def standard_cost(points: Points, distances: Array, indices: Array, reg: float) -> csr_array:
    """Return (I - W)ᵀ(I - W)."""

    def weights(rows: slice) -> Array:
        return barycentric_weights(local_grams(points, distances[rows], indices[rows]), reg)

    every = np.concatenate(thread_map(weights, blocks_of(indices)))
    return _cost(np.arange(len(indices)), indices, every, len(indices))


def modified_cost(
    points: Points, distances: Array, indices: Array, reg: float, dimension: int
) -> csr_array:
    """Return the cost with several nearly optimal weight vectors for each sample.

    Follows Zhang and Wang (2006): a sample gets one for each direction in which its neighbourhood
    is thinner than its piece's median one is outside its ``dimension`` leading directions.
    """
    n, most = len(indices), indices.shape[1] - dimension

    def thinness(rows: slice) -> Array:
        values = np.linalg.eigvalsh(local_grams(points, distances[rows], indices[rows]))
        return np.cumsum(values[:, :most], axis=1)

    shares = np.concatenate(thread_map(thinness, blocks_of(indices)))
    pieces = piece_labels(indices)
    medians = np.array([np.median(shares[members, -1]) for members in members_of(pieces)])
    limits = np.maximum(medians[pieces] - ROUNDING, ROUNDING)
    counts = np.maximum((shares < limits[:, None]).sum(axis=1), 1)

    def cost(rows: slice) -> csr_array:
        grams = local_grams(points, distances[rows], indices[rows])
        owners = np.repeat(np.arange(n)[rows], counts[rows])
        return _cost(owners, indices[owners], _multiple_weights(grams, reg, counts[rows]), n)

    return reduce(add, thread_imap(cost, blocks_of(indices, BLOCKS_IN_SUM)))


def _multiple_weights(grams: Array, reg: float, counts: Array) -> Array:
    """Return the columns of (1 - α)·w·1ᵀ + V·H as rows, sample after sample.

    V spans a sample's thin directions, and the reflection H makes each column sum to α.
    """
    used = np.arange(grams.shape[1]) < counts[:, None]
    thin = np.linalg.eigh(grams)[1] * used[:, None, :]
    sums = thin.sum(axis=1)
    alpha = np.linalg.norm(sums, axis=1, keepdims=True) / np.sqrt(counts)[:, None]
    mirror = alpha * used - sums
    length = np.linalg.norm(mirror, axis=1, keepdims=True)
    mirror = np.divide(mirror, length, out=np.zeros_like(mirror), where=length > ROUNDING)
    weights = thin - 2 * (thin @ mirror[:, :, None]) * mirror[:, None, :]
    weights += ((1 - alpha) * barycentric_weights(grams, reg))[:, :, None]
    return weights.transpose(0, 2, 1)[used]


def _cost(owners: Array, indices: Array, weights: Array, n: int) -> csr_array:
    """Return the matrix of Σ_r (y[owners[r]] - weights[r] · y[indices[r]])²."""
    columns = np.column_stack([owners, indices]).astype(np.int32)
    values = np.column_stack([np.ones(len(owners)), -weights])
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    residuals = csr_array((values.ravel(), columns.ravel(), starts), (len(owners), n))
    return residuals.T.tocsr() @ residuals


def lowest_eigenpairs(M: csr_array, count: int) -> tuple[Array, Array]:
    """Return the lowest eigenvalues and unit vectors but the constant, padded with zeros."""
    n = M.shape[0]
    found = min(count, n - 1)
    if n <= max(DENSE_SIZE, 4 * count):
        # This lifts the constant vector's eigenvalue above all the others.
        lifted = M.toarray() + 2 * abs(M).sum(axis=1).max() / n
        vectors = linalg.eigh(lifted, driver="evd")[1][:, :found]
    else:
        shifted = sparse.csc_array(M + SHIFT * M.diagonal().mean() * sparse.eye_array(n))
        _require_room_to_factorise(shifted)
        factors = splu(shifted, **SYMMETRIC)

        def inverse(columns: Array) -> Array:
            solution = factors.solve(columns - columns.mean(axis=0))
            return solution - solution.mean(axis=0)

        # Where M is singular the solves are inexact, and leave some roughness. One more damps it.
        vectors = linalg.qr(inverse(largest_eigenpairs(inverse, n, count)[1]), mode="economic")[0]
    vectors = np.pad(vectors, ((0, 0), (0, count - found)))
    return np.maximum(np.einsum("ij,ij->j", vectors, M @ vectors), 0), vectors


def _require_room_to_factorise(M: csr_array) -> None:
    n, fitting = M.shape[0], memory_budget() // BYTES_PER_ENTRY
    if n * n // 2 <= fitting:
        return
    # SciPy gives out its ordering only with a factorisation; this one drops nearly everything.
    definite = sparse.csc_array(M + sparse.eye_array(n))
    position = spilu(definite, drop_tol=1.0, fill_factor=1, **SYMMETRIC).perm_c
    most = COUNT_PAST_BUDGET * fitting
    entries = factor_entries(M.indptr, M.indices, position, most)
    require_memory(
        BYTES_PER_ENTRY * entries,
        f"LLE of these {n:,} samples" + (", by the lowest estimate," if entries > most else ""),
        "Fit a random subset and transform the rest, use Isomap with landmarks",
    )
