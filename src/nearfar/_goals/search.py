"""The goal ``search``: the fewest dimensions in which queries still find their neighbours."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from nearfar._compute.memory import memory_budget, size_in_words
from nearfar._compute.metrics import Metric
from nearfar._core.errors import InputError
from nearfar._core.records import Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._data.dataset import Dataset
from nearfar._goals.goal import NOTHING, Choice, Goal, sentence
from nearfar._goals.recall import Judge
from nearfar._goals.views import plain_view
from nearfar._methods.fitting import fit_steps, through_steps
from nearfar._methods.linear.pca import PCA
from nearfar._prove.contest import Candidate, Contest
from nearfar._prove.intervals import mean_and_error
from nearfar._prove.stage import Stage
from nearfar._report.panels import Curves, Panel, Table
from nearfar._report.words import metric_in_words

#: Queries that choose, and as many that score: an eighth of the samples each, up to this many.
#: The recall of 2000 has a standard error of about 0.002.
MOST_QUERIES = 2000
MOST_FITTED, MOST_DIMENSIONS = 20_000, 2048
#: With more features than this, so many samples are fitted, which keeps PCA under a minute.
LARGEST_GRAM = 4000
#: With re-ranking, this many times k candidates are fetched and then sorted in full.
RERANK_FACTOR = 10
N_CURVE_POINTS, N_WORST = 9, 10


class Retrieval(Record):
    n_neighbors: int
    target_recall: float
    n_dimensions: int
    #: The metric in which to search the reduced vectors.
    metric: str
    #: As float32.
    bytes_before: int
    bytes_after: int
    #: Fetching ``rerank_candidates`` by the first ``rerank_dimensions``, then sorting them in full.
    rerank_dimensions: int | None
    rerank_candidates: int
    rerank_recall: float | None
    curve_dimensions: Array = field(repr=False)
    curve_recall: Array = field(repr=False)
    curve_rerank_recall: Array = field(repr=False)
    worst_rows: Array = field(repr=False)
    worst_recall: Array = field(repr=False)


class Search(Goal):
    measure, streams = "recall", True
    rule = "the candidate that reaches the target in the fewest dimensions"

    def run(self) -> Choice:
        task, rng, k, target = self.task, self.rng, self.options.n_neighbors, self.options.recall
        n_queries = min(MOST_QUERIES, len(task) // 8)
        if n_queries < 2 or min(len(task) - 2 * n_queries, task.design.n_outside) < 2 * k:
            raise task.design.refusal(
                f"Searching for {k} neighbours needs at least {max(16, 3 * k)} distinct samples, "
                f"and there are {task.design.n_outside + 1}. Ask for fewer neighbours."
            )
        *asking, rest = map(np.sort, task.design.parts([n_queries, n_queries], rng))
        most_fitted = MOST_FITTED if task.n_features <= LARGEST_GRAM else LARGEST_GRAM
        stage = task.stage(rest[sample_indices(len(rest), most_fitted, rng)], slice(None))
        queries = (part[sample_indices(len(part), n_queries, rng)] for part in asking)
        searched = Metric.named("cosine" if task.metric.angular else "euclidean")
        tuner, tester = (
            Judge(stage.held, task.design, own, k, task.metric, searched) for own in queries
        )
        contest, winner, reduced, nested = self._compare(stage, tuner)
        size = contest.size(winner)
        recalls = tester.recall(reduced, size) if winner.steps else np.ones(n_queries)
        fetched = min(max(k, min(RERANK_FACTOR * k, len(task) // 5)), task.design.n_outside)
        worst = np.argsort(recalls, kind="stable")[: min(N_WORST, np.count_nonzero(recalls < 1))]
        details = Retrieval(
            n_neighbors=k,
            target_recall=float(target),
            n_dimensions=size,
            metric=(searched if winner.steps else task.metric).title,
            bytes_before=4 * len(task.data.samples) * task.n_features,
            bytes_after=4 * len(task.data.samples) * size,
            rerank_candidates=fetched,
            worst_rows=task.rows[tester.queries[worst]],
            worst_recall=recalls[worst],
            **_reranking(nested, tuner, tester, fetched, target),
        )
        sized = _sized(winner, size)
        model = task.sample(most_fitted, rng).fit(sized)[0]
        embedding = self.embedding(model)
        if task.diagnosis.verdict != "meaningful":
            self.caution(
                "noise", "The true neighbours are not meaningful, so they are worth little."
            )
        if n_queries < 100:
            self.caution("few_samples", f"With only {n_queries} queries, the size found is rough.")
        others = "of other groups" if task.design.grouped else f"({len(task) - 1:,}) but itself"
        return self.choice(
            contest,
            winner,
            score=float(recalls.mean()),
            interval=tester.interval(recalls) if winner.steps else (1.0, 1.0),
            baseline=k / (len(task) - 1),
            unreduced_score=1.0,
            methods=(
                f"We set aside two sets of {n_queries:,} queries, and searched for each exactly "
                f"among all samples {others}. Reductions were fitted on {stage.train.shape[0]:,} "
                "that were not queries. For each, bisection on the first set found the fewest "
                f"dimensions with a recall@{k} of {target:g} against the "
                f"{metric_in_words(task.metric.title)} neighbours in the full data. The second set "
                f"scored the smallest ({winner.name}, {size:,} dimensions)."
            ),
            details=details,
            model=model,
            embedding=embedding,
            _winner=sized,
            _views=(plain_view(embedding, rng),),
        )

    @staticmethod
    def words(choice: Choice) -> tuple[str, str]:
        found, winner, (low, high) = choice.details, choice._winner, choice.interval
        advice = f"{winner.advice}, and search by {metric_in_words(found.metric)} distance"
        if found.rerank_dimensions and found.rerank_dimensions < found.n_dimensions:
            which = "of them" if winner.nested else "principal components"
            advice += (
                f"; {found.rerank_dimensions} {which} are enough if you fetch "
                f"{found.rerank_candidates} candidates and re-rank those on the full data"
            )
        if not winner.steps:
            widest = found.curve_dimensions.max(initial=0)
            tried = f" of up to {widest:,} dimensions" if 0 < widest < found.n_dimensions else ""
            worth = f"No reduction{tried} kept {found.target_recall:.0%} of the true neighbours."
            return sentence(advice), worth
        return sentence(advice), (
            f"Fresh queries find {choice.score:.0%} of their {found.n_neighbors} true neighbours "
            f"(95% interval {low:.0%} to {high:.0%}), in {size_in_words(found.bytes_after)} "
            f"instead of {size_in_words(found.bytes_before)}."
        )

    @classmethod
    def panels(cls, choice: Choice, data: Dataset) -> dict[str, Panel]:
        found: Retrieval = choice.details
        reranked = f"re-ranking {found.rerank_candidates} candidates"
        recall = Curves(
            "Recall by dimension",
            "Where a curve crosses the grey line, about so many dimensions give the recall wanted.",
            found.curve_dimensions,
            {"plain search": found.curve_recall, reranked: found.curve_rerank_recall},
            {"xlabel": "Dimensions kept", "ylabel": f"True {found.n_neighbors} neighbours found"},
            level=found.target_recall,
            shares=True,
        )
        caption = "The recall is an average; these held-out queries fared worst."
        if found.rerank_dimensions:
            caption += (
                f" With re-ranking, {found.rerank_dimensions} dimensions found "
                f"{found.rerank_recall:.0%} on average, but the full data must stay at hand."
            )
        names = (data.sample_names[row] for row in found.worst_rows)
        rows = list(zip(names, found.worst_recall, strict=True))
        worst = Table("The worst queries", caption, {"Sample": "", "Neighbours found": ".0%"}, rows)
        curve = {"recall": recall} if len(found.curve_dimensions) else {}
        return {**curve, "reduced": choice._views[0], "worst": worst}

    def _compare(self, stage: Stage, judge: Judge) -> tuple[Contest, Candidate, Any, Any]:
        """Return the contest, its winner, that one's output, and the one that the curve shows."""
        m, n_fitted, target = self.task.n_features, stage.train.shape[0], self.options.recall
        centre = not self.task.metric.angular  # Centring changes angles.
        # Each dimension of a projection takes 24 bytes a feature to fit; half the limit may go so.
        most = max(1, min(MOST_DIMENSIONS, memory_budget() // (48 * m)))
        step = PCA(min(m, n_fitted, most), center=centre)
        pca = Candidate("PCA", (step,), "keep the first {} principal components", nested=True)
        random = self.random_projection(max(1, min(m - 1, most)), center=centre)
        random = replace(random, advice="project the data onto {} random directions", nested=True)
        contest = self.contest(NOTHING, pca, random, self.autoencoder(32, n_fitted))
        winner, fewest, outputs = NOTHING, m, dict[Candidate, Matrix]()

        def trial(candidate: Candidate) -> None:
            nonlocal winner, fewest, outputs
            size, recalls = m, np.ones(len(judge.queries))
            if candidate.steps:
                unfitted = _sized(candidate, fewest).steps  # Larger sizes cannot win any more.
                steps = fit_steps(unfitted, stage.train, stage.design, output=False)[0]
                reduced = through_steps(steps, stage.held)
                recall, size = cache(partial(judge.recall, reduced)), reduced.shape[1]
                if candidate.nested and recall(size).mean() >= target:
                    size = _fewest(lambda size: recall(size).mean() >= target, size)
                outputs[candidate], recalls = reduced, recall(size)
            contest.record(candidate, mean_and_error(recalls, judge.asking), n_dimensions=size)
            if recalls.mean() >= target and size < fewest:
                winner, fewest = candidate, size
            outputs = {c: output for c, output in outputs.items() if c in (pca, winner)}

        contest.run(trial)
        if not outputs and (failure := contest.first_failure()):
            raise InputError(f"No reduction could be fitted. {failure}")
        return contest, winner, outputs.get(winner), outputs.get(winner if winner.nested else pca)


def _sized(candidate: Candidate, size: int) -> Candidate:
    """Return a nested candidate with at most so many dimensions."""
    if not candidate.nested:
        return candidate
    size = min(size, candidate.steps[0].n_components)
    step = clone(candidate.steps[0]).set_params(n_components=size)
    return replace(candidate, steps=(step,), advice=candidate.advice.format(size))


def _fewest(enough: Callable[[int], bool], most: int) -> int:
    """Return the least size that is enough, given that ``most`` is."""
    return 1 + bisect_left(range(1, most), True, key=enough)


def _reranking(
    reduced: Matrix | None, tuner: Judge, tester: Judge, fetched: int, target: float
) -> dict[str, Any]:
    """Return the fields of ``Retrieval`` about the curve and about re-ranking."""
    sizes, size, score = np.zeros(0, dtype=int), None, None
    plain = reranked = cache(lambda size: np.zeros(1))
    if reduced is not None:
        width = reduced.shape[1]
        sizes = np.unique(np.geomspace(min(2, width), width, N_CURVE_POINTS).round().astype(int))
        plain = cache(partial(tuner.recall, reduced))
        reranked = cache(partial(tuner.recall, reduced, fetched=fetched))

        def enough(size: int) -> bool:
            """The advice is given without an interval, so the whole interval must be enough."""
            return tuner.interval(reranked(size))[0] >= target

        if first := next(filter(enough, sizes.tolist()), None):
            size = _fewest(enough, first)
            score = float(tester.recall(reduced, size, fetched).mean())
    return {
        "rerank_dimensions": size,
        "rerank_recall": score,
        "curve_dimensions": sizes,
        "curve_recall": np.array([plain(int(size)).mean() for size in sizes]),
        "curve_rerank_recall": np.array([reranked(int(size)).mean() for size in sizes]),
    }
