"""Populations with a real set's margins and correlations, of which any number can be drawn.

Fresh samples of one give the truth that an interval must cover.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from calibration import studies

N_FRESH = 2000


@dataclass(frozen=True)
class Cohort:
    """A study, and a function that draws so many further samples as ``(X, y)``."""

    study: studies.Study
    draw: object


def cohort(rng, *, numeric, samples, skewed=False, most_replicates=1, features=40):
    """Return a cohort whose outcome follows five features, with an R² of 0.2 to 0.95."""
    real = studies.real_matrix(rng, (30, 300), features)
    scores = stats.zscore(stats.rankdata(real, axis=0)) / np.sqrt(len(real))
    weights, margins = rng.normal(size=5), np.sort(real, axis=0)
    share, cut = rng.uniform(0.2, 0.95), special.ndtri(0.85) * skewed
    spread = np.sqrt(0.8 * np.sum((scores[:, :5] @ weights) ** 2) + 0.2 * weights @ weights)

    def draw(n, copies=1):
        Z = np.sqrt(0.8) * rng.normal(size=(n, len(real))) @ scores
        Z += np.sqrt(0.2) * rng.normal(size=Z.shape)
        y = np.sqrt(share) * Z[:, :5] @ weights / spread + np.sqrt(1 - share) * rng.normal(size=n)
        y = (np.exp(y) if skewed else y) if numeric else (y > cut).astype(int)
        Z, y = np.repeat(Z, copies, axis=0), np.repeat(y, copies)
        if most_replicates > 1:
            Z = 0.95 * Z + np.sqrt(1 - 0.95**2) * rng.normal(size=Z.shape)
        places = np.minimum(special.ndtr(Z) * len(real), len(real) - 1).astype(int)
        return np.take_along_axis(margins, places, axis=0), y

    n = studies.between(rng, *samples)
    copies = rng.integers(1, most_replicates + 1, n)
    groups = np.repeat(np.arange(n), copies)
    while True:
        X, y = draw(n, copies)
        if numeric or np.bincount(y[np.cumsum(copies) - 1], minlength=2).min() >= 4:
            return Cohort(studies.Study(X, y, groups if most_replicates > 1 else None), draw)


def families(numeric, most=300):
    """Return, by name, functions that make a cohort."""
    kinds = {
        "plain": {"samples": (20, most)},
        "skewed": {"samples": (30, most), "skewed": True},
        "replicates": {"samples": (20, most // 3), "most_replicates": 4},
        "few samples": {"samples": (10, 19)},
    }
    return {
        name: lambda rng, own=own: cohort(rng, numeric=numeric, **own)
        for name, own in kinds.items()
    }
