"""The q-values of ``screen`` for censored times, and beside covariates."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import nearfar
from calibration import studies
from calibration.claims import Claim, Experiment

N_TRUE = 50
CENSORED = Claim("`screen`, censored times: some feature has q ≤ 0.05")
ADJUSTED = Claim("`screen`, with covariates: some feature has q ≤ 0.05")


def followed(rng, risk, end=None):
    """Return times and events. By default a fifth to three quarters are censored."""
    time = rng.exponential(np.exp(-risk))
    end = rng.uniform(0, rng.uniform(0.6, 5), len(time)) if end is None else end
    return pd.DataFrame({"time": np.minimum(time, end), "event": time < end})


def dataset(X, y, **known):
    """``known`` may hold ``groups`` and a ``batch``. The rest are covariates."""
    known = {name: values for name, values in known.items() if values is not None}
    roles = {role: role for role in ("groups", "batch") if role in known}
    roles["covariates"] = tuple(name for name in known if name not in roles)
    if isinstance(y, pd.DataFrame):
        table, outcome = y.assign(**known), {"time": "time", "event": "event"}
    else:
        table = pd.DataFrame({"y": y, **known})
        outcome = {"targets": ("y",)} if y.dtype.kind == "f" else {"label": "y"}
    return nearfar.Dataset(X, table, roles=nearfar.Roles(**roles, **outcome))


def q_values(data):
    table = nearfar.screen(data, keep="all", n_splits=1).table.set_index("feature")
    return table.q_value[data.feature_names].to_numpy()


def judge(claim, data):
    return {claim: q_values(data).min() <= 0.05}


def unrelated(rng, samples=(20, 300), trait=studies.plain):
    """The trait's numeric target is turned into a time, so that its design holds for that too."""
    study = trait(rng, studies.real_matrix(rng, samples), True)
    levels, at = np.unique(study.y, return_inverse=True)
    y = followed(rng, np.zeros(len(levels)), np.inf).sort_values("time")
    y = pd.DataFrame({"time": y.time.to_numpy(), "end": rng.uniform(0, 3, len(levels))}).iloc[at]
    y = pd.DataFrame({"time": y.min(axis=1), "event": y.time < y.end}).reset_index(drop=True)
    return dataset(study.X, y, **study.design)


def tied(rng):
    X = studies.real_matrix(rng)
    y = followed(rng, np.zeros(len(X)))
    return dataset(X, y.assign(time=np.ceil(3 * y.time)))


def few_events(rng):
    X = studies.real_matrix(rng, (50, 300))
    y = followed(rng, np.zeros(len(X)), np.inf)
    end = np.sort(y.time)[rng.integers(4, 12)] * rng.uniform(1, 2, len(X))
    return dataset(X, pd.DataFrame({"time": np.minimum(y.time, end), "event": y.time < end}))


def uneven_follow_up(rng):
    """The later half of the samples is followed a third as long, and has shifted features."""
    X = studies.real_matrix(rng, (40, 300))
    late = np.arange(len(X)) % 2
    y = followed(rng, np.zeros(len(X)), rng.uniform(0, 3, len(X)) / (1 + 2 * late))
    return dataset(X + late[:, None] * rng.normal(size=X.shape[1]) * X.std(axis=0), y)


def confounded(kind, rng, samples=(30, 300), n_true=0):
    """Age and grade move the outcome, and every feature by about half its spread."""
    X = studies.real_matrix(rng, samples)
    age, grade = rng.normal(size=len(X)), rng.permutation(len(X)) % 3
    hidden = rng.normal(size=len(X)) * bool(n_true)
    shifts = np.c_[age, grade == 1, grade == 2] @ rng.normal(0, 0.5, (3, X.shape[1]))
    shifts[:, :n_true] += hidden[:, None]
    risk = 0.7 * age + 0.5 * (grade - 1) + hidden
    y = {
        "classes": (risk + rng.logistic(size=len(X)) > 0) * 1,
        "target": risk + rng.normal(size=len(X)),
        "survival": followed(rng, risk),
    }[kind]
    known = {"age": 60 + 10 * age, "grade": np.array(["I", "II", "III"])[grade]}
    return dataset(X + shifts * X.std(axis=0), y, **known)


def own_covariate(rng):
    """The data is left as measured. The outcome follows its first component, which is known."""
    X = studies.real_matrix(rng, (30, 300))
    axis = np.linalg.svd(stats.zscore(X), full_matrices=False)[0][:, 0]
    known = stats.norm.ppf(stats.rankdata(axis) / (len(X) + 1))
    kinds = [followed(rng, known), known + rng.normal(size=len(X))]
    kinds.append((known + rng.logistic(size=len(X)) > 0) * 1)
    return dataset(X, kinds[rng.integers(3)], score=known)


def in_batches(rng):
    data = confounded(rng.choice(["classes", "target", "survival"]), rng)
    batch = (data.samples.age + rng.normal(0, 10, len(data.X)) > 60).to_numpy()
    shifts = batch[:, None] * rng.normal(0, 0.5, data.X.shape[1]) * data.X.std(axis=0)
    return replace(data, X=data.X + shifts).with_columns({"batch": batch}, batch="batch")


def find_censored(rng):
    X = studies.real_matrix(rng, (60, 120))
    risk = rng.normal(size=len(X))
    X[:, :N_TRUE] += X[:, :N_TRUE].std(axis=0) * risk[:, None]
    return {CENSORED: np.mean(q_values(dataset(X, followed(rng, risk)))[:N_TRUE] <= 0.05)}


def find_adjusted(rng):
    return {
        ADJUSTED: np.mean(q_values(confounded("target", rng, (60, 120), N_TRUE))[:N_TRUE] <= 0.05)
    }


TRAITS = (studies.plain, studies.outliers, studies.replicates, studies.batches)
SIGNAL = f"{N_TRUE} features of a real matrix of 60 to 120 samples, moved by 1 SD with the outcome"
EXPERIMENTS = [
    Experiment(
        "screen-survival",
        partial(judge, CENSORED),
        {trait.__name__: partial(unrelated, trait=trait) for trait in TRAITS}
        | {"few samples": partial(unrelated, samples=(10, 19)), "tied times": tied}
        | {"few events": few_events, "uneven follow-up": uneven_follow_up},
        find_censored,
        SIGNAL,
        quick=2,
    ),
    Experiment(
        "screen-covariates",
        partial(judge, ADJUSTED),
        {kind: partial(confounded, kind) for kind in ("classes", "target", "survival")}
        | {"own covariate": own_covariate, "batches": in_batches},
        find_adjusted,
        SIGNAL,
        quick=2,
    ),
]
