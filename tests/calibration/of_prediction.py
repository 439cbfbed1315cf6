"""What ``analyze`` and ``reduce`` say of a predictor, and what ``apply`` says with it."""

import zlib
from functools import partial
from unittest import mock

import numpy as np
from scipy import special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import nearfar
from calibration import cohorts, studies
from calibration.claims import Claim, Experiment, Miss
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


def analysed(study, **options):
    """Larger data gets fewer folds. These studies are all small, so they take each plan in turn."""
    _, *plan = nested.PLANS[zlib.crc32(study.X.tobytes()) % len(nested.PLANS)]
    goal = {"f": "regress", "V": "survival"}.get(study.y.dtype.kind, "classify")
    unlisted = mock.patch("nearfar._goals.supervised.leading_features", return_value=())
    with mock.patch.object(nested, "PLANS", [(np.inf, *plan)]), unlisted:
        return nearfar.analyze(study.X, study.y, goal=goal, **study.design, **options)


def of_chance(study):
    result = analysed(study)
    guesses = getattr(result.model[-1], "guesses_", False)
    return {BEATS: result.details.beats_guessing, PREDICTS: not guesses}


def of_a_target(cohort):
    result, study = analysed(cohort.study), cohort.study
    truth = result.model.score(*cohort.draw(cohorts.N_FRESH))
    second = nearfar.apply(result.model, *cohort.draw(len(study.y)))
    return {
        Claim(f"`{name}`: interval of the R²", True): misses(own.interval, truth)
        for name, own in (("analyze", result), ("apply", second))
    }


def class_truths(y, predicted, chances):
    logits = special.logit(chances.clip(1e-12, 1 - 1e-12))[:, None]
    return {
        "auc": metrics.roc_auc_score(y, chances),
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "sensitivity": metrics.recall_score(y, predicted),
        "specificity": metrics.recall_score(y, predicted, pos_label=0),
        "brier": metrics.brier_score_loss(y, chances),
        "calibration_slope": LogisticRegression(C=1e4).fit(logits, y).coef_[0, 0],
    }


def class_misses(name, figures, truths):
    return {
        Claim(f"`{name}`: interval of `{field}`", True): Miss.of(value, ends, truth)
        for field, truth in truths.items()
        if (value := getattr(figures, field)) is not None
        for ends in [getattr(figures, f"{field}_interval")]
    }


def of_classes(cohort):
    """Of a model that only guesses, no more than its AUC and balanced accuracy is stated."""
    result, (X, y) = analysed(cohort.study), cohort.draw(cohorts.N_FRESH)
    model, second = result.model, cohort.draw(len(cohort.study.y))
    truths = class_truths(y, model.predict(X), model.predict_proba(X)[:, 1])
    if getattr(model[-1], "guesses_", False):
        truths = {field: truths[field] for field in ("auc", "balanced_accuracy")}
    found = class_misses("analyze", result.details, truths)
    if np.ptp(second[1]):
        found |= class_misses("apply", nearfar.apply(model, *second), truths)
    return found | {Claim("`analyze`'s model: a probability of 0.95"): surely_wrong(model, X, y)}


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
SIZED = {
    f"{n} samples{', a rare class' * rare}": partial(
        cohorts.cohort, numeric=False, samples=(n, n), skewed=rare
    )
    for n in (60, 200)
    for rare in (False, True)
}
SMALL = cohorts.families(numeric=False, most=60)
EXPERIMENTS = [
    Experiment(
        "beats-guessing", of_chance, NULLS, partial(with_signal, of_chance), SIGNAL, quick=0
    ),
    Experiment("accuracy", of_classes, SIZED, quick=0, runs=100),
    Experiment("small-accuracy", of_classes, SMALL, quick=0),
    Experiment("r2", of_a_target, cohorts.families(numeric=True), quick=0),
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
