"""The q-values of ``screen``."""

from functools import partial

import numpy as np

import nearfar
from calibration import studies
from calibration.claims import Claim, Experiment

N_TRUE = 50


def q_values(study, method):
    options = {"keep": "all", "method": method, "n_splits": 1, **study.design}
    table = nearfar.screen(study.X, study.y, **options).table.set_index("feature")
    return table.q_value[[f"x{j}" for j in range(len(table))]].to_numpy()


def judge(method, study):
    return {claim(method): q_values(study, method).min() <= 0.05}


def find(method, rng):
    """Return the share found of the features that were moved by 1.5 SD in one class."""
    X = studies.real_matrix(rng, (30, 60), 300 if method == "dcor" else 2000)
    y = rng.permutation(len(X)) % 2
    X[:, :N_TRUE] += 1.5 * X[:, :N_TRUE].std(axis=0) * y[:, None]
    return {claim(method): np.mean(q_values(studies.Study(X, y), method)[:N_TRUE] <= 0.05)}


def claim(method):
    return Claim(f"`screen`, `{method}`: some feature has q ≤ 0.05")


def experiment(method, families, quick):
    signal = f"{N_TRUE} features of a real matrix of 30 to 60 samples, moved by 1.5 SD in one class"
    name = "screen" if method == "sis" else f"screen-{method}"
    return Experiment(name, partial(judge, method), families, partial(find, method), signal, quick)


EXPERIMENTS = [
    experiment("sis", studies.families(), quick=5),
    experiment("moderated", studies.families(most=40), quick=2),
    experiment(
        "dcor",
        studies.families((studies.skewed, studies.outliers, studies.paired), most=60, features=100),
        quick=1,
    ),
]
