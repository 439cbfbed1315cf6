"""``diagnose``: gather the evidence on a data set's neighbours, and judge it."""

from typing import Any

import numpy as np

from nearfar._compute.device import Device
from nearfar._compute.metrics import Metric
from nearfar._compute.validation import Names, as_matrix, as_names
from nearfar._core.errors import InputError, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import MatrixLike, Seed
from nearfar._diagnose import contrast, verdict
from nearfar._diagnose.findings import Naming
from nearfar._diagnose.results import Diagnosis
from nearfar._diagnose.signal import Outcome
from nearfar._diagnose.survey import FEWEST_SAMPLES, Survey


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
    device: Any = "cpu",
    random_state: Seed = 0,
) -> Diagnosis:
    """Tell whether the nearest neighbours in ``X`` can be trusted, and if not, why not.

    Above 2000 samples it works from samples of the rows, gives intervals, and takes time linear in
    the data. docs/diagnosis.md defines the figures and the rule behind the verdict.

    Parameters
    ----------
    X : (n_samples, n_features) array, sparse matrix, DataFrame or AnnData
        With ``metric="precomputed"``, the (n_samples, n_samples) distances. An array on disk or
        a Dask array is read in blocks; see docs/scale.md.
    y : class labels or a numeric target, optional
        Lets a weak signal be found, and adds the neighbours' accuracy.
    metric, p, device : as for ``kneighbors``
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
    matrix = as_matrix(X, min_samples=FEWEST_SAMPLES, finite=False, stored=metric != "precomputed")
    sample_names, feature_names = as_names(X, matrix, sample_names, feature_names)
    outcome = None if y is None else Outcome.of(y, matrix.shape[0], numeric_target)
    names = Naming(sample_names, "row"), Naming(feature_names, "column")
    survey = Survey(matrix, outcome, kind, *names, Device.named(device), rng)
    return _diagnosis(survey, n_neighbors, epsilon)


def _diagnosis(survey: Survey, n_neighbors: int, epsilon: float) -> Diagnosis:
    observed, shuffled = survey.sample_distances
    evidence = verdict.Evidence(
        n_compared=len(survey.probes),
        agreement=survey.agreement,
        contrast=survey.reach.relative_contrast(),
        few_dimensions=contrast.has_contrast_of(verdict.FEW_DIMENSIONS, observed, survey.metric)
        and verdict.has_few_columns(survey.sample.X),
        dependence=survey.dependence(),
        signal=survey.signal(),
    )
    word, explanation = verdict.judge(evidence)
    relative_variance, shuffled_relative_variance = survey.relative_variances()
    hubs = survey.hubs(n_neighbors)
    curve, metrics = survey.comparisons(hubs.n_neighbors)
    return Diagnosis(
        verdict=word,
        explanation=explanation,
        relative_variance=relative_variance,
        shuffled_relative_variance=shuffled_relative_variance,
        relative_contrast=evidence.contrast,
        neighbor_agreement=evidence.agreement,
        hubness=hubs.skewness,
        findings=survey.findings(hubs),
        instability=contrast.instability(survey.reach, relative_variance, epsilon),
        dependence=evidence.dependence,
        signal=evidence.signal,
        hubs=hubs,
        intrinsic_dimension=survey.dimension(),
        histogram=contrast.histogram(observed, shuffled),
        contrast_curve=curve,
        metrics=metrics,
        metric=survey.metric.title,
        n_samples=len(survey.rows.inverse),
        n_features=survey.X.shape[1] if survey.has_features else 0,
        n_duplicates=survey.rows.n_copies,
        n_queries=len(survey.queries),
        n_features_sampled=survey.sample.X.shape[1] if survey.sample.whole is not None else None,
        intervals=survey.intervals(epsilon, hubs),
    )
