"""The goal ``visualize``, against what fresh samples get from its models."""

import numpy as np
from scipy.spatial.distance import cdist

import nearfar
from calibration import populations
from calibration.claims import Claim, Experiment
from calibration.populations import CLOUDS, family

KEPT = Claim("`visualize`: interval of the score", interval=True)
TSNE = Claim("`visualize`: t-SNE gives the better picture")
MANY = Claim("`visualize`: the samples vary in far more ways than the map")
SOURCES, MOST_FRESH = (*CLOUDS, populations.real), 1000


def recall(true, mapped, k):
    """Return the share of the k nearest that are found, from two (queries, rows) distances."""
    found = np.argsort(mapped, axis=1, kind="stable")[:, :k]
    reach = np.sort(true, axis=1)[:, k - 1 : k] * (1 + 1e-8)
    return np.minimum(np.sum(np.take_along_axis(true, found, 1) <= reach, axis=1), k).mean() / k


def fresh_recall(draw, reduce, k):
    fresh = draw.fresh[:MOST_FRESH]
    return recall(cdist(fresh, draw.X), cdist(reduce(fresh), reduce(draw.X)), k)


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
