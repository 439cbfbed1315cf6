"""What ``analyze`` and ``reduce`` say of a predictor, and what ``apply`` says with it."""

import zlib
from functools import partial
from unittest import mock

import numpy as np

import nearfar
from calibration import cohorts, studies
from calibration.claims import Claim, Experiment
from nearfar._prove import nested

BEATS = Claim("`analyze`: the model beats guessing")
PREDICTS = Claim("`analyze`'s model gives more than the priors")
REDUCE_BEATS = Claim("`reduce`'s model gives more than the priors")
SIGNAL = "an outcome that follows five features, in 20 to 300 samples"


def misses(interval, truth):
    return not interval[0] <= truth <= interval[1]


def surely_wrong(model, X, y):
    """Return the share that is wrong of the predictions with a probability of 0.95 or more."""
    sure = model.predict_proba(X).max(axis=1) >= 0.95
    return np.sum(sure & (model.predict(X) != y)) / max(sure.sum(), 1)


def analysed(study):
    """Larger data gets fewer folds. These studies are all small, so they take each plan in turn."""
    goal = "regress" if study.y.dtype.kind == "f" else "classify"
    _, *plan = nested.PLANS[zlib.crc32(study.X.tobytes()) % len(nested.PLANS)]
    with mock.patch.object(nested, "PLANS", [(np.inf, *plan)]):
        return nearfar.analyze(study.X, study.y, goal=goal, **study.design)


def of_chance(study):
    result = analysed(study)
    guesses = getattr(result.model[-1], "guesses_", False)
    return {BEATS: result.details.beats_guessing, PREDICTS: not guesses}


def of_a_score(cohort):
    result, (X, y) = analysed(cohort.study), cohort.draw(cohorts.N_FRESH)
    truth, study = result.model.score(X, y), cohort.study
    second = nearfar.apply(result.model, *cohort.draw(len(study.y)))
    found = {
        Claim(f"`analyze`: interval of the {result.measure}", True): misses(result.interval, truth),
        Claim(f"`apply`: interval of the {result.measure}", True): misses(second.interval, truth),
    }
    if result.goal == "classify":
        found[Claim("`analyze`'s model: a probability of 0.95")] = surely_wrong(result.model, X, y)
    return found


def reduced(study):
    methods = ("ridge", "pls") if study.y.dtype.kind == "f" else ("lda", "screened-lda")
    return nearfar.reduce(study.X, study.y, method=methods[len(study.y) % 2], groups=study.groups)


def of_a_reduction(study):
    return {REDUCE_BEATS: not reduced(study).model[-1].guesses_}


def of_a_discriminant(cohort):
    model = reduced(cohort.study).model
    wrong = surely_wrong(model, *cohort.draw(cohorts.N_FRESH))
    return {Claim("`reduce`'s model: a probability of 0.95"): wrong}


def with_signal(judge, rng):
    return judge(cohorts.cohort(rng, numeric=rng.random() < 0.5, samples=(20, 300)).study)


def mixed(*traits, samples=(20, 100)):
    return lambda rng: rng.choice(traits)(rng, studies.real_matrix(rng, samples, 40), None)


#: An analysis takes seconds, so the traits share four families.
NULLS = {
    "skewed": mixed(studies.skewed),
    "depth, outliers": mixed(studies.depth, studies.outliers, samples=(20, 300)),
    "designs": mixed(studies.replicates, studies.paired, studies.batches),
    "few samples": mixed(studies.plain, studies.skewed, samples=(10, 19)),
}
EXPERIMENTS = [
    Experiment(
        "beats-guessing", of_chance, NULLS, partial(with_signal, of_chance), SIGNAL, quick=0
    ),
    Experiment("accuracy", of_a_score, cohorts.families(numeric=False), quick=0),
    Experiment("r2", of_a_score, cohorts.families(numeric=True), quick=0),
    Experiment(
        "reduce",
        of_a_reduction,
        studies.families(studies.TRAITS[:-1], most=100, features=100),
        partial(with_signal, of_a_reduction),
        SIGNAL,
        quick=1,
    ),
    Experiment("reduce-probability", of_a_discriminant, cohorts.families(False), quick=2),
]
