"""``diagnose``: gather the evidence on a data set's neighbours, and judge it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._core.errors import InputError, counted, require_count
from nearfar._core.seeds import generator, sample_indices
from nearfar._core.types import Array, Matrix, MatrixLike, Seed
from nearfar._core.validation import Names, as_matrix, as_names, require_variation
from nearfar._diagnostics import contrast, findings, verdict
from nearfar._diagnostics.agreement import FeatureParts
from nearfar._diagnostics.comparisons import compare_metrics, contrast_curve
from nearfar._diagnostics.contrast import Reach
from nearfar._diagnostics.dependence import centred_ranks, dependence
from nearfar._diagnostics.findings import Naming
from nearfar._diagnostics.outcome import N_VOTERS, Outcome, permutation_p_value
from nearfar._diagnostics.results import Diagnosis, Finding, Hubs, Interval
from nearfar._diagnostics.sample import Sample
from nearfar._numerics import hubness
from nearfar._numerics.distinct import Distinct, distinct_rows, nearly_distinct_rows
from nearfar._numerics.metrics import Metric, Points, require_distance_table
from nearfar._numerics.moments import column_moments
from nearfar._numerics.neighbors import kneighbors
from nearfar._numerics.relative_variance import power_sums

FEWEST_SAMPLES = 5
#: Up to the first figure every sample is a query; above it, the second figure of them.
ALL_QUERIES_UP_TO, SAMPLED_QUERIES = 2000, 500
#: Multiplications allowed for the exact RV, and for the neighbour lists behind the hubs: a second
#: or two each. The comparisons of metrics and of feature counts get the third.
EXACT_RV_COST, HUBS_COST, COMPARISON_COST = 2e11, 1e11, 2e8
#: How many times dearer a term is outside a matrix product.
PAIRWISE_PENALTY = 20
N_HUBS_NAMED = 10
N_RESAMPLES = 400
EUCLIDEAN = Metric.named("euclidean")


def diagnose(
    X: MatrixLike,
    y: Any = None,
    *,
    metric: str = "euclidean",
    p: float = 2,
    n_neighbors: int = 10,
    epsilon: float = 0.2,
    numeric_target: bool | None = None,
    sample_names: Names = None,
    feature_names: Names = None,
    random_state: Seed = 0,
) -> Diagnosis:
    """Tell whether the nearest neighbours in ``X`` can be trusted, and if not, why not.

    Above 2000 samples it works from samples of the rows, gives intervals, and takes time linear in
    the data. docs/diagnosis.md defines the figures and the rule behind the verdict.

    Parameters
    ----------
    X : (n_samples, n_features) array, sparse matrix, DataFrame or AnnData
        With ``metric="precomputed"``, the (n_samples, n_samples) distances.
    y : class labels or a numeric target, optional
        Lets a weak signal be found, and adds the neighbours' accuracy.
    metric, p : as for ``kneighbors``
    n_neighbors : int
        The length of the neighbour lists in which hubs are counted; at most half of the samples.
    epsilon : float
        A query is unstable if its farthest sample is within 1 + epsilon of its nearest.
    numeric_target : bool, optional
        Whether ``y`` is a quantity. By default this is told from its values.
    sample_names, feature_names : sequences, optional
        For findings and hubs. By default those of a DataFrame or an AnnData.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> diagnose(load_digits().data[:300]).verdict
    'meaningful'
    >>> diagnose(np.random.default_rng(0).normal(size=(100, 500))).verdict
    'noise-like'
    """
    kind, rng = Metric.named(metric, p), generator(random_state)
    n_neighbors = require_count("n_neighbors", n_neighbors)
    if not 0 < epsilon < np.inf:
        raise InputError(f"epsilon must be a positive number; got {epsilon!r}.")
    matrix = as_matrix(X, min_samples=FEWEST_SAMPLES, finite=False)
    sample_names, feature_names = as_names(X, matrix, sample_names, feature_names)
    outcome = None if y is None else Outcome.of(y, matrix.shape[0], numeric_target)
    names = Naming(sample_names, "row"), Naming(feature_names, "column")
    return _Study.of(matrix, outcome, kind, *names, rng).diagnosis(n_neighbors, epsilon)


@dataclass(frozen=True)
class _Study:
    """The distinct rows of a data set, and the samples of them that the measures share."""

    points: Points
    outcome: Outcome | None
    rows: Distinct
    columns: Distinct | None
    sample: Sample
    row_names: Naming
    column_names: Naming
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        X: Matrix,
        outcome: Outcome | None,
        metric: Metric,
        row_names: Naming,
        column_names: Naming,
        rng: np.random.Generator,
    ) -> "_Study":
        precomputed = metric.name == "precomputed"
        if precomputed:
            require_distance_table(X)
        elif metric.angular:
            Points.pair(X, X, metric)  # Refuses a row with no direction, by its place in X.
        rows = nearly_distinct_rows(X)
        _require_enough(rows)
        if rows.n_copies:
            X = _subset(X, rows.first, metric)
        if precomputed:
            columns, sample = None, Sample.of_distances(X, rng)
        else:
            columns = distinct_rows(X.T.tocsr() if sparse.issparse(X) else X.T)
            sample = Sample.of_features(X, columns.first, rng)
        outcome = outcome and outcome.take(rows.first)
        points = Points.pair(X, X, metric)[0]
        return cls(points, outcome, rows, columns, sample, row_names, column_names, rng)

    def diagnosis(self, n_neighbors: int, epsilon: float) -> Diagnosis:
        points, sample, metric, rng = self.points, self.sample, self.points.metric, self.rng
        n, has_features = len(points), self.columns is not None
        feature_metric = metric if has_features else EUCLIDEAN
        queries = sample_indices(n, n if n <= ALL_QUERIES_UP_TO else SAMPLED_QUERIES, rng)
        probes = sample_indices(len(sample.rows), SAMPLED_QUERIES, rng)

        features = sample.features(feature_metric)
        agreements = FeatureParts.of(features, probes, feature_metric.power, rng).agreement(rng)
        reach = contrast.reach_over_all(points, queries)
        observed, shuffled = self._sample_distances(probes)
        exact = (
            metric == EUCLIDEAN
            and np.prod(points.X.shape, dtype=float) * min(points.X.shape) <= EXACT_RV_COST
        )
        if exact:
            sums = power_sums(points.X)
            rv, shuffled_rv = sums.relative_variance, sums.shuffled_relative_variance
        else:
            rv = reach.relative_variance()
            shuffled_rv = np.nan if shuffled is None else Reach.of(shuffled).relative_variance()

        estimates: dict[str, Callable[[Array], float]] = {
            "relative_contrast": lambda q: reach.take(q).relative_contrast(),
            "unstable_share": lambda q: reach.take(q).unstable_share(epsilon),
            "neighbor_agreement": lambda q: agreements[q % len(agreements)].mean(),
        }
        if not exact:
            estimates["relative_variance"] = lambda q: reach.take(q).relative_variance()

        ranks = centred_ranks(sample.features(EUCLIDEAN)) if has_features else None
        signal = None
        if outcome := self.outcome:
            predicted = outcome.predict(self._neighbors_of(queries))
            p_value = np.nan
            if ranks is not None:
                p_value = permutation_p_value(ranks, outcome.take(sample.rows), rng)
            signal = outcome.signal(p_value, queries, predicted)
            estimates["neighbor_score"] = lambda q: outcome.score(queries[q], predicted[q])

        evidence = verdict.Evidence(
            n_compared=len(probes),
            agreement=float(agreements.mean()),
            contrast=reach.relative_contrast(),
            few_dimensions=contrast.has_contrast_of(verdict.FEW_DIMENSIONS, observed, metric)
            and verdict.has_few_columns(sample.X),
            dependence=None if ranks is None else dependence(ranks),
            signal=signal,
        )
        word, explanation = verdict.judge(evidence)
        hubs = self._hubs(min(n_neighbors, n // 2))
        few = sample.part(_affordable(COMPARISON_COST, points.X.shape[1], 60, 400), rng)
        few_outcome = self.outcome and self.outcome.take(few.rows)
        return Diagnosis(
            verdict=word,
            explanation=explanation,
            relative_variance=rv,
            shuffled_relative_variance=shuffled_rv,
            relative_contrast=evidence.contrast,
            neighbor_agreement=evidence.agreement,
            hubness=hubs.skewness,
            findings=self._findings(hubs),
            instability=contrast.instability(reach, rv, epsilon),
            dependence=evidence.dependence,
            signal=signal,
            hubs=hubs,
            histogram=contrast.histogram(observed, shuffled),
            contrast_curve=contrast_curve(few, metric, rng) if has_features else None,
            metrics=compare_metrics(few, few_outcome, hubs.n_neighbors, int(rng.integers(2**31)))
            if has_features
            else (),
            metric=metric.title,
            n_samples=len(self.rows.inverse),
            n_features=points.X.shape[1] if has_features else 0,
            n_duplicates=self.rows.n_copies,
            n_queries=len(queries),
            intervals=_intervals(estimates, len(queries), rng) if len(queries) < n else {},
        )

    def _sample_distances(self, probes: Array) -> tuple[Array, Array | None]:
        """Return distances within the sample, as it is and with each column shuffled."""
        rows, metric = self.sample.rows, self.points.metric
        observed = contrast.distances_from(self.points, rows[probes], rows)
        if self.columns is None:
            return observed, None
        try:
            shuffled = self.rng.permuted(self.sample.X, axis=0)
            return observed, contrast.distances_among(shuffled, probes, metric)
        except InputError:  # Shuffling sparse data can leave a row with no direction.
            return observed, None

    def _neighbors_of(self, queries: Array) -> Array:
        X, k = self.points.X, min(N_VOTERS, len(self.points) - 1)
        options = self.points.metric.options
        if len(queries) == X.shape[0]:
            return kneighbors(X, k, **options)[1]
        found = kneighbors(X, k + 1, queries=X[queries], **options)[1]
        self_last = np.argsort(found == queries[:, None], axis=1, kind="stable")
        return np.take_along_axis(found, self_last, axis=1)[:, :k]

    def _hubs(self, k: int) -> Hubs:
        X, metric = self.points.X, self.points.metric
        cost = HUBS_COST if metric.power == 2 else HUBS_COST / PAIRWISE_PENALTY
        rows = sample_indices(
            X.shape[0], _affordable(cost, X.shape[1], 2 * k + 500, 10_000), self.rng
        )
        part = X if len(rows) == X.shape[0] else _subset(X, rows, metric)
        counts = hubness.k_occurrences(kneighbors(part, k, **metric.options)[1])
        top = np.argsort(-counts, kind="stable")[:N_HUBS_NAMED]
        return Hubs(
            n_neighbors=k,
            n_samples=len(rows),
            skewness=hubness.skewness(counts),
            robin_hood=hubness.robin_hood(counts),
            antihub_share=float(np.mean(counts == 0)),
            names=self.row_names(self.rows.first[rows[top]]),
            occurrences=tuple(counts[top].tolist()),
            histogram=np.bincount(counts),
        )

    def _findings(self, hubs: Hubs) -> tuple[Finding, ...]:
        found = [findings.duplicate_rows(self.rows, self.row_names)]
        if self.columns is not None:
            X, squares = self.points.X, column_moments(self.points.X).squares
            features = self.sample.features(EUCLIDEAN)
            features = features[:, sample_indices(features.shape[1], 5000, self.rng)]
            centre = np.median(self.sample.X[:: max(1, len(features) // 200)], axis=0)
            found += [
                findings.unlogged_values(features),
                findings.sample_factor(features),
                findings.dominant_columns(squares, self.column_names),
                findings.outlying_rows(X, centre, self.rows.first, self.row_names),
                findings.copied_columns(self.columns, squares, self.column_names),
                findings.constant_columns(squares, self.column_names),
            ]
        return tuple(filter(None, [*found, findings.strong_hubs(hubs)]))


def _require_enough(rows: Distinct) -> None:
    require_variation(len(rows.first) > 1)
    if len(rows.first) < FEWEST_SAMPLES:
        raise InputError(
            f"The data has only {counted(len(rows.first), 'distinct sample')}, and at least "
            f"{FEWEST_SAMPLES} are needed. The other rows are copies."
        )


def _subset(X: Matrix, rows: Array, metric: Metric) -> Matrix:
    return X[np.ix_(rows, rows)] if metric.name == "precomputed" else X[rows]


def _affordable(cost: float, n_features: int, least: int, most: int) -> int:
    """Return the number of rows whose pairs take about ``cost`` multiplications."""
    return max(least, min(most, int(np.sqrt(cost / n_features))))


def _intervals(
    estimates: dict[str, Callable[[Array], float]], n_queries: int, rng: np.random.Generator
) -> dict[str, Interval]:
    """Bootstrap over the queries."""
    resamples = rng.integers(n_queries, size=(N_RESAMPLES, n_queries))
    ends = {
        name: np.quantile([estimate(queries) for queries in resamples], [0.025, 0.975])
        for name, estimate in estimates.items()
    }
    return {name: (float(low), float(high)) for name, (low, high) in ends.items()}
