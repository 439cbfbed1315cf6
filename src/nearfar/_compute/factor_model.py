"""The parts of the model x = a·y + δ, read the same way by its formulas and by its generator."""

import math
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from nearfar._core.errors import InputError, require_choice
from nearfar._core.types import Array

#: A name from ``STANDARD``, or a frozen ``scipy.stats`` distribution.
Distribution: TypeAlias = Any

#: Each has mean 0 and variance 1.
STANDARD = {
    "binary": stats.rv_discrete(values=([-1, 1], [0.5, 0.5])),
    "uniform": stats.uniform(-math.sqrt(3), 2 * math.sqrt(3)),
    "gaussian": stats.norm(),
    "laplace": stats.laplace(scale=math.sqrt(0.5)),
}


def as_distribution(name: str, given: Distribution) -> Any:
    if hasattr(given, "rvs") and hasattr(given, "stats"):
        return given
    require_choice(f"{name}, unless a scipy.stats distribution,", given, STANDARD)
    return STANDARD[given]


def as_loadings(loadings: Any) -> Array:
    values = np.asarray(loadings, dtype=np.float64)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError("loadings must be a list of finite numbers, one for each feature.")
    return values


def as_noise_scale(noise_scale: Any, n_features: int) -> Array:
    """Return a factor for each feature, (m,), or a matrix that mixes r noise sources, (m, r)."""
    scale = np.asarray(noise_scale, dtype=np.float64)
    scale = np.full(n_features, scale) if scale.ndim == 0 else scale
    if scale.ndim > 2 or len(scale) != n_features or not np.isfinite(scale).all():
        raise InputError(
            f"noise_scale must be finite: one number, one for each of the {n_features:,} features, "
            "or a matrix with a row for each."
        )
    return scale
