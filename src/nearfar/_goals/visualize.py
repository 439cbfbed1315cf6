"""The goal ``visualize``: the map that keeps most neighbours, and can place new samples."""

import time
from dataclasses import field, replace
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, Matrix
from nearfar._data.dataset import Dataset
from nearfar._goals.goal import MOST_FOR_NONLINEAR, NOTHING, Choice, Goal, pca, sentence
from nearfar._goals.recall import Judge
from nearfar._methods.linear.neighbor_vote import WidestColumns
from nearfar._methods.linear.pca import PCA
from nearfar._methods.manifold.isomap import Isomap
from nearfar._methods.manifold.locally_linear import LocallyLinearEmbedding
from nearfar._prove.contest import Candidate, CandidateScore
from nearfar._prove.intervals import mean_and_error
from nearfar._prove.quality import embedding_quality
from nearfar._report.panels import Panel, Scatter

FEWEST_SAMPLES = 10
#: Samples on which the maps are compared and drawn, and on which the winner is then fitted.
MOST_COMPARED, MOST_FITTED = 2500, 10_000
TOLERANCE = 0.01
#: A sample is misplaced when its neighbours on the map are, in the data, about a tenth of all
#: samples away from it (by chance they are half), or when its true neighbours are on the map.
MISPLACED_BELOW = 0.8
#: The intrinsic dimension is far above the map's from this many times it.
FAR_ABOVE = 2
TSNE_CAPTION = (
    "t-SNE is good at keeping near neighbours together, but the sizes of its groups and the gaps "
    "between them mean little, and it cannot place new samples."
)


class Map(Record):
    """The chosen map, over the samples that are drawn."""

    n_neighbors: int
    trustworthiness: float
    continuity: float
    misplaced_share: float
    misplaced_rows: Array = field(metadata=BULKY, repr=False)
    #: t-SNE's recall of the same test samples, which it has seen, since it can place no others.
    tsne_recall: float | None
    #: Whether t-SNE keeps more neighbours than the map: of those samples, and of all drawn.
    tsne_is_better: bool


class Visualize(Goal):
    measure = "recall"

    def run(self) -> Choice:
        if len(self.task) < FEWEST_SAMPLES:
            raise InputError(
                f"Comparing maps needs at least {FEWEST_SAMPLES} distinct samples, and there are "
                f"{len(self.task)}. To draw fewer, use PCA (nearfar reduce --method pca)."
            )
        task, d = self.task.sample(MOST_COMPARED, self.rng), self.options.n_components
        parts = task.design.parts([max(2, len(task) // 6)] * 2, self.rng)
        choosing, test, train = map(np.sort, parts)
        stage = task.stage(train, slice(None))
        k = min(self.options.n_neighbors, max(1, len(train) // 5), task.design.n_outside)
        # Neighbours are sought among all samples, since a fuller map keeps fewer of them.
        chooser, tester = (
            Judge(stage.held, task.design, queries, k, task.metric) for queries in (choosing, test)
        )
        contest = self.contest(*self._shortlist(len(train)))

        def trial(candidate: Candidate) -> Array:
            reduced = stage.through(candidate.steps).held
            if (size := reduced.shape[1]) > d:
                raise InputError(f"It gives {size} dimensions, too many for the map.")
            score = mean_and_error(chooser.recall(reduced), chooser.asking)
            contest.record(candidate, score, n_dimensions=size)
            return tester.recall(reduced)

        scores = contest.run(trial)
        winner, final = contest.best(TOLERANCE), self.task.sample(MOST_FITTED, self.rng)
        model = final.fit(winner)[0]
        embedding = dense(self.embedding(model))
        X, Y = task.stage(np.arange(len(task)), test[:1]).train, embedding[task.rows]
        options: dict[str, Any] = {"random_state": task.seed, **task.metric.options}
        fit = embedding_quality(X, Y, n_neighbors=k, **options)
        misplaced = np.minimum(fit.point_trustworthiness, fit.point_continuity) < MISPLACED_BELOW
        if 4 <= len(alone := task.design.independent_rows()) < len(Y):
            few = min(k, len(alone) // 4)  # Any map keeps replicates together.
            fit = embedding_quality(X[alone], Y[alone], n_neighbors=few, **options)
        caption = "Each point is a sample. " + (
            f"Rings mark the {misplaced.mean():.0%} that the map misplaces: they lie among samples "
            "that are far from them in the data, or far from their true neighbours."
            if misplaced.any()
            else "The map misplaces none of them badly."
        )
        views = [Scatter(f"The map: {winner.name}", caption, task.rows, Y, misplaced)]
        (tsne, entry), recall, better = self._tsne(X), None, False
        if tsne is not None:
            first, recall = (float(judge.recall(tsne).mean()) for judge in (chooser, tester))
            drawn = Judge(X, task.design, np.arange(len(task)), k, task.metric)
            gains = recall - scores[winner].mean(), np.mean(drawn.recall(tsne) - drawn.recall(Y))
            better = bool(min(gains) > TOLERANCE)
            entry = replace(entry, score=first, n_dimensions=d)
            views.append(Scatter("t-SNE, for comparison", TSNE_CAPTION, task.rows, tsne))

        if (found := task.diagnosis.intrinsic_dimension).dimension >= FAR_ABOVE * d:
            self.caution(
                "many_dimensions",
                f"The samples vary in {'at least' if found.lower_bound else 'about'} "
                f"{found.dimension:.0f} independent ways, far more than the map's {d}. Any map "
                "must put some unrelated samples side by side.",
            )
        if task.diagnosis.verdict == "noise-like":
            self.caution("noise", "The data looks like noise, so read nothing into the map.")
        unreduced, wrong = scores.get(contest.unreduced), task.rows[misplaced]
        return self.choice(
            contest,
            winner,
            score=float(scores[winner].mean()),
            interval=tester.interval(scores[winner]),
            baseline=k / (len(task) - 1),
            unreduced_score=None if unreduced is None else float(unreduced.mean()),
            methods=(
                f"Maps in {d} dimensions were fitted on {len(train):,} samples, and compared by "
                f"the share of their {k} nearest neighbours that {len(choosing):,} other "
                f"samples kept when placed on them. {len(test):,} further samples scored the "
                f"winner ({winner.name}), which was then refitted on {len(final):,} samples."
            ),
            candidates=(*contest.table(winner), entry),
            details=Map(
                k, fit.trustworthiness, fit.continuity, len(wrong) / len(Y), wrong, recall, better
            ),
            model=model,
            embedding=embedding,
            _views=tuple(views),
        )

    @staticmethod
    def words(choice: Choice) -> tuple[str, str]:
        worth = (
            f"A new sample placed on this map keeps {choice.score:.0%} of its "
            f"{choice.details.n_neighbors} nearest neighbours, against "
            f"{choice.baseline:.1%} by chance"
        )
        if choice.details.tsne_is_better:
            tsne = choice.details.tsne_recall
            worth += f"; t-SNE gives the better picture ({tsne:.0%}) but cannot place new samples"
        return sentence(f"to draw the samples, {choice._winner.advice}"), f"{worth}."

    @classmethod
    def panels(cls, choice: Choice, data: Dataset) -> dict[str, Panel]:
        return dict(zip(("reduced", "tsne"), choice._views, strict=False))

    def _shortlist(self, n_train: int) -> list[Candidate]:
        d = min(self.options.n_components, self.task.n_features)
        as_it_is = self.task.n_features == d
        advice = (
            "plot the columns as they are" if as_it_is else f"plot the {d} columns that vary most"
        )
        reductions = [
            pca(d),
            self.nonlinear("Isomap", Isomap(n_components=d, random_state=self.task.seed), n_train),
            self.nonlinear("LLE", LocallyLinearEmbedding(n_components=d), n_train),
            self.autoencoder(d, n_train),
        ]
        return [
            replace(NOTHING, steps=(WidestColumns(d),), advice=advice),
            *(c.unless(as_it_is, "The data can be drawn as it is.") for c in reductions),
        ]

    def _tsne(self, X: Matrix) -> tuple[Array | None, CandidateScore]:
        (n, m), d = X.shape, self.options.n_components
        if time.monotonic() >= self.task.deadline or m <= d:
            reason = "The data can be drawn as it is." if m <= d else "The time budget ran out."
            return None, CandidateScore("t-SNE", "skipped", reason=reason)
        scores = PCA(min(MOST_FOR_NONLINEAR, m, n - 1)).fit_transform(X)
        # scikit-learn's own rate is n/48 but at least 50, which overshoots on few samples.
        pace = {"perplexity": min(30, (n - 1) / 3), "learning_rate": max(n / 48, 10)}
        points = TSNE(d, random_state=self.task.seed, **pace).fit_transform(
            scores / scores[:, 0].std()
        )
        reason = "A view only: it cannot place new samples, so it has seen those that score it."
        return points.astype(np.float64), CandidateScore("t-SNE", "compared", reason=reason)
