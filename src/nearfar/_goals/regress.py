"""The goal ``regress``: the pipeline that best predicts one or several quantities."""

from dataclasses import dataclass, field

import numpy as np

from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array
from nearfar._goals import supervised
from nearfar._goals.features import Feature
from nearfar._goals.prediction import Task, Trial
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import Recipe
from nearfar._goals.results import Choice
from nearfar._methods.linear.screened_regressor import ScreenedRegressor

#: Choosing one of the three on few samples lost more to chance than it gained, so they are blended.
MODELS = {
    "Ridge, lasso and PLS": (
        "blend",
        "predict from all features with a weighted mean of ridge regression, the lasso and partial "
        "least squares",
    ),
    "Ridge": ("ridge", "predict from all features with ridge regression"),
}
N_RESAMPLES = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Regression(Record):
    #: Of each target, held out.
    r2: Array
    rmse: Array
    beats_guessing: bool
    features: tuple[Feature, ...]
    #: The rows that were held out, their targets and their predictions, (rows, targets).
    rows: Array = field(metadata=BULKY, repr=False)
    observed: Array = field(metadata=BULKY, repr=False)
    predicted: Array = field(metadata=BULKY, repr=False)


def regress(problem: Problem) -> Choice:
    task = Task.of(problem, numeric=True)
    models = [
        Recipe(name, (ScreenedRegressor("all", model=model, random_state=problem.seed),), advice)
        for name, (model, advice) in MODELS.items()
    ]
    screened = Recipe(
        "Screening + ridge",
        (ScreenedRegressor("n-1", random_state=problem.seed),),
        "keep the features that best follow the target, and predict with ridge regression",
    )
    few = problem.n_features < len(task.rows)
    models.append(screened.unless(few, "There are fewer features than samples."))
    contest, trial, features = supervised.compare(task, models)
    return supervised.conclude(task, contest, trial, _worth(task, trial, features))


def _worth(task: Task, trial: Trial, features: tuple[Feature, ...]) -> supervised.Worth:
    observed = task.y[trial.tested].reshape(len(trial.tested), -1)
    predicted = trial.predicted.reshape(-1, *observed.shape)
    errors = np.mean((predicted - observed) ** 2, axis=0)
    spreads = (observed - task.y.mean(axis=0)) ** 2
    r2, rmse = 1 - errors.mean(axis=0) / spreads.mean(axis=0), np.sqrt(errors.mean(axis=0))
    resampled = _resampled_r2(errors, spreads, task.units[trial.tested], task.problem.rng(2))
    sure, low, high = np.quantile(resampled, [0.005, 0.025, 0.975]).tolist()
    score, beats = float(r2.mean()), sure > 0
    figure = f"R² {score:.2f}, 95% interval {low:.2f} to {high:.2f}"
    if beats:
        typical = f"; typical error {rmse[0]:.3g}" if len(rmse) == 1 else ", mean of the targets"
        unreduced = trial.unreduced_score
        beside = (
            "" if unreduced is None else f", against R² {unreduced:.2f} from the raw neighbours"
        )
        text = (
            f"This explains {score:.0%} of the variation in held-out samples "
            f"({figure}{typical}){beside}."
        )
    else:
        text = f"Nothing beats guessing the mean by more than chance would (held-out {figure})."
    details = Regression(r2, rmse, beats, features, task.rows[trial.tested], observed, predicted[0])
    return supervised.Worth(score, "R²", (low, high), 0.0, beats, text, details)


def _resampled_r2(errors: Array, spreads: Array, units: Array, rng: np.random.Generator) -> Array:
    """Bootstrap whole groups, with exponential weights so that no resample lacks spread."""
    which = np.unique(units, return_inverse=True)[1]
    weights = rng.exponential(size=(N_RESAMPLES, which.max() + 1))[:, which]
    return 1 - np.mean((weights @ errors) / (weights @ spreads), axis=1)
