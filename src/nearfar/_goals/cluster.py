"""The goal ``cluster``: a representation with stable, separate clusters, or word that none is."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.cluster import KMeans

from nearfar._compute.stored import in_memory
from nearfar._compute.validation import dense
from nearfar._core.records import Record
from nearfar._core.types import Array, Matrix
from nearfar._data.dataset import Dataset
from nearfar._goals.goal import NOTHING, Choice, Goal, sentence
from nearfar._goals.separation import valleys
from nearfar._goals.views import plain_view
from nearfar._methods.linear.neighbor_vote import NeighborVote
from nearfar._methods.linear.pca import PCA
from nearfar._methods.manifold.isomap import Isomap
from nearfar._prove.contest import Candidate
from nearfar._prove.intervals import Interval, mean_and_error, overlap_interval, wilson
from nearfar._prove.stage import Stage
from nearfar._report.panels import Curves, Panel, Table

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


class Cluster(Goal):
    measure, form, chance = "stability", ".2f", "shuffled data"

    def run(self) -> Choice:
        task = self.task.sample(MOST_COMPARED, self.rng)
        test, train = map(np.sort, task.design.parts([len(task) // 5], self.rng))
        stage, d = task.stage(train, test), min(10, task.n_features)
        self.training, self.both = task.design.take(train), task.design.take(np.r_[train, test])
        columns = dense(stage.train[:, :MOST_SHUFFLED])
        share = self.training.effective_size(columns) / len(train)
        counts = self._counts(max(share * len(task), task.design.n_groups))
        isomap = Isomap(n_components=d, random_state=task.seed)
        contest = self.contest(
            NOTHING,
            *self.principal_components(len(train), (2, 5, 10, 30)),
            self.nonlinear(f"Isomap, {d} dimensions", isomap, len(train)),
            self.autoencoder(d, len(train)),
        )
        reduced = {}

        def trial(candidate: Candidate) -> _Curve:
            output = stage.through(candidate.steps)
            contest.note(candidate, n_dimensions=output.train.shape[1])
            reduced[candidate] = _compact(output)
            return self._curve(reduced[candidate], counts)

        curves = contest.run(trial)
        # A nonlinear map can tear one cloud into several, so it cannot testify that there are gaps.
        linear = [curve for candidate, curve in curves.items() if candidate.linear]
        p_value = min([1.0, *(len(linear) * curve.p_value for curve in linear)])
        exist = p_value <= LEVEL and task.diagnosis.verdict != "noise-like"
        count = _best_count(list(curves.values()))
        for candidate, curve in curves.items():
            contest.record(candidate, mean_and_error(curve.at(count)))
        winner = contest.best(TOLERANCE) if exist else contest.survivors()[0]
        scores = self._stability(reduced[winner], count)
        noise = Stage(self.rng.permuted(columns, axis=0), dense(stage.held[:, :MOST_SHUFFLED]))
        null = self._curve(_compact(noise.through(winner.steps)), counts)

        model, points = self.task.sample(MOST_FITTED, self.rng).fit(winner)
        embedding, labels = self.embedding(model), None
        if exist:
            model.steps.append(("neighborvote", _nearest_centre(points, count, task.seed)))
            labels = model[-1].predict(embedding)
        details = Clustering(
            n_clusters=count if exist else 0,
            p_value=p_value,
            sizes=np.zeros(0, dtype=int) if labels is None else np.bincount(labels)[1:],
            labels=labels,
            curve_clusters=counts,
            curve_stability=curves[winner].stability.mean(axis=1),
            curve_shuffled=null.stability.mean(axis=1),
        )
        if exist and scores.mean() < STABLE:
            self.caution("unstable", "Other samples would give rather different clusters.")
        if exist and any(finding.kind == "sample_factor" for finding in task.diagnosis.findings):
            self.caution("factor", "The clusters may follow the per-sample factor in the findings.")
        if not exist and task.design.n_groups < 150:
            self.caution("few_samples", "So few samples can show only very distinct clusters.")
        return self.choice(
            contest,
            winner,
            score=float(scores.mean()),
            interval=_interval(scores, task.design.take(test).n_groups),
            baseline=float(null.at(count).mean()),
            unreduced_score=contest.entries[contest.unreduced].score,
            methods=(
                f"k-means with {counts[0]} to {counts[-1]} clusters was fitted to both of "
                f"{N_HALVINGS} pairs of disjoint halves of {len(train):,} samples, in each of "
                f"{len(curves)} representations. Stability was the adjusted Rand index between the "
                "two fits. The presence of clusters was tested by a binomial test for a dip in the "
                "density of one half between the centres found in the other, with Bonferroni's "
                f"correction. The stated stability ({winner.name}, {count} clusters) comes from "
                f"new halves, and {len(test):,} samples that took no part in the choice."
            ),
            details=details,
            model=model,
            embedding=embedding,
            _views=(plain_view(embedding, self.rng),),
        )

    @staticmethod
    def words(choice: Choice) -> tuple[str, str]:
        figures = f"{choice.score:.2f}, where 1 is identical and "
        figures += f"shuffled data gives {choice.baseline:.2f}"
        if count := choice.details.n_clusters:
            return sentence(f"{choice._winner.advice}, and use k-means with {count} clusters"), (
                "Two separate halves of the samples give clusters that agree on held-out samples "
                f"with a stability of {figures}."
            )
        return "Do not cluster these data: there is no evidence of any clusters.", (
            "k-means will always return groups, but held-out samples show no gap between them "
            f"(stability {figures})."
        )

    @classmethod
    def panels(cls, choice: Choice, data: Dataset) -> dict[str, Panel]:
        found, view = choice.details, choice._views[0]
        axes = {"ylim": (-0.05, 1.05), "xticks": found.curve_clusters}
        stability = Curves(
            "Stability of the clusters",
            "At 1, two separate halves of the samples give the same clusters. That is not enough: "
            "one stretched cloud is also cut the same way each time, so we also test for gaps "
            "between them.",
            found.curve_clusters,
            {"your data": found.curve_stability, "each feature shuffled": found.curve_shuffled},
            axes | {"xlabel": "Number of clusters", "ylabel": "Stability"},
            mark=found.n_clusters,
        )
        if found.labels is None:
            return {"stability": stability, "reduced": view}
        clusters = replace(view, title="The clusters", colours=found.labels.astype(object))
        caption = "Labels played no part in finding these clusters."
        rows = list(enumerate(found.sizes, 1))
        labelled = {} if data.y is None else {"reduced": view}
        sizes = Table("Cluster sizes", caption, {"Cluster": "", "Samples": ","}, rows)
        return {"stability": stability, "clusters": clusters, **labelled, "sizes": sizes}

    @staticmethod
    def columns(choice: Choice) -> dict[str, Any]:
        return {} if choice.details.labels is None else {"cluster": choice.details.labels}

    def _counts(self, n: float) -> Array:
        """Return the numbers of clusters to try, for so many independent samples."""
        asked = self.options.n_clusters
        if n < (least := max(FEWEST_SAMPLES, 5 * (asked or 0))):
            raise self.task.design.refusal(
                f"Testing {asked or 'for'} clusters needs at least {least} distinct samples, and "
                f"there are {n:.0f}. The goal 'visualize' needs fewer."
            )
        most = int(np.clip(0.4 * n // FEWEST_PER_CLUSTER, 2, MOST_CLUSTERS))
        return np.arange(2, most + 1) if asked is None else np.array([asked])

    def _halves(self, rng: np.random.Generator) -> list[Array]:
        return self.training.parts([(len(self.training) + 1) // 2], rng)

    def _curve(self, stage: Stage, counts: Array) -> _Curve:
        X, rng = dense(stage.train), self.task.rng(1)
        results = np.zeros((3, len(counts), N_HALVINGS))
        both = np.vstack([X, stage.held])
        weight = self.both.effective_size(both) / len(both)  # Replicates are no further evidence.
        for halving in range(N_HALVINGS):
            halves, seed = [X[half] for half in self._halves(rng)], int(rng.integers(2**31))
            for at, count in enumerate(counts):
                first, second = (_kmeans(half, count, seed).cluster_centers_ for half in halves)
                found = valleys(first, halves[1])
                # The rows kept for scoring choose nothing, but add power to the test.
                tested = valleys(first, np.vstack([halves[1], stage.held]))
                agreement = _agreement(first, second, X)
                results[:, at, halving] = agreement, found.shallowest, tested.p_value(weight)
        return _Curve(counts, *results)

    def _stability(self, stage: Stage, count: int) -> Array:
        """Return the agreement on the held-out rows, for each of several new pairs of halves."""
        rng, scores = self.task.rng(2), []
        for _ in range(2 * N_HALVINGS):
            halves = (stage.train[half] for half in self._halves(rng))
            fits = [_kmeans(half, count, int(rng.integers(2**31))) for half in halves]
            first, second = (fit.cluster_centers_ for fit in fits)
            scores.append(_agreement(first, second, dense(stage.held)))
        return np.array(scores)


def _compact(stage: Stage) -> Stage:
    """Return dense rows with the same distances to any centre of training rows, and no wider."""
    if stage.train.shape[1] > stage.train.shape[0]:
        stage = stage.then(PCA())
    train, held = dense(stage.train), dense(stage.held)
    return Stage(train - train.mean(axis=0), held - train.mean(axis=0))


def _kmeans(X: Matrix, count: int, seed: int, n_starts: int = 3) -> KMeans:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return KMeans(min(count, X.shape[0]), n_init=n_starts, random_state=seed).fit(X)


def _agreement(first: Array, second: Array, X: Array) -> float:
    """Return the adjusted Rand index of the clusters that two sets of centres give to ``X``.

    scikit-learn's takes as long to check its input as a small k-means takes to fit.
    """
    a, b = (cdist(X, centres, "sqeuclidean").argmin(axis=1) for centres in (first, second))
    sizes = map(np.bincount, (a * len(second) + b, a, b))
    in_both, in_a, in_b = (float(size @ (size - 1)) for size in sizes)
    chance = in_a * in_b / max(len(X) * (len(X) - 1), 1)
    return 1.0 if in_a == in_b == in_both else (in_both - chance) / ((in_a + in_b) / 2 - chance)


def _interval(scores: Array, n_held: int) -> Interval:
    """Add, in squares, the chance in the samples that were halved and in those that score them.

    More halvings of the same samples add little, and a few held-out ones can all agree by luck.
    """
    mean = max(0.0, float(scores.mean()))
    halved = np.ptp(overlap_interval(scores, np.array([True, False]))) / 2  # A fit lacks a half.
    low, high = wilson(mean, n_held)
    below, above = np.hypot(halved, [mean - low, high - mean]).tolist()
    return max(0.0, mean - below), min(1.0, mean + above)


def _best_count(curves: list[_Curve]) -> int:
    """Return the most clusters that are stable and all apart; failing that, the most stable."""
    merit = np.max([curve.merit for curve in curves], axis=0)
    if merit.max() >= STABLE:
        return int(curves[0].counts[merit >= merit.max() - FINER_WITHIN].max())
    return int(curves[0].counts[np.mean([c.stability.mean(axis=1) for c in curves], 0).argmax()])


def _nearest_centre(X: Matrix, count: int, seed: int) -> NeighborVote:
    fit = _kmeans(in_memory(X).astype(np.float64), count, seed, n_starts=20)
    by_size = np.argsort(-np.bincount(fit.labels_, minlength=count), kind="stable")
    return NeighborVote(1).fit(fit.cluster_centers_[by_size], np.arange(1, count + 1))
