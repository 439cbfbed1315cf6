"""Which features a predictor leans on, and whether other samples would pick the same."""

from dataclasses import dataclass

import numpy as np

from nearfar._compute.moments import column_moments
from nearfar._compute.threads import thread_map
from nearfar._core.records import Record
from nearfar._core.types import Array
from nearfar._goals.prediction import Task
from nearfar._goals.recipes import Recipe, fit_steps
from nearfar._methods.selection import Screening

N_LISTED, N_REFITS = 20, 20
#: Refits use two thirds of the samples, up to this many.
MOST_ROWS = 1500


@dataclass(frozen=True, repr=False, eq=False)
class Feature(Record):
    name: str
    #: A linear model's weight per standard deviation, or else a screening score; the first is 1.
    importance: float
    #: The share of refits on two thirds of the samples in which it is listed too.
    stability: float


def leading_features(task: Task, recipe: Recipe) -> tuple[Feature, ...]:
    problem, rng = task.problem, task.problem.rng(1)
    preparing, X = fit_steps(
        (*problem.first_steps, *recipe.preparation), problem.X[task.rows], task.y
    )
    linear = bool(recipe.steps) and hasattr(recipe.steps[0], "feature_weights")
    ranker = recipe.steps[0] if linear else Screening()

    def importances(rows: Array) -> Array:
        rows = task.usable(rows)
        (fitted,), _ = fit_steps([ranker], X[rows], task.y[rows])
        if not linear:
            return np.minimum(np.abs(fitted.scores_), np.finfo(np.float32).max)
        spread = np.sqrt(column_moments(X[rows]).variance())
        return np.linalg.norm(np.atleast_2d(fitted.coef_), axis=0) * spread

    def listed(scores: Array) -> Array:
        most = min(N_LISTED, max(1, len(scores) // 2), np.count_nonzero(scores))
        return np.argsort(-scores, kind="stable")[:most]

    scores = importances(np.arange(len(task.rows)))
    n_refits = N_REFITS if np.size(task.y[0]) == 1 else N_REFITS // 2  # Each target costs a fit.
    parts = [np.flatnonzero(task.folds(3, rng) > 0) for _ in range(n_refits)]
    refits = thread_map(importances, [rng.permutation(part)[:MOST_ROWS] for part in parts])
    counts = np.bincount(np.concatenate(list(map(listed, refits))), minlength=len(scores))
    names = problem.feature_names
    for step in preparing:
        names = step.get_feature_names_out(names)
    return tuple(
        Feature(str(names[j]), float(scores[j] / scores.max()), counts[j] / n_refits)
        for j in listed(scores)
    )
