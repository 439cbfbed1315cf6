"""Standardised within-class residuals, and solving with their shrunken correlation matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from nearfar._core.memory import require_memory
from nearfar._core.threads import serial_blas, thread_map
from nearfar._core.types import Array, Matrix
from nearfar._core.validation import dense
from nearfar._numerics.blocks import BLOCK_VALUES, map_merge, spans

#: Keeps a singular correlation matrix solvable, with half of float64's digits to spare.
LEAST_SHRINKAGE = 1e-8


@dataclass(frozen=True)
class Residuals:
    """``Z = (X - means[codes]) * scale``, formed a block at a time. ``ZᵀZ`` is a correlation."""

    X: Matrix
    codes: Array
    means: Array
    scale: Array

    @property
    def wide(self) -> bool:
        return self.X.shape[1] > self.X.shape[0]

    def blocks(self) -> list[slice]:
        side = min(self.X.shape)
        return spans(max(self.X.shape), max(side, BLOCK_VALUES // side))

    def block(self, span: slice) -> Array:
        """Return some columns of a wide ``Z``, or some rows of a tall one."""
        rows, columns = (slice(None), span) if self.wide else (span, slice(None))
        part = self.means[:, columns][self.codes[rows]]
        np.subtract(dense(self.X[rows, columns]), part, out=part)
        part *= self.scale[columns]
        return part


@dataclass(frozen=True)
class Gram:
    """The smaller of ``ZᵀZ`` and ``ZZᵀ``, each row's squared length, and ``Σz⁴``."""

    matrix: Array
    lengths: Array
    fourth_powers: float

    def merge(self, other: "Gram") -> "Gram":
        return Gram(
            self.matrix + other.matrix,
            self.lengths + other.lengths,
            self.fourth_powers + other.fourth_powers,
        )

    def shrinkage(self) -> float:
        """Return Schäfer and Strimmer's (2005) intensity, ``ΣVar(r) / Σr²`` off the diagonal."""
        n_samples = len(self.lengths)
        # The diagonal holds a one for each feature that varies, so its squares sum to the trace.
        squares = float(np.vdot(self.matrix, self.matrix) - np.trace(self.matrix))
        products = float(self.lengths @ self.lengths) - self.fourth_powers
        variances = (n_samples * products - squares) / (n_samples - 1)
        return max(variances / squares, 0.0) if squares > max(variances, 1e-9) else 1.0


def standardised_residuals(X: Matrix, codes: Array, means: Array, squares: Array) -> Residuals:
    """Scale each column of residuals by its sum of ``squares``; constant columns become zero."""
    side = min(X.shape)
    require_memory(
        5 * 8 * side**2,
        f"Allowing for correlations in {X.shape[0]:,} samples of {X.shape[1]:,} features",
        "Keep fewer features",
    )
    scale = np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    by_column = sparse.issparse(X) and X.shape[1] > X.shape[0]
    return Residuals(X.tocsc() if by_column else X, codes, means, scale)


def gram_of(Z: Residuals) -> Gram:
    def part(span: slice) -> Gram:
        block, lengths = Z.block(span), np.zeros(len(Z.codes))
        matrix = block @ block.T if Z.wide else block.T @ block
        block *= block
        lengths[slice(None) if Z.wide else span] = block.sum(axis=1)
        return Gram(matrix, lengths, float(np.einsum("ij,ij->", block, block)))

    return map_merge(part, Z.blocks(), Gram.merge)


def shrunken_solve(Z: Residuals, vectors: Array, shrinkage: float | None) -> tuple[Array, float]:
    """Return ``(λI + (1-λ)ZᵀZ)⁻¹ vectors`` and λ, which is estimated if ``shrinkage`` is None."""
    with serial_blas():
        gram = gram_of(Z)
        weight = max(gram.shrinkage() if shrinkage is None else shrinkage, LEAST_SHRINKAGE)
        factor = shrunken_factor(gram.matrix, weight)
        if not Z.wide:
            return linalg.cho_solve(factor, vectors, check_finite=False), weight
        # Woodbury's identity moves the solve into the space of the samples.
        dual = linalg.cho_solve(factor, times(Z, vectors), check_finite=False)
        return (vectors - (1 - weight) * transposed_times(Z, dual)) / weight, weight


def shrunken_factor(gram: Array, shrinkage: float) -> tuple[Array, bool]:
    matrix = (1 - shrinkage) * gram
    matrix.flat[:: len(matrix) + 1] += shrinkage
    return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def times(Z: Residuals, vectors: Array) -> Array:
    """Return ``Z @ vectors`` for a wide ``Z``."""
    return map_merge(lambda span: Z.block(span) @ vectors[span], Z.blocks(), np.add)


def transposed_times(Z: Residuals, vectors: Array) -> Array:
    """Return ``Z.T @ vectors`` for a wide ``Z``."""
    return np.concatenate(thread_map(lambda span: Z.block(span).T @ vectors, Z.blocks()))
