"""Noise scores as chance from every entry point, however its rows are tied together."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LassoCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearfar

#: The noise between scans, where specimens differ by 1, and how the groups are marked. Scans as
#: noisy as the last two are not near enough to be found, but would fool a score all the same.
DESIGNS = {
    "copies": (0, ""),
    "replicates": (0.7, ""),
    "named": (1.7, "ids"),
    "groups": (1.7, "groups"),
}


def study(design, seed, numeric=False, shift=0, n=24, m=120):
    """Return the arguments for specimens that were scanned three times, with a random outcome."""
    rng, (noise, marked) = np.random.default_rng(seed), DESIGNS[design]
    specimen = rng.permutation(np.arange(3 * n) // 3)
    y = (rng.normal(size=n) if numeric else np.arange(n) % 2)[specimen]
    X = rng.normal(size=(n, m))[specimen] + noise * rng.normal(size=(3 * n, m))
    X[:, :30] += shift * y[:, None]
    names = [f"s{k}" for k in specimen] if marked == "ids" else None
    groups = {"groups": specimen} if marked == "groups" else {}
    return {"X": pd.DataFrame(X, names).add_prefix("gene"), "y": y, **groups}


def confidence(design, seed):
    model = nearfar.ScreenedLDA().fit(**study(design, seed))
    return model.predict_proba(study("replicates", seed + 100)["X"]).max(axis=1).mean()


def spread_of_predictions(design, seed):
    model = nearfar.ScreenedRegressor("all").fit(**study(design, seed, numeric=True))
    return model.predict(study("replicates", seed + 100)["X"]).std()


def evaluation(model, numeric=False, **options):
    return lambda *case: nearfar.evaluate(model, **study(*case, numeric), n_splits=8, **options)


def claim_on_a_new_cohort(design, seed):
    model = nearfar.FisherLDA().fit(study("replicates", seed + 100)["X"], np.arange(72) % 2)
    low, high = nearfar.apply(model, **study(design, seed)).interval
    return not low < 0.5 < high


#: For each, a figure, the seeds to average it over, and the most that chance allows.
FIGURES = {
    "analyze classes": (lambda *c: nearfar.analyze(**study(*c, m=60)).score, 2, 0.66),
    "analyze target": (
        lambda *c: nearfar.analyze(**study(*c, True, m=60), time_budget=1e-9).score,
        1,
        0.15,
    ),
    "evaluate": (lambda *c: 1 - evaluation(nearfar.ScreenedLDA(20))(*c).mean, 12, 0.57),
    "evaluate a peer": (lambda *c: 1 - evaluation(KNeighborsClassifier(1))(*c).mean, 12, 0.57),
    "evaluate target": (lambda *c: evaluation("ridge", True, keep="all")(*c).r2, 3, 0.1),
    "evaluate p-value": (
        lambda *c: evaluation(nearfar.ScreenedLDA(20), n_permutations=9)(*c).p_value <= 0.1,
        12,
        0.34,
    ),
    "screen": (lambda *c: nearfar.screen(**study(*c), n_splits=1).n_found > 0, 20, 0.2),
    "screen target": (
        lambda *c: nearfar.screen(**study(*c, True), n_splits=1).n_found > 0,
        20,
        0.2,
    ),
    "verdict": (lambda *c: nearfar.diagnose(**study(*c)).verdict != "noise-like", 8, 0.13),
    "neighbours": (lambda *c: nearfar.diagnose(**study(*c)).signal.neighbor_score, 8, 0.58),
    "confidence": (confidence, 10, 0.7),
    "tuned regression": (spread_of_predictions, 8, 0.25),
    "apply": (claim_on_a_new_cohort, 20, 0.2),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("entry", FIGURES)
def test_noise_scores_as_chance(entry, design):
    figure, n_seeds, most = FIGURES[entry]
    assert np.mean([figure(design, seed) for seed in range(n_seeds)]) <= most


def test_these_designs_fool_a_score_that_is_told_to_ignore_them():
    for design in DESIGNS:
        fooled = study(design, 0) | {"groups": False}
        assert nearfar.evaluate(nearfar.FisherLDA(shrinkage=1), **fooled, n_splits=20).mean < 0.35
    fooled = study("replicates", 0) | {"groups": False}
    assert nearfar.diagnose(**fooled).verdict != "noise-like"
    assert nearfar.screen(**fooled, n_splits=1).n_found > 3


@pytest.mark.parametrize("design", ["copies", "replicates"])
def test_real_signal_survives(design):
    given = study(design, 0, shift=1.5)
    assert nearfar.evaluate(nearfar.ScreenedLDA(), **given, n_splits=10).mean < 0.1
    assert nearfar.screen(**given, n_splits=1).n_found >= 15


@pytest.mark.parametrize("goal", ["cluster", "search", "visualize"])
def test_replicates_are_no_structure_for_the_other_goals(goal):
    X = study("replicates", 0, n=60, m=200)["X"]
    result = nearfar.analyze(
        X, goal=goal, n_neighbors=2, recall=0.8, time_budget=1e-9, codes="float32"
    )
    assert result.diagnosis.verdict == "noise-like"
    assert result.diagnosis.n_groups == pytest.approx(60, abs=2)
    assert "replicates" in result.warnings[0]
    if goal == "cluster":
        assert result.details.n_clusters == 0
    elif goal == "search":  # A few dimensions would be enough to find a row's own replicates.
        fooled = nearfar.analyze(
            X, goal=goal, n_neighbors=2, recall=0.8, groups=False, codes="float32"
        )
        assert fooled.details.n_dimensions < 30 < 80 < result.details.n_dimensions
    else:
        assert result.score < 0.15


class Witness(ClassifierMixin, BaseEstimator):
    """Reads each row's specimen from the first column, and notes those that it is asked twice."""

    seen = None

    def fit(self, X, y):
        self.specimens_, self.classes_ = set(np.asarray(X)[:, 0]), np.unique(y)
        return self

    def predict(self, X):
        Witness.seen.append(self.specimens_ & set(np.asarray(X)[:, 0]))
        return np.full(len(X), self.classes_[0])


@pytest.mark.parametrize("n_groups", [20, 1000], ids=["nested", "hold-out"])
def test_no_fit_of_the_real_plans_is_asked_about_a_group_that_it_saw(n_groups):
    rng, Witness.seen = np.random.default_rng(0), []
    specimen = rng.permutation(np.arange(2 * n_groups) // 2)
    X = np.c_[specimen, 1e4 * rng.normal(size=(2 * n_groups, 2))]
    nearfar.analyze(X, specimen % 2, groups=specimen, candidates=[Witness()])
    assert len(Witness.seen) >= (72 if n_groups == 20 else 1)
    nearfar.evaluate(Witness(), X, specimen % 2, groups=specimen, n_splits=3, n_permutations=2)
    assert not any(Witness.seen)


def test_another_librarys_estimator_tunes_itself_by_group():
    kept = []

    class Counting(LassoCV):
        def fit(self, X, y):
            kept.append(np.count_nonzero(super().fit(X, y).coef_))
            return self

    model, given = (
        make_pipeline(StandardScaler(), Counting(tol=0.01, eps=0.02)),
        study("copies", 0, True),
    )
    nearfar.evaluate(model, **given, n_splits=4)
    nearfar.evaluate(model, **given, n_splits=4, groups=False)
    assert np.mean(kept[:4]) < np.mean(kept[4:]) / 2


def test_a_map_gets_no_credit_for_keeping_replicates_together():
    X = study("replicates", 0, n=60)["X"]
    ours, fooled = (nearfar.reduce(X, method="pca", dims=10, groups=g) for g in (None, False))
    first = np.unique(np.random.default_rng(0).permutation(np.arange(180) // 3), True)[1]
    alone = nearfar.embedding_quality(X.to_numpy()[first], ours.embedding[first], n_neighbors=10)
    assert ours.quality.recall == pytest.approx(alone.recall)
    assert fooled.quality.recall != pytest.approx(alone.recall, abs=0.02)
