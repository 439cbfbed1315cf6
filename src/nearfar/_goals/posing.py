"""From a data set to its diagnosis, and on to the contest for a goal."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.distinct import nearly_distinct_rows
from nearfar._compute.metrics import Metric
from nearfar._compute.stored import in_memory
from nearfar._compute.validation import as_matrix
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix
from nearfar._data.outcome import as_target, encode_labels
from nearfar._diagnose.results import Diagnosis
from nearfar._goals.classify import classify
from nearfar._goals.cluster import cluster
from nearfar._goals.preparing import diagnose_dataset, preprocessed
from nearfar._goals.problem import Problem, Settings
from nearfar._goals.regress import regress
from nearfar._goals.results import Choice
from nearfar._goals.search import search
from nearfar._goals.visualize import visualize
from nearfar._io import Dataset
from nearfar._io.model import assemble_model
from nearfar._methods.manifold.classical_mds import ClassicalMDS

GOALS: dict[str, Callable[[Problem], Choice]] = {
    "classify": classify,
    "regress": regress,
    "search": search,
    "cluster": cluster,
    "visualize": visualize,
}
SUPERVISED = ("classify", "regress")
#: Coordinates made from a table of distances, since the reductions need features.
MOST_COORDINATES = 50


def solve(
    data: Dataset, goal: str, groups: Any, settings: Settings, *, seed: int
) -> tuple[Diagnosis, Choice]:
    if goal in SUPERVISED and data.y is None:
        needed = "class labels (--label)" if goal == "classify" else "a numeric target (--target)"
        raise InputError(f"The goal {goal!r} needs {needed}. Give them, or choose another goal.")
    if settings.metric.name == "precomputed" and settings.preprocessing:
        raise InputError("Preprocessing applies to features, not to a table of distances.")
    if goal != "search" or settings.metric.name == "precomputed":
        data = replace(data, X=in_memory(data.X))
    n = data.X.shape[0]
    y, labelled = _outcome(data.y, n) if goal in SUPERVISED else (None, np.arange(0))
    codes, ready = _groups(groups, n), preprocessed(data, settings.preprocessing)
    diagnosed = ready if goal in SUPERVISED or _fully_usable(ready.y) else replace(ready, y=None)
    options = settings.metric.options
    diagnosis = diagnose_dataset(diagnosed, random_state=seed, **options)

    def run(X: Matrix, prepared: Matrix, names: list[str], settings: Settings) -> Choice:
        distinct = nearly_distinct_rows(prepared)
        problem = Problem(
            X, prepared, y, labelled, codes, distinct, names, diagnosis, settings, seed
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Only the winner's concern the user.
            choice = GOALS[goal](problem)
        return replace(choice, warnings=(*choice.warnings, *dict.fromkeys(problem.cautions)))

    if settings.metric.name != "precomputed":
        return diagnosis, run(
            as_matrix(data.X, finite=False, stored=True), ready.X, data.feature_names, settings
        )
    scaling = ClassicalMDS(
        min(MOST_COORDINATES, diagnosis.n_samples - diagnosis.n_duplicates - 1),
        metric="precomputed",
    )
    X = as_matrix(scaling.fit_transform(ready.X))
    names = list(scaling.get_feature_names_out())
    choice = run(X, X, names, replace(settings, metric=Metric.named("euclidean")))
    steps = [scaling, *(step for _, step in choice.model.steps[1:])]
    note = f"The distances were first turned into {len(names)} coordinates by classical scaling."
    return diagnosis, replace(
        choice,
        model=assemble_model([], steps, ready.X, data.feature_names),
        warnings=(*choice.warnings, f"{note} Scores refer to these."),
        methods=f"{note} {choice.methods}",
    )


def _outcome(y: Any, n: int) -> tuple[Array, Array]:
    """Return checked labels or targets for all rows, and the rows in which they are known."""
    labelled = np.flatnonzero(~pd.isna(y).reshape(n, -1).any(axis=1))
    if y.dtype.kind == "f":
        known = as_target(y[labelled], len(labelled))
    else:
        classes, codes = encode_labels(y[labelled], len(labelled), min_per_class=2)
        known = classes[codes]
    values = np.zeros((n, *known.shape[1:]), dtype=known.dtype)
    values[labelled] = known
    return values, labelled


def _fully_usable(y: Array | None) -> bool:
    """Where labels only colour a picture, missing or uniform ones must not stop the run."""
    return y is not None and not pd.isna(y).any() and len(pd.unique(y.ravel())) > 1


def _groups(groups: Any, n: int) -> Array | None:
    if groups is None:
        return None
    if np.shape(groups) != (n,):
        raise InputError(f"groups must have one entry for each of the {n:,} samples.")
    codes = pd.factorize(np.asarray(groups, dtype=object))[0]
    if codes.min() < 0:
        raise InputError(f"The sample at index {codes.argmin()} has no group. Give each one.")
    return codes
