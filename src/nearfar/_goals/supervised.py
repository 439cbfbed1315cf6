"""What the goals that predict have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nearfar._compute.validation import value_range
from nearfar._goals.goal import NOTHING, Choice, Goal, sentence
from nearfar._goals.views import held_out_view
from nearfar._methods.selection import Screening
from nearfar._prove.contest import Candidate
from nearfar._prove.features import Feature
from nearfar._prove.guessing import GUESSING, against_guessing, make_honest, ranks_better
from nearfar._prove.nested import Prediction, Trial
from nearfar._prove.refits import blind_splits, placed_blind, projects, refits
from nearfar._report.panels import Table
from nearfar.preprocessing import Log, StandardizeFeatures, StandardizeSamples

RANKS = (
    "The score does not beat guessing, but the model does rank held-out samples better than "
    "chance. Read its probabilities, or each target's own R²."
)
VOTE = ", and predict from the nearest neighbours"


class Supervised(Goal):
    """A goal's linear models compete with the reductions that neighbours predict from."""

    #: Which candidates count as tied with the best.
    ties: ClassVar[str]

    @abstractmethod
    def models(self) -> list[Candidate]: ...

    @abstractmethod
    def figures(self, prediction: Prediction, trial: Trial, p_value: float) -> dict[str, Any]:
        """Return the score, its interval, the baseline, and details with ``beats_guessing``."""

    @staticmethod
    @abstractmethod
    def worth(choice: Choice) -> str: ...

    def run(self) -> Choice:
        task, contest = self.task, self.contest(*self._shortlist(len(self.task) // 2))
        prediction = Prediction(task, contest)
        trial = prediction.run()
        p_value = against_guessing(task.design.take(trial.tested), trial.predicted, task.rng(4))
        winner, figures = trial.winner, self.figures(prediction, trial, p_value)
        final = task.take(task.design.learnable(np.arange(len(task))))
        whole = prediction.completed(winner, len(final))
        model, reduced = final.fit(whole)
        fits = refits(whole.all_steps, task.stage, task.design, trial.splits)
        beats = figures["details"].beats_guessing
        useful = beats or ranks_better(task.design, fits, task.rng(6))
        make_honest(model, useful, task.design, fits, reduced.shape[1])
        embedding = self.embedding(model)
        if projects(whole.all_steps):
            splits = None if len(fits) > 1 else blind_splits(task.design, task.rng(5))
            blind = refits(whole.all_steps, task.stage, task.design, splits) if splits else fits
            embedding = placed_blind(embedding, task.rows, blind, model[-1])[task.original]
        n_compared = sum(entry.score is not None for entry in contest.entries.values())
        together = ", keeping each group of samples on one side" * task.design.grouped
        if not useful:
            self.caution("chance", f"{GUESSING} The listed features may reflect chance alone.")
        elif not beats:
            self.caution("ranks", RANKS)
        if not beats:  # The user may get the guess, so its worth must be in the interval.
            ends = *figures["interval"], figures["baseline"]
            figures["interval"] = min(ends), max(ends)
        return self.choice(
            contest,
            winner,
            unreduced_score=trial.unreduced_score,
            methods=(
                f"We compared {n_compared} pipelines, with every step fitted on training samples "
                f"only, by {trial.protocol}{together}. Among candidates within {self.ties}, one "
                "whose model needs no training samples was preferred, then the fewest dimensions. "
                f"The chosen pipeline, refitted on all samples, was to {winner.advice}."
            ),
            model=model,
            embedding=embedding,
            _views=(held_out_view(fits, task.rows, turn=useful),),
            **figures,
        )

    @classmethod
    def words(cls, choice: Choice) -> tuple[str, str]:
        worth, unreduced = cls.worth(choice), choice.unreduced_score
        if any(finding.kind == "ranks" for finding in choice.findings):
            advice = f"only to rank samples, {choice._winner.advice}"
            return sentence(advice), f"{worth}."
        if not choice.details.beats_guessing:
            return "Do not rely on any of the reductions or predictors tried.", f"{worth}."
        if choice._winner.steps and unreduced is not None and choice.score <= unreduced:
            worth += "; so reducing gives smaller data, not better predictions"
        return sentence(choice._winner.advice), f"{worth}."

    def _shortlist(self, n_train: int) -> list[Candidate]:
        kind = "numeric" if self.task.data.roles.targets else "classes"
        steps = {k: Screening(k, response=kind) for k in (10, 50) if 2 * k <= self.task.n_features}
        screens = [
            Candidate(f"Screening, {k} features", (step,), f"keep the {k} best features")
            for k, step in steps.items()
        ]
        components = self.principal_components(n_train, (2, 10, 30, 100))
        voting = (NOTHING, *screens, *components, self.random_projection(100))
        nothing, *reductions, random = (replace(c, advice=c.advice + VOTE) for c in voting)
        basic = [replace(c, basic=True) for c in (nothing, *self.models(), *reductions)]
        usable = [c for c in basic if not c.skipped]
        prepared = [c.after(first) for first in self._preparations() for c in usable]
        return [*basic, *prepared, random, self.autoencoder(30, n_train)]

    def _preparations(self) -> list[Candidate]:
        """Return the transformations that the diagnosis suggests."""
        found = {finding.kind for finding in self.task.diagnosis.findings}
        done = {type(step) for step in self.task.first_steps}
        can_centre = not sparse.issparse(self.task.prepared)  # Centring would make it dense.
        by_sample = can_centre and StandardizeSamples not in done and "sample_factor" in found
        options, rows, columns = [], StandardizeSamples(), StandardizeFeatures()
        if "unlogged_values" in found and done.isdisjoint({Log, StandardizeSamples}):
            log = Log(floor=1) if value_range(self.task.prepared)[0] < 0 else Log()
            both = "take logs and standardise each sample"
            options.append(Candidate("Log", (log,), "take logs"))
            options += [Candidate("Log, standardised samples", (log, rows), both)] * by_sample
        elif by_sample:
            options.append(Candidate("Standardised samples", (rows,), "standardise each sample"))
        if can_centre and "dominant_columns" in found and len(options) < 2:
            advice = "standardise each feature"
            options.append(Candidate("Standardised features", (columns,), advice))
        return options


def explained_by(choice: Choice) -> str:
    return "chance and the batch" if any(f.kind == "batch" for f in choice.findings) else "chance"


def feature_table(features: tuple[Feature, ...]) -> Table:
    return Table(
        "The features that matter most",
        f"Stability is how often a feature stays among the top {len(features)} when a third of the "
        "samples is left out. Under about half, other samples would probably name another feature.",
        {"Feature": "", "Importance": ".2f", "Stability": ".0%"},
        [(feature.name, feature.importance, feature.stability) for feature in features[:10]],
    )
