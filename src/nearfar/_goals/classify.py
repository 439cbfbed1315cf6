"""The goal ``classify``: the pipeline that best predicts the labels."""

from typing import Any

import numpy as np

from nearfar._core.records import Record
from nearfar._core.types import Array
from nearfar._data.dataset import Dataset
from nearfar._goals.goal import Choice
from nearfar._goals.supervised import Supervised, explained_by, feature_table
from nearfar._methods.linear.fisher_lda import FisherLDA
from nearfar._methods.linear.screened_lda import ScreenedLDA
from nearfar._prove.contest import Candidate
from nearfar._prove.features import Feature, leading_features
from nearfar._prove.guessing import BEATS_GUESSING
from nearfar._prove.intervals import wilson
from nearfar._prove.nested import Prediction, Trial
from nearfar._prove.scoring import balanced_error, confusions, gains
from nearfar._report.panels import Panel, Table

MOST_CLASSES_LISTED = 30


class ClassError(Record):
    name: str
    n_samples: int
    error: float
    #: The class that most of its errors go to.
    mistaken_for: str | None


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


class Classify(Supervised):
    measure, ties = "accuracy", "one standard error of the best accuracy"

    def models(self) -> list[Candidate]:
        onto = "onto the directions that best separate the classes (Fisher's linear discriminant)"
        screened = ScreenedLDA(random_state=self.task.seed)
        return [
            Candidate("Screened LDA", (screened,), f"screen the features, and project them {onto}"),
            Candidate("LDA, all features", (FisherLDA(),), f"project all features {onto}"),
        ]

    def figures(self, prediction: Prediction, trial: Trial, p_value: float) -> dict[str, Any]:
        outcome, classes = prediction.outcome.take(trial.tested), prediction.outcome.classes
        assert classes is not None
        right = gains(outcome, slice(None), trial.predicted).mean(axis=0)
        n = prediction.design.take(trial.tested).effective_size(right)
        score, chance = float(right.mean()), float(prediction.outcome.columns.mean(axis=0).max())
        every = np.ones(trial.predicted.shape, dtype=bool)
        confusion = confusions(outcome.codes, every, trial.predicted, len(classes)).mean(axis=0)
        wrong = confusion - np.diag(np.diag(confusion))
        by_class = tuple(
            ClassError(str(name), round(size), row.sum() / size, _likeliest(classes, row))
            for name, size, row in zip(classes, confusion.sum(axis=1), wrong, strict=True)
            if size
        )
        errors = 1 - score, balanced_error(confusion)
        beats = score > chance and p_value <= BEATS_GUESSING
        features = leading_features(prediction, trial.winner)
        details = Classification(*errors, beats, classes, confusion, by_class, features)
        interval = wilson(score, n / trial.widening**2)
        return {"score": score, "interval": interval, "baseline": chance, "details": details}

    @staticmethod
    def worth(choice: Choice) -> str:
        (low, high), unreduced = choice.interval, choice.unreduced_score
        span = f"{choice.score:.0%} of held-out samples correctly "
        span += f"(95% interval {low:.0%} to {high:.0%})"
        if not choice.details.beats_guessing:
            return (
                f"Nothing beats guessing by more than {explained_by(choice)} would: the best "
                f"labels {span}, and always guessing the largest class gets {choice.baseline:.0%}"
            )
        beside = "" if unreduced is None else f"{unreduced:.0%} with the data as it stands and "
        return f"This labels {span}, against {beside}{choice.baseline:.0%} by guessing"

    @staticmethod
    def panels(choice: Choice, data: Dataset) -> dict[str, Panel]:
        found: Classification = choice.details
        listed = found.by_class if len(found.classes) <= MOST_CLASSES_LISTED else ()
        errors = Table(
            "Errors by class",
            f"The error is {found.error:.1%} overall, and {found.balanced_error:.1%} with all "
            f"classes weighted equally. Guessing errs on {1 - choice.baseline:.1%}.",
            {"Class": "", "Held out": ",", "Wrong": ".0%", "Most often taken for": ""},
            [(row.name, row.n_samples, row.error, row.mistaken_for or "–") for row in listed],
        )
        features = feature_table(found.features)
        return {"reduced": choice._views[0], "features": features, "errors": errors}


def _likeliest(classes: Array, counts: Array) -> str | None:
    return str(classes[counts.argmax()]) if counts.any() else None
