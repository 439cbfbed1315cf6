"""The goal ``cluster``: a representation with stable, separate clusters, or word that none is."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.records import Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._goals import shortlist
from nearfar._goals.contest import Contest, mean_and_error, normal_interval, sentence
from nearfar._goals.folds import split_off
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import NOTHING, Recipe, Stage
from nearfar._goals.results import Choice
from nearfar._goals.separation import valleys
from nearfar._goals.views import plain_view
from nearfar._methods.linear.neighbor_vote import NeighborVote
from nearfar._methods.linear.pca import PCA
from nearfar._methods.manifold.isomap import Isomap

FEWEST_SAMPLES = 20
MOST_COMPARED, MOST_FITTED = 2500, 10_000
MOST_CLUSTERS, FEWEST_PER_CLUSTER = 12, 8
N_HALVINGS = 5
#: The shuffled data is dense, so it has only so many columns.
MOST_SHUFFLED = 5000
#: Clusters are stable from this adjusted Rand index between fits on disjoint halves.
STABLE = 0.7
#: Two clusters are apart if the density between them falls to this share of that at their centres.
APART = 0.8
#: More clusters are preferred to fewer, if their stability is within this of the best.
FINER_WITHIN = 0.05
LEVEL, TOLERANCE = 0.05, 0.02


@dataclass(frozen=True, repr=False, eq=False)
class Clustering(Record):
    #: 0 if there are none.
    n_clusters: int
    #: For a gap between clusters in held-out samples, against one connected cloud.
    p_value: float
    sizes: Array
    #: Each sample's cluster, from 1 by size; None if there are none.
    labels: Array | None = field(repr=False)
    #: Stability by the number of clusters, as given and with each column shuffled.
    curve_clusters: Array = field(repr=False)
    curve_stability: Array = field(repr=False)
    curve_shuffled: Array = field(repr=False)


@dataclass(frozen=True)
class _Curve:
    """One representation's results; the arrays are (numbers of clusters, halvings)."""

    counts: Array
    stability: Array
    shallowest: Array
    p_values: Array

    @property
    def p_value(self) -> float:
        """Twice a median of p-values is a p-value, however they depend on one another."""
        return float(2 * len(self.counts) * np.median(self.p_values, axis=1).min())

    @property
    def merit(self) -> Array:
        """The stability of each number of clusters, or 0 if some of them are not apart."""
        return self.stability.mean(axis=1) * (np.median(self.shallowest, axis=1) <= APART)

    def at(self, count: int) -> Array:
        return self.stability[list(self.counts).index(count)]


def cluster(problem: Problem) -> Choice:
    rng, distinct = problem.rng(), problem.distinct.first
    rows = distinct[sample_indices(len(distinct), MOST_COMPARED, rng)]
    counts = _counts(len(rows), problem.settings.n_clusters)
    test, train = split_off(np.arange(len(rows)), [len(rows) // 5], rng)
    stage = problem.stage(rows[train], rows[test])
    contest = Contest(_recipes(problem, len(train)), problem.settings)
    reduced, curves = _compare(problem, contest, stage, counts)
    p_value = _gap_p_value(contest, curves)
    exist = p_value <= LEVEL and problem.diagnosis.verdict != "noise-like"
    count = _best_count(list(curves.values()))
    for recipe in contest.running:
        size = contest.entries[recipe.name].n_dimensions or 0
        contest.record(recipe, *mean_and_error(curves[recipe.name].at(count)), size)
    winner = contest.best(TOLERANCE) if exist else contest.survivors()[0]

    scores = _stability(reduced[winner.name], count, problem.rng(2))
    null = _curve(_compact(_shuffled(stage, rng).through(winner.steps)), counts, problem.rng(1))
    fitted = distinct[sample_indices(len(distinct), MOST_FITTED, rng)]
    steps, points = problem.fit(winner, fitted)
    if exist:
        steps.append(_nearest_centre(points, count, problem.seed))
    model = problem.model(winner, steps, fitted)
    embedding, labels = model.transform(problem.X), model.predict(problem.X) if exist else None
    details = Clustering(
        n_clusters=count if exist else 0,
        p_value=p_value,
        sizes=np.zeros(0, dtype=int) if labels is None else np.bincount(labels)[1:],
        labels=labels,
        curve_clusters=counts,
        curve_stability=curves[winner.name].stability.mean(axis=1),
        curve_shuffled=null.stability.mean(axis=1),
    )
    score, baseline = float(scores.mean()), float(null.at(count).mean())
    return Choice(
        chosen=winner.name,
        score=score,
        measure="stability",
        interval=normal_interval(np.maximum(scores, 0)),
        baseline=baseline,
        unreduced_score=contest.entries[NOTHING].score,
        recommendation=sentence(f"{winner.instruction()}, and use k-means with {count} clusters")
        if exist
        else "Do not cluster these data: there is no evidence of any clusters.",
        worth=_worth(exist, score, baseline),
        warnings=_warnings(problem, exist, score),
        methods=(
            f"k-means with {counts[0]} to {counts[-1]} clusters was fitted to both of "
            f"{N_HALVINGS} pairs of disjoint halves of {len(train):,} samples, in each of "
            f"{len(curves)} representations. Stability was the adjusted Rand index between the two "
            "fits. The presence of clusters was tested by a binomial test for a dip in the density "
            "of one half between the centres found in the other, with Bonferroni's correction. The "
            f"stated stability ({winner.name}, {count} clusters) comes from new halves, and "
            f"{len(test):,} samples that took no part in the choice."
        ),
        candidates=contest.table(winner),
        details=details,
        model=model,
        embedding=embedding,
        _views=(plain_view(embedding, rng),),
    )


def _compare(
    problem: Problem, contest: Contest, stage: Stage, counts: Array
) -> tuple[dict[str, Stage], dict[str, _Curve]]:
    reduced = {}

    def trial(recipe: Recipe) -> _Curve:
        output = stage.through(recipe.steps)
        contest.record(recipe, np.nan, None, output.train.shape[1])
        reduced[recipe.name] = _compact(output)
        return _curve(reduced[recipe.name], counts, problem.rng(1))

    tried = {recipe.name: contest.attempt(recipe, trial) for recipe in contest.each()}
    return reduced, {name: curve for name, curve in tried.items() if curve is not None}


def _gap_p_value(contest: Contest, curves: dict[str, _Curve]) -> float:
    """A nonlinear map can tear one cloud into several, so it cannot testify that there are gaps."""
    linear = [curves[r.name] for r in contest.survivors() if all(type(s) is PCA for s in r.steps)]
    return min([1.0, *(len(linear) * curve.p_value for curve in linear)])


def _shuffled(stage: Stage, rng: np.random.Generator) -> Stage:
    train, held = stage.train[:, :MOST_SHUFFLED], stage.held[:1, :MOST_SHUFFLED]
    return Stage(rng.permuted(dense(train), axis=0), dense(held), None)


def _counts(n: int, asked: int | None) -> Array:
    least = max(FEWEST_SAMPLES, 5 * (asked or 0))
    if n < least:
        raise InputError(
            f"Testing {asked or 'for'} clusters needs at least {least} distinct samples, and there "
            f"are {n}. The goal 'visualize' needs fewer."
        )
    most = int(np.clip(0.4 * n // FEWEST_PER_CLUSTER, 2, MOST_CLUSTERS))
    return np.arange(2, most + 1) if asked is None else np.array([asked])


def _recipes(problem: Problem, n_train: int) -> list[Recipe]:
    d = min(10, problem.n_features)
    isomap = Isomap(n_components=d, random_state=problem.seed)
    return [
        Recipe(NOTHING, advice="leave the data unreduced"),
        *shortlist.principal_components(problem, n_train, (2, 5, 10, 30)),
        shortlist.nonlinear(problem, f"Isomap, {d} dimensions", isomap, n_train),
        shortlist.autoencoder(problem, d, n_train),
        *problem.own_recipes(),
    ]


def _compact(stage: Stage) -> Stage:
    """Return dense rows with the same distances to any centre of training rows, and no wider."""
    if stage.train.shape[1] > stage.train.shape[0]:
        stage = stage.then(PCA())
    train, held = dense(stage.train), dense(stage.held)
    return Stage(train - train.mean(axis=0), held - train.mean(axis=0), None)


def _kmeans(X: Matrix, count: int, seed: int, n_starts: int = 3) -> KMeans:
    return KMeans(count, n_init=n_starts, random_state=seed).fit(X)


def _halves(X: Array, rng: np.random.Generator) -> list[Array]:
    return [X[half] for half in np.array_split(rng.permutation(len(X)), 2)]


def _curve(stage: Stage, counts: Array, rng: np.random.Generator) -> _Curve:
    X, results = stage.train, np.zeros((3, len(counts), N_HALVINGS))
    for halving in range(N_HALVINGS):
        halves, seed = _halves(X, rng), int(rng.integers(2**31))
        for at, count in enumerate(counts):
            first, second = (_kmeans(half, count, seed) for half in halves)
            found = valleys(first.cluster_centers_, halves[1])
            # The rows kept for scoring choose nothing, but add power to the test.
            tested = valleys(first.cluster_centers_, np.vstack([halves[1], stage.held]))
            agreement = adjusted_rand_score(first.predict(X), second.predict(X))
            results[:, at, halving] = agreement, found.shallowest, tested.p_value
    return _Curve(counts, *results)


def _best_count(curves: list[_Curve]) -> int:
    """Return the most clusters that are stable and all apart; failing that, the most stable."""
    merit = np.max([curve.merit for curve in curves], axis=0)
    if merit.max() >= STABLE:
        return int(curves[0].counts[merit >= merit.max() - FINER_WITHIN].max())
    return int(curves[0].counts[np.mean([c.stability.mean(axis=1) for c in curves], 0).argmax()])


def _stability(stage: Stage, count: int, rng: np.random.Generator) -> Array:
    """Return the agreement on the held-out rows, for each of several new pairs of halves."""

    def agreement() -> float:
        fits = (
            _kmeans(half, count, int(rng.integers(2**31))) for half in _halves(stage.train, rng)
        )
        return float(adjusted_rand_score(*(fit.predict(stage.held) for fit in fits)))

    return np.array([agreement() for _ in range(2 * N_HALVINGS)])


def _nearest_centre(X: Matrix, count: int, seed: int) -> NeighborVote:
    fit = _kmeans(X.astype(np.float64), count, seed, n_starts=20)
    by_size = np.argsort(-np.bincount(fit.labels_, minlength=count), kind="stable")
    return NeighborVote(1).fit(fit.cluster_centers_[by_size], np.arange(1, count + 1))


def _worth(exist: bool, score: float, baseline: float) -> str:
    figures = f"{score:.2f}, where 1 is identical and shuffled data gives {baseline:.2f}"
    if exist:
        return (
            "Two separate halves of the samples give clusters that agree on held-out samples with "
            f"a stability of {figures}."
        )
    return (
        "k-means will always return groups, but held-out samples show no gap between them "
        f"(stability {figures})."
    )


def _warnings(problem: Problem, exist: bool, score: float) -> tuple[str, ...]:
    factor = any(finding.kind == "sample_factor" for finding in problem.diagnosis.findings)
    warnings = {
        "Other samples would give rather different clusters.": exist and score < STABLE,
        "The clusters may follow the per-sample factor among the findings.": exist and factor,
        "With so few samples, only very distinct clusters can be shown.": (
            not exist and len(problem.distinct.first) < 150
        ),
    }
    return tuple(text for text, applies in warnings.items() if applies)
