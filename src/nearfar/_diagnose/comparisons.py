"""What the distances would be like with fewer features, or under another metric."""

import numpy as np

from nearfar._compute.hubness import k_occurrences, skewness
from nearfar._compute.metrics import Metric
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._diagnose.agreement import FeatureParts, summed_keys
from nearfar._diagnose.contrast import Reach
from nearfar._diagnose.results import ContrastCurve, MetricTrial
from nearfar._diagnose.sample import Sample
from nearfar._diagnose.signal import predict, score

COMPARED = (
    Metric.named("euclidean"),
    Metric.named("cosine"),
    Metric.named("correlation"),
    Metric.named("manhattan"),
    Metric.named("minkowski", 0.5),
)
N_STEPS = 10


def contrast_curve(
    sample: Sample, design: Design, metric: Metric, rng: np.random.Generator
) -> ContrastCurve:
    rows = sample.features(metric)
    n, m = rows.shape
    sizes = np.unique(np.geomspace(min(m, 2 if m < 40 else 10), m, N_STEPS).round().astype(int))
    steps = np.split(rng.permutation(m), sizes[:-1])

    def contrasts(rows: Array) -> Array:
        keys = np.where(design.groups[:, None] == design.groups, np.nan, 0.0)
        found = []
        for features in steps:
            keys += summed_keys(rows, features, np.arange(n), metric.power)
            found.append(Reach.of(metric.distances(keys)).relative_contrast())
        return np.array(found)

    return ContrastCurve(n, sizes, contrasts(rows), contrasts(rng.permuted(rows, axis=0)))


def compare_metrics(
    sample: Sample, design: Design, n_neighbors: int, seed: int
) -> tuple[MetricTrial, ...]:
    """Try each metric that is defined on these rows, with the same halvings."""
    trials = []
    for metric in COMPARED:
        try:
            rows = sample.features(metric)
        except InputError:
            continue
        trials.append(_trial(rows, metric, design, n_neighbors, np.random.default_rng(seed)))
    return tuple(trials)


def _trial(
    rows: Array, metric: Metric, design: Design, k: int, rng: np.random.Generator
) -> MetricTrial:
    every, outcome = np.arange(len(rows)), design.outcome
    parts = FeatureParts.of(rows, every, design.groups, metric.power, rng)
    distances = metric.distances(parts.keys.sum(axis=0))
    distances[parts.own] = np.nan
    neighbors = np.argsort(distances, axis=1, kind="stable")[:, : design.n_outside]
    return MetricTrial(
        metric.title,
        len(rows),
        Reach.of(distances).relative_contrast(),
        float(parts.agreement(rng).mean()),
        skewness(k_occurrences(neighbors[:, :k])),
        None if outcome is None else score(outcome, every, predict(outcome, neighbors)),
    )
