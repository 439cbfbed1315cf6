"""Table 2 of Kabán (2011), beside nearfar's own classifiers on the same splits.

Run: python experiments/table2.py [--splits N] [--shuffles N] [SET ...]
The sets are read from the folder that NEARFAR_DATA names, or else downloaded (all but srbct).
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import nearfar
from nearfar import BayesianLogisticRegression, FisherLDA, ScreenedLDA, Screening

FOUR = ("colon", "breast", "leukaemia", "prostate")
FLAGSHIP, SVM = "ScreenedLDA()", "linear SVM"


def fisher_then_lda(size, **options):
    return make_pipeline(Screening(size, method="fisher"), FisherLDA(**options))


#: Each method, with the paper's figures where it has them: medians, but means for the SVM.
METHODS = {
    "diagonal LDA, all genes": (FisherLDA(shrinkage=1), (16.66, 23.07, 1.87, 15.18)),
    "N-1 genes, LDA": (fisher_then_lda("n-1"), (11.11, 15.38, 4.76, 10.00)),
    "N/log N genes, LDA": (fisher_then_lda("n/log n"), (11.11, 15.38, 1.22, 10.00)),
    "BLogReg": (BayesianLogisticRegression(), (16.66, 23.07, 4.76, 10.00)),
    SVM: (make_pipeline(StandardScaler(), SVC(kernel="linear")), (15.5, None, 1.83, 7.88)),
    "N-1 genes, diagonal LDA": (fisher_then_lda("n-1", shrinkage=1), ()),
    "N-1 genes, unshrunk LDA": (fisher_then_lda("n-1", shrinkage=0), ()),
    "FisherLDA()": (FisherLDA(), ()),
    FLAGSHIP: (ScreenedLDA(), ()),
}
SCREENS = ("pooled", "rv", "moderated", "dcor", "cat", "iterated", "subset")


def load(name):
    folder = os.environ.get("NEARFAR_DATA")
    if folder:
        data = nearfar.read(Path(folder) / f"{name}.csv.gz", label="label")
    else:
        data = nearfar.datasets.fetch(name)
    if name != "colon":
        return data.X, data.y
    # Each sample is prepared on its own, so nothing here is learnt from the test samples.
    return nearfar.preprocessing.StandardizeSamples().fit_transform(np.log(data.X)), data.y


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def cell(result, printed):
    ours = f"{100 * result.mean:.1f} / {100 * result.median:.1f}"
    return ours if printed is None else f"{ours} ({printed:.1f})"


def error_table(sets, n_splits):
    heading("Test error in %: mean / median (the paper's figure)", "method", *sets, "mean of four")
    results = {}
    for method, (model, figures) in METHODS.items():
        own = {name: nearfar.evaluate(model, *sets[name], n_splits=n_splits) for name in sets}
        printed, results[method] = dict(zip(FOUR, figures, strict=False)), own
        whole = set(FOUR) <= set(sets)
        mean = f"{100 * np.mean([own[name].mean for name in FOUR]):.2f}" if whole else ""
        row(method, *(cell(own[name], printed.get(name)) for name in sets), mean)
    heading(f"{FLAGSHIP} less the {SVM}, in points", "set", "difference", "95% interval")
    for name in sets:
        paired = results[FLAGSHIP][name].compare(results[SVM][name])
        ends = " to ".join(f"{100 * end:+.1f}" for end in paired.interval)
        row(name, f"{100 * paired.difference:+.1f}", ends)


def shuffled_table(sets, n_shuffles):
    """Score each shuffle of each two-class set on one split."""
    heading("Balanced error in % on shuffled labels", "method", "mean", "standard error")
    models = {method: model for method, (model, _) in METHODS.items()} | {
        f"{screen} screen, LDA": make_pipeline(Screening(method=screen), FisherLDA())
        for screen in SCREENS
    }
    for method, model in models.items():
        rng = np.random.default_rng(0)
        errors = [
            100 * nearfar.evaluate(model, X, rng.permutation(y), n_splits=1).balanced_error
            for X, y in (sets[name] for name in sets if name in FOUR)
            for _ in range(n_shuffles)
        ]
        row(method, f"{np.mean(errors):.1f}", f"{np.std(errors) / np.sqrt(len(errors)):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*FOUR, "srbct"] if os.environ.get("NEARFAR_DATA") else FOUR
    parser.add_argument("sets", nargs="*", default=usual)
    parser.add_argument("--splits", type=int, default=500, help="0 skips the table of errors")
    parser.add_argument("--shuffles", type=int, default=50, help="of each set; 0 skips them")
    arguments = parser.parse_args()
    loaded = {name: load(name) for name in arguments.sets}
    if arguments.splits:
        error_table(loaded, arguments.splits)
    if arguments.shuffles:
        shuffled_table(loaded, arguments.shuffles)
