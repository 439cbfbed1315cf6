"""Samples from the model x = a·y + δ."""

from typing import Any

import numpy as np

from nearfar._compute.memory import require_memory
from nearfar._compute.threads import serial_blas
from nearfar._core.errors import require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, Seed
from nearfar.theory import (
    Distribution,
    as_distribution,
    as_loadings,
    as_noise_scale,
)


def make_factor_data(
    n_samples: int,
    loadings: Any,
    *,
    factor: Distribution = "binary",
    noise: Distribution = "gaussian",
    noise_scale: Any = 1.0,
    random_state: Seed = 0,
) -> tuple[Array, Array]:
    """Draw ``X`` (n_samples, m) and ``y`` (n_samples,) from model (1) of Kabán (2011).

    Parameters
    ----------
    n_samples : int
    loadings : array (m,)
        How strongly the factor reaches each feature; 0 makes a feature pure noise.
    factor, noise : "binary", "uniform", "gaussian", "laplace" or a frozen scipy.stats distribution
        The named ones have mean 0 and variance 1. A "binary" factor gives two classes, -1 and 1,
        of equal size and in random order. The noise is centred.
    noise_scale : number, array (m,) or array (m, r)
        Multiplies the noise. A matrix mixes r independent draws into dependent noise.
    random_state : int, generator or None

    Examples
    --------
    >>> X, y = make_factor_data(200, [1, 1] + [0] * 48)
    >>> X.shape, int(y.sum())
    ((200, 50), 0)
    """
    n_samples = require_count("n_samples", n_samples)
    a = as_loadings(loadings)
    scale = as_noise_scale(noise_scale, len(a))
    job = f"A table of {n_samples:,} × {len(a):,}"
    require_memory(24 * n_samples * max(scale.shape), job, "Draw fewer samples at a time")
    rng = generator(random_state)
    if factor == "binary":
        y = rng.permutation(np.resize(rng.permutation([-1, 1]), n_samples))
    else:
        y = as_distribution("factor", factor).rvs(size=n_samples, random_state=rng)
    source = as_distribution("noise", noise)
    # Noise with no mean, such as Cauchy's, is centred on its median.
    centre = source.mean() if np.isfinite(source.mean()) else source.median()
    draws = source.rvs(size=(n_samples, scale.shape[-1]), random_state=rng) - centre
    with serial_blas():
        X = draws * scale if scale.ndim == 1 else draws @ scale.T
    X += np.outer(y, a)
    return X, y
