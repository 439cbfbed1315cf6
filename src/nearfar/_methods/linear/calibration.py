"""Turning held-out class scores into probabilities that can be believed."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nearfar._core.types import Array

#: A sample counts for its own class by (n + ½)/(n + 1), as in Platt's scaling, so that classes
#: which are separated without error still get finite log odds.
PSEUDO_COUNT = 0.5
#: Ridge penalties on the slope, for scores of unit spread, and on the shift. The second keeps a
#: few held-out samples from moving the boundary; from 0.2 to 5 made little difference.
PENALTIES = np.array([0.01, 0.5])
#: Scores that predict nothing keep this slope, so that they still rank and project samples.
LEAST_SLOPE = 1e-6
MOST_STEPS = 50


@dataclass(frozen=True)
class Calibration:
    """For each model, ``slope * scores + shifts + log(shares)`` are the calibrated scores.

    ``shifts`` is (models, classes). ``loss`` is the log loss, summed over the samples.
    """

    slope: Array
    shifts: Array
    loss: Array


def softened_labels(codes: Array, n_classes: int, weight: float) -> Array:
    """Return (samples, classes): how far each sample counts for each class."""
    doubt = (PSEUDO_COUNT / (weight * np.bincount(codes) + 2 * PSEUDO_COUNT))[codes, None]
    return np.where(codes[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))


def calibrate(scores: Array, codes: Array, shares: Array, weight: float = 1) -> Calibration:
    """Fit a slope, and a shift toward small or large classes, to (models, samples, classes).

    Each sample counts as ``weight`` independent ones.
    """
    scores = scores - scores.mean(axis=2, keepdims=True)
    spread = scores.std(axis=(1, 2))
    spread[spread == 0] = 1
    n_classes = len(shares)
    rarity = (1 / shares - np.mean(1 / shares)) / n_classes
    # One small regression for each model, on (models, 2, samples, classes) terms.
    terms = np.stack(np.broadcast_arrays(scores / spread[:, None, None], rarity), axis=1)
    labels = softened_labels(codes, n_classes, weight)

    def loss(fitted: Array) -> tuple[Array, Array]:
        """Return each model's log loss, and its probabilities."""
        logits = np.einsum("mt,mtnk->mnk", fitted, terms) + np.log(shares)
        logs = special.log_softmax(logits, axis=2)
        return -weight * np.einsum("mnk,nk->m", logs, labels), np.exp(logs)

    def newton_step(fitted: Array, probabilities: Array) -> Array:
        penalties, weighted = PENALTIES / weight, terms * probabilities[:, None]
        gradient = np.einsum("mtnk,mnk->mt", terms, probabilities - labels) + fitted * penalties
        expected = np.einsum("mtnk->mtn", weighted)
        hessian = np.einsum("msnk,mtnk->mst", weighted, terms) - expected @ expected.mT
        return np.linalg.solve(hessian + np.diag(penalties), gradient[..., None])[..., 0]

    fitted, step = np.zeros((2, len(terms), 2))
    best = np.full(len(terms), np.inf)
    for _ in range(MOST_STEPS):  # Each step is halved for as long as it raises the objective.
        trial = fitted - step
        losses, probabilities = loss(trial)
        objective = losses + trial**2 @ PENALTIES / 2
        better = objective <= best + 1e-9
        fitted[better], best[better] = trial[better], objective[better]
        step = np.where(better[:, None], newton_step(trial, probabilities), step / 2)
        if np.abs(step).max() < 1e-4:
            break
    fitted -= step
    fitted[fitted[:, 0] < LEAST_SLOPE] = LEAST_SLOPE, 0
    return Calibration(fitted[:, 0] / spread, fitted[:, 1:] * rarity, loss(fitted)[0])
