"""The goal ``cluster``, on single clouds."""

import re

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import nearfar
from calibration import populations
from calibration.claims import Claim, Experiment
from calibration.populations import CLOUDS, Draw, family

CLUSTERS = Claim("`cluster`: there are clusters")
GAP = Claim("`cluster`: `p_value` ≤ 0.05")
STABILITY = Claim("`cluster`: interval of the stability", interval=True)
FEATURES, N_REPLAYS = (3, 30), 8


def true_stability(draw, n_components, count):
    """Repeat the winner on fresh rows: fit it, cluster two halves, and compare on further rows."""
    size, scores = len(draw.X) - len(draw.X) // 5, []
    held, rest = np.split(draw.fresh, [2 * len(draw.X)])
    for train in np.split(rest, size * np.arange(1, N_REPLAYS + 1))[:-1]:
        axes = np.linalg.svd(train - train.mean(axis=0), full_matrices=False)[2][:n_components]
        axes = np.eye(train.shape[1]) if n_components is None else axes.T
        halves = np.array_split(train @ axes, 2)
        fits = (KMeans(count, n_init=3, random_state=0).fit(half) for half in halves)
        labels = (cdist(held @ axes, fit.cluster_centers_).argmin(axis=1) for fit in fits)
        scores.append(adjusted_rand_score(*labels))
    return np.mean(scores)


def judge(draw):
    # To save time, large studies name a number of clusters, and try no nonlinear map.
    large = {"n_clusters": 2 + len(draw.X) % 3, "time_budget": 1e-9} if len(draw.X) >= 150 else {}
    result = nearfar.analyze(draw.X, goal="cluster", **large)
    count = int(re.search(r"(\d+) clusters\) comes from", result.methods)[1])
    n_components = result.embedding.shape[1] if result.chosen.startswith("PCA") else None
    (low, high), truth = result.interval, true_stability(draw, n_components, count)
    return {
        CLUSTERS: result.details.n_clusters > 0,
        GAP: result.details.p_value <= 0.05,
        STABILITY: not low <= max(truth, 0) <= high,
    }


def depth_or_outliers(rng, X):
    return rng.choice([populations.depth, populations.outliers])(rng, X)


def find(rng):
    n, count = rng.integers(60, 121), rng.integers(2, 4)
    X = populations.gaussian(rng, 11 * n, FEATURES)
    corners = np.linalg.qr(rng.normal(size=(X.shape[1], count)))[0].T / np.sqrt(2)
    widest = np.linalg.norm(X - X.mean(axis=0), 2) / np.sqrt(len(X))
    X += corners[rng.integers(count, size=len(X))] * rng.uniform(3, 8) * widest
    return judge(Draw(X[:n], X[n:]))


EXPERIMENTS = [
    Experiment(
        "cluster",
        populations.unless_too_few(judge),
        {
            "few samples": family(CLOUDS, populations.plain, (24, 59), (3, 300)),
            "depth or outliers": family(CLOUDS, depth_or_outliers, (60, 400), FEATURES),
            "replicates": family(CLOUDS, populations.replicates, (40, 150), FEATURES),
            "many samples": family(CLOUDS, populations.plain, (150, 1000), FEATURES),
        },
        find,
        "2 or 3 Gaussian clouds with a real covariance, 3 to 8 of their widest SD apart, in 60 to "
        "120 samples",
        quick=1,
        runs=105,
    )
]
