"""What is said of batches and covariates, and what ``analyze`` says of survival."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import nearfar
from calibration import cohorts, studies
from calibration.claims import Claim, Experiment, Miss
from calibration.of_prediction import analysed
from calibration.of_survival import followed
from nearfar._data.replicates import find_design
from nearfar._data.survival import structured

TAKEN = Claim("an unrelated column, of ten, is taken as the batch")
FOLLOWED = Claim("`diagnose`: the data follow one of ten columns, p ≤ 0.05")
TIED = Claim("`diagnose`: one of ten columns goes with the outcome, p ≤ 0.05")
GAIN = Claim("`analyze`: the features add to the covariates")
BEATS = Claim("`analyze`, survival: the model beats guessing")
TREND = Claim("`analyze`, survival: the risk groups differ, p ≤ 0.05")


def with_columns(study, columns):
    role = {"targets": ("y",)} if study.y.dtype.kind == "f" else {"label": "y"}
    known = {"y": study.y} | ({} if study.groups is None else {"who": study.groups})
    roles = nearfar.Roles(groups="who" if "who" in known else None, **role)
    return nearfar.Dataset(study.X, pd.DataFrame(known | columns), roles=roles)


def of_columns(study):
    """Five columns are random. Five go with the outcome, but the data owe them nothing."""
    rng = np.random.default_rng(len(study.y))
    owners = np.arange(len(study.y)) if study.groups is None else study.groups
    noise = rng.normal(size=(owners.max() + 1, 10))[owners]
    cuts = [2, 2, 3, 6, 1000] * 2

    def columns(tie):
        values = noise + tie * stats.zscore(stats.rankdata(study.y))[:, None] * (np.arange(10) > 4)
        return {f"c{j}": (stats.norm.cdf(values[:, j]) * k).astype(int) for j, k in enumerate(cuts)}

    random, tied = (with_columns(study, columns(tie)) for tie in (0, 1))
    own = [one for one in nearfar.diagnose(random).influences if one.name in columns(0)]
    return {
        TAKEN: find_design(tied, tied.outcome()).batches is not None,
        FOLLOWED: min(one.p_value for one in own) <= 0.05,
        TIED: min(one.tie_p_value for one in own) <= 0.05,
    }


def find_a_batch(rng):
    study = studies.batches(rng, studies.real_matrix(rng, (40, 150), 500), None)
    data = with_columns(study, {"c": study.batch})
    (own,) = (one for one in nearfar.diagnose(data).influences if one.name == "c")
    taken = find_design(data, data.outcome()).batches is not None
    return {TAKEN: taken, FOLLOWED: own.p_value <= 0.05, TIED: own.tie_p_value <= 0.05}


def as_times(rng, risk):
    y = followed(rng, risk, rng.uniform(0, 4, len(risk)))
    return structured(y.time, y.event)


def restating(kind, rng, hidden=0.0):
    """Every feature follows age and grade, and so does the outcome."""
    X = studies.real_matrix(rng, (40, 120), 40)
    age, grade, own = rng.normal(size=len(X)), rng.permutation(len(X)) % 3, rng.normal(size=len(X))
    shifts = np.c_[age, grade == 2, hidden * own] @ rng.normal(size=(3, X.shape[1]))
    risk = age + 0.7 * (grade == 2) + hidden * own
    y = {
        "classes": (risk + rng.normal(size=len(X)) > 0) * 1,
        "a rare class": (stats.rankdata(risk + rng.normal(size=len(X))) > 0.8 * len(X)) * 1,
        "a target": risk + rng.normal(size=len(X)),
        "survival": as_times(rng, risk),
    }[kind]
    known = pd.DataFrame({"age": 60 + 10 * age, "grade": np.array(["I", "II", "III"])[grade]})
    return studies.Study(X + shifts * X.std(axis=0), y), known


def of_a_gain(given):
    return {GAIN: analysed(given[0], covariates=given[1]).details.gain_interval[0] > 0}


def find_a_gain(rng):
    return of_a_gain(restating(rng.choice(["classes", "a target", "survival"]), rng, 1.0))


def unrelated_times(trait, rng):
    """Rows that share a target share their time."""
    study = trait(rng, studies.real_matrix(rng, (30, 100), 40), True)
    levels, at = np.unique(study.y, return_inverse=True)
    return replace(study, y=np.sort(as_times(rng, 0 * levels), order="time")[at])


def of_times(study):
    found = analysed(study).details
    return {BEATS: found.beats_guessing, TREND: found.p_value <= 0.05}


def timed_cohort(make, rng):
    cohort = make(rng)
    study, (X, y) = cohort.study, cohort.draw(cohorts.N_FRESH)
    levels, at = np.unique(study.y, return_inverse=True)
    return replace(study, y=as_times(rng, levels)[at]), X, as_times(rng, y)


def of_a_concordance(given):
    result = analysed(given[0])
    truth = nearfar.apply(result.model, *given[1:], groups=False).score
    claim = Claim("`analyze`: interval of Harrell's C", True)
    return {claim: Miss.of(result.score, result.interval, truth)}


TRAITS = (studies.plain, studies.outliers, studies.replicates, studies.batches)
TIMED = {
    name: partial(timed_cohort, partial(cohorts.cohort, numeric=True, **own))
    for name, own in {
        "few samples": {"samples": (20, 40)},
        "plain": {"samples": (40, 100)},
        "many samples": {"samples": (100, 250)},
        "replicates": {"samples": (25, 60), "most_replicates": 3},
    }.items()
}
EXPERIMENTS = [
    Experiment(
        "columns",
        of_columns,
        studies.families((*TRAITS[:3], studies.skewed), fewest=12, most=120, features=200),
        find_a_batch,
        "a batch of 0.5 SD that overlaps the outcome by 80%",
        quick=1,
    ),
    Experiment(
        "gain",
        of_a_gain,
        {k: partial(restating, k) for k in ("classes", "a rare class", "a target", "survival")},
        find_a_gain,
        "features that also follow a second cause, as strong as age",
        quick=0,
    ),
    Experiment(
        "survival",
        of_times,
        {trait.__name__: partial(unrelated_times, trait) for trait in TRAITS},
        lambda rng: of_times(TIMED["plain"](rng)[0]),
        "a hazard that follows five features, in 40 to 100 samples",
        quick=0,
    ),
    Experiment("concordance", of_a_concordance, TIMED, quick=0),
]
