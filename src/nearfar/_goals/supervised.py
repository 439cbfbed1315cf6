"""What the goals ``classify`` and ``regress`` have in common."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar._goals import shortlist
from nearfar._goals.contest import Contest, sentence
from nearfar._goals.features import Feature, leading_features
from nearfar._goals.prediction import Task, Trial, run_contest
from nearfar._goals.recipes import NOTHING, Recipe, fit_steps
from nearfar._goals.results import Choice
from nearfar._goals.views import held_out_view
from nearfar._methods.selection import Screening

#: A score beats guessing when it is this many standard errors above. Folds share their training
#: samples, which makes chance results vary more than the standard error says, so 2 is too few.
BEATS_GUESSING_Z = 2.6
TIES = {
    False: "one standard error of the best accuracy",
    True: "two paired standard errors of the best R²",
}


@dataclass(frozen=True)
class Worth:
    """A goal's own reading of the held-out predictions."""

    score: float
    measure: str
    interval: tuple[float, float]
    baseline: float
    beats_guessing: bool
    sentence: str
    details: Any


def compare(task: Task, models: list[Recipe]) -> tuple[Contest, Trial, tuple[Feature, ...]]:
    """Run a goal's linear models against the reductions that neighbours predict from."""
    problem, n_train = task.problem, len(task.rows) // 2
    vote = ", and predict from the nearest neighbours"
    screens = [
        Recipe(f"Screening, {size} features", (Screening(size),), f"keep the {size} best features")
        for size in (10, 50)
        if 2 * size <= problem.n_features
    ]
    reductions = [
        *screens,
        *shortlist.principal_components(problem, n_train, (2, 10, 30, 100)),
    ]
    nothing = Recipe(NOTHING, advice=f"leave the data unreduced{vote}")
    recipes = [
        *shortlist.with_preparations(problem, [nothing, *models, *_voting(reductions, vote)]),
        *_voting([shortlist.random_projection(problem, 100)], vote),
        shortlist.autoencoder(problem, 30, n_train),
        *problem.own_recipes(),
    ]
    contest = Contest(recipes, problem.settings)
    trial = run_contest(task, contest)
    return contest, trial, leading_features(task, trial.winner)


def conclude(task: Task, contest: Contest, trial: Trial, worth: Worth) -> Choice:
    problem, winner = task.problem, trial.winner
    kept = task.usable(np.arange(len(task.rows)))
    rows, y = task.rows[kept], task.y[kept]
    steps, reduced = problem.fit(winner, rows, y)
    steps += fit_steps(task.head(winner, len(rows)), reduced, y)[0]
    model = problem.model(winner, steps, rows)
    splits = (
        (task.rows[train], task.rows[held], task.stage(train, held).through(winner.all_steps))
        for train, held in trial.splits
    )
    candidates = contest.table(winner)
    n_compared = sum(entry.score is not None for entry in candidates)
    return Choice(
        chosen=winner.name,
        score=worth.score,
        measure=worth.measure,
        interval=worth.interval,
        baseline=worth.baseline,
        unreduced_score=trial.unreduced_score,
        recommendation=sentence(winner.instruction())
        if worth.beats_guessing
        else "Do not rely on any of the reductions or predictors that were tried.",
        worth=_with_the_gain(worth, trial),
        warnings=()
        if worth.beats_guessing
        else ("The saved model and the listed features may reflect chance alone.",),
        methods=(
            f"We compared {n_compared} pipelines, with every step fitted on training samples only, "
            f"by {trial.protocol}"
            f"{'' if problem.groups is None else ', keeping each group of samples on one side'}. "
            f"Among candidates within {TIES[task.numeric]}, the one with the fewest dimensions was "
            "preferred. The chosen pipeline, "
            f"refitted on all samples, was to {winner.instruction()}."
        ),
        candidates=candidates,
        details=worth.details,
        model=model,
        embedding=model.transform(problem.X),
        _views=(held_out_view(splits, problem.X.shape[0]),),
    )


def _with_the_gain(worth: Worth, trial: Trial) -> str:
    """Say why a reduction is advised that scores no better than doing nothing."""
    no_better = trial.unreduced_score is not None and worth.score <= trial.unreduced_score
    if not (worth.beats_guessing and trial.winner.steps and no_better):
        return worth.sentence
    return f"{worth.sentence[:-1]}; so reducing gives smaller data, not better predictions."


def _voting(recipes: list[Recipe], vote: str) -> list[Recipe]:
    return [replace(recipe, advice=recipe.advice + vote) for recipe in recipes]
