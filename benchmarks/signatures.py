"""Whether a signature survives review: batches, covariates, and the usual classifiers beside it.

The last two jobs need Debian's r-bioc-bladderbatch and r-bioc-all, and SurvSet from PyPI. R_LIBS
names the folder of R's packages, if that is not Debian's.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from harness import public_file, report, run_jobs
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

import nearfar
from nearfar._data.replicates import find_design

SEEDS = range(100, 120)
R_LIBS = Path(os.environ.get("R_LIBS", "/usr/lib/R/site-library"))


def analyze(*given, **options):
    """The list of features is not scored here, and takes a fifth of the time."""
    with mock.patch("nearfar._goals.supervised.leading_features", return_value=()):
        return nearfar.analyze(*given, **options)


def tumours(name):
    """Colon is logged, and each of its samples standardised."""
    data = nearfar.read(public_file(f"{name}.csv.gz"), label="label")
    X = scale(np.log2(data.X), axis=1) if name == "colon" else data.X
    return X, (data.y == data.y[0]).astype(int)


def shifted(X, y, rng):
    """Return data with two batches that overlap the label by 80%, and the batches."""
    batch = y.copy()
    for code in (0, 1):
        own = rng.permutation(np.flatnonzero(y == code))
        batch[own[: round(len(own) / 5)]] ^= 1
    return X + batch[:, None] * rng.normal(0, 0.5, X.shape[1]) * X.std(axis=0), batch


def with_column(X, y, column):
    sheet = pd.DataFrame({"y": y, "q7": np.array(["p", "q"])[column]})
    return nearfar.Dataset(X, sheet, roles=nearfar.Roles(label="y"))


def batches_found(data):
    return find_design(data, data.outcome()).batches


def shuffled(name):
    """An undeclared column that gives the declared design gives its result, so that is reused."""
    (X, labels), rows = tumours(name), {"declared": [], "undeclared": []}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        y = rng.permutation(labels)
        values, batch = shifted(X, y, rng)
        data = with_column(values, y, batch)
        for way, options in (("declared", {"batch": "q7"}), ("undeclared", {})):
            if options or not np.array_equal(batches_found(data), pd.factorize(batch)[0]):
                found = analyze(data, random_state=seed, **options).details
                n_found = nearfar.screen(data, n_splits=1, **options).n_found
                pooled = found.batch.pooled_auc if found.batch else found.auc
            rows[way].append((found.auc, found.beats_guessing, n_found > 0, pooled))
        print(name, seed, rows["undeclared"][-1], file=sys.stderr, flush=True)
    for way, own in rows.items():
        (area, *_, pooled), (_, claims, screens, _) = np.mean(own, axis=0), np.sum(own, axis=0)
        measured = (
            f"AUC {area:.3f} (pooled {pooled:.2f}); {claims:.0f} claims; {screens:.0f} screens"
        )
        met = 0.44 <= area <= 0.56 and max(claims, screens) <= 3
        report(f"{name}, shuffled, {way}", measured, "0.44 to 0.56; 3; 3", met)


def true_labels(name):
    """Only the folds vary for the unshifted data, so it takes every fourth seed."""
    (X, y), areas = tumours(name), []
    for seed in SEEDS:
        values, batch = shifted(X, y, np.random.default_rng(seed))
        areas.append(analyze(with_column(values, y, batch), random_state=seed).details.auc)
        print(name, seed, areas[-1], file=sys.stderr, flush=True)
    ours, plain = (
        np.mean(areas),
        np.mean([analyze(X, y, random_state=s).details.auc for s in SEEDS[::4]]),
    )
    measured = f"AUC {ours:.3f}, against {plain:.3f} unshifted"
    report(f"{name}, true labels", measured, "within 0.06", abs(ours - plain) <= 0.06)


def unrelated():
    for name in ("colon", "prostate"):
        (X, y), taken = tumours(name), np.zeros(2, dtype=int)
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            moved, column = shifted(X, rng.permutation(y), rng)
            taken += [batches_found(with_column(own, y, column)) is not None for own in (X, moved)]
        measured = f"{taken[0]}; {taken[1]} where the data follow it"
        report(f"{name}, an unrelated column is taken", measured, "2", taken.max() <= 2)


def restated():
    """A hundred of colon's genes follow age, and so does the outcome."""
    X, claims = scale(tumours("colon")[0][:, :500]), []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        age = rng.normal(size=len(X))
        values = X + np.outer(age, rng.normal(size=X.shape[1]) * (np.arange(X.shape[1]) < 100))
        y = 1.5 * age + rng.normal(size=len(X))
        known = pd.DataFrame({"age": 60 + 10 * age})
        found = analyze(
            values, y if seed % 2 else y > 0, covariates=known, random_state=seed
        ).details
        claims.append(found.gain_interval[0] > 0)
    report("features that restate a covariate: a gain", f"{sum(claims)}", "2", sum(claims) <= 2)


def bladder():
    data = nearfar.read(R_LIBS / "bladderbatch/data/bladderdata.rda", label="cancer")
    pairs = analyze(data).details.batch.contrasts
    can = {(pair.first, pair.second): bool(pair.batches) for pair in pairs}
    measured = "; ".join(f"{a} with {b}: {'yes' if ok else 'no'}" for (a, b), ok in can.items())
    report(
        "bladderbatch", measured, "not Biopsy with Normal", [*can.values()] == [True, False, True]
    )


def fresh_sets():
    """None of these played a part in setting a constant."""
    from SurvSet.data import SurvLoader

    path = R_LIBS / "ALL/data/ALL.rda"
    data = nearfar.read(path, label="mol.biol", where="mol.biol in BCR/ABL,NEG")
    yield "ALL, BCR/ABL", data.X, data.y == "NEG"
    outcomes = {"gse1992": "fac_er_positive", "gse4335": "fac_er_status", "vdv": "event"}
    for name, label in (outcomes | {"DBCD": "event"}).items():
        table = SurvLoader().load_dataset(name)["df"]
        table = table[table[label].isin(table[label].value_counts().index[:2])]
        genes = table.filter(regex="^num_(?!age)").dropna(axis=1)
        yield (
            f"{name}, {label.removeprefix('fac_')}",
            genes.to_numpy(),
            table[label] == table[label].iloc[0],
        )


def peer_scores(X, y, train, held):
    """All four see only products of standardised rows, which their principal axes keep."""
    m, axes = X.shape[1], make_pipeline(StandardScaler(), PCA()).fit(X[train])
    known, new = axes.transform(X[train]), axes.transform(X[held])
    costs, folds = np.logspace(-1, 4, 6) / m, StratifiedKFold(5, shuffle=True, random_state=0)
    grids = {
        "logistic": (LogisticRegression(max_iter=2000), {"C": costs}),
        "linear SVM": (SVC(kernel="linear"), {"C": costs}),
        "RBF SVM": (SVC(), {"C": [0.3, 1, 10, 100], "gamma": np.array([0.1, 0.3, 1, 3]) / m}),
        "PLS-DA": (PLSRegression(scale=False), {"n_components": range(1, 9)}),
    }

    def scores(model, values):
        return np.ravel(getattr(model, "decision_function", model.predict)(values))

    for name, (model, grid) in grids.items():
        area = lambda model, values, truth: roc_auc_score(truth, scores(model, values))  # noqa: E731
        best = GridSearchCV(model, grid, scoring=area, cv=folds).fit(known, y[train])
        yield name, scores(best.best_estimator_, new)


def peers():
    """Each AUC is the mean over the folds, since the peers' scores differ in scale between them."""
    areas = {}
    for name, X, y in fresh_sets():
        y, found = np.asarray(y, dtype=int), {}
        table = analyze(X, y).details.predictions
        for _, own in table.groupby("fold"):
            held, train = own.index.to_numpy(), table.index.difference(own.index).to_numpy()
            for method, score in [("nearfar", own.probability_1), *peer_scores(X, y, train, held)]:
                found.setdefault(method, []).append(roc_auc_score(y[held], score))
        areas[name] = {method: np.mean(own) for method, own in found.items()}
        print(name, X.shape, pd.Series(areas[name]).round(3).to_dict(), file=sys.stderr, flush=True)
    means = pd.DataFrame(areas).mean(axis=1)
    measured = ", ".join(f"{method} {area:.3f}" for method, area in means.items())
    report(
        f"mean AUC on {len(areas)} sets", measured, "no peer higher", means.idxmax() == "nearfar"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    jobs = {
        f"{job.__name__}-{name}": partial(job, name)
        for job in (shuffled, true_labels)
        for name in ("colon", "prostate")
    }
    run_jobs(jobs | {job.__name__: job for job in (unrelated, restated, bladder, peers)})
