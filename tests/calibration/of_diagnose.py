"""The verdict of ``diagnose``, and its two tests."""

from dataclasses import replace

import numpy as np

import nearfar
from calibration import studies
from calibration.claims import Claim, Experiment

STRUCTURE = Claim("`diagnose`: the verdict is not `noise-like`")
DEPENDENCE = Claim("`diagnose`: dependence, p ≤ 0.05")
SIGNAL = Claim("`diagnose`: signal, p ≤ 0.05")
FACTOR = Claim("`diagnose`: there is a per-sample factor")
MISSED = Claim("`diagnose`: stable neighbours miss the outcome")


def counts(rng):
    """Independent counts with a real set's relative means, raw or logged, whose depth varies."""
    n, means = (
        studies.between(rng, 6, 300),
        np.abs(studies.real_matrix(rng, (6, 300), 1000)).mean(axis=0),
    )
    means *= studies.between(rng, 1, 300) / means.mean()
    rates = means * rng.lognormal(0, rng.uniform(0.05, 0.6), (n, 1))
    X = rng.poisson(rates * rng.gamma(10, 0.1, rates.shape))
    return studies.plain(rng, np.log1p(X) if rng.random() < 0.5 else X, None)


def of_independent_features(study):
    found = nearfar.diagnose(study.X, study.y, **study.design)
    dependent = found.dependence is not None and found.dependence.p_value <= 0.05
    return {STRUCTURE: found.verdict != "noise-like", DEPENDENCE: dependent}


def with_a_weak_factor(rng):
    X = studies.real_margins(rng, (60, 100), 500)
    X[:, :25] += 0.8 * X[:, :25].std(axis=0) * rng.normal(size=(len(X), 1))
    return of_independent_features(studies.Study(X))


def of_a_random_outcome(study):
    found = nearfar.diagnose(study.X, study.y, **study.design)
    return {SIGNAL: found.signal.p_value <= 0.05, MISSED: "for this outcome" in found.explanation}


def with_a_few_markers(rng):
    study = studies.plain(rng, studies.real_matrix(rng, (60, 100), 1000), False)
    markers = np.argsort(study.X.std(axis=0))[study.X.shape[1] // 2 :][:10]
    X = study.X.copy()
    X[:, markers] += 1.5 * X[:, markers].std(axis=0) * (study.y == 0)[:, None]
    return of_a_random_outcome(replace(study, X=X))


def of_a_factor(study):
    return {FACTOR: nearfar.diagnose(study.X, groups=study.groups).sample_factor is not None}


def without_depth(trait, samples=(20, 100)):
    return lambda rng: trait(rng, studies.real_margins(rng, samples, 200), None)


#: A batch makes features move together, so it is no null for dependence.
UNBATCHED = [trait for trait in studies.TRAITS if trait is not studies.batches]
EXPERIMENTS = [
    Experiment(
        "verdict",
        of_independent_features,
        studies.families(UNBATCHED, matrix=studies.real_margins, features=1000)
        | {"counts": counts},
        with_a_weak_factor,
        "25 of 500 real margins share a factor of 0.8 SD, in 60 to 100 samples",
        quick=4,
    ),
    Experiment(
        "signal",
        of_a_random_outcome,
        studies.families(features=500),
        with_a_few_markers,
        "10 features of a real matrix of 60 to 100 samples, moved by 1.5 SD in one class",
        quick=2,
    ),
    Experiment(
        "factor",
        of_a_factor,
        {
            trait.__name__: without_depth(trait)
            for trait in (studies.plain, studies.replicates, studies.paired)
        }
        | {"few samples": without_depth(studies.plain, (6, 19))},
        lambda rng: of_a_factor(without_depth(studies.depth)(rng)),
        "real margins with a factor of 10 to 50%",
        quick=2,
    ),
]
