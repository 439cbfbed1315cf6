"""Classical scaling: coordinates whose scalar products best match a table."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nearfar._compute.lanczos import Product, block_lanczos
from nearfar._core.types import Array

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

    def allowed(values: Array) -> Array:
        scale = np.abs(values).max()
        limits = np.full(count, LOOSE_TOLERANCE * scale)
        # An axis that is surely noise will be dropped, and need not be precise.
        enough = np.maximum(TOLERANCE * np.abs(values[:used]), noise * scale - values[:used])
        limits[:used] = np.minimum(limits[:used], enough)
        return limits

    # A product is bound by reading the table, so a block that can hold every copy costs little.
    return block_lanczos(product, size, count, count + SPARE_VECTORS, allowed, np.empty((0, size)))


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
