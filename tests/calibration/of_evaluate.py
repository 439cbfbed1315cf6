"""The intervals and p-values of ``evaluate``."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import nearfar
from calibration import cohorts, studies
from calibration.claims import Claim, Experiment
from calibration.of_prediction import SIGNAL, class_misses, class_truths, misses

N_SPLITS, N_REFERENCE_FITS = 30, 20
BETTER = Claim("`evaluate`: p ≤ 0.05")


def methods(y):
    """Return two methods that are quick to fit."""
    if y.dtype.kind == "f":
        return [nearfar.ScreenedRegressor(size) for size in (2, "all")]
    return [nearfar.ScreenedLDA(size) for size in (2, 20)]


def error(model, X, y):
    wrong = model.predict(X) - y
    return np.sqrt(np.mean(wrong**2)) if y.dtype.kind == "f" else np.mean(wrong != 0)


def of_errors(cohort):
    """The truth is a method's error on fresh samples, over fresh training sets of that size."""
    study, fresh = cohort.study, cohort.draw(cohorts.N_FRESH)
    first, second = (
        nearfar.evaluate(one, study.X, study.y, n_splits=N_SPLITS, **study.design)
        for one in methods(study.y)
    )
    copies = np.ones(len(study.y), dtype=int) if study.groups is None else np.bincount(study.groups)
    copies, errors, figures = copies[: 2 * len(copies) // 3], [], []
    groups = np.repeat(np.arange(len(copies)), copies)
    while len(errors) < N_REFERENCE_FITS:
        X, y = cohort.draw(len(copies), copies)
        if y.dtype.kind == "f" or np.bincount(y, minlength=2).min() >= 2:
            fits = [clone(one).fit(X, y, groups) for one in methods(y)]
            errors.append([error(fit, *fresh) for fit in fits])
            if y.dtype.kind != "f":
                said = fits[1].predict(fresh[0]), fits[1].predict_proba(fresh[0])[:, 1]
                figures.append(class_truths(fresh[1], *said))
    truths, kind = np.mean(errors, axis=0), "a target" if study.y.dtype.kind == "f" else "classes"
    difference = first.compare(second).interval
    return class_misses("evaluate", second, pd.DataFrame(figures).mean().to_dict()) | {
        Claim(f"`evaluate`: interval of the error, for {kind}", True): misses(
            second.interval, truths[1]
        ),
        Claim(f"`compare`: interval of the difference, for {kind}", True): misses(
            difference, truths[0] - truths[1]
        ),
    }


def of_chance(study):
    """Two halves of the features are equally useless, so neither is the better."""
    method, options = nearfar.ScreenedLDA(5), {"n_splits": 100, **study.design}
    first = nearfar.evaluate(method, study.X[:, ::2], study.y, n_permutations=19, **options)
    second = nearfar.evaluate(method, study.X[:, 1::2], study.y, **options)
    found = {BETTER: first.p_value <= 0.05}
    if np.array_equal(first.test_sets, second.test_sets):  # A half may make other rows copies.
        found[Claim("`compare`: p ≤ 0.05")] = first.compare(second).p_value <= 0.05
    return found


def with_one_useful_half(rng):
    study = cohorts.cohort(rng, numeric=False, samples=(20, 300)).study
    X = np.repeat(study.X, 2, axis=1)
    X[:, 1::2] = rng.permuted(study.X, axis=0)
    return of_chance(studies.Study(X, study.y))


NULLS = studies.families(fewest=9, features=100, numeric=False)
EXPERIMENTS = [
    Experiment(
        "evaluate",
        of_chance,
        NULLS,
        with_one_useful_half,
        f"{SIGNAL}; against shuffled features",
        quick=2,
        runs=120,
    ),
    Experiment("error", of_errors, cohorts.families(numeric=False), quick=3),
    Experiment("target-error", of_errors, cohorts.families(numeric=True), quick=0),
]
