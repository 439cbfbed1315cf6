"""Speed and memory of screening, the discriminants and evaluate.

Run: python benchmarks/supervised.py
The prostate data is read from the folder NEARFAR_DATA names, or else downloaded.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from harness import fashion_mnist, peak_memory, public_file, report, report_ratio, run_jobs, timed
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import nearfar


def wide(n_samples, n_features):
    X = np.random.default_rng(0).standard_normal((n_samples, n_features), dtype=np.float32)
    y = np.arange(n_samples) % 2
    X[:, :20] += y[:, None]
    return X, y


def fitting(name, shape):
    """Return a fit to wide data, after a small fit has loaded the compiled loops."""
    X, y = wide(*shape)
    getattr(nearfar, name)().fit(X[:, :20_000].copy(), y)
    return lambda: getattr(nearfar, name)().fit(X, y)


def screening():
    X, y = wide(200, 1_000_000)
    ours, fitted = timed(lambda: nearfar.Screening(100).fit(X, y), repeats=5)
    theirs, (f, _) = timed(lambda: f_classif(X, y), repeats=2)
    shares = fitted.scores_[:20] ** 2
    np.testing.assert_allclose((len(y) - 2) * shares / (1 - shares), f[:20], rtol=1e-3)
    job = "screening 200 × 1,000,000 float32"
    report_ratio(job, ours, "f_classif", theirs, 5)
    reading, _ = timed(X.max, repeats=5)
    rates = f"{X.nbytes / ours / 1e9:.0f} of {X.nbytes / reading / 1e9:.0f} GB/s"
    measured = f"{ours / reading:.1f}× the time of X.max() ({rates})"
    report(job, measured, "at most 2×", ours <= 2 * reading)


def memory(name, shape, most):
    _, added = peak_memory(partial(fitting, name, shape))
    size = 4 * shape[0] * shape[1] / 1e6
    measured = f"adds {added:.0f} MB to {size:.0f} MB of data"
    job = f"{name}() on {shape[0]} × {shape[1]:,} float32"
    report(job, measured, f"under {most:g}× the data in all", size + added < most * size)


def evaluation():
    folder = os.environ.get("NEARFAR_DATA")
    if folder:
        data = nearfar.read(Path(folder) / "prostate.csv.gz", label="label")
    else:
        data = nearfar.datasets.fetch("prostate")
    X, y, model = data.X, data.y, nearfar.ScreenedLDA(n_features=16)
    ours, result = timed(lambda: nearfar.evaluate(model, X, y), repeats=7)
    peer = make_pipeline(SelectKBest(k=16), LinearDiscriminantAnalysis())

    def errors(estimator):
        fits = ((estimator.fit(X[~test], y[~test]), test) for test in result.test_sets)
        return np.array([np.mean(fit.predict(X[test]) != y[test]) for fit, test in fits])

    theirs, _ = timed(lambda: errors(peer), repeats=2)
    job = "evaluate(ScreenedLDA(16)), prostate, 500 splits"
    report_ratio(job, ours, "SelectKBest + LDA", theirs, 30)
    equal = int(np.sum(errors(model) == result.errors))
    report(job, f"{equal} errors equal those of single fits", "500", equal == 500)


def tall():
    X, y = fashion_mnist()
    split = 50_000
    peer = LinearDiscriminantAnalysis()
    theirs, _ = timed(lambda: peer.fit(X[:split], y[:split]), repeats=1)
    for model in (nearfar.FisherLDA(), nearfar.ScreenedLDA()):
        ours, _ = timed(partial(model.fit, X[:split], y[:split]), repeats=2)
        scores = (f"{fit.score(X[split:], y[split:]):.1%}" for fit in (model, peer))
        job = f"{model} on 50,000 Fashion-MNIST images; accuracy {' against '.join(scores)}"
        report_ratio(job, ours, "scikit-learn's LDA", theirs, 1)


def simulated(n, m, relevant, shift, shares=(0.5, 0.5), factors=0):
    """Classes that differ in some features, beside noise that a few factors may correlate."""
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(len(shares)), np.round(n * np.array(shares)).astype(int))
    X = (
        rng.normal(size=(len(y), m))
        + rng.normal(size=(len(y), factors)) @ rng.normal(size=(factors, m)) / 2
    )
    X[:, :relevant] += shift / 2**0.5 * rng.normal(size=(len(shares), relevant))[y]
    return X, y


def elsewhere():
    """The flagship beside the SVM, on data that Table 2 does not hold."""
    cells = nearfar.read(public_file("pbmc68k_reduced.h5ad"), label="bulk_labels")
    images, kinds = fashion_mnist(200)
    sets = {
        "10 of 5,000 features matter": simulated(90, 5000, 10, 1.2),
        "all 5,000 matter a little": simulated(90, 5000, 5000, 0.14),
        "50 of 5,000, beside 10 factors": simulated(90, 5000, 50, 0.8, factors=10),
        "1,000 of 5,000; classes 85 : 15": simulated(120, 5000, 1000, 0.35, (0.85, 0.15)),
        "200 of 5,000; five classes": simulated(120, 5000, 200, 0.6, [0.2] * 5),
        "pbmc68k, 700 × 765, ten classes": (cells.X, cells.y),
        "200 Fashion-MNIST images": (images, kinds),
    }
    models = nearfar.ScreenedLDA(), make_pipeline(StandardScaler(), SVC(kernel="linear"))
    for name, (X, y) in sets.items():
        ours, theirs = (nearfar.evaluate(model, X, y, n_splits=20).mean for model in models)
        measured = f"errs {ours:.1%}; linear SVM {theirs:.1%}"
        report(name, measured, "at most 2 points worse", ours <= theirs + 0.02)


def memories():
    memory("Screening", (200, 1_000_000), most=1.25)
    memory("FisherLDA", (100, 200_000), most=3)
    memory("ScreenedLDA", (100, 200_000), most=3)


if __name__ == "__main__":
    run_jobs({job.__name__: job for job in (screening, memories, evaluation, tall, elsewhere)})
