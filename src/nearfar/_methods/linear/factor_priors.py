"""Priors of a factor with mean 0 and variance 1, and the posteriors that they lead to."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from nearfar._core.types import Array

#: A posterior is integrated until its logarithm has fallen this far, which leaves out 1e-11.
#: The closed forms cancel all their digits where the signal is very weak or very strong.
DEPTH = 25.0
NODES, NODE_WEIGHTS = special.roots_legendre(32)


@dataclass(frozen=True)
class Posterior:
    """For each row: its factors' part of the log-likelihood, and their moments, (n,) or (n, k)."""

    log_evidence: Array
    mean: Array
    variance: Array


@dataclass(frozen=True)
class Piece:
    """The log density ``level + slope·y - precision·y²/2``, from ``low`` to ``high``."""

    low: float
    high: float
    level: float
    slope: float = 0.0
    precision: float = 0.0

    def posterior(self, pull: Array, precision: float) -> Posterior:
        pull, precision = pull + self.slope, precision + self.precision
        peak = np.clip(pull / precision, self.low, self.high)
        tilt = pull - precision * peak
        reach = 2 * DEPTH / (np.abs(tilt) + np.sqrt(tilt**2 + 2 * DEPTH * precision))
        left, right = np.maximum(self.low - peak, -reach), np.minimum(self.high - peak, reach)
        half = (right - left) / 2
        offsets = (left + half)[:, None] + half[:, None] * NODES
        mass = np.exp(offsets * (tilt[:, None] - precision / 2 * offsets)) * NODE_WEIGHTS
        total = mass.sum(axis=1)
        shift = np.einsum("ij,ij->i", mass, offsets) / total
        variance = np.einsum("ij,ij,ij->i", mass, offsets, offsets) / total - shift**2
        at_peak = self.level + peak * (pull - precision / 2 * peak)
        return Posterior(at_peak + np.log(total * half), peak + shift, variance)


@dataclass(frozen=True)
class Prior:
    kurtosis: float
    pieces: tuple[Piece, ...]

    def posterior(self, pull: Array, precision: float) -> Posterior:
        """Combine with the likelihood exp(pull·y - precision·y²/2), for each ``pull`` (n,)."""
        parts = [piece.posterior(pull, precision) for piece in self.pieces]
        logs = np.array([part.log_evidence for part in parts])
        shares = np.exp(logs - logs.max(axis=0))
        total = shares.sum(axis=0)
        mean = np.sum(shares * [part.mean for part in parts], axis=0) / total
        spreads = [part.variance + (part.mean - mean) ** 2 for part in parts]
        variance = np.sum(shares * spreads, axis=0) / total
        return Posterior(logs.max(axis=0) + np.log(total), mean, variance)


_ROOT_2, _ROOT_3 = math.sqrt(2), math.sqrt(3)

PRIORS = {
    "gaussian": Prior(0.0, (Piece(-math.inf, math.inf, -math.log(2 * math.pi) / 2, precision=1),)),
    "laplace": Prior(
        3.0,
        (
            Piece(-math.inf, 0, -math.log(_ROOT_2), slope=_ROOT_2),
            Piece(0, math.inf, -math.log(_ROOT_2), slope=-_ROOT_2),
        ),
    ),
    "uniform": Prior(-1.2, (Piece(-_ROOT_3, _ROOT_3, -math.log(2 * _ROOT_3)),)),
}
