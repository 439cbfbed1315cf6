"""The goal ``classify``: the pipeline that best predicts the labels."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import confusion_matrix

from nearfar._core.records import Record
from nearfar._core.types import Array
from nearfar._goals import supervised
from nearfar._goals.features import Feature
from nearfar._goals.prediction import Task, Trial
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import Recipe
from nearfar._goals.results import Choice
from nearfar._methods.linear.fisher_lda import FisherLDA
from nearfar._methods.linear.screened_lda import ScreenedLDA


@dataclass(frozen=True, repr=False, eq=False)
class ClassError(Record):
    name: str
    n_samples: int
    error: float
    #: The class that most of its errors go to.
    mistaken_for: str | None


@dataclass(frozen=True, repr=False, eq=False)
class Classification(Record):
    error: float
    #: The mean of the classes' error rates.
    balanced_error: float
    beats_guessing: bool
    classes: Array
    #: Held-out samples by true class (rows) and predicted class, averaged over the rounds.
    confusion: Array
    by_class: tuple[ClassError, ...]
    features: tuple[Feature, ...]


def classify(problem: Problem) -> Choice:
    task = Task.of(problem, numeric=False)
    models = [
        Recipe(
            "Screened LDA",
            (ScreenedLDA(random_state=problem.seed),),
            "screen the features, and project them onto the "
            "directions that best separate the classes (Fisher's linear discriminant)",
        ),
        Recipe(
            "LDA, all features",
            (FisherLDA(),),
            "project all features onto the directions that best separate the classes (Fisher's "
            "linear discriminant)",
        ),
    ]
    contest, trial, features = supervised.compare(task, models)
    return supervised.conclude(task, contest, trial, _worth(task, trial, features))


def _worth(task: Task, trial: Trial, features: tuple[Feature, ...]) -> supervised.Worth:
    truth, (classes, sizes) = task.y[trial.tested], np.unique(task.y, return_counts=True)
    gains = np.mean([task.gains(round_, trial.tested) for round_ in trial.predicted], axis=0)
    score, baseline = float(gains.mean()), float(sizes.max() / sizes.sum())
    n = _independent_count(gains, task.units[trial.tested])
    low, high = _wilson(score, n, 1.96)
    beats = _wilson(score, n, supervised.BEATS_GUESSING_Z)[0] > baseline
    confusion = np.mean([confusion_matrix(truth, r, labels=classes) for r in trial.predicted], 0)
    by_class = _by_class(classes, confusion)
    balanced_error = float(np.mean([row.error for row in by_class]))
    span = f"{score:.0%} of held-out samples correctly (95% interval {low:.0%} to {high:.0%})"
    if beats:
        unreduced = trial.unreduced_score
        beside = "" if unreduced is None else f"{unreduced:.0%} with the data as it stands and "
        text = f"This labels {span}, against {beside}{baseline:.0%} by guessing."
    else:
        text = (
            f"Nothing beats guessing by more than chance would: the best labels {span}, and "
            f"always guessing the largest class gets {baseline:.0%}."
        )
    details = Classification(
        1 - score, balanced_error, beats, classes, confusion, by_class, features
    )
    return supervised.Worth(score, "accuracy", (low, high), baseline, beats, text, details)


def _by_class(classes: Array, confusion: Array) -> tuple[ClassError, ...]:
    sizes, errors = confusion.sum(axis=1), confusion - np.diag(np.diag(confusion))
    return tuple(
        ClassError(
            str(name),
            round(size),
            float(row.sum() / size),
            str(classes[row.argmax()]) if row.any() else None,
        )
        for name, size, row in zip(classes, sizes, errors, strict=True)
        if size
    )


def _independent_count(gains: Array, units: Array) -> float:
    """Return how many independent samples these are worth, if a group's samples err together."""
    sizes, residuals = np.bincount(units), gains - gains.mean()
    if not residuals.any():
        return float(np.count_nonzero(sizes))
    design_effect = np.sum(np.bincount(units, residuals) ** 2) / np.sum(residuals**2)
    return len(gains) / max(1.0, float(design_effect))


def _wilson(share: float, n: float, z: float) -> tuple[float, float]:
    middle = share + z**2 / (2 * n)
    reach = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    return float((middle - reach) / (1 + z**2 / n)), float((middle + reach) / (1 + z**2 / n))
