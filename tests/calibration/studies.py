"""Studies with the shape of real measurements, in which the truth is known.

A study starts from some rows and columns of a public set. Its family adds one trait that breaks
the usual formulas, so every trait is crossed with every set and size.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

import nearfar

#: Raw and logged arrays, counts from bulk and single cells, spectra and images.
SETS = {
    "colon.csv.gz": {"label": "label"},
    "formats/all_aml_train.gct": {},
    "prostate.csv.gz": {"label": "label"},
    "srbct.csv.gz": {"label": "label"},
    "riboflavin.csv.gz": {"target": "q_RIBFLV"},
    "formats/SRP029880.raw_counts.tsv": {},
    "formats/10x_v3": {},
    "pbmc68k_reduced.h5ad": {"layer": "raw"},
    "cookie.csv.gz": {"target": ["fat", "sucrose", "dry_flour", "water"]},
    "frey_faces.csv.gz": {},
}


@dataclass(frozen=True)
class Study:
    X: np.ndarray
    y: np.ndarray | None = None
    groups: np.ndarray | None = None
    batch: np.ndarray | None = None

    @property
    def design(self):
        return {"groups": self.groups, "batch": self.batch}


@cache
def matrices():
    """Return the public sets by name; without them, the digits and made-up intensities."""
    folder = Path(os.environ.get("NEARFAR_DATA", os.devnull))
    found = {
        name: nearfar.read(folder / name, **options).X
        for name, options in SETS.items()
        if (folder / name).exists()
    }
    if not found:
        rng = np.random.default_rng(0)
        logs = rng.normal(size=(300, 5)) @ rng.normal(0, 0.3, (5, 800)) + rng.normal(5, 2, 800)
        found = {"digits": load_digits().data, "raw": np.exp(logs + rng.normal(size=logs.shape))}
    return {name: X.toarray() if sparse.issparse(X) else X for name, X in found.items()}


def between(rng, low, high):
    """Draw a whole number, evenly on a log scale."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def real_matrix(rng, samples=(20, 300), features=2000):
    """Return random rows, and up to so many of the columns that vary in them, of a random set."""
    large = [X for X in matrices().values() if len(X) >= samples[0]]
    X = large[rng.integers(len(large))]
    X = X[rng.permutation(len(X))[: between(rng, samples[0], min(samples[1], len(X)))]]
    return X[:, np.sort(rng.permutation(np.flatnonzero(np.ptp(X, axis=0)))[:features])].astype(
        float
    )


def real_margins(rng, *args, **kwargs):
    """Return a real matrix in which each column is shuffled on its own."""
    return rng.permuted(real_matrix(rng, *args, **kwargs), axis=0)


def outcome(rng, n, numeric):
    """Return a Gaussian target, or two or three even classes; by default either."""
    if rng.random() < 0.5 if numeric is None else numeric:
        return rng.normal(size=n)
    return rng.permutation(n) % (2 if n < 18 else rng.integers(2, 4))


def plain(rng, X, numeric):
    return Study(X, outcome(rng, len(X), numeric))


def skewed(rng, X, numeric):
    """A lognormal target, or a class of a tenth."""
    if rng.random() < 0.5 if numeric is None else numeric:
        return Study(X, rng.lognormal(0, 1.5, len(X)))
    return Study(X, (rng.permutation(len(X)) < max(3, len(X) // 10)).astype(int))


def depth(rng, X, numeric):
    """Each sample has a factor of 10 to 50%: a multiple of raw values, or a shift of logs."""
    logs = rng.normal(0, rng.uniform(0.1, 0.5), (len(X), 1))
    raw = X.min() >= 0 and X.max() > 30
    return plain(rng, X * np.exp(logs) if raw else X + logs * X.std(axis=0).mean(), numeric)


def outliers(rng, X, numeric):
    """Up to three samples lie 3 to 20 times as far out, and one target is far out too."""
    X, odd = X.copy(), rng.permutation(len(X))[: rng.integers(1, 4)]
    centre = np.median(X, axis=0)
    X[odd] = centre + (X[odd] - centre) * rng.uniform(3, 20, (len(odd), 1))
    study = plain(rng, X, numeric)
    if study.y.dtype.kind == "f":
        study.y[rng.integers(len(X))] *= 10
    return study


def replicates(rng, X, numeric):
    """Each subject is measured one to four times."""
    X = X[:100]
    groups = np.repeat(np.arange(len(X)), rng.integers(1, 5, len(X)))
    noise = rng.normal(size=(len(groups), X.shape[1])) * X.std(axis=0) * rng.uniform(0.1, 1)
    study = rng.choice([plain, skewed])(rng, X, numeric)
    return Study(X[groups] + noise, study.y[groups], groups)


def paired(rng, X, numeric):
    """Each subject is measured before and after, and differs from the others far more."""
    n = len(X) // 2
    groups, X = np.repeat(np.arange(n), 2), X[: 2 * n]
    subjects = rng.permuted(X[:n] - X.mean(axis=0), axis=0) * rng.uniform(1, 6)
    y = rng.lognormal(size=2 * n) if numeric else np.tile([0, 1], n)
    return Study(X + subjects[groups], y, groups)


def batches(rng, X, numeric):
    """Two batches shift every feature by about half its spread, and overlap the outcome by 80%."""
    study = plain(rng, X, numeric)
    batch = (study.y > np.median(study.y) - 1e-9 * (study.y.max() == np.median(study.y))) * 1
    batch[rng.permutation(len(X))[: max(2, len(X) // 5)]] ^= 1
    shift = rng.normal(0, 0.5, X.shape[1]) * X.std(axis=0)
    return replace(study, X=X + batch[:, None] * shift, batch=batch)


TRAITS = (plain, skewed, depth, outliers, replicates, paired, batches)


def families(traits=TRAITS, *, matrix=real_matrix, fewest=6, most=300, features=2000, numeric=None):
    """Return, by name, functions that make a study whose outcome is unrelated to its data."""

    def family(choices, samples):
        return lambda rng: rng.choice(choices)(rng, matrix(rng, samples, features), numeric)

    named = {trait.__name__: family([trait], (20, most)) for trait in traits}
    small = [trait for trait in traits if trait in (plain, skewed, depth, outliers)]
    return named | {"few samples": family(small, (fewest, 19))}
