"""The goal ``search``: the fewest dimensions in which queries still find their neighbours."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from sklearn.base import clone

from nearfar._analysis import shortlist
from nearfar._analysis.contest import Contest, mean_and_error, normal_interval, sentence
from nearfar._analysis.folds import split_off
from nearfar._analysis.problem import Problem
from nearfar._analysis.recipes import NOTHING, Recipe, Stage, fit_steps
from nearfar._analysis.results import Choice
from nearfar._analysis.views import plain_view
from nearfar._core.errors import InputError
from nearfar._core.memory import size_in_words
from nearfar._core.records import Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array
from nearfar._linear.pca import PCA
from nearfar._numerics.metrics import Metric, Points
from nearfar._numerics.neighbors import kneighbors

#: Queries that choose, and as many that score: an eighth of the samples each, up to this many.
#: The recall of 2000 has a standard error of about 0.002.
MOST_QUERIES = 2000
MOST_FITTED, MOST_DIMENSIONS = 20_000, 2048
#: With re-ranking, this many times k candidates are fetched and then sorted in full.
RERANK_FACTOR = 10
N_CURVE_POINTS, N_WORST = 9, 10


@dataclass(frozen=True, repr=False, eq=False)
class Search(Record):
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


class _Judge:
    """Knows how near each query's true neighbours are."""

    def __init__(self, stage: Stage, queries: slice, metric: Metric, k: int) -> None:
        self.queries, self.k = queries, k
        self.own, self.points = Points.pair(stage.held[queries], stage.train, metric)
        found = kneighbors(stage.train, k, queries=stage.held[queries], **metric.options)[1]
        self.reach = self._keys(found).max(axis=1, keepdims=True) * (1 + 1e-9)
        self.metric = "cosine" if metric.angular else "euclidean"

    def recall(self, reduced: Stage, size: int | None = None, fetched: int | None = None) -> Array:
        """Return each query's share of true neighbours; one tied with the last counts as true."""
        base, queries = reduced.train[:, :size], reduced.held[self.queries][:, :size]
        found = kneighbors(base, fetched or self.k, queries=queries, metric=self.metric)[1]
        return np.minimum((self._keys(found) <= self.reach).sum(axis=1), self.k) / self.k

    def _keys(self, found: Array) -> Array:
        rows = np.repeat(np.arange(len(found)), found.shape[1])
        return self.own.keys(self.points, rows, found.ravel()).reshape(found.shape)


def search(problem: Problem) -> Choice:
    settings, rng, rows = problem.settings, problem.rng(), problem.distinct.first
    k, n_queries = settings.n_neighbors, min(MOST_QUERIES, len(rows) // 8)
    if n_queries < 2 or len(rows) - 2 * n_queries < 2 * k:
        raise InputError(
            f"Searching for {k} neighbours needs at least {max(16, 3 * k)} distinct samples, and "
            f"there are {len(rows)}. Ask for fewer neighbours."
        )
    parts = split_off(np.arange(len(rows)), [n_queries, n_queries], rng)
    tuning, test, base = (rows[part] for part in parts)
    stage = problem.stage(base, np.concatenate([tuning, test]))
    tuner = _Judge(stage, slice(n_queries), settings.metric, k)
    tester = _Judge(stage, slice(n_queries, None), settings.metric, k)
    fitted = sample_indices(len(base), MOST_FITTED, rng)

    contest, winner, reduced = _compare(problem, stage, tuner, fitted)
    size = contest.entries[winner.name].n_dimensions or problem.n_features
    recalls = tester.recall(reduced[winner.name], size) if winner.steps else np.ones(n_queries)
    fetched = max(k, min(RERANK_FACTOR * k, len(base) // 4))
    nested = reduced.get(winner.name if winner.advice and winner.steps else "PCA")
    worst = np.argsort(recalls, kind="stable")[: min(N_WORST, np.count_nonzero(recalls < 1))]
    details = Search(
        n_neighbors=k,
        target_recall=settings.recall,
        n_dimensions=size,
        metric=tuner.metric if winner.steps else settings.metric.title,
        bytes_before=4 * problem.X.shape[0] * problem.n_features,
        bytes_after=4 * problem.X.shape[0] * size,
        rerank_candidates=fetched,
        worst_rows=test[worst],
        worst_recall=recalls[worst],
        **_reranking(nested, tuner, tester, fetched, settings.recall),
    )
    if winner.advice and winner.steps:
        winner = replace(winner, steps=(clone(winner.steps[0]).set_params(n_components=size),))
    rows = rows[sample_indices(len(rows), MOST_FITTED, rng)]
    model = problem.model(winner, problem.fit(winner, rows)[0], rows)
    embedding = model.transform(problem.X)
    return Choice(
        chosen=winner.name,
        score=float(recalls.mean()),
        measure="recall",
        interval=normal_interval(recalls),
        baseline=k / len(base),
        unreduced_score=1.0,
        recommendation=_recommendation(winner, details),
        worth=_worth(winner, details, recalls),
        warnings=_warnings(problem, len(test)),
        methods=(
            f"We set aside two sets of {n_queries:,} queries, and searched the other "
            f"{len(base):,} samples exactly. Reductions were fitted without the queries. For each, "
            f"bisection on the first set found the fewest dimensions with a recall@{k} of "
            f"{settings.recall:g} against the {settings.metric.title} neighbours in the full data. "
            f"The second set scored the smallest ({winner.name}, {size:,} dimensions)."
        ),
        candidates=contest.table(winner),
        details=details,
        model=model,
        embedding=embedding,
        _views=(plain_view(embedding, rng),),
    )


def _compare(
    problem: Problem, stage: Stage, judge: _Judge, fitted: Array
) -> tuple[Contest, Recipe, dict[str, Stage]]:
    """Our own recipes have nested outputs, so that one fit serves every size. Users' have one."""
    m, target = problem.n_features, problem.settings.recall
    most = min(m, len(fitted), MOST_DIMENSIONS)
    centre = not problem.settings.metric.angular  # Centring changes angles.
    contest = Contest(
        [
            Recipe(NOTHING, advice="leave the data unreduced"),
            Recipe("PCA", (PCA(most, center=centre),), "keep the first {} principal components"),
            replace(
                shortlist.random_projection(
                    problem, max(1, min(m - 1, MOST_DIMENSIONS)), center=centre
                ),
                advice="project the data onto {} random directions",
            ),
            replace(shortlist.autoencoder(problem, 32, len(fitted)), advice=""),
            *problem.own_recipes(),
        ],
        problem.settings,
    )
    winner, fewest, reduced = contest.recipes[NOTHING], m, {}

    def trial(recipe: Recipe) -> tuple[int, Array]:
        if not recipe.steps:
            return m, np.ones(2)
        (step,), _ = fit_steps(recipe.steps, stage.train[fitted], None)
        reduced[recipe.name] = Stage(step.transform(stage.train), step.transform(stage.held), None)
        recall = cache(partial(judge.recall, reduced[recipe.name]))
        width = reduced[recipe.name].train.shape[1]
        size = _fewest(recall, min(width, fewest), target) if recipe.advice else width
        return size, recall(size)

    for recipe in contest.each():
        if result := contest.attempt(recipe, trial):
            size, recalls = result
            contest.record(recipe, *mean_and_error(recalls), size)
            if recalls.mean() >= target and size < fewest:
                winner, fewest = recipe, size
        if recipe.name not in ("PCA", winner.name):
            reduced.pop(recipe.name, None)
    return contest, winner, reduced


def _fewest(recall: Callable[[int], Array], most: int, target: float) -> int:
    """Return the least size that reaches the target, or ``most`` if none does."""
    if recall(most).mean() < target:
        return most
    return 1 + bisect_left(range(1, most), True, key=lambda size: recall(size).mean() >= target)


def _reranking(
    reduced: Stage | None, tuner: _Judge, tester: _Judge, fetched: int, target: float
) -> dict:
    """Return the fields of ``Search`` about the curve and about re-ranking."""
    sizes, size, score = np.zeros(0, dtype=int), None, None
    plain = reranked = cache(lambda size: np.zeros(1))
    if reduced is not None:
        width = reduced.train.shape[1]
        sizes = np.unique(np.geomspace(min(2, width), width, N_CURVE_POINTS).round().astype(int))
        plain = cache(partial(tuner.recall, reduced))
        reranked = cache(partial(tuner.recall, reduced, fetched=fetched))
        enough = [int(size) for size in sizes if reranked(int(size)).mean() >= target]
        if enough:
            size = _fewest(reranked, enough[0], target)
            score = float(tester.recall(reduced, size, fetched).mean())
    return {
        "rerank_dimensions": size,
        "rerank_recall": score,
        "curve_dimensions": sizes,
        "curve_recall": np.array([plain(int(size)).mean() for size in sizes]),
        "curve_rerank_recall": np.array([reranked(int(size)).mean() for size in sizes]),
    }


def _recommendation(winner: Recipe, found: Search) -> str:
    advice = winner.advice.format(found.n_dimensions) or winner.instruction()
    advice += f", and search by {found.metric} distance"
    if found.rerank_dimensions and found.rerank_dimensions < found.n_dimensions:
        which = "of them" if winner.advice and winner.steps else "principal components"
        advice += (
            f"; {found.rerank_dimensions} {which} are enough if you fetch "
            f"{found.rerank_candidates} candidates and re-rank those on the full data"
        )
    return sentence(advice)


def _worth(winner: Recipe, found: Search, recalls: Array) -> str:
    if not winner.steps:
        return f"No smaller representation kept {found.target_recall:.0%} of the true neighbours."
    low, high = normal_interval(recalls)
    return (
        f"Fresh queries find {recalls.mean():.0%} of their {found.n_neighbors} true neighbours "
        f"(95% interval {low:.0%} to {high:.0%}), in {size_in_words(found.bytes_after)} instead of "
        f"{size_in_words(found.bytes_before)}."
    )


def _warnings(problem: Problem, n_queries: int) -> tuple[str, ...]:
    warnings = {
        "The true neighbours are themselves not meaningful, so keeping them is worth little.": (
            problem.diagnosis.verdict != "meaningful"
        ),
        f"Only {n_queries} queries could be held out, so the size found is rough.": n_queries < 100,
    }
    return tuple(text for text, applies in warnings.items() if applies)
