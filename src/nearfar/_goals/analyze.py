"""``analyze``: its arguments, checked."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.metrics import Metric
from nearfar._compute.validation import Names, as_matrix, as_names
from nearfar._core.errors import InputError, require_choice, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import MatrixLike, Seed
from nearfar._data.dataset import Dataset, default_feature_names, default_sample_names
from nearfar._data.outcome import as_target, is_numeric_target
from nearfar._goals.analysis import Analysis, run_record
from nearfar._goals.posing import GOALS, SUPERVISED, solve
from nearfar._goals.problem import Settings


def analyze(
    X: MatrixLike,
    y: Any = None,
    *,
    goal: str | None = None,
    metric: str = "euclidean",
    p: float = 2,
    groups: Any = None,
    preprocessing: Sequence[Any] = (),
    candidates: Mapping[str, Any] | Sequence[Any] = (),
    autoencoder: bool = False,
    recall: float = 0.9,
    n_neighbors: int = 10,
    n_components: int = 2,
    n_clusters: int | None = None,
    time_budget: float | None = None,
    sample_names: Names = None,
    feature_names: Names = None,
    random_state: Seed = 0,
) -> Analysis:
    """Diagnose ``X``, choose the reduction that serves a goal, and score it on held-out samples.

    Doing nothing is always a candidate. docs/analyze.md describes each goal's contest.

    Parameters
    ----------
    X : (n_samples, n_features) array, sparse matrix, DataFrame or AnnData
    y : class labels, or numeric targets of shape (n_samples,) or (n_samples, n_targets)
        Samples whose entry is missing are reduced, but take no part in supervised steps.
    goal : "classify", "regress", "search", "cluster" or "visualize"
        By default the first with labels, the second with a target, and the last without ``y``.
    metric, p : as for ``kneighbors``
    groups : (n_samples,), optional
        For "classify" and "regress": a group, such as a patient, is never on both sides of a split.
    preprocessing : unfitted steps from ``nearfar.preprocessing``
        They are fitted inside each split, and stored in the model.
    candidates : scikit-learn transformers to try too, as a list or by name
    autoencoder : whether to try one; it needs the extra ``neural``
    recall, n_neighbors : for "search", the share of so many true neighbours to keep
    n_components : for "visualize", 2 or 3
    n_clusters : for "cluster"; by default it is chosen
    time_budget : seconds, after which no further candidate is started
    sample_names, feature_names : by default those of a DataFrame or an AnnData

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> result = analyze(X, y)
    >>> result.goal, result.diagnosis.verdict, result.score > 0.9, result.embedding.shape
    ('classify', 'meaningful', True, (150, 2))
    """
    options: dict[str, Any] = {
        "goal": goal,
        "metric": metric,
        "p": p,
        "preprocessing": preprocessing,
        "candidates": candidates,
        "autoencoder": autoencoder,
        "recall": recall,
        "n_neighbors": n_neighbors,
        "n_components": n_components,
        "n_clusters": n_clusters,
        "time_budget": time_budget,
        "random_state": _as_seed(random_state),
    }
    data = _dataset(X, sample_names, feature_names, complete=not preprocessing)
    if y is not None:
        data = _with_outcome(data, y, goal)
    defaults = {**_DEFAULTS, "random_state": None}
    given = ["X", *(["y"] * (y is not None)), *(["groups=groups"] * (groups is not None))]
    given += [f"{name}={value!r}" for name, value in options.items() if value != defaults[name]]
    command = f"nearfar.analyze({', '.join(given)})"
    return analyze_dataset(data, groups=groups, command=command, **options)


_DEFAULTS: dict[str, Any] = analyze.__kwdefaults__ or {}


def analyze_dataset(
    data: Dataset,
    *,
    command: str,
    title: str = "Your data",
    goal: str | None = None,
    groups: Any = None,
    random_state: int = 0,
    **options: Any,
) -> Analysis:
    goal = default_goal(data) if goal is None else goal
    require_choice("goal", goal, GOALS)
    if groups is not None and goal not in SUPERVISED:
        raise InputError(f"Groups apply to the goals 'classify' and 'regress', not to {goal!r}.")
    if data.y is not None and goal in SUPERVISED:
        data = _with_outcome(data, data.y, goal)
    defaults = {name: _DEFAULTS[name] for name in signature(_settings).parameters}
    settings = _settings(**defaults | options)
    diagnosis, choice = solve(data, goal, groups, settings, seed=random_state)
    parts = {field.name: getattr(choice, field.name) for field in fields(choice)}
    run = run_record(title, command, random_state, settings.preprocessing)
    return Analysis(**parts, goal=goal, diagnosis=diagnosis, _data=data, _run=run)


def default_goal(data: Dataset) -> str:
    return "visualize" if data.y is None else "regress" if data.y.dtype.kind == "f" else "classify"


def _settings(
    *,
    metric: str,
    p: float,
    preprocessing: Sequence[Any],
    candidates: Mapping[str, Any] | Sequence[Any],
    autoencoder: bool,
    recall: float,
    n_neighbors: int,
    n_components: int,
    n_clusters: int | None,
    time_budget: float | None,
) -> Settings:
    if not isinstance(recall, Real) or not 0 < recall <= 1:
        raise InputError(f"recall must be above 0 and at most 1; got {recall!r}.")
    if time_budget is not None and not (isinstance(time_budget, Real) and time_budget > 0):
        raise InputError(f"time_budget must be a positive number of seconds; got {time_budget!r}.")
    require_choice("n_components", require_count("n_components", n_components), (2, 3))
    if not isinstance(candidates, Mapping):
        candidates = {repr(step): step for step in _transformers("candidates", candidates)}
    _transformers("candidates", list(candidates.values()))
    return Settings(
        metric=Metric.named(metric, p),
        n_neighbors=require_count("n_neighbors", n_neighbors),
        recall=float(recall),
        n_components=int(n_components),
        n_clusters=None if n_clusters is None else require_count("n_clusters", n_clusters, 2),
        preprocessing=_transformers("preprocessing", preprocessing),
        candidates=candidates,
        autoencoder=bool(autoencoder),
        time_budget=time_budget,
        started=time.monotonic(),
    )


def _transformers(option: str, steps: Any) -> tuple[Any, ...]:
    listed = isinstance(steps, list | tuple)
    if not listed or any(isinstance(s, type) or not hasattr(s, "fit_transform") for s in steps):
        raise InputError(f"{option} must be a list of transformers, with fit and transform.")
    return tuple(steps)


def _dataset(X: MatrixLike, samples: Names, features: Names, *, complete: bool) -> Dataset:
    matrix = as_matrix(X, min_samples=2, finite=False, stored=True)
    n, m = matrix.shape
    sample_names, feature_names = as_names(X, matrix, samples, features, finite=complete)
    return Dataset(
        matrix,
        None,
        sample_names or default_sample_names(n),
        feature_names or default_feature_names(m),
        from_array=sample_names is None,
    )


def _with_outcome(data: Dataset, y: Any, goal: str | None) -> Dataset:
    """Hold ``y`` as a file's reader does: targets as floats, and labels as objects."""
    values, n = np.array(y, dtype=object), data.X.shape[0]
    if values.shape[:1] != (n,) or values.ndim > 2:
        raise InputError(f"y must have one entry, or one row, for each of the {n:,} samples.")
    values = values.ravel() if values.size == n else values
    known = ~pd.isna(values)
    categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    quantity = values.ndim == 2 or (not categorical and is_numeric_target(values[known]))
    if goal == "regress" or (goal != "classify" and quantity):
        targets = np.full(values.shape, np.nan)
        targets[known] = as_target(values[known], int(known.sum()))
        values = targets
    given = ", ".join(map(str, y.columns)) if hasattr(y, "columns") else getattr(y, "name", None)
    name = data.y_name or given or ("target" if values.dtype.kind == "f" else "label")
    return replace(data, y=values, y_name=str(name))


def _as_seed(random_state: Seed) -> int:
    """Return a number that repeats the run, whatever kind of seed was given."""
    rng = generator(random_state)
    return int(random_state) if isinstance(random_state, Integral) else int(rng.integers(2**31))
