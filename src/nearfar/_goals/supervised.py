"""The contest that the goals which predict have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from nearfar._core.errors import counted, examples
from nearfar._core.types import Array, Matrix
from nearfar._data.covariates import coding_of
from nearfar._goals.goal import NOTHING, Choice
from nearfar._goals.panel import panel_candidates, panel_of
from nearfar._goals.predictive import Predicting, Predictive
from nearfar._goals.preparations import adjustments, derivatives, transformations
from nearfar._goals.views import held_out_view
from nearfar._io.writing import sample_table
from nearfar._methods.selection import Screening
from nearfar._methods.steps import pipeline_of
from nearfar._prove.batches import batch_scores, left_out_outputs, less_cut
from nearfar._prove.contest import Candidate, Contest
from nearfar._prove.features import leading_features
from nearfar._prove.guessing import GUESSING, Standing, finish, give_up, standing
from nearfar._prove.intervals import SHARED_TRAINING
from nearfar._prove.links import Threshold
from nearfar._prove.nested import Prediction, Trial
from nearfar._prove.refits import Refit, blind_splits, placed_blind, projects, refits

RANKS = (
    "The score does not beat guessing, but the model does rank held-out samples better than "
    "chance. Read its probabilities, or each target's own R²."
)
VOTE = ", and predict from the nearest neighbours"


class Supervised(Predicting):
    """A goal's linear models compete with the reductions that neighbours predict from."""

    #: Which candidates count as tied with the best.
    ties: ClassVar[str]
    #: Whether a vote of neighbours can be the model, or only stands for doing nothing.
    neighbors_compete: ClassVar[bool] = True

    @abstractmethod
    def models(self) -> list[Candidate]:
        """The first is the default. The first two are also tried after a batch adjustment."""

    @abstractmethod
    def panel_models(self) -> list[Candidate]:
        """Return linear models for features that were selected already."""

    @abstractmethod
    def per_sample(self, trial: Trial) -> dict[str, Array]:
        """Return the columns of the table of held-out predictions."""

    @abstractmethod
    def details(self, prediction: Prediction, trial: Trial, **shared: Any) -> Predictive: ...

    def threshold(self) -> Threshold | None:
        return None

    def run(self) -> Choice:
        task, contest = self.task, self._contest()
        prediction = Prediction(task, contest, self.threshold())
        trial = prediction.run()
        tested, outputs = task.design.take(trial.tested), trial.mean("outputs")
        decided = less_cut(outputs, trial.mean("cut"))
        score = prediction.scoring.score(tested, decided)
        stands = standing(tested, outputs, task.rng(4))
        interval = prediction.scoring.interval(tested, decided, prediction.widening(trial))
        if not stands.beats_guessing:  # The user may get the guess, so the interval holds it.
            interval = min(interval[0], score.chance), max(interval[1], score.chance)
        model, embedding, fits = self._model(prediction, trial, stands)
        details = self.details(
            prediction,
            trial,
            beats_guessing=stands.beats_guessing,
            features=leading_features(prediction, trial.winner),
            predictions=self._table(trial, self.per_sample(trial)),
            batch=batch_scores(tested, decided, outputs, left_out_outputs(prediction, trial)),
            panel=panel_of(prediction, trial, model) if trial.winner.panel else None,
            **self._gain(prediction, trial),
        )
        return self.choice(
            contest,
            trial.winner,
            score=score.value,
            interval=interval,
            baseline=score.chance,
            details=details,
            unreduced_score=trial.unreduced_score,
            methods=self._methods(contest, trial),
            model=model,
            embedding=embedding,
            _views=(held_out_view(fits, task.rows, turn=stands.useful),),
        )

    def _contest(self) -> Contest:
        task, models, size = self.task, self.models(), self.options.max_features
        nothing = replace(
            NOTHING, advice=NOTHING.advice + VOTE, reference=not self.neighbors_compete
        )
        if size is not None and size < task.data.X.shape[1]:
            every = replace(models[0], name=f"{models[0].name}, on all features")
            whole = [replace(c, reference=True) for c in (nothing, every)]
            panels = panel_candidates(task, size, self.panel_models())
            firsts = [c for c in transformations(task) if c.by_feature]
            prepared = [c.after(first) for first in firsts for c in (*panels, whole[1])]
            first, *rest = panels
            return self.contest(whole[0], first, *rest, whole[1], *prepared, before=first.steps[:1])
        n_train = len(task) // 2
        screens = [
            Candidate(
                f"Screening, {k} features",
                (Screening(k, response=task.data.response),),
                f"keep the {k} best features",
            )
            for k in (10, 50)
            if 2 * k <= task.n_features
        ]
        components = self.principal_components(n_train, (2, 10, 30, 100))
        voting = (*screens, *components, self.random_projection(100))
        *reductions, random = (replace(c, advice=c.advice + VOTE) for c in voting)
        plain, last = [nothing, *models, *reductions], [random, self.autoencoder(30, n_train)]
        plain, last = (plain, last) if self.neighbors_compete else ([nothing, *models], [])
        firsts = transformations(task)
        tried = [(first, plain) for first in firsts]
        tried += [(first, models) for first in derivatives(task)]
        tried += [(first, models[:2]) for first in adjustments(task, firsts)]
        prepared = [c.after(first) for first, own in tried for c in own if not c.skipped]
        return self.contest(*plain, *prepared, *last)

    def _model(
        self, prediction: Prediction, trial: Trial, stands: Standing
    ) -> tuple[Pipeline, Matrix, list[Refit]]:
        """Return the winner fitted to all samples, the reduced data, and the winner's refits."""
        task, known = self.task, self.task.data.covariates
        final = task.take(task.design.learnable(np.arange(len(task))))
        whole = prediction.completed(trial.winner, len(final))
        model, reduced = final.fit(whole)
        if stands.useful:
            coding = None if known is None else coding_of(known.iloc[task.data.labelled_rows])
            finish(
                model,
                trial.link,
                final.design,
                coding,
                (task.design.take(trial.tested), trial.mean("outputs")),
            )
        else:
            give_up(model, task.design, reduced.shape[1])
            self.caution("chance", f"{GUESSING} The listed features may reflect chance alone.")
        if stands.useful and not stands.beats_guessing:
            self.caution("ranks", RANKS)
        model = pipeline_of(model.steps)
        fits = refits(whole.all_steps, task.stage, task.design, trial.splits)
        embedding = self.embedding(model)
        if projects(whole.all_steps):
            splits = None if len(fits) > 1 else blind_splits(task.design, task.rng(5))
            blind = refits(whole.all_steps, task.stage, task.design, splits) if splits else fits
            embedding = placed_blind(embedding, task.rows, blind, model[-1])[task.original]
        return model, embedding, fits

    def _table(self, trial: Trial, columns: dict[str, Array]) -> pd.DataFrame:
        """Copies of a row have its prediction."""
        task, design, folds = self.task, self.task.design, np.zeros(len(self.task), dtype=int)
        for number, fold in enumerate(trial.rounds[0], start=1):
            folds[fold.held] = number
        if design.batches is not None:
            columns["batch"] = np.array(design.batch_names)[design.batches[trial.tested]]
        columns["fold"] = folds[trial.tested]
        at = pd.Index(task.rows[trial.tested]).get_indexer(task.original)
        rows, own = np.flatnonzero(at >= 0), {name: v[at[at >= 0]] for name, v in columns.items()}
        return sample_table(task.data, rows, own, None, None)

    def _gain(self, prediction: Prediction, trial: Trial) -> dict[str, Any]:
        data, tested = self.task.data, self.task.design.take(trial.tested)
        if not data.roles.covariates:
            return {}
        labelled = data.samples[data.y_names].notna().all(axis=1).sum()
        if lacking := labelled - len(data.labelled_rows):
            self.caution(
                "covariates", f"Left out {counted(lacking, 'sample')} lacking a covariate."
            )
        both, alone = (
            prediction.scoring.gain(tested, trial.mean(of)) for of in ("outputs", "alone")
        )
        gain = both.minus(alone)
        return {
            "covariates": data.roles.covariates,
            "gain_measure": prediction.scoring.gain_name,
            "covariates_alone": alone.value,
            "gain": gain.value,
            "gain_interval": gain.either_way(SHARED_TRAINING if trial.folded else 1.0),
        }

    def _methods(self, contest: Contest, trial: Trial) -> str:
        design, known = self.task.design, self.task.data.roles.covariates
        n_compared = sum(entry.score is not None for entry in contest.entries.values())
        together = ", keeping each group of samples on one side" * design.grouped
        within = f" Scores and tests compared only samples of the same {design.batch_title}."
        cut = " The threshold was set on cross-validated scores, inside the splits."
        joined = (
            f" The covariates ({examples(known, 20)}) entered an unpenalised regression, alone and "
            "together with the features' cross-validated score, on the same folds."
        )
        return (
            f"We compared {n_compared} pipelines, with every step fitted on training samples "
            f"only, by {trial.protocol}{together}. Among candidates within {self.ties}, one "
            "whose model needs no training samples was preferred, then the fewest dimensions. "
            f"The chosen pipeline, refitted on all samples, was to {trial.winner.advice}."
            f"{within * (design.batches is not None)}{joined * bool(known)}"
            f"{cut * bool(trial.link.cut)}"
        )
