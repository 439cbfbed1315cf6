"""How far distances concentrate in the model x = a·y + δ.

One factor y reaches the m features through the loadings a, and δ is noise that is independent of
it. Equation numbers are those of Kabán (2011), Pattern Recognition, "On the distance concentration
awareness of certain data reduction techniques"; docs/theory.md lists our corrections.

The relative variance (RV) of a squared length s is Var(s)/E[s]². With ``pairs=True``, s is the
squared distance between two samples, as in ``nearfar.relative_variance``. With ``pairs=False`` it
is the squared norm of one sample, as the equations are printed.

A distribution is "binary" (±1), "uniform", "gaussian" or "laplace", each with mean 0 and variance
1, or a frozen ``scipy.stats`` distribution. The noise is always centred.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from nearfar._core.errors import InputError, require_choice, require_count
from nearfar._core.records import Record
from nearfar._core.types import Array

__all__ = [
    "ProjectionBounds",
    "distortion_probability",
    "johnson_lindenstrauss_size",
    "leading_term",
    "leading_term_from_kurtosis",
    "noise_to_signal",
    "projection_bounds",
    "relative_variance",
]

#: A name from ``STANDARD``, or a frozen ``scipy.stats`` distribution.
Distribution: TypeAlias = Any

#: Each has mean 0 and variance 1.
STANDARD = {
    "binary": stats.rv_discrete(values=([-1, 1], [0.5, 0.5])),
    "uniform": stats.uniform(-math.sqrt(3), 2 * math.sqrt(3)),
    "gaussian": stats.norm(),
    "laplace": stats.laplace(scale=math.sqrt(0.5)),
}


class ProjectionBounds(Record):
    """What ``projection_bounds`` returns; see its example.

    Attributes
    ----------
    low, high, probability : the leading term lies between the two with at least that probability
    """

    low: float
    high: float
    probability: float


def relative_variance(
    loadings: Any,
    *,
    factor: Distribution = "binary",
    noise: Distribution = "gaussian",
    noise_scale: Any = 1.0,
    pairs: bool = True,
) -> float:
    """Return the model's exact RV (Eq. 3), in O(m) for independent noise.

    Parameters
    ----------
    loadings, factor, noise : a, of shape (m,), and the distributions of y and of the noise's draws
    noise_scale : multiplies the draws: a number, one a feature, or an (m, r) matrix that mixes r
    pairs : of the distances between samples, or else of their norms

    Returns
    -------
    float

    Examples
    --------
    >>> round(relative_variance(np.zeros(100)), 9)  # Gaussian noise alone gives 2/m.
    0.02
    """
    a = as_loadings(loadings)
    y, e = _Moments.of("factor", factor, pairs), _Moments.of("noise", noise, pairs)
    scale = as_noise_scale(noise_scale, len(a)) * math.sqrt(e.variance)
    # With δ = L·e: each source's power diag(LᵀL), its overlap Lᵀa with the signal, and ‖LᵀL‖².
    if scale.ndim == 1:
        power, overlap, gram_squares = scale**2, scale * a, np.sum(scale**4)
    else:
        gram = scale.T @ scale
        power, overlap, gram_squares = gram.diagonal(), a @ scale, np.sum(gram**2)
    variance = (
        y.variance_of_square * (a @ a) ** 2
        + 4 * y.mean_square * (overlap @ overlap)
        + 4 * y.mean * e.skewness * (overlap @ power)
        + 2 * gram_squares
        + e.kurtosis * (power @ power)
    )
    mean = y.mean_square * (a @ a) + power.sum()
    if mean == 0:
        raise InputError("The model has neither signal nor noise, so every distance is zero.")
    return float(variance / mean**2)


def noise_to_signal(
    loadings: Any, *, noise: Distribution = "gaussian", noise_scale: Any = 1.0
) -> float:
    """Return E‖δ‖²/‖a‖². Distances concentrate if it grows with m without bound (Eq. 6).

    Parameters
    ----------
    loadings, noise, noise_scale : as in ``relative_variance``

    Returns
    -------
    float, infinite if there is no signal

    Examples
    --------
    >>> noise_to_signal([1, 1, 0, 0, 0, 0])
    3.0
    """
    a = as_loadings(loadings)
    variance = _Moments.of("noise", noise, pairs=False).variance
    power = variance * np.sum(as_noise_scale(noise_scale, len(a)) ** 2)
    return float(power / (a @ a)) if a.any() else math.inf


def leading_term(
    noise_to_signal: Any, *, factor: Distribution = "binary", pairs: bool = True
) -> Any:
    """Return Var[y²]/(E[y²] + ratio)², the limit of the RV as m grows (Eqs. 4 and 5).

    Parameters
    ----------
    noise_to_signal : the ratio E‖δ‖²/‖a‖², a number or an array
    factor, pairs : as in ``relative_variance``

    Returns
    -------
    A number or an array, like the ratio.

    Examples
    --------
    >>> float(leading_term(1.0)), float(leading_term(1.0, pairs=False))
    (0.25, 0.0)
    """
    ratio = _within("noise_to_signal", noise_to_signal, 0, math.inf)
    y = _Moments.of("factor", factor, pairs)
    return y.variance_of_square / (y.mean_square + (2 if pairs else 1) * ratio) ** 2


def leading_term_from_kurtosis(kurtosis: Any, signal_share: Any, *, pairs: bool = True) -> Any:
    """Return the leading term for a centred factor with this excess kurtosis (Eq. 31).

    Parameters
    ----------
    kurtosis, signal_share : kurt, and the factor's share ρ of the total variance; arrays broadcast
    pairs : as in ``relative_variance``

    Returns
    -------
    (kurt/2 + 2)·ρ² for pairs, and (kurt + 2)·ρ² for norms.

    Examples
    --------
    >>> float(leading_term_from_kurtosis(3, 0.5))  # A Laplace factor, as strong as the noise.
    0.875
    """
    kurtosis = _within("kurtosis", kurtosis, -2, math.inf)
    return (kurtosis / (2 if pairs else 1) + 2) * _within("signal_share", signal_share, 0, 1) ** 2


def projection_bounds(
    noise_to_signal: float,
    n_components: int,
    eps: float,
    *,
    factor: Distribution = "binary",
    pairs: bool = True,
) -> ProjectionBounds:
    """Bound the leading term after a Gaussian random projection (Eq. 11, with its squares).

    The projection changes ‖a‖² and E‖δ‖² by at most a factor 1 ± ``eps`` each, so it keeps a
    concentration that was there.

    Parameters
    ----------
    noise_to_signal, factor, pairs : as in ``leading_term``
    n_components, eps : as in ``distortion_probability``

    Returns
    -------
    ProjectionBounds : ``low``, ``high`` and ``probability``

    Examples
    --------
    >>> projection_bounds(1.0, 2000, 0.2)
    ProjectionBounds(low=0.16, high=0.36, probability=1)
    """
    failure = 2 * distortion_probability(n_components, eps)
    stretch = (1 + eps) / (1 - eps)
    ratios = [noise_to_signal * stretch, noise_to_signal / stretch]
    low, high = leading_term(ratios, factor=factor, pairs=pairs)
    return ProjectionBounds(float(low), float(high), max(0.0, 1 - failure))


def distortion_probability(n_components: int, eps: float) -> float:
    """Bound the chance that a random projection changes one squared length by over ``eps``.

    The bound is 2·exp(-k(ε²/4 - ε³/6)) (Dasgupta and Gupta). Eq. 10 lacks the cubic term, and
    fails for large k.

    Parameters
    ----------
    n_components, eps : k, and the relative change ε, between 0 and 1

    Returns
    -------
    float

    Examples
    --------
    >>> round(distortion_probability(200, 0.3), 3)
    0.055
    """
    return min(1.0, 2 * math.exp(-require_count("n_components", n_components) * _tail_rate(eps)))


def johnson_lindenstrauss_size(n_samples: int, eps: float) -> int:
    """Return how many random components keep all squared distances within 1 ± ``eps``.

    This is the usual 4·ln(n)/(ε²/2 - ε³/3), rounded up. It proves only that a good projection
    exists; the bound is loose, and most draws of this size are good.

    Parameters
    ----------
    n_samples, eps : n, and the relative error ε, between 0 and 1

    Returns
    -------
    int

    Examples
    --------
    >>> johnson_lindenstrauss_size(1000, 0.5)
    332
    """
    n = require_count("n_samples", n_samples, least=2)
    return math.ceil(math.log(n**2) / _tail_rate(eps))


@dataclass(frozen=True)
class _Moments:
    mean: float
    variance: float
    skewness: float
    kurtosis: float

    @classmethod
    def of(cls, name: str, given: Distribution, pairs: bool) -> "_Moments":
        """Return the moments of a draw, or of the difference between two draws."""
        mean, variance, skewness, kurtosis = map(
            float, as_distribution(name, given).stats(moments="mvsk")
        )
        if not math.isfinite(mean + variance + skewness + kurtosis):
            raise InputError(
                f"The {name} has no finite kurtosis, so the relative variance does not exist. "
                "Choose a distribution with lighter tails."
            )
        if pairs:
            return cls(0.0, 2 * variance, 0.0, kurtosis / 2)
        return cls(mean, variance, skewness, kurtosis)

    @property
    def mean_square(self) -> float:
        return self.variance + self.mean**2

    @property
    def variance_of_square(self) -> float:
        return (
            (self.kurtosis + 2) * self.variance**2
            + 4 * self.mean * self.skewness * self.variance**1.5
            + 4 * self.mean**2 * self.variance
        )


def _tail_rate(eps: Any) -> float:
    if not isinstance(eps, Real) or not 1e-9 <= float(eps) < 1:
        raise InputError(f"eps must lie between 0 and 1, and be at least 1e-9; got {eps!r}.")
    return float(eps) ** 2 / 4 - float(eps) ** 3 / 6


def _within(name: str, given: Any, low: float, high: float) -> Array:
    values = np.asarray(given, dtype=np.float64)
    if not np.all((values >= low) & (values <= high)):
        raise InputError(f"{name} must be from {low:g} to {high:g}; got {given!r}.")
    return values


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
