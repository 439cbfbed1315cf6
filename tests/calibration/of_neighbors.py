"""The goals ``search`` and ``visualize``, against what fresh samples get from their models."""

import numpy as np
from scipy.spatial.distance import cdist

import nearfar
from calibration import populations
from calibration.claims import Claim, Experiment
from calibration.populations import CLOUDS, family

RECALL = Claim("`search`: interval of the recall", interval=True)
ENOUGH = Claim("`search`: so many dimensions are enough with re-ranking")
KEPT = Claim("`visualize`: interval of the score", interval=True)
TSNE = Claim("`visualize`: t-SNE gives the better picture")
MANY = Claim("`visualize`: the samples vary in far more ways than the map")
SOURCES, MOST_FRESH = (*CLOUDS, populations.real), 1000


def recall(true, mapped, k, fetched=None):
    """Return the share of the k nearest that are fetched, from two (queries, rows) distances."""
    found = np.argsort(mapped, axis=1, kind="stable")[:, : fetched or k]
    reach = np.sort(true, axis=1)[:, k - 1 : k] * (1 + 1e-8)
    return np.minimum(np.sum(np.take_along_axis(true, found, 1) <= reach, axis=1), k).mean() / k


def fresh_recall(draw, reduce, k, fetched=None):
    fresh = draw.fresh[:MOST_FRESH]
    return recall(cdist(fresh, draw.X), cdist(reduce(fresh), reduce(draw.X)), k, fetched)


def search(draw):
    result = nearfar.analyze(draw.X, goal="search", recall=0.9 if len(draw.X) >= 100 else 0.7)
    found, (low, high) = result.details, result.interval
    truth = fresh_recall(draw, result.model.transform, 10)
    wrong = {RECALL: not low <= truth <= high, ENOUGH: False}
    if (size := found.rerank_dimensions) and size < found.n_dimensions:
        model = nearfar.PCA(size).fit(draw.X) if result.chosen == "No reduction" else result.model
        truth = fresh_recall(
            draw, lambda X: model.transform(X)[:, :size], 10, found.rerank_candidates
        )
        wrong[ENOUGH] = truth < found.target_recall
    return wrong


def find_savings(rng):
    X = populations.gaussian(rng, rng.integers(200, 401), (30, 100))
    found = nearfar.analyze(X, goal="search").details
    return {ENOUGH: (found.rerank_dimensions or np.inf) < found.n_dimensions}


def visualize(draw):
    result = nearfar.analyze(draw.X, time_budget=1e-9)  # That leaves out t-SNE, which is slow.
    low, high = result.interval
    truth = fresh_recall(draw, result.model.transform, result.details.n_neighbors)
    return {KEPT: not low <= truth <= high}


def remarks(X):
    """Return whether each remark is made, and whether t-SNE does keep more of all neighbours."""
    result = nearfar.analyze(X)
    made = {
        TSNE: "t-SNE gives the better" in result.worth,
        MANY: any(finding.kind == "many_dimensions" for finding in result.findings),
    }
    X = X[result._views[0].rows]  # Copies are drawn once.
    own, k = np.diag(np.full(len(X), np.inf)), result.details.n_neighbors
    plain, tsne = (
        recall(cdist(X, X) + own, cdist(view.coordinates, view.coordinates) + own, k)
        for view in result._views
    )
    return made, tsne > plain


def judge_remarks(draw):
    made, tsne_is_better = remarks(draw.X)
    return made | {TSNE: made[TSNE] and not tsne_is_better}


EXPERIMENTS = [
    Experiment(
        "search",
        populations.unless_too_few(search),
        {
            "few samples": family(SOURCES, populations.plain, (36, 99), (20, 500)),
            "depth": family(SOURCES, populations.depth, (100, 400), (20, 100)),
            "outliers": family(SOURCES, populations.outliers, (100, 400), (20, 100)),
            "replicates": family(SOURCES, populations.replicates, (30, 150), (20, 100)),
        },
        find_savings,
        "200 to 400 Gaussian samples with a real covariance, where re-ranking should save "
        "dimensions",
        quick=2,
        runs=105,
    ),
    Experiment(
        "visualize",
        visualize,
        {
            "few samples": family(SOURCES, populations.plain, (10, 49), (5, 500), 30),
            "depth": family(SOURCES, populations.depth, (50, 300), (5, 200)),
            "outliers": family(SOURCES, populations.outliers, (50, 300), (5, 200)),
            "replicates": family(SOURCES, populations.replicates, (20, 100), (5, 200)),
        },
        quick=2,
    ),
    Experiment(
        "map",
        populations.unless_too_few(judge_remarks),
        {
            "gaussian": family([populations.gaussian], populations.plain, (12, 60), (3, 3), 0),
            "skewed": family([populations.skewed], populations.plain, (12, 60), (3, 3), 0),
            "depth": family(CLOUDS, populations.depth, (12, 60), (3, 3), 0),
            "outliers": family(CLOUDS, populations.outliers, (12, 60), (3, 3), 0),
        },
        lambda rng: remarks(populations.real(rng, 60, (100, 500)))[0],
        "60 real samples with 100 to 500 features",
        quick=1,
        runs=105,
    ),
]
