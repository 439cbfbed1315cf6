"""Classical scaling: coordinates whose scalar products best match a table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nearfar._core.types import Array

Product = Callable[[Array], Array]

#: Iteration stops at this residual, as a share of its own eigenvalue, for an axis that is used,
TOLERANCE = 1e-8
#: and at this share of the largest where the eigenvalue alone is reported: its error is about the
#: square of that.
LOOSE_TOLERANCE = 1e-3
SPARE_VECTORS = 6
#: Iteration takes about eight blocks. It cannot gain on a table that is not much larger.
BLOCKS_TO_REPAY = 16


@dataclass(frozen=True)
class Scaling:
    """Eigenvalues, the references' coordinates, and Gower's formula for any point.

    A point with the scalar products s, or with s = -d²/2, lies at ``s @ projection + offset``.
    """

    eigenvalues: Array
    coordinates: Array
    projection: Array
    offset: Array


def classical_scaling(
    product: Product, weights: Array, *, count: int, used: int, noise: float
) -> Scaling:
    """Scale the symmetric table S that ``product`` multiplies by, centring it implicitly.

    Each reference stands for ``weights`` samples. Of the ``count`` axes, the first ``used`` are
    precise. An axis whose eigenvalue is under ``noise`` times the largest is left at zero.
    """
    root, share = np.sqrt(weights)[:, None], weights / weights.sum()

    def centred(vectors: Array) -> Array:
        vectors = root * vectors
        image = product(vectors - np.outer(share, vectors.sum(axis=0)))
        return root * (image - share @ image)

    values, vectors = leading_eigenpairs(centred, len(weights), count, used, noise)
    real = values > noise * max(values[0], 0)
    spread = np.sqrt(np.where(real, values, 1))
    projection = real * root * vectors / spread
    projection -= np.outer(share, projection.sum(axis=0))
    offset = -product(share[:, None])[:, 0] @ projection
    return Scaling(values, real * vectors * spread / root, projection, offset)


def leading_eigenpairs(
    product: Product, size: int, count: int, used: int, noise: float
) -> tuple[Array, Array]:
    """Return the largest eigenvalues and their vectors, padded with zeros to ``count``."""
    if size <= BLOCKS_TO_REPAY * (count + SPARE_VECTORS):
        values, vectors = linalg.eigh(product(np.eye(size)), driver="evd")
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        missing = count - len(values)
        return np.pad(values, (0, missing)), np.pad(vectors, ((0, 0), (0, missing)))
    # Iterate a block at a time: a product is bound by reading the table, so this is faster than
    # ARPACK's single vectors, and it cannot miss a repeated eigenvalue.
    basis, projected = np.empty((0, size)), np.empty((0, 0))
    block = np.random.default_rng(0).standard_normal((count + SPARE_VECTORS, size))
    while True:
        block = _orthonormal(block[: size - len(basis)], basis)
        basis, new = np.vstack([basis, block]), slice(len(basis), None)
        image = product(block.T).T
        projected = np.pad(projected, (0, len(block)))
        projected[new] = image @ basis.T
        block = image - projected[new] @ basis
        values, vectors = linalg.eigh(projected, lower=True, driver="evd")
        values, vectors = values[::-1], vectors[:, ::-1][:, :count]
        residuals = np.linalg.norm(vectors[new].T @ block, axis=1)
        scale = np.abs(values).max()
        # An axis that is surely noise will be dropped, and need not be precise.
        enough = np.maximum(TOLERANCE * np.abs(values[:used]), noise * scale - values[:used])
        settled = np.all(residuals[:used] <= enough) and residuals.max() <= LOOSE_TOLERANCE * scale
        if len(basis) == size or settled:
            return values[:count], basis.T @ vectors


def _orthonormal(block: Array, basis: Array) -> Array:
    """Orthogonalise twice, since a table of low rank leaves a block of rounding errors alone."""
    for _ in range(2):
        block = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
        block -= (block @ basis.T) @ basis
    return linalg.qr(block.T, mode="economic", check_finite=False)[0].T


def residual_variances(distances: Array, rows: Array, columns: Array) -> Array:
    """Return 1 - r² between ``distances`` and those of the first 1, 2, ... coordinates.

    ``rows`` and ``columns`` are the coordinates of the table's rows and columns.
    """
    apart = distances > 0
    given = distances[apart] - distances[apart].mean()
    squares, residuals = np.zeros(distances.shape), np.zeros(rows.shape[1])
    for axis in range(len(residuals)):
        squares += np.subtract.outer(rows[:, axis], columns[:, axis]) ** 2
        found = np.sqrt(squares[apart])
        found -= found.mean()
        if given.any():
            agreement = given @ found / np.linalg.norm(given) / max(np.linalg.norm(found), 1e-300)
            residuals[axis] = max(0.0, 1 - agreement**2)
    return residuals
