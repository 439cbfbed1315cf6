"""The goal ``search``: the fewest dimensions in which queries still find their neighbours."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from sklearn.base import clone

from nearfar._compute.memory import memory_budget, size_in_words
from nearfar._compute.metrics import Metric
from nearfar._compute.neighbors.exact import nearest_others
from nearfar._compute.pairs import listed_keys
from nearfar._compute.stored import gathered, in_memory
from nearfar._core.errors import InputError
from nearfar._core.records import Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._goals import shortlist
from nearfar._goals.contest import Contest, mean_and_error, normal_interval, sentence
from nearfar._goals.folds import split_off
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import NOTHING, Recipe, Stage, through_step
from nearfar._goals.results import Choice
from nearfar._goals.views import plain_view
from nearfar._methods.linear.pca import PCA

#: Queries that choose, and as many that score: an eighth of the samples each, up to this many.
#: The recall of 2000 has a standard error of about 0.002.
MOST_QUERIES = 2000
MOST_FITTED, MOST_DIMENSIONS = 20_000, 2048
#: With more features than this, so many samples are fitted, which keeps PCA under a minute.
LARGEST_GRAM = 4000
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
    """Knows how near the true neighbours of some rows are, among all the other rows."""

    def __init__(self, X: Matrix, queries: Array, metric: Metric, k: int) -> None:
        self.X, self.queries, self.k, self.own_metric = X, queries, k, metric
        self.Q = in_memory(X[queries])
        self.reach = nearest_others(X, queries, k, metric)[0][:, -1:] * (1 + 1e-8)
        self.metric = Metric.named("cosine" if metric.angular else "euclidean")

    def recall(self, reduced: Matrix, size: int | None = None, fetched: int | None = None) -> Array:
        """Return each query's share of true neighbours; one tied with the last counts as true."""
        leading = gathered(reduced[:, :size])
        found = nearest_others(leading, self.queries, fetched or self.k, self.metric)[1]
        keys = listed_keys(self.X, self.Q, found, self.own_metric)
        return np.minimum((keys <= self.reach).sum(axis=1), self.k) / self.k


def search(problem: Problem) -> Choice:
    settings, rng, rows = problem.settings, problem.rng(), problem.distinct.first
    k, n_queries = settings.n_neighbors, min(MOST_QUERIES, len(rows) // 8)
    if n_queries < 2 or len(rows) - 2 * n_queries < 2 * k:
        raise InputError(
            f"Searching for {k} neighbours needs at least {max(16, 3 * k)} distinct samples, and "
            f"there are {len(rows)}. Ask for fewer neighbours."
        )
    tuning, test, rest = split_off(np.arange(len(rows)), [n_queries, n_queries], rng)
    most_fitted = MOST_FITTED if problem.n_features <= LARGEST_GRAM else LARGEST_GRAM
    stage = problem.stage(rows[rest[sample_indices(len(rest), most_fitted, rng)]], rows)
    tuner, tester = (_Judge(stage.held, part, settings.metric, k) for part in (tuning, test))

    contest, winner, reduced = _compare(problem, stage, tuner)
    size = contest.entries[winner.name].n_dimensions or problem.n_features
    recalls = tester.recall(reduced[winner.name], size) if winner.steps else np.ones(n_queries)
    details = _details(problem, winner, size, reduced, (tuner, tester), recalls)
    if winner.advice and winner.steps:
        winner = replace(winner, steps=(clone(winner.steps[0]).set_params(n_components=size),))
    fitted = rows[sample_indices(len(rows), most_fitted, rng)]
    model = problem.model(winner, problem.fit(winner, fitted)[0], fitted)
    embedding = through_step(model, problem.X)
    return Choice(
        chosen=winner.name,
        score=float(recalls.mean()),
        measure="recall",
        interval=normal_interval(recalls),
        baseline=k / (len(rows) - 1),
        unreduced_score=1.0,
        recommendation=_recommendation(winner, details),
        worth=_worth(winner, details, recalls),
        warnings=_warnings(problem, len(test)),
        methods=(
            f"We set aside two sets of {n_queries:,} queries, and searched for each exactly among "
            f"all {len(rows) - 1:,} other samples. Reductions were fitted on "
            f"{stage.train.shape[0]:,} samples that were not queries. For each, bisection on the "
            f"first set found the fewest dimensions with a recall@{k} of {settings.recall:g} "
            f"against the {_named(settings.metric.title)} neighbours in the full data. The second "
            f"set scored the smallest ({winner.name}, {size:,} dimensions)."
        ),
        candidates=contest.table(winner),
        details=details,
        model=model,
        embedding=embedding,
        _views=(plain_view(embedding, rng),),
    )


def _recipes(problem: Problem, n_fitted: int) -> list[Recipe]:
    """Our own have nested outputs, so that one fit serves every size. Users' have one size."""
    m, centre = problem.n_features, not problem.settings.metric.angular  # Centring changes angles.
    most = _most_dimensions(m)
    pca = PCA(min(m, n_fitted, most), center=centre)
    random = shortlist.random_projection(problem, max(1, min(m - 1, most)), center=centre)
    return [
        Recipe(NOTHING, advice="leave the data unreduced"),
        Recipe("PCA", (pca,), "keep the first {} principal components"),
        replace(random, advice="project the data onto {} random directions"),
        replace(shortlist.autoencoder(problem, 32, n_fitted), advice=""),
        *problem.own_recipes(),
    ]


def _most_dimensions(n_features: int) -> int:
    """Each dimension of a projection takes 24 bytes a feature to fit; half the limit may go so."""
    return max(1, min(MOST_DIMENSIONS, memory_budget() // (48 * n_features)))


def _compare(
    problem: Problem, stage: Stage, judge: _Judge
) -> tuple[Contest, Recipe, dict[str, Matrix]]:
    m, target = problem.n_features, problem.settings.recall
    contest = Contest(_recipes(problem, stage.train.shape[0]), problem.settings)
    winner, fewest, reduced = contest.recipes[NOTHING], m, {}

    def trial(recipe: Recipe) -> tuple[int, Array]:
        if not recipe.steps:
            return m, np.ones(2)
        (step,) = recipe.steps
        # Sizes beyond the best so far cannot win.
        if recipe.advice and step.n_components > fewest:
            step = clone(step).set_params(n_components=fewest)
        reduced[recipe.name] = through_step(clone(step).fit(stage.train), stage.held)
        recall = cache(partial(judge.recall, reduced[recipe.name]))
        width = reduced[recipe.name].shape[1]
        size = _fewest(recall, width, target) if recipe.advice else width
        return size, recall(size)

    for recipe in contest.each():
        if result := contest.attempt(recipe, trial):
            size, recalls = result
            contest.record(recipe, *mean_and_error(recalls), size)
            if recalls.mean() >= target and size < fewest:
                winner, fewest = recipe, size
        if recipe.name not in ("PCA", winner.name):
            reduced.pop(recipe.name, None)
    if not reduced and (failed := [e for e in contest.entries.values() if e.status == "failed"]):
        raise InputError(f"No reduction could be fitted. {failed[0].name}: {failed[0].reason}")
    return contest, winner, reduced


def _fewest(recall: Callable[[int], Array], most: int, target: float) -> int:
    """Return the least size that reaches the target, or ``most`` if none does."""
    if recall(most).mean() < target:
        return most
    return 1 + bisect_left(range(1, most), True, key=lambda size: recall(size).mean() >= target)


def _details(
    problem: Problem,
    winner: Recipe,
    size: int,
    reduced: dict[str, Matrix],
    judges: tuple[_Judge, _Judge],
    recalls: Array,
) -> Search:
    settings, rows, (tuner, tester) = problem.settings, problem.distinct.first, judges
    fetched = max(tuner.k, min(RERANK_FACTOR * tuner.k, len(rows) // 5))
    nested = reduced.get(winner.name if winner.advice and winner.steps else "PCA")
    worst = np.argsort(recalls, kind="stable")[: min(N_WORST, np.count_nonzero(recalls < 1))]
    return Search(
        n_neighbors=tuner.k,
        target_recall=settings.recall,
        n_dimensions=size,
        metric=(tuner.metric if winner.steps else settings.metric).title,
        bytes_before=4 * problem.X.shape[0] * problem.n_features,
        bytes_after=4 * problem.X.shape[0] * size,
        rerank_candidates=fetched,
        worst_rows=rows[tester.queries[worst]],
        worst_recall=recalls[worst],
        **_reranking(nested, tuner, tester, fetched, settings.recall),
    )


def _reranking(
    reduced: Matrix | None, tuner: _Judge, tester: _Judge, fetched: int, target: float
) -> dict:
    """Return the fields of ``Search`` about the curve and about re-ranking."""
    sizes, size, score = np.zeros(0, dtype=int), None, None
    plain = reranked = cache(lambda size: np.zeros(1))
    if reduced is not None:
        width = reduced.shape[1]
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


def _named(metric: str) -> str:
    return metric if metric in ("cosine", "correlation") else metric.capitalize()


def _recommendation(winner: Recipe, found: Search) -> str:
    advice = winner.advice.format(found.n_dimensions) or winner.instruction()
    advice += f", and search by {_named(found.metric)} distance"
    if found.rerank_dimensions and found.rerank_dimensions < found.n_dimensions:
        which = "of them" if winner.advice and winner.steps else "principal components"
        advice += (
            f"; {found.rerank_dimensions} {which} are enough if you fetch "
            f"{found.rerank_candidates} candidates and re-rank those on the full data"
        )
    return sentence(advice)


def _worth(winner: Recipe, found: Search, recalls: Array) -> str:
    if not winner.steps:
        widest = found.curve_dimensions.max(initial=0)
        tried = f" of up to {widest:,} dimensions" if 0 < widest < found.n_dimensions else ""
        return f"No reduction{tried} kept {found.target_recall:.0%} of the true neighbours."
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
