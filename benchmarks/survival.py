"""The goal ``survival`` beside scikit-survival's nested ridge and elastic net.

Name jobs as arguments to run only those, and choose the real sets with --sets. All but GSE7390
need SurvSet from PyPI. None of the default sets played a part in setting a constant.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
from harness import peak_memory, report, report_ratio, run_jobs, timed
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_breast_cancer
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.preprocessing import OneHotEncoder
from sksurv.util import Surv

import nearfar

SETS = ("GSE7390", "DBCD", "DLBCL", "chop", "gse1992", "gse4335", "vdv")
#: The peer's ridge penalties, for each feature.
PENALTIES = np.logspace(-1.5, 1.5, 7)
SEEDS = range(1000, 1100)


def real_set(name):
    """Return the numeric columns, with medians for gaps, and the outcome."""
    if name == "GSE7390":
        table, y = load_breast_cancer()
        X, y = OneHotEncoder().fit_transform(table), Surv.from_arrays(y["e.tdm"], y["t.tdm"])
    else:
        from SurvSet.data import SurvLoader

        table = SurvLoader().load_dataset(name)["df"]
        X = table.filter(regex="^num_").dropna(axis=1, how="all").astype(float)
        X, y = X.fillna(X.median()), Surv.from_arrays(table.event == 1, table.time)
    return X.to_numpy(float), y


def concordance(y, risk):
    return concordance_index_censored(y["event"], y["time"], risk)[0]


def best_setting(path, X, y):
    """Choose by the mean C in five inner folds. ``path(X, y, new)`` gives (settings, new) risks."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y["event"])
    scores = [[concordance(y[b], risk) for risk in path(X[a], y[a], X[b])] for a, b in folds]
    return int(np.mean(scores, axis=0).argmax())


def nested_ridge(X, y, new):
    """On the principal axes the fit is the same, and affordable."""

    def path(X, y, new, penalties=PENALTIES * X.shape[1]):
        axes = np.linalg.svd(X, full_matrices=False)[2].T
        models = (CoxPHSurvivalAnalysis(alpha, ties="efron", tol=1e-6) for alpha in penalties)
        return [model.fit(X @ axes, y).predict(new @ axes) for model in models]

    return path(X, y, new, [PENALTIES[best_setting(path, X, y)] * X.shape[1]])[0]


def nested_net(X, y, new):
    """The first penalty of a path keeps no feature, and is left out."""
    whole = CoxnetSurvivalAnalysis(l1_ratio=0.5, n_alphas=30, alpha_min_ratio=0.05).fit(X, y)
    alphas = whole.alphas_[1:]

    def path(X, y, new):
        model = CoxnetSurvivalAnalysis(l1_ratio=0.5, alphas=alphas).fit(X, y)
        return [model.predict(new, alpha) for alpha in alphas]

    return whole.predict(new, alphas[best_setting(path, X, y)])


def blend(X, y, new):
    return nearfar.CoxRegression(model="blend").fit(X, y).predict(new)


def held_out(method, X, y, folds):
    """Return Harrell's C of the pooled held-out risks."""
    risk = np.empty(len(y))
    for held in (folds == fold for fold in np.unique(folds)):
        scaler = StandardScaler().fit(X[~held])
        risk[held] = method(scaler.transform(X[~held]), y[~held], scaler.transform(X[held]))
    return concordance(y, risk)


def real(names):
    """``analyze`` scores several rounds of folds. The others, our blend too, get its first."""
    scores = []
    for name in names:
        X, y = real_set(name)
        found = nearfar.analyze(X, y, goal="survival")
        folds = found.details.predictions["fold"].to_numpy()
        others = [held_out(method, X, y, folds) for method in (blend, nested_ridge, nested_net)]
        scores.append([found.score, *others])
        measured = "analyze {:.3f}; blend {:.3f}; ridge {:.3f}; elastic net {:.3f}"
        print(f"| {name}, {len(X)} × {X.shape[1]:,} | {measured.format(*scores[-1])} | | |")
    *ours, ridge, net = np.mean(scores, axis=0)
    for name, score in zip(("analyze", "the blend"), ours, strict=True):
        job = f"mean C of {name}, {len(names)} sets"
        report(job, f"{score:.3f}", f"ridge's {ridge:.3f}", score >= ridge)
        report(job, f"{score:.3f}", f"0.02 above elastic net's {net:.3f}", score >= net + 0.02)


def shuffled(runs):
    X, y = real_set("GSE7390")
    results = [
        nearfar.analyze(X, np.random.default_rng(s).permutation(y), goal="survival", random_state=s)
        for s in SEEDS[:runs]
    ]
    mean = np.mean([found.score for found in results])
    claims = sum(found.details.beats_guessing for found in results)
    report("shuffled outcomes, mean C", f"{mean:.3f}", "0.47 to 0.53", 0.47 <= mean <= 0.53)
    report("shuffled outcomes, claims", f"{claims} of {runs}", "a tenth", claims <= runs / 10)


def simulated():
    """Return 300 × 5,000 values with twenty modules of genes, two of which carry the risk."""
    rng = np.random.default_rng(SEEDS[0])
    modules = rng.normal(size=(300, 20))
    X = rng.normal(size=(300, 5000))
    X[:, :2000] += 0.7 * np.repeat(modules, 100, axis=1)
    time, end = rng.exponential(np.exp(-0.6 * modules[:, :2].sum(axis=1))), rng.uniform(0, 3, 300)
    return X, Surv.from_arrays(time < end, np.minimum(time, end))


def whole_goal():
    return partial(nearfar.analyze, *simulated(), goal="survival")


def speed():
    X, y = simulated()
    nearfar.analyze(X[:60, :50], y[:60], goal="survival")  # Loads the kernels.
    ours, found = timed(whole_goal(), repeats=1)
    folds = found.details.predictions["fold"].to_numpy()
    theirs, score = timed(partial(held_out, nested_net, X, y, folds), repeats=1)
    job = f"300 × 5,000, C {found.score:.3f} against {score:.3f}"
    report_ratio(job, ours, "the nested elastic net", theirs, 1)
    peak = peak_memory(whole_goal)[0]
    report("300 × 5,000, peak memory", f"{peak:.0f} MB", "under 1,000 MB", peak < 1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", default=",".join(SETS), help="names, with commas between them")
    parser.add_argument("--runs", type=int, choices=range(1, 101), default=100, metavar="1..100")
    asked, sys.argv[1:] = parser.parse_known_args()
    warnings.simplefilter("ignore", UserWarning)
    jobs = {"real": partial(real, asked.sets.split(",")), "shuffled": partial(shuffled, asked.runs)}
    run_jobs(jobs | {"speed": speed})
