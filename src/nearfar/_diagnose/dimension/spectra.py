"""Estimates from gaps between the variances of principal components."""

from dataclasses import dataclass

import numpy as np

from nearfar._compute.blocks import centred_product
from nearfar._compute.moments import column_moments
from nearfar._compute.principal_axes import principal_axes
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix, is_sparse
from nearfar._diagnose.dimension.cloud import Cloud

#: A variance this many times the next marks a gap. In neighbourhoods of simulated manifolds
#: (benchmarks/dimension.py, own set), chance gave up to 2.35 below a true dimension of 2 to 8.
CLEAR_GAP = 2.5
#: After a drop this large only rounding is left, of float32 or of printed digits.
END_OF_SPAN = 1e6
FLOOR = 1e-14

#: Rows in a neighbourhood: enough for every direction of the tangent space to show.
SPARE_ROWS, ROWS_PER_DIMENSION, LARGEST_NEIGHBORHOOD = 10, 4, 300
#: Rows in all neighbourhoods together. Large ones have steady spectra, so fewer of them serve.
ALL_ROWS = 2000
#: The most components that the global spectrum is searched in.
MOST_COMPONENTS = 500


@dataclass(frozen=True)
class Gaps:
    """The counts of components after which the variance drops, and by what ``ratios``.

    ``span`` is the count after which none is left, or None if the rows are too few to show it.
    """

    after: Array
    ratios: Array
    span: int | None

    @classmethod
    def of(cls, spectra: Array, n_rows: int, n_features: int) -> "Gaps":
        """Find the gaps that most of the descending ``spectra`` (sets, components) share."""
        floored = np.maximum(spectra, np.maximum(FLOOR * spectra[:, :1], np.finfo(float).tiny))
        ratios = np.median(floored[:, :-1] / floored[:, 1:], axis=0)
        left = int(np.median((spectra > 100 * FLOOR * spectra[:, :1]).sum(axis=1)))
        ends = np.flatnonzero(ratios > END_OF_SPAN) + 1
        span = max(1, min(left, int(ends[-1])) if len(ends) else left)
        # The last variances of few rows fall away steeply by chance.
        after = np.flatnonzero(ratios[: min(span - 1, n_rows // 2)] > CLEAR_GAP) + 1
        shown = span < spectra.shape[1] or span == n_features
        return cls(after, ratios[after - 1], span if shown else None)


def local_gaps(cloud: Cloud, rough_dimension: float) -> Gaps:
    """Find the gaps within neighbourhoods, where a smooth manifold is nearly flat."""
    wanted = SPARE_ROWS + ROWS_PER_DIMENSION * rough_dimension
    size = int(min(wanted, LARGEST_NEIGHBORHOOD, cloud.n))
    count = 1 if size == cloud.n else min(ALL_ROWS // size, len(cloud.order))
    spread = np.linspace(0, len(cloud.order) - 1, count).astype(int)
    spectra = thread_map(lambda rows: _spectrum(cloud.X[rows]), cloud.order[spread, :size])
    return Gaps.of(np.array(spectra), size, cloud.X.shape[1])


def global_gaps(cloud: Cloud) -> Gaps:
    count = min(cloud.n - 1, cloud.X.shape[1], MOST_COMPONENTS)
    singular_values, _ = principal_axes(cloud.X, column_moments(cloud.X).mean, count)
    return Gaps.of(singular_values[None] ** 2, cloud.n, cloud.X.shape[1])


def whitened(X: Matrix, count: int) -> Array:
    """Return the leading principal components, all with the same variance."""
    mean = column_moments(X).mean
    singular_values, axes = principal_axes(X, mean, count)
    return centred_product(
        X, mean, axes.T / np.maximum(singular_values, FLOOR * singular_values[0])
    )


def _spectrum(rows: Matrix) -> Array:
    size, n_features = rows.shape
    used = rows[:, np.union1d(rows.indices, [0])] if is_sparse(rows) else rows
    C = dense(used)
    C = C - C[0]  # Makes a constant column exactly zero.
    C -= C.mean(axis=0)
    variances = np.linalg.eigvalsh(C @ C.T if size <= C.shape[1] else C.T @ C)[::-1]
    return np.pad(variances, (0, size))[: min(size - 1, n_features)]
