"""``intrinsic_dimension``, where 1 to 20 hidden variables lie on real principal axes."""

import numpy as np

import nearfar
from calibration import populations, studies
from calibration.claims import Claim, Experiment

INTERVAL = Claim("`intrinsic_dimension`: `interval`", interval=True)
LOWER_BOUND = Claim("`intrinsic_dimension`: the estimate is a lower bound")


def on_real_axes(rng, scores):
    """Give the scores the spreads and directions of a real set's leading components."""
    X = studies.real_matrix(rng, (60, 100), 150)
    _, spreads, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    d = scores.shape[1]
    return X.mean(axis=0) + scores * spreads[:d] / np.sqrt(len(X)) @ axes[:d]


def hidden(rng, samples, dimensions):
    """Return Gaussian, uniform or lognormal variables."""
    shape = studies.between(rng, *samples), studies.between(rng, *dimensions)
    Z = rng.choice([rng.normal, rng.uniform, rng.lognormal])(0, 1, shape)
    return (Z - Z.mean(axis=0)) / Z.std(axis=0)


def flat(rng, samples=(50, 500), dimensions=(1, 20)):
    Z = hidden(rng, samples, dimensions)
    return on_real_axes(rng, Z), Z.shape[1]


def curved(rng, samples=(50, 500), dimensions=(1, 20)):
    """Every feature saturates, as a detector does."""
    X, d = flat(rng, samples, dimensions)
    spread = X.std(axis=0) * rng.uniform(1, 3)
    return spread * np.tanh((X - X.mean(axis=0)) / spread + rng.normal(0, 0.5, len(spread))), d


def depth(rng):
    """A factor for each sample is one dimension more."""
    X, d = rng.choice([flat, curved])(rng)
    return (X - X.min()) * rng.lognormal(0, rng.uniform(0.1, 0.5), (len(X), 1)), d + 1


def outliers(rng):
    X, d = rng.choice([flat, curved])(rng)
    return populations.outliers(rng, X)[0], d


def judge(study):
    X, d = study
    found, truth = nearfar.intrinsic_dimension(X), min(d, len(X) - 1)  # N samples span no more.
    return {
        INTERVAL: not found.interval[0] <= truth <= found.interval[1],
        LOWER_BOUND: found.lower_bound and round(found.dimension) > truth,
    }


def find(rng):
    Z = rng.normal(size=(studies.between(rng, 10, 40), 50))
    return {LOWER_BOUND: nearfar.intrinsic_dimension(on_real_axes(rng, Z)).lower_bound}


EXPERIMENTS = [
    Experiment(
        "dimension",
        judge,
        {one.__name__: one for one in (flat, curved, depth, outliers)}
        | {"few samples": lambda rng: rng.choice([flat, curved])(rng, (6, 49))},
        find,
        "10 to 40 Gaussian samples in 50 dimensions",
        quick=3,
    )
]
