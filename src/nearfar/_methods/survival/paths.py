"""Ridge, the elastic net and supervised components, each from its simplest fit to its freest.

A family lists its ``settings`` with the logs of their prior odds, yields the risks and the log
likelihood along that ``path``, and gives the features' ``weights`` for a vote among the settings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from nearfar._core.types import Array
from nearfar._methods.selection.sizes import best_first
from nearfar._methods.survival.likelihood import EXACT, FREE, Fit, RiskSets, fit_terms

#: Ridge penalties for each feature: one over the variance of the risk that they expect.
RIDGE_PENALTIES = 2.0 ** np.arange(4, -15, -1)
#: The elastic net's, as shares of the smallest that keeps no feature; and the lasso's share in it.
NET_PENALTIES, LASSO_SHARE = 0.8 ** np.arange(1, 36), 0.5
#: Supervised components: the screens, the most components, and factors that shrink their fit.
SCREENS, MOST_COMPONENTS, SHRINKAGES = (5, 15, 50, 150, 500), 2, np.array([0.25, 0.5, 0.75, 1])
#: In tuning, a fit is close enough once a step adds this little to the log likelihood; the
#: elastic net's last fit, which nears its maximum slowly, at the second figure.
ROUGH, CLOSE = 0.02, 1e-9


@dataclass(frozen=True)
class Features:
    """Standardised (features, samples), which the batches and covariates have been taken out of."""

    values: Array

    @cached_property
    def principal(self) -> tuple[Array, Array]:
        """Return the principal components' scores, as (components, samples), and their squares."""
        return _principal(self.values)

    def weights(self, scores: Array, squares: Array, coef: Array) -> Array:
        """Return the weights of the features that give the risks of ``coef`` on the components."""
        return self.values @ ((coef / squares) @ scores)


@dataclass(frozen=True)
class Cohort:
    """The samples to learn from, with the ``kept`` features. All samples are given a risk."""

    features: Features
    kept: Array
    covariates: Array
    sets: RiskSets
    #: The fit of the covariates alone.
    null: Fit

    @classmethod
    def of(cls, features: Features, covariates: Array, sets: RiskSets, size: int) -> "Cohort":
        """Screen by the score test, unless ``size`` is all of the features."""
        null, kept = fit_terms(covariates, sets), np.arange(len(features.values))
        if size < len(kept):
            kept = _strongest(features.values @ null.residuals, size)
            features = Features(features.values[kept])
        return cls(features, kept, covariates, sets, null)

    @cached_property
    def scores(self) -> Array:
        return self.features.values @ self.null.residuals

    def fit(
        self, terms: Array, l2: float, l1: float = 0.0, start: Array | None = None, *, small: float
    ) -> Fit:
        """Fit penalised terms, and after them the covariates."""
        penalised = np.arange(len(terms) + len(self.covariates)) < len(terms)
        start = np.r_[np.zeros(len(terms)), self.null.coef] if start is None else start
        terms = np.concatenate([terms, self.covariates]) if len(self.covariates) else terms
        return fit_terms(
            terms, self.sets, np.where(penalised, l2, FREE), l1 * penalised, start, small
        )


class Ridge:
    """Its solution lies in the span of the principal components, of which wide data has few."""

    #: Tuning stops once the held-out log likelihood has fallen this far below its best.
    patience = 8.0

    def settings(self, cohort: Cohort) -> tuple[Array, Array]:
        """On arrays, a risk with a variance of 1 ranked better than a freely tuned penalty did."""
        return RIDGE_PENALTIES * len(cohort.kept), -np.hypot(np.log2(RIDGE_PENALTIES), 0.5)

    def path(self, cohort: Cohort, settings: Array) -> Iterator[tuple[Array, float]]:
        start = None
        for penalty in settings:
            fit = cohort.fit(cohort.features.principal[0], penalty, start=start, small=ROUGH)
            start = fit.coef
            yield fit.risk, fit.log_likelihood

    def weights(self, cohort: Cohort, settings: Array, votes: Array) -> Array:
        scores, squares = cohort.features.principal
        coef = cohort.fit(scores, max(mean_penalty(settings, votes), FREE), small=EXACT).coef
        return cohort.features.weights(scores, squares, coef[: len(scores)])


class ElasticNet:
    """Only the features that have a weight, or whose score asks for one, take part in a fit."""

    patience = 8.0

    def settings(self, cohort: Cohort) -> tuple[Array, Array]:
        largest = max(np.abs(cohort.scores).max(), FREE) / LASSO_SHARE
        return NET_PENALTIES * largest, -np.abs(np.log(NET_PENALTIES) + 1)

    def path(self, cohort: Cohort, settings: Array) -> Iterator[tuple[Array, float]]:
        weights, fit = np.zeros(len(cohort.kept)), cohort.null
        for penalty in settings:
            weights, fit = self._refit(cohort, penalty, weights, fit, ROUGH)
            yield fit.risk, fit.log_likelihood

    def weights(self, cohort: Cohort, settings: Array, votes: Array) -> Array:
        """A penalty that would keep no feature is lowered, so that the samples can be ranked."""
        weights, fit, way = np.zeros(len(cohort.kept)), cohort.null, self.settings(cohort)[0]
        penalty = mean_penalty(settings, votes)
        penalty = penalty if penalty * NET_PENALTIES[0] < way[0] else way[0]
        for larger in way[way > penalty][1::2]:
            weights, fit = self._refit(cohort, larger, weights, fit, ROUGH)
        for _ in NET_PENALTIES:
            weights, fit = self._refit(cohort, penalty, weights, fit, CLOSE)
            pulls = np.abs(cohort.features.values @ fit.residuals)[weights == 0]
            if not (pulls > LASSO_SHARE * penalty * 1.001).any():
                break
        return weights

    def _refit(
        self, cohort: Cohort, penalty: float, weights: Array, fit: Fit, small: float
    ) -> tuple[Array, Fit]:
        values, l1 = cohort.features.values, LASSO_SHARE * penalty
        active = np.flatnonzero((weights != 0) | (np.abs(values @ fit.residuals) > l1))
        start = np.concatenate([weights[active], fit.coef[len(fit.coef) - len(cohort.null.coef) :]])
        fit = cohort.fit(values[active], penalty - l1, l1, start, small=small)
        return np.bincount(active, fit.coef[: len(active)], len(weights)), fit


class SupervisedComponents:
    """Bair and Tibshirani (2004). The screen flatters the components, so their fit is shrunk."""

    patience = np.inf

    def settings(self, cohort: Cohort) -> tuple[Array, Array]:
        sizes = sorted({min(size, len(cohort.kept)) for size in SCREENS})
        counts = range(1, MOST_COMPONENTS + 1)
        grid = np.array([(k, c, factor) for k in sizes for c in counts for factor in SHRINKAGES])
        return grid, -3 * np.abs(grid[:, 2] - 0.5)

    def path(self, cohort: Cohort, settings: Array) -> Iterator[tuple[Array, float]]:
        for size in np.unique(settings[:, 0]):
            values = cohort.features.values[_strongest(cohort.scores, int(size))]
            scores = _principal(values, MOST_COMPONENTS)[0]
            for count in range(1, MOST_COMPONENTS + 1):
                added = cohort.fit(scores[:count], FREE, small=ROUGH).risk - cohort.null.risk
                for factor in SHRINKAGES:
                    risk = cohort.null.risk + factor * added
                    yield risk, cohort.sets.log_likelihood(risk)

    def weights(self, cohort: Cohort, settings: Array, votes: Array) -> Array:
        weights, sizes = np.zeros(len(cohort.kept)), np.unique(settings[:, 0])
        shares = votes.reshape(len(sizes), MOST_COMPONENTS, -1) @ SHRINKAGES
        for size, own in zip(sizes, shares, strict=True):
            best = _strongest(cohort.scores, int(size))
            features = Features(cohort.features.values[best])
            scores, squares = _principal(features.values, MOST_COMPONENTS)
            for count, share in enumerate(own, start=1):
                coef = cohort.fit(scores[:count], FREE, small=EXACT).coef[: len(scores[:count])]
                weights[best] += features.weights(scores[:count], squares[:count], share * coef)
        return weights


Family = Ridge | ElasticNet | SupervisedComponents


def mean_penalty(penalties: Array, votes: Array) -> float:
    return float(np.prod(penalties**votes))


def _strongest(scores: Array, size: int) -> Array:
    return best_first(np.abs(scores), np.ones(len(scores), dtype=bool), size)


def _principal(values: Array, count: int | None = None) -> tuple[Array, Array]:
    """Decompose the smaller Gram matrix; return the leading scores, and their sums of squares."""
    wide, side = len(values) > values.shape[1], min(values.shape)
    gram = values.T @ values if wide else values @ values.T
    if count is None or count >= side:
        squares, axes = np.linalg.eigh(gram)
    else:
        squares, axes = linalg.eigh(gram, subset_by_index=(side - count, side - 1))
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    squares, axes = squares[kept], axes.T[kept]
    return axes * np.sqrt(squares)[:, None] if wide else axes @ values, squares
