"""A p-value for each feature that holds on skewed, sparse and small data.

The F distribution is right if the feature or the outcome is Gaussian. Where neither is, a few large
values that meet by chance give a p-value that is wrong by many powers of ten. So the outcome is
permuted too, and where that contradicts the formula, a p-value is the larger of the two. Features
with like tails pool their permutations, which resolves p-values far below one in a thousand.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse, special, stats

from nearfar._compute.blocks import BLOCK_VALUES, spans
from nearfar._compute.slabs import each_slab
from nearfar._compute.stored import in_memory
from nearfar._compute.threads import thread_imap
from nearfar._compute.validation import dense
from nearfar._core.types import Array, InMemory, is_sparse
from nearfar._methods.selection.association import Basis, ratio
from nearfar._methods.selection.marginal import UNLIMITED_DOF, distance_correlation, variance_prior
from nearfar._methods.selection.units import Units

#: There are between so many permutations, and within that as many as so many multiplications allow.
PERMUTATIONS, WORK = (39, 999), 2e10
#: How many times dearer a term of distance correlation is than one of a matrix product.
SORTING_PENALTY = 10_000
#: Permuted statistics are counted in bins of half a percent, in one pool for each doubling of the
#: kurtosis. Those with a formula's p-value over a tenth are not counted: they make no discovery.
BINS_PER_LOG, N_BINS, N_POOLS, LARGEST_COUNTED = 200, 8000, 12, 0.1
#: The formula stands unless some tail has, at this level, more draws than this multiple of its due.
CONTRADICTS, TOLERANCE = 0.005, 1.1
#: The last few permuted statistics are too chancy to read a tail from.
LEAST_COUNT = 10
#: Ranks have more power once this share of the columns has heavy tails, provided that the outcomes
#: can be dealt in this many ways for each feature; with fewer, no ranking could be significant.
HEAVY_SHARE, ARRANGEMENTS_PER_FEATURE = 0.25, 100
MOST_EXAMINED = 2**21
#: A smaller unexplained share is rounding, and must tie with a permutation's.
LEAST_SHARE = 1e-10


def p_values(units: Units, method: str) -> Array:
    """Test each feature by its F, or by the statistic of the method "moderated" or "dcor"."""
    (n, m), rng = units.X.shape, np.random.default_rng(units.X.shape)
    test = _Test.of(units, method)
    cost = n * m * test.basis.columns.shape[1] * (SORTING_PENALTY if test.nonlinear else 1)
    orders = units.permutations(int(np.clip(WORK / cost, *PERMUTATIONS)), rng)
    # With a handful of samples, orders recur, and some give the real outcome and its effects again.
    distinct = {test.basis.fingerprint(order): order for order in [*orders, np.arange(n)]}
    real = distinct.pop(test.basis.fingerprint(np.arange(n)))
    orders = np.array([real, *distinct.values()])

    def of_slab(values: InMemory, *_: slice) -> tuple[Array, Array, Array]:
        values = values.tocsc() if is_sparse(values) else values
        blocks = spans(values.shape[1], max(64, BLOCK_VALUES // max(n, 256)))
        parts = thread_imap(lambda at: test.run(dense(values[:, at]), orders), blocks)
        return reduce(_joined, parts)

    statistics, pools, counts = reduce(_joined, each_slab(of_slab, units.X, by_columns=True))
    p = np.ones(m)
    for pool in np.unique(pools[pools < N_POOLS]):
        own = pools == pool
        p[own] = test.tails(statistics[own], counts[pool], max(1, own.sum() * (len(orders) - 1)))
    return p


@dataclass(frozen=True)
class _Test:
    """A statistic that would follow the F distribution with ``dof``, were the data Gaussian."""

    #: The units with none of their features, so that a worker can be sent this.
    units: Units
    basis: Basis
    ranked: bool
    nonlinear: bool
    #: The degrees of freedom and the variance toward which each feature's is pulled.
    prior: tuple[float, float]
    dof: tuple[float, float]

    @classmethod
    def of(cls, units: Units, method: str) -> "_Test":
        n, m = units.X.shape
        examined = dense(in_memory(units.X[:, :: 1 + n * m // MOST_EXAMINED]))
        resolved = units.log_arrangements() >= np.log(ARRANGEMENTS_PER_FEATURE * m)
        # Ranks do little for a column of mostly zeros, and would make sparse data dense.
        ranked = resolved and examined.astype(bool).mean() > 0.5
        examined, y = units.centred(examined), units.centred(units.y)
        ranked = bool(ranked and _heavy(examined))
        if units.numeric and resolved and (ranked or _heavy(y)):
            y = units.centred(normal_scores(y))
        basis, prior = Basis.of(y, units.numeric), (0.0, 0.0)
        dof = max(units.dof - basis.dof, 1)
        if method == "moderated" and not ranked:
            totals = np.sum(examined**2, axis=0)
            residuals = totals - basis.explained(basis.columns.T @ examined)
            variances = residuals[residuals > LEAST_SHARE * totals] / dof
            prior_dof, scale = variance_prior(variances, dof)
            prior = min(prior_dof, dof * (m - 1)), float(scale)
        bare, nonlinear = replace(units, X=y[:, :0], y=y), method == "dcor"
        dofs = (1, UNLIMITED_DOF) if nonlinear else (basis.dof, dof + prior[0])
        return cls(bare, basis, ranked, nonlinear, prior, dofs)

    @property
    def floor(self) -> float:
        return float(special.fdtri(*self.dof, 1 - LARGEST_COUNTED / self.basis.n_tried))

    def formula(self, statistics: Array) -> Array:
        return np.minimum(self.basis.n_tried * special.fdtrc(*self.dof, statistics), 1)

    def bins(self, statistics: Array) -> Array:
        logs = np.log(np.maximum(statistics / self.floor, 1))
        return np.minimum(BINS_PER_LOG * logs, N_BINS - 1).astype(np.intp)

    def tails(self, statistics: Array, counts: Array, n_draws: int) -> Array:
        """Return p-values, given how many of a pool's permuted statistics fell in each bin."""
        p, bins = self.formula(statistics), self.bins(statistics)
        beyond = np.cumsum(counts[::-1])[::-1]
        edges = self.formula(
            self.floor * np.exp(np.arange(np.count_nonzero(beyond)) / BINS_PER_LOG)
        )
        expected = TOLERANCE * n_draws * edges
        if np.all(special.pdtrc(beyond[: len(edges)] - 1, expected) > CONTRADICTS):
            return p
        if (last := np.count_nonzero(beyond >= LEAST_COUNT) - 1) >= 0:
            # Past the last draws, log p goes on in its proportion to the formula's.
            p[bins > last] **= min(1, np.log(beyond[last] / n_draws) / np.log(edges[last] + 1e-300))
        return np.maximum(p, beyond[bins] / n_draws)

    def run(self, values: Array, orders: Array) -> tuple[Array, Array, Array]:
        """Return the statistics under the first order, their pools, and the others' counts."""
        centred = self.units.centred(values)
        if self.ranked:
            values = centred = self.units.centred(normal_scores(centred))
        pools = np.clip(np.ceil(np.log2(_tail_weight(centred) + 1e-9)), 0, N_POOLS - 1)
        pools = np.where(centred.any(axis=0), pools, N_POOLS).astype(np.intp)
        counts, floor = np.zeros((N_POOLS + 1) * N_BINS, dtype=np.int64), self.floor
        each = self._statistics(values, centred, [orders[:1], *self._batches(orders[1:], values)])
        observed = next(each)[0]
        for permuted in each:
            large = np.flatnonzero(permuted >= floor)
            cells = pools[large % len(pools)] * N_BINS + self.bins(permuted.ravel()[large])
            counts += np.bincount(cells, minlength=len(counts))
        return observed, pools, counts.reshape(-1, N_BINS)

    def _batches(self, orders: Array, values: Array) -> list[Array]:
        step = max(1, BLOCK_VALUES // (max(values.shape) * self.basis.columns.shape[1]))
        return [orders[batch] for batch in spans(len(orders), step)]

    def _statistics(self, values: Array, centred: Array, batches: list[Array]) -> Iterator[Array]:
        """Yield (orders, features) statistics for each batch of orders."""
        n, totals = len(values), np.einsum("ij,ij->j", centred, centred)
        # The basis is centred already, so zeros can stay zeros.
        mostly_zeros = values.astype(bool).mean() < 0.05 and not self.units.nuisance.size
        features = sparse.csr_array(values.T) if mostly_zeros else centred.T
        for orders in batches:
            if self.nonlinear:
                y = ratio(self.units.y, self.units.y.std(axis=0))
                scores = np.array([distance_correlation(centred, y[order]) for order in orders])
                # Its tail is about chi-squared with 1 dof.
                yield (n * scores + 1).clip(0) * (totals > 0)
                continue
            columns, axes = self.basis.columns[orders.T].reshape(n, -1), self.units.nuisance
            products = features @ columns
            if axes.size:  # Freedman and Lane: the nuisance takes its part of a permuted outcome.
                products = ratio(
                    products, np.sqrt((1 - np.sum((axes.T @ columns) ** 2, 0)).clip(0))
                )
            explained = self.basis.explained(products.reshape(len(totals), len(orders), -1).T)
            explained = np.minimum(explained, (1 - LEAST_SHARE) * totals)
            noise = (totals - explained + self.prior[0] * self.prior[1]) / self.dof[1]
            yield ratio(explained / self.dof[0], noise)


def _joined(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, Array, Array]:
    return np.r_[a[0], b[0]], np.r_[a[1], b[1]], a[2] + b[2]


def _tail_weight(centred: Array) -> Array:
    """Return each column's kurtosis, over one that few Gaussian columns of its length exceed."""
    squares = ratio(centred, np.abs(centred).max(axis=0)) ** 2
    kurtosis = ratio(np.mean(squares**2, axis=0), squares.mean(axis=0) ** 2)
    return kurtosis / (3 + 2 * np.sqrt(24 / (len(centred) + 15)))


def _heavy(centred: Array) -> bool:
    weights = _tail_weight(centred)
    return bool(np.sum(weights > 1) > HEAVY_SHARE * np.count_nonzero(weights))


def normal_scores(centred: Array, offset: float = 0.375) -> Array:
    """Replace values by the Gaussian quantiles of their ranks; rounding breaks no ties.

    The ``offset`` is Blom's by default, and 0 gives van der Waerden's shorter tails.
    """
    rounded = ratio(centred, np.abs(centred).max(axis=0)).round(12)
    return special.ndtri(
        (stats.rankdata(rounded, axis=0) - offset) / (len(centred) + 1 - 2 * offset)
    )
