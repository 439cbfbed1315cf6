"""Choose among predictors, and score the choice on samples that had no part in it."""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._goals.contest import Contest, mean_and_error
from nearfar._goals.folds import deal, joined_units
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import NOTHING, Recipe, Stage
from nearfar._methods.linear.neighbor_vote import NeighborVote

FEWEST_SAMPLES, FEWEST_GROUPS = 10, 5
#: From this many samples, one validation set and one test set are precise enough. Each is a fifth
#: of the data, up to ``MOST_HELD`` samples.
HOLD_OUT_FROM, MOST_HELD = 1000, 5000
#: Multiplications of one fit, N·m·min(N, m), up to which so many folds and rounds take seconds.
PLANS = ((1e7, 8, 2), (7e7, 6, 2), (3e8, 6, 1), (np.inf, 5, 1))
#: The tuned regressions for one target take about this many times as long as the classifiers.
TARGET_COST = 5
#: With over three times this many training samples, this many are tried first. A candidate that
#: then trails by the margin is dropped; neighbour votes gain about half of it from more samples.
FIRST_TRIAL, DROP_MARGIN = 4000, 0.08
#: An R² ties with the best unless it trails by so many standard errors of their difference, which
#: counts within these bounds. With a fixed 0.02, chasing chance leads lost 0.04 on 71 samples.
R2_TIE_Z, R2_TIE_BOUNDS = 2.0, (0.005, 0.1)


@dataclass(frozen=True)
class Task:
    """The labelled rows, without copies that share their label."""

    problem: Problem
    rows: Array
    #: Labels, or targets of shape (rows,) or (rows, targets).
    y: Array
    numeric: bool
    units: Array

    @classmethod
    def of(cls, problem: Problem, *, numeric: bool) -> "Task":
        assert problem.y is not None
        rows, y = problem.labelled, problem.y[problem.labelled]
        outcomes = np.unique(y, axis=0 if numeric else None, return_inverse=True)[1].ravel()
        pairs = np.column_stack([problem.distinct.inverse[rows], outcomes])
        kept = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
        groups = None if problem.groups is None else problem.groups[rows]
        units = np.unique(joined_units(pairs[:, 0], groups)[kept], return_inverse=True)[1]
        if len(kept) < FEWEST_SAMPLES or units.max() + 1 < FEWEST_GROUPS:
            raise InputError(
                f"Held-out scores need at least {FEWEST_SAMPLES} distinct samples with a label, in "
                f"at least {FEWEST_GROUPS} groups; there are {len(kept)}, in {units.max() + 1}. "
                "The goal 'visualize' needs fewer."
            )
        return cls(problem, rows[kept], y[kept], numeric, units)

    def gains(self, predicted: Array, which: Array | slice = slice(None)) -> Array:
        """Return each sample's part of the score, whose mean is the accuracy or the mean R²."""
        if not self.numeric:
            return (predicted == self.y[which]).astype(np.float64)
        errors = (predicted - self.y[which]) ** 2 / self.y.var(axis=0)
        return 1 - errors.reshape(len(errors), -1).mean(axis=1)

    def folds(self, n_folds: int, rng: np.random.Generator) -> Array:
        strata = self.y
        if self.numeric:
            first = self.y.reshape(len(self.y), -1)[:, 0]
            strata = np.argsort(np.argsort(first)) // (4 * n_folds)
        return deal(strata, self.units, n_folds, rng)

    def stage(self, train: Array, held: Array) -> Stage:
        return self.problem.stage(self.rows[train], self.rows[held], supervised=True)

    def usable(self, train: Array) -> Array:
        """Leave out a class with one training sample, which has no spread to learn."""
        if self.numeric:
            return train
        _, codes, sizes = np.unique(self.y[train], return_inverse=True, return_counts=True)
        return train[sizes[codes] > 1] if np.count_nonzero(sizes > 1) > 1 else train

    def head(self, recipe: Recipe, n_train: int) -> list[Any]:
        """Return the vote that predicts for a recipe whose own last step does not."""
        if recipe.steps and hasattr(recipe.steps[-1], "predict") and recipe.advice:
            return []
        options = {} if recipe.steps else self.problem.settings.metric.options
        return [
            NeighborVote(
                5 if n_train >= 25 else 3 if n_train >= 12 else 1, numeric=self.numeric, **options
            )
        ]

    def predict(self, stage: Stage, recipe: Recipe) -> tuple[Array, int]:
        """Return the predictions for the held-out rows, and the number of dimensions."""
        steps = [*recipe.all_steps, *self.head(recipe, stage.train.shape[0])]
        before = stage.through(steps[:-1])
        last = before.then(steps[-1])
        return last.step.predict(before.held), last.train.shape[1]


@dataclass
class Trial:
    """``predicted[r]`` holds round r's held-out predictions for the task's rows ``tested``."""

    winner: Recipe
    tested: Array
    predicted: Array
    unreduced_score: float | None
    #: Training and held-out rows, of the task's, that between them hold out each tested row.
    splits: list[tuple[Array, Array]] = field(default_factory=list)
    protocol: str = ""


def run_contest(task: Task, contest: Contest) -> Trial:
    n_units = task.units.max() + 1
    return (_hold_out if n_units >= HOLD_OUT_FROM else _nested)(task, contest)


def _choose(task: Task, contest: Contest, gains: dict[str, Array]) -> Recipe:
    """Return the simplest of the recipes that tie with the best, given each sample's gains."""
    running = contest.survivors()
    best = max((gains[recipe.name] for recipe in running), key=np.mean)
    if not task.numeric:
        scores = {recipe.name: float(gains[recipe.name].mean()) for recipe in running}
        return contest.best(mean_and_error(best)[1], scores)

    def ties(recipe: Recipe) -> bool:
        behind, error = mean_and_error(best - gains[recipe.name])
        return bool(behind <= np.clip(R2_TIE_Z * error, *R2_TIE_BOUNDS))

    def size(recipe: Recipe) -> tuple[int, int]:
        return contest.entries[recipe.name].n_dimensions or 0, len(recipe.preparation)

    return min(filter(ties, running), key=size)


def _nested(task: Task, contest: Contest) -> Trial:
    """Cross-validate the whole choice: each fold is scored by the winner on the other folds."""
    n, m = len(task.rows), task.problem.n_features
    cost = n * m * min(n, m) * (TARGET_COST * task.y[0].size if task.numeric else 1)
    n_folds, n_rounds = next(plan[1:] for plan in PLANS if cost <= plan[0])
    n_folds, rng = min(n_folds, task.units.max() + 1), task.problem.rng()
    rounds = [task.folds(n_folds, rng) for _ in range(n_rounds)]
    every = np.arange(n)
    tables: dict[str, Array] = {}
    for family in contest.families():
        tables |= _leave_two_out(task, contest, family, rounds)

    def gains(name: str, round_: int, left_out: Array | int) -> Array:
        return task.gains(tables[name][round_, left_out, every])

    overall = {}
    for recipe in contest.running:
        own = np.mean([gains(recipe.name, r, folds) for r, folds in enumerate(rounds)], axis=0)
        overall[recipe.name] = own
        size = contest.entries[recipe.name].n_dimensions or 0
        contest.record(recipe, *mean_and_error(own), size)
    predicted = np.empty((n_rounds, *task.y.shape), dtype=task.y.dtype)
    for r, folds in enumerate(rounds):
        for fold in range(n_folds):
            inner = {c.name: gains(c.name, r, fold)[folds != fold] for c in contest.running}
            winner = _choose(task, contest, inner)
            predicted[r, folds == fold] = tables[winner.name][r, fold, folds == fold]
    splits = [(task.usable(every[rounds[0] != f]), every[rounds[0] == f]) for f in range(n_folds)]
    protocol = (
        f"nested {n_folds}-fold cross-validation{' (twice)' if n_rounds == 2 else ''}: each fold "
        "was predicted by the candidate that did best in cross-validation on the other folds"
    )
    unreduced = contest.entries[NOTHING].score
    return Trial(_choose(task, contest, overall), every, predicted, unreduced, splits, protocol)


def _leave_two_out(
    task: Task, contest: Contest, family: list[Recipe], rounds: list[Array]
) -> dict[str, Array]:
    """Return ``table[round, fold, row]``, predicted without that fold and the row's own.

    The fit without folds i and j is an inner fit for both, which halves the cost of nesting.
    """
    n_folds = rounds[0].max() + 1
    shape = (len(rounds), n_folds, *task.y.shape)
    tables = {recipe.name: np.empty(shape, dtype=task.y.dtype) for recipe in family}
    pairs = list(combinations_with_replacement(range(n_folds), 2))

    def fit(job: tuple[int, tuple[int, int]]) -> dict[str, int]:
        r, (i, j) = job
        out = np.isin(rounds[r], (i, j))
        held = np.flatnonzero(out)
        stage, sizes = task.stage(task.usable(np.flatnonzero(~out)), held), {}
        for recipe in family:
            if result := contest.attempt(recipe, partial(task.predict, stage)):
                tables[recipe.name][r, i + j - rounds[r][held], held], sizes[recipe.name] = result
        return sizes

    sizes = thread_map(fit, [(r, pair) for r in range(len(rounds)) for pair in pairs])[0]
    for recipe in family:
        if recipe in contest.running:
            contest.record(recipe, np.nan, None, sizes[recipe.name])
    return tables


def _hold_out(task: Task, contest: Contest) -> Trial:
    """Choose on a validation set, and score the winner once on a test set."""
    rng, every = task.problem.rng(), np.arange(len(task.rows))
    folds = task.folds(max(5, len(every) // MOST_HELD), rng)
    test, validation, train = every[folds == 0], every[folds == 1], task.usable(every[folds > 1])

    gains: dict[str, Array] = {}

    def compare(train: Array) -> None:
        stage = task.stage(train, validation)
        for recipe in contest.each():
            if result := contest.attempt(recipe, partial(task.predict, stage)):
                gains[recipe.name] = task.gains(result[0], validation)
                contest.record(recipe, *mean_and_error(gains[recipe.name]), result[1])

    if len(train) > 3 * FIRST_TRIAL:
        compare(task.usable(train[sample_indices(len(train), FIRST_TRIAL, rng)]))
        _drop_weak(contest)
    if len(train) <= 3 * FIRST_TRIAL or task.problem.settings.seconds_left() > 0:
        compare(train)
    winner, rest = _choose(task, contest, gains), task.usable(every[folds > 0])
    stage = task.stage(rest, test)
    unreduced = task.gains(task.predict(stage, contest.recipes[NOTHING])[0], test).mean()
    protocol = (
        f"a validation set of {len(validation):,} samples to choose, and a separate test set of "
        f"{len(test):,} to score the choice"
    )
    predicted = task.predict(stage, winner)[0][None]
    return Trial(winner, test, predicted, float(unreduced), [(rest, test)], protocol)


def _drop_weak(contest: Contest) -> None:
    best = contest.entries[contest.best(0).name].score or 0.0
    for recipe in contest.running:
        if (
            recipe.name != NOTHING
            and (contest.entries[recipe.name].score or 0) < best - DROP_MARGIN
        ):
            reason = f"Far behind in a first trial on {FIRST_TRIAL:,} training samples."
            contest.remove(recipe, "dropped", reason)
