"""Scores on 30 specimens that were scanned three times, however the scans are marked.

Name jobs as arguments to run only those. The seeds played no part in setting any constant.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import report, run_jobs

import nearfar

SEEDS = range(1000, 1020)
#: The noise between scans, where specimens differ by 1. The seeds take these in turn.
NOISES = (0.05, 0.2, 0.5, 1.0)
MARKINGS = ("declared", "named alike", "unmarked")


def study(seed, marking, numeric=False, shift=0.0, noise=None):
    rng = np.random.default_rng(seed)
    specimen = rng.permutation(np.arange(90) // 3)
    y = (rng.normal(size=30) if numeric else np.arange(30) % 2)[specimen]
    noise = NOISES[seed % len(NOISES)] if noise is None else noise
    X = rng.normal(size=(30, 300))[specimen] + noise * rng.normal(size=(90, 300))
    X[:, :30] += shift * y[:, None]
    names = [f"specimen {k}" for k in specimen] if marking == "named alike" else None
    groups = {"declared": specimen, "ignored": False}.get(marking)
    return {"X": pd.DataFrame(X, names).add_prefix("gene"), "y": y, "groups": groups}


def analyzed(given, numeric, seed):
    return nearfar.analyze(**given, random_state=seed).score


def evaluated(given, numeric, seed):
    if numeric:
        return nearfar.evaluate("ridge", **given, n_splits=20, random_state=seed).r2
    return 1 - nearfar.evaluate(nearfar.ScreenedLDA(), **given, n_splits=20, random_state=seed).mean


def scores(name, score):
    cases = {
        "random classes, accuracy": (False, 0.0, "at most 0.56", lambda mean: mean <= 0.56),
        "random target, R²": (True, 0.0, "at most 0.1", lambda mean: mean <= 0.1),
        "shifted classes, accuracy": (False, 1.5, "at least 0.9", lambda mean: mean >= 0.9),
    }
    for case, (numeric, shift, target, met) in cases.items():
        for marking in MARKINGS:
            mean = np.mean([score(study(s, marking, numeric, shift), numeric, s) for s in SEEDS])
            report(f"{name}, {case}, {marking}", f"{mean:.3f}", target, met(mean))


def limit():
    """How noisy unmarked scans may be, beside a score that takes every row as independent."""
    for noise in (1.0, 1.25, 1.5, 2.0):
        found, ignored = (
            np.mean([evaluated(study(s, marking, noise=noise), False, s) for s in SEEDS])
            for marking in ("unmarked", "ignored")
        )
        measured = f"{found:.3f}; with groups=False {ignored:.3f}"
        report(f"unmarked, noise {noise:g}, accuracy", measured, "at most 0.56", found <= 0.56)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_jobs(
        {
            "evaluate": partial(scores, "evaluate", evaluated),
            "limit": limit,
            "analyze": partial(scores, "analyze", analyzed),
        }
    )
