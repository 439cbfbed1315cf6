"""What is said of single rows: that they are replicates, outlying, or off the training data."""

import numpy as np

import nearfar
from calibration import populations
from calibration.claims import Claim, Experiment
from calibration.populations import CLOUDS, Draw, family

REPLICATES = Claim("the finding `replicates`")
OUTLYING = Claim("the finding `outlying_rows`")
OFF_DATA = Claim("`off_data`, share of new samples")
FEATURES, GAUSSIAN = (3, 500), [populations.gaussian]


def kinds(X):
    """Half of the studies have two random classes, which let larger sets pass for replicates."""
    y = np.arange(len(X)) % 2 if X.shape[1] % 2 else None
    return {finding.kind for finding in nearfar.diagnose(X, y).findings}


def find_replicates(rng):
    X = populations.replicates(rng, populations.gaussian(rng, rng.integers(20, 61), (50, 500)))[0]
    return {REPLICATES: any(found.kind == "replicates" for found in nearfar.diagnose(X).findings)}


def find_outlier(rng):
    X = populations.gaussian(rng, rng.integers(20, 101), FEATURES)
    X[0] += (X[0] - X.mean(axis=0)) * rng.uniform(2, 19)
    return {OUTLYING: "outlying_rows" in kinds(X)}


def flagged(draw):
    method = ("pca", "rp", "mds", "isomap")[draw.X.shape[1] % 4]
    model = nearfar.reduce(draw.X, method=method, dims=2).model
    return {OFF_DATA: nearfar.apply(model, draw.fresh[:200]).table["off_data"].mean()}


def find_noisy(rng):
    X = populations.gaussian(rng, 100, FEATURES)
    shift = rng.normal(0, 3, (50, X.shape[1])) * X.std(axis=0)
    return flagged(Draw(X[:50], X[50:] + shift))


def families(sources, *traits, fresh=0):
    few = family(sources, populations.plain, (6, 19), FEATURES, fresh)
    named = {trait.__name__: family(sources, trait, (20, 200), FEATURES, fresh) for trait in traits}
    return named | {"few samples": few}


EXPERIMENTS = [
    Experiment(
        "replicates",
        lambda draw: {REPLICATES: "replicates" in kinds(draw.X)},
        families(CLOUDS, populations.plain, populations.depth, populations.outliers),
        find_replicates,
        "20 to 60 subjects measured 1 to 4 times, with noise of 0.1 to 0.5 SD",
        quick=2,
    ),
    Experiment(
        "outlying",
        lambda draw: {OUTLYING: "outlying_rows" in kinds(draw.X)},
        families(GAUSSIAN, populations.plain, populations.depth, populations.replicates),
        find_outlier,
        "one of 20 to 100 Gaussian samples, moved 3 to 20 times as far out",
        quick=1,
    ),
    Experiment(
        "off_data",
        flagged,
        families(
            (*CLOUDS, populations.real),
            populations.depth,
            populations.outliers,
            populations.replicates,
            fresh=2,
        ),
        find_noisy,
        "new samples with noise of 3 SD in every feature",
        quick=2,
    ),
]
