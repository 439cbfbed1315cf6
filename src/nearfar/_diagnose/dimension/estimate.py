"""The choice of estimate, its interval, and what to say about it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.validation import as_matrix
from nearfar._core.errors import counted, require_choice
from nearfar._core.records import Record
from nearfar._core.seeds import generator
from nearfar._core.types import Array, MatrixLike, Seed
from nearfar._diagnose.dimension import bias, growth, spectra
from nearfar._diagnose.dimension.cloud import TINY, Cloud
from nearfar._diagnose.dimension.growth import Estimate

_BY_GROWTH: dict[str, Callable[[Cloud], Estimate]] = {
    "levina-bickel": lambda cloud: growth.levina_bickel(cloud.nearest),
    "twonn": lambda cloud: growth.two_nn(cloud.nearest),
    "correlation": lambda cloud: growth.correlation_dimension(cloud.reach[:, 1:]),
}
METHODS = ("auto", "gap", *_BY_GROWTH)

#: A local gap is taken for the tangent space within this factor of the estimate from distances.
#: In the own set of benchmarks/dimension.py, noise raised that estimate, and uneven density or
#: stretching lowered it, by up to about this much.
AGREEMENT = 1.5
#: Past this ratio of span to estimate, whitening would mostly blow noise up to the signal's size.
MOST_HIDDEN = 2.0
#: Curvature made the uncorrected estimate up to this much too high in the same set.
CURVATURE = 1.1
#: Without a correction, N rows show at most 2·log10(N) dimensions (Eckmann and Ruelle 1992).
#: With it, the estimate holds while the rows outnumber the 2^d corners of a cube.
PLAIN_BASE, CORRECTED_BASE = math.sqrt(10), 2.0
#: With more than this share of rows tied between their two nearest, distances are too coarse.
MOST_TIES = 0.1


@dataclass(frozen=True, repr=False, eq=False)
class IntrinsicDimension(Record):
    """An estimate, and the ``interval`` that allows for sampling and, for "auto", for shape.

    ``lower_bound`` is True where the samples are too few to show more; the interval then reaches
    the most that the table could hold. ``curve[i]`` is the uncorrected dimension at the distance
    ``scales[i]``: noise raises its start, and the edge of the data lowers its end.
    """

    dimension: float
    interval: tuple[float, float]
    lower_bound: bool
    method: str
    notes: tuple[str, ...]
    scales: Array = field(repr=False)
    curve: Array = field(repr=False)


@dataclass(frozen=True)
class _Finding:
    estimate: Estimate
    ceiling: int
    lower_bound: bool
    notes: tuple[str, ...] = ()


def intrinsic_dimension(
    X: MatrixLike, *, method: str = "auto", random_state: Seed = 0
) -> IntrinsicDimension:
    """Estimate in how many independent ways the rows of ``X`` (N, m) vary.

    Copies of a row count once, and at most 20,000 rows are used. The cost is about that of one
    search for their neighbours. The estimate never exceeds m or N - 1.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame
    method : str
        "auto" corrects the Levina-Bickel estimate for its bias at this N, and takes the dimension
        of the tangent space where the neighbourhoods' principal components show one nearby.
        "levina-bickel", "twonn" and "correlation" are the uncorrected estimates of Levina and
        Bickel (2004), Facco et al. (2017) and Grassberger and Procaccia (1983). "gap" is the
        widest gap in the variances of the principal components, which suits flat data only.
    random_state : int, generator or None

    Returns
    -------
    A record with ``dimension``, ``interval``, ``lower_bound``, ``notes``, ``scales`` and ``curve``.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> intrinsic_dimension(make_swiss_roll(1000, random_state=0)[0]).dimension
    2.0
    """
    require_choice("method", method, METHODS)
    cloud = Cloud.of(as_matrix(X, min_samples=2), generator(random_state))
    ceiling = min(cloud.n - 1, cloud.X.shape[1])
    if method in _BY_GROWTH:
        found = _uncorrected(_BY_GROWTH[method](cloud), cloud, ceiling)
    else:
        found = (_corrected if method == "auto" else _by_gap)(cloud, ceiling)
    estimate = found.estimate
    value, low, high = np.minimum([estimate.value, estimate.low, estimate.high], found.ceiling)
    lower_bound = bool(found.lower_bound or value == cloud.n - 1 < cloud.X.shape[1])
    notes = [*cloud.notes, *found.notes, *(() if method == "gap" else _ties(cloud))]
    if lower_bound:
        high = found.ceiling
        notes.append(
            f"This is probably a lower bound: {cloud.n:,} samples are too few to show so many "
            "dimensions in full. Noise or strong curvature can also inflate it."
        )
    scales, curve = growth.curve_over_scales(cloud)
    interval, curve = (float(low), float(high)), np.minimum(curve, ceiling)
    return IntrinsicDimension(
        float(value), interval, lower_bound, method, tuple(notes), scales, curve
    )


def _uncorrected(estimate: Estimate, cloud: Cloud, ceiling: int) -> _Finding:
    beyond_reach = math.log(cloud.n, PLAIN_BASE) < estimate.value < cloud.X.shape[1]
    return _Finding(estimate, ceiling, beyond_reach)


def _corrected(cloud: Cloud, ceiling: int) -> _Finding:
    plain = growth.levina_bickel(cloud.nearest)
    gaps = spectra.local_gaps(cloud, plain.value)
    ceiling = gaps.span or ceiling
    value, low, high = _between_shapes(plain, cloud.n, ceiling)
    agreeing = gaps.after[
        (gaps.after >= plain.value / AGREEMENT) & (gaps.after <= value * AGREEMENT)
    ]
    if len(agreeing):
        value = int(agreeing[0])
        note = f"Small neighbourhoods are nearly flat, with {counted(value, 'dimension')}."
    elif gaps.span and (high >= gaps.span or _fills_once_whitened(cloud, gaps.span, value)):
        value = gaps.span
        note = f"The samples fill all of the {counted(value, 'dimension')} that they span."
    else:
        beyond_reach = plain.value > math.log(cloud.n, CORRECTED_BASE)
        return _Finding(Estimate(value, low, high), ceiling, beyond_reach, _noise(gaps, plain))
    estimate = Estimate(value, min(low, value), max(high, value))
    return _Finding(estimate, ceiling, False, (note, *_noise(gaps, plain)))


def _between_shapes(plain: Estimate, n: int, ceiling: int) -> tuple[float, float, float]:
    """Correct as for a cloud with tails and as for one with an edge; real ones lie between."""
    tails, edge = (bias.corrected(plain.value, s, n, ceiling) for s in (bias.gaussian, bias.ball))
    high = max(tails, bias.corrected(plain.high, bias.ball, n, ceiling))
    return math.sqrt(tails * edge), plain.low / CURVATURE, high


def _fills_once_whitened(cloud: Cloud, span: int, value: float) -> bool:
    """Stretching hides the short directions from the neighbours, and changes no dimension."""
    if span > MOST_HIDDEN * value:
        return False
    nearest, _ = kneighbors(spectra.whitened(cloud.X, span), cloud.nearest.shape[1])
    plain = growth.levina_bickel(np.maximum(nearest, TINY))
    return plain.high >= bias.reading(bias.ball, span, cloud.n)


def _by_gap(cloud: Cloud, ceiling: int) -> _Finding:
    gaps = spectra.global_gaps(cloud)
    if len(gaps.after):
        widest = gaps.after[gaps.ratios.argmax()]
        return _Finding(Estimate(widest, gaps.after[0], gaps.after[-1]), ceiling, False)
    seen = gaps.span or min(ceiling, spectra.MOST_COMPONENTS)
    note = f"The variances of the first {counted(seen, 'principal component')} have no clear gap."
    return _Finding(Estimate(seen, seen, seen), ceiling, gaps.span is None, (note,))


def _noise(gaps: spectra.Gaps, plain: Estimate) -> tuple[str, ...]:
    far_below = gaps.after < plain.value / AGREEMENT
    if not far_below.any():
        return ()
    strong = int(gaps.after[far_below][gaps.ratios[far_below].argmax()])
    return (
        f"Within neighbourhoods the variance drops sharply after {counted(strong, 'direction')}. "
        f"If the rest is measurement noise, the dimension without it is {strong}.",
    )


def _ties(cloud: Cloud) -> tuple[str, ...]:
    share = np.mean(cloud.nearest[:, 1] <= cloud.nearest[:, 0] * (1 + 1e-6))
    if share <= MOST_TIES:
        return ()
    return (
        f"For {share:.0%} of the samples the two nearest neighbours are equally far, as on a grid "
        "or in coarsely rounded values. The estimate is then rough, and tends to be too high.",
    )
