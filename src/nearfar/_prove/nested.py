"""Choose among predictors, and score the choice on samples that had no part in it."""

import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import PredefinedSplit

from nearfar._compute.threads import thread_map
from nearfar._core.errors import InputError
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._data.design import FEWEST_GROUPS, Design
from nearfar._methods.fitting import all_ours, blamed_on
from nearfar._methods.linear.neighbor_vote import NeighborVote
from nearfar._prove.contest import Candidate, Contest
from nearfar._prove.intervals import SHARED_TRAINING, mean_and_error
from nearfar._prove.scoring import gains, predictions
from nearfar._prove.stage import Stage
from nearfar._prove.task import Task

FEWEST_SAMPLES = 10
#: From this many groups, one validation set and one test set are precise enough. Each is a fifth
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
class Trial:
    """``predicted[r]`` holds round r's predictions, as codes or targets, for rows ``tested``."""

    winner: Candidate
    tested: Array
    predicted: Array
    unreduced_score: float | None
    #: Training and held-out rows that between them hold out each tested row.
    splits: list[tuple[Array, Array]]
    protocol: str

    @property
    def widening(self) -> float:
        """How much wider its interval is than one from a separate test set."""
        return SHARED_TRAINING if len(self.splits) > 1 else 1.0


class Prediction:
    """The contest of a task that has labels or targets."""

    def __init__(self, task: Task, contest: Contest) -> None:
        self.task, self.contest, self.design = task, contest, task.design
        self.outcome = task.design.labelled
        if len(task) < FEWEST_SAMPLES or self.design.n_groups < FEWEST_GROUPS:
            raise self.design.refusal(
                f"Held-out scores need at least {FEWEST_SAMPLES} distinct samples with a label, in "
                f"at least {FEWEST_GROUPS} groups; there are {len(task)}, in "
                f"{self.design.n_groups}. The goal 'visualize' needs fewer."
            )

    def run(self) -> Trial:
        return self._hold_out() if self.design.n_groups >= HOLD_OUT_FROM else self._nested()

    def completed(self, candidate: Candidate, n_train: int) -> Candidate:
        """End a candidate in a vote of neighbours, unless its own last step predicts."""
        last, numeric = candidate.steps[-1] if candidate.steps else None, self.outcome.numeric
        predicts = is_regressor if numeric else is_classifier
        if hasattr(last, "__sklearn_tags__") and predicts(last):
            return candidate
        if last is not None and not hasattr(last, "transform"):
            raise InputError(f"It predicts no {'numbers' if numeric else 'classes'}.")
        options = {} if candidate.steps else self.task.metric.options
        k = 5 if n_train >= 25 else 3 if n_train >= 12 else 1
        vote = NeighborVote(k, numeric=numeric, **options)
        return replace(candidate, steps=(*candidate.steps, vote))

    def _predict(self, stage: Stage, candidate: Candidate) -> tuple[Array, int]:
        """Return the predictions for the held-out rows, and the number of dimensions."""
        *reducing, predictor = self.completed(candidate, stage.train.shape[0]).all_steps
        before = stage.through(reducing)
        last = before.then(predictor)
        with blamed_on(predictor):
            return predictions(last.step, before.held, self.outcome), last.train.shape[1]

    def _choose(self, earned: dict[Candidate, Array], design: Design) -> Candidate:
        """Return the simplest of those that tie with the best, given each sample's gains."""
        running = self.contest.survivors()
        best = max((earned[c] for c in running), key=np.mean)

        def needs_rows(candidate: Candidate) -> bool:
            return self.completed(candidate, len(self.task)).needs_rows()

        if not self.outcome.numeric:
            scores = {c: float(earned[c].mean()) for c in running}
            return self.contest.best(mean_and_error(best, design)[1], scores, needs_rows)

        def ties(candidate: Candidate) -> bool:
            behind, error = mean_and_error(best - earned[candidate], design)
            return bool(behind <= np.clip(R2_TIE_Z * error, *R2_TIE_BOUNDS))

        tied = filter(ties, running)
        return min(tied, key=lambda c: (needs_rows(c), self.contest.size(c), len(c.preparation)))

    def _nested(self) -> Trial:
        """Cross-validate the whole choice: each fold is scored by the winner on the other folds."""
        contest, outcome, n, m = self.contest, self.outcome, len(self.task), self.task.n_features
        cost = n * m * min(n, m) * (TARGET_COST * outcome.y[0].size if outcome.numeric else 1)
        n_folds, n_rounds = next(plan[1:] for plan in PLANS if cost <= plan[0])
        n_folds, rng, every = min(n_folds, self.design.n_groups), self.task.rng(), np.arange(n)
        rounds = [self.design.folds(n_folds, rng) for _ in range(n_rounds)]
        tables: dict[Candidate, Array] = {}
        for family in contest.families():
            tables |= self._leave_two_out(family, rounds)

        overall = {}
        for c in contest.running:
            own = [gains(outcome, every, tables[c][r, f, every]) for r, f in enumerate(rounds)]
            overall[c] = np.mean(own, axis=0)
            contest.record(c, mean_and_error(overall[c], self.design))
        winner = self._choose(overall, self.design)
        predicted = np.empty_like(tables[winner][:, 0])
        for r, folds in enumerate(rounds):
            for fold in range(n_folds):
                rest = every[folds != fold]
                known = outcome.take(rest)
                inner = {c: gains(known, slice(None), tables[c][r, fold, rest]) for c in overall}
                chosen = self._choose(inner, self.design.take(rest))
                predicted[r, folds == fold] = tables[chosen][r, fold, folds == fold]
        splits = [
            (self.design.learnable(train), held)
            for train, held in PredefinedSplit(rounds[0]).split()
        ]
        protocol = (
            f"nested {n_folds}-fold cross-validation{' (twice)' if n_rounds == 2 else ''}: each "
            "fold was predicted by the candidate that did best in cross-validation on the others"
        )
        unreduced = contest.entries[contest.unreduced].score
        return Trial(winner, every, predicted, unreduced, splits, protocol)

    def _leave_two_out(
        self, family: list[Candidate], rounds: list[Array]
    ) -> dict[Candidate, Array]:
        """Return ``table[round, fold, row]``, predicted without that fold and the row's own.

        The fit without folds i and j is an inner fit for both, which halves the cost of nesting.
        """
        n_folds = rounds[0].max() + 1
        like = self.outcome.columns if self.outcome.numeric else self.outcome.codes
        tables = {c: np.empty((len(rounds), n_folds, *like.shape), like.dtype) for c in family}
        pairs = list(combinations_with_replacement(range(n_folds), 2))

        def fit(job: tuple[int, tuple[int, int]]) -> dict[Candidate, int]:
            r, (i, j) = job
            out = np.isin(rounds[r], (i, j))
            held = np.flatnonzero(out)
            stage, sizes = self.task.stage(self.design.learnable(np.flatnonzero(~out)), held), {}
            for c in family:
                if result := self.contest.attempt(c, partial(self._predict, stage)):
                    tables[c][r, i + j - rounds[r][held], held], sizes[c] = result
            return sizes

        jobs = [(r, pair) for r in range(len(rounds)) for pair in pairs]
        ours = all_ours(step for c in family for step in c.steps)
        sizes, *_ = (thread_map if ours else map)(fit, jobs)
        for c in set(family) & set(self.contest.running):
            self.contest.note(c, n_dimensions=sizes[c])
        return tables

    def _hold_out(self) -> Trial:
        """Choose on a validation set, and score the winner once on a test set."""
        task, contest, rng = self.task, self.contest, self.task.rng()
        folds = self.design.folds(max(5, len(task) // MOST_HELD), rng)
        test, validation = np.flatnonzero(folds == 0), np.flatnonzero(folds == 1)
        train = self.design.learnable(np.flatnonzero(folds > 1))
        choosing, earned = self.design.take(validation), {}

        def trial(stage: Stage, c: Candidate) -> None:
            predicted, size = self._predict(stage, c)
            earned[c] = gains(self.outcome, validation, predicted)
            contest.record(c, mean_and_error(earned[c], choosing), n_dimensions=size)

        if large := len(train) > 3 * FIRST_TRIAL:
            few = self.design.learnable(train[sample_indices(len(train), FIRST_TRIAL, rng)])
            contest.run(partial(trial, task.stage(few, validation)))
            enough = earned[contest.best(0)].mean() - DROP_MARGIN
            for c in contest.running:
                if c is not contest.unreduced and earned[c].mean() < enough:
                    reason = f"Far behind in a first trial on {FIRST_TRIAL:,} training samples."
                    contest.note(c, status="dropped", reason=reason)
        if not large or time.monotonic() < task.deadline:
            contest.run(partial(trial, task.stage(train, validation)))
        winner, rest = self._choose(earned, choosing), self.design.learnable(np.flatnonzero(folds))
        stage = task.stage(rest, test)
        unreduced = gains(self.outcome, test, self._predict(stage, contest.unreduced)[0]).mean()
        protocol = (
            f"a validation set of {len(validation):,} samples to choose, and a separate test set "
            f"of {len(test):,} to score the choice"
        )
        predicted = self._predict(stage, winner)[0][None]
        return Trial(winner, test, predicted, float(unreduced), [(rest, test)], protocol)
