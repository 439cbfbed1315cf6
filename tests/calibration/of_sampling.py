"""The intervals of ``diagnose`` above 2,000 samples, against the figures over all rows."""

from unittest.mock import patch

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import nearfar
from calibration import populations
from calibration.claims import Claim, Experiment
from calibration.populations import family
from nearfar._diagnose import survey

NAMES = (
    "relative_contrast relative_variance unstable_share neighbor_score neighbor_agreement hubness"
)
CLAIMS = {name: Claim(f"`diagnose`: interval of `{name}`", True) for name in NAMES.split()}
#: Only far larger data has a sampled RV and hubness. With these limits, small data has too.
#: The comparison of metrics has no intervals, and is cut short.
LIMITS = {"EXACT_RV_COST": 0, "MOST_ROWS_FOR_HUBS": 600, "COMPARISON_COST": 0}
SAMPLES, FEATURES = (2100, 2700), (6, 19)
#: Sparse margins would give copies of rows, which the diagnosis counts once.
CLOUDS = (populations.gaussian, populations.skewed)


def nearest(D, k):
    return np.argpartition(D, k - 1, axis=1)[:, :k]


def hubness(D, rng):
    """Return its mean among as many rows as the diagnosis says that it counted in."""
    parts = (rng.permutation(len(D))[: LIMITS["MOST_ROWS_FOR_HUBS"]] for _ in range(10))
    lists = [nearest(D[np.ix_(rows, rows)], 10) for rows in parts]
    return np.mean([stats.skew(np.bincount(own.ravel(), minlength=len(own))) for own in lists])


def agreement(X, groups, rng):
    """Average over many halvings. Less each candidate's mean, d² is -2 times the inner product."""
    X, ranks = X - X.mean(axis=0), []
    for _ in range(60):
        queries = rng.integers(len(X), size=30)
        own = groups[queries, None] == groups
        finder, judge = (
            np.where(own, np.inf, -X[queries][:, half] @ X[:, half].T)
            for half in np.array_split(rng.permutation(X.shape[1]), 2)[:: rng.choice([-1, 1])]
        )
        for key in np.take_along_axis(judge, nearest(finder, 5), 1).T[:, :, None]:
            ranks.append(((judge < key).mean() + (judge <= key).mean()) / 2)
    return 1 - 2 * np.mean(ranks)


def judge(draw):
    X, rng = draw.X, np.random.default_rng(len(draw.X))
    groups = np.arange(len(X)) if draw.groups is None else draw.groups
    y = stats.rankdata(X[:, 0]) / len(X) + rng.normal(0, 0.2, len(X))[groups]
    y = (y > np.quantile(y, rng.choice([0.5, 0.9]))).astype(int)
    D, others = cdist(X, X), groups[:, None] != groups
    D[~others] = 0
    n_others, farthest, squares = others.sum(axis=1), D.max(axis=1), D * D
    mean, second, fourth = D.sum(axis=1) / n_others, squares.sum(), np.vdot(squares, squares)
    D[~others] = np.inf
    ratios = farthest / D.min(axis=1)
    epsilon = np.quantile(ratios, 10 ** rng.uniform(-3, -0.3)) * (1 + 1e-6) - 1
    truth = {
        "relative_contrast": mean.mean() / D.min(axis=1).mean(),
        "relative_variance": fourth * n_others.sum() / second**2 - 1,
        "unstable_share": np.mean(ratios < 1 + epsilon),
        "neighbor_score": np.mean((y[nearest(D, 5)].sum(axis=1) > 2) == y),
        "neighbor_agreement": agreement(X, groups, rng),
        "hubness": hubness(D, rng),
    }
    with patch.multiple(survey, **LIMITS):
        found = nearfar.diagnose(X, y, groups=groups, epsilon=epsilon).intervals
    return {CLAIMS[name]: not low <= truth[name] <= high for name, (low, high) in found.items()}


EXPERIMENTS = [
    Experiment(
        "sampling",
        judge,
        {
            "plain": family(CLOUDS, populations.plain, SAMPLES, FEATURES, 0),
            "depth": family(CLOUDS, populations.depth, SAMPLES, FEATURES, 0),
            "outliers": family(CLOUDS, populations.outliers, SAMPLES, FEATURES, 0),
            "replicates": family(CLOUDS, populations.replicates, (880, 1100), FEATURES, 0),
        },
        quick=0,
    )
]
