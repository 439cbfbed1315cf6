"""The flattest directions of a sparse quadratic form that is zero on constants."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh, spilu, splu

from nearfar._compute.kernels.paths import factor_entries
from nearfar._compute.memory import memory_budget, require_memory
from nearfar._core.types import Array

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


def lowest_eigenpairs(M: csr_array, count: int) -> tuple[Array, Array]:
    """Return the lowest eigenvalues and unit vectors but the constant, padded with zeros."""
    n = M.shape[0]
    found = min(count, n - 1)
    if n <= max(DENSE_SIZE, 4 * count):
        # This lifts the constant vector's eigenvalue above all the others.
        lifted = M.toarray() + 2 * abs(M).sum(axis=1).max() / n
        vectors = linalg.eigh(lifted, driver="evd")[1][:, :found]
    else:
        vectors = _by_inverse_iteration(M, count)
    vectors = np.pad(vectors, ((0, 0), (0, count - found)))
    return np.maximum(np.einsum("ij,ij->j", vectors, M @ vectors), 0), vectors


def _by_inverse_iteration(M: csr_array, count: int) -> Array:
    n = M.shape[0]
    M = sparse.csc_array(M + SHIFT * M.diagonal().mean() * sparse.eye_array(n))
    _require_room_to_factorise(M)
    factors = splu(M, **SYMMETRIC)

    def inverse(vector: Array) -> Array:
        solution = factors.solve(vector - vector.mean())
        return solution - solution.mean()

    start = np.random.default_rng(0).standard_normal(n)
    operator = LinearOperator((n, n), inverse, dtype=np.float64)
    values, vectors = eigsh(operator, count, v0=start - start.mean(), tol=1e-12)
    return vectors[:, np.argsort(-np.abs(values))]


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
