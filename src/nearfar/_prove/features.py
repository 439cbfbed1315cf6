"""Which features a predictor leans on, and whether other samples would pick the same."""

import numpy as np

from nearfar._compute.moments import column_moments
from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.records import Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._methods.fitting import fit_steps, fitted, names_after
from nearfar._methods.selection import Screening
from nearfar._prove.contest import Candidate
from nearfar._prove.nested import Prediction

N_LISTED, N_REFITS = 20, 20
#: Refits use two thirds of the samples, up to this many.
MOST_ROWS = 1500


class Feature(Record):
    name: str
    #: A linear model's weight per standard deviation, or else a screening score; the first is 1.
    importance: float
    #: The share of refits on two thirds of the samples in which it is listed too.
    stability: float


def leading_features(prediction: Prediction, winner: Candidate) -> tuple[Feature, ...]:
    task, design, rng = prediction.task, prediction.design, prediction.task.rng(1)
    preparing, X = fit_steps((*task.first_steps, *winner.preparation), task.values(), design)
    linear = bool(winner.steps) and hasattr(winner.steps[0], "feature_weights")
    ranker = winner.steps[0] if linear or winner.panel else Screening(response=task.data.response)

    def importances(rows: Array) -> Array:
        rows = design.learnable(rows)
        model = fitted(ranker, X[rows], design.take(rows), transform=False)[0]
        if not linear:
            scores = np.clip(np.abs(model.scores_), 1e-12, np.finfo(np.float32).max)
            return scores * (model.get_support() if winner.panel else model.scores_ != 0)
        spread = np.sqrt(column_moments(X[rows]).variance())
        return np.linalg.norm(np.atleast_2d(model.coef_), axis=0) * spread

    def listed(scores: Array) -> Array:
        most = len(scores) if winner.panel else min(N_LISTED, max(1, len(scores) // 2))
        most = min(most, int(np.count_nonzero(scores)))
        return np.argsort(-scores, kind="stable")[:most]

    def refitted(rows: Array) -> Array:
        try:
            return listed(importances(rows))
        except InputError:  # Two thirds of a few groups may hold a single class.
            return rows[:0]

    scores = importances(np.arange(len(task)))
    n_refits = N_REFITS // min(len(task.data.y_names), 2)  # Several targets, or times, cost more.
    parts = [np.flatnonzero(design.folds(3, rng) > 0) for _ in range(n_refits)]
    refits = thread_map(refitted, [p[sample_indices(len(p), MOST_ROWS, rng)] for p in parts])
    counts = np.bincount(np.concatenate(refits), minlength=len(scores))
    names = names_after(preparing, task.data.feature_names, X)
    return tuple(
        Feature(str(names[j]), float(scores[j] / scores.max()), counts[j] / n_refits)
        for j in listed(scores)
    )
