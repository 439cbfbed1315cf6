"""Measures and classifiers, each against brute force or scikit-learn."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import nearfar
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._methods.linear.adjustment import Adjustment
from nearfar._prove import links, measures
from nearfar._prove.figures import class_figures, roc


def design_of(y, batches=None, **more):
    return Design(np.arange(len(y)), Outcome.of(y, len(y)), batches, **more)


@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 3))
def test_the_auc_counts_the_pairs_within_batches(seed, n_classes, n_batches):
    rng = np.random.default_rng(seed)
    y, batches = rng.permutation(24) % n_classes, rng.integers(n_batches, size=24)
    merits = rng.integers(3, size=(24, n_classes)) * 1.0
    areas = []
    for code in range(n_classes == 2, n_classes):
        score = measures.lead(merits, code)
        pairs = product(np.flatnonzero(y == code), np.flatnonzero(y != code))
        areas.append(
            np.mean([np.sign(score[i] - score[j]) for i, j in pairs if batches[i] == batches[j]])
        )
    assert measures.auc(design_of(y, batches), merits).value == pytest.approx(
        np.mean(areas) / 2 + 0.5
    )


def test_without_batches_the_figures_are_scikit_learns_and_the_error_delongs():
    rng = np.random.default_rng(0)
    y = (rng.random(90) < 0.3) * 1
    chance = 1 / (1 + np.exp(1 - 2 * y - 2 * rng.normal(size=90)))
    chances, named, design = np.c_[1 - chance, chance], (chance > 0.4) * 1, design_of(y)
    found = class_figures(design, np.eye(2)[named], np.log(chances), chances, 1)
    slope = LogisticRegression(C=1e9).fit(np.diff(np.log(chances)), y).coef_[0, 0]
    assert found["calibration_slope"] == pytest.approx(slope, abs=0.01)
    for name, expected in {
        "auc": metrics.roc_auc_score(y, chance),
        "accuracy": metrics.accuracy_score(y, named),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, named),
        "sensitivity": metrics.recall_score(y, named),
        "specificity": metrics.recall_score(y, named, pos_label=0),
        "brier": metrics.brier_score_loss(y, chance),
    }.items():
        low, high = found[f"{name}_interval"]
        assert low < found[name] == pytest.approx(expected) and found[name] < high  # noqa: PT018
    wins = chance[y == 1, None] > chance[y == 0]
    variance = sum(wins.mean(axis=a).var() / wins.shape[1 - a] for a in (0, 1))
    assert measures.auc(design, np.log(chances)).error == pytest.approx(variance**0.5, rel=0.01)
    assert metrics.auc(*roc(design, np.log(chances), 1)) == pytest.approx(found["auc"], abs=0.003)


def test_what_only_tells_the_batch_scores_as_guessing():
    batch = np.arange(100) // 50
    y = batch ^ (np.arange(100) % 5 == 0)
    for measure in (measures.auc, measures.balanced_accuracy):
        assert measure(design_of(y), np.eye(2)[batch]).value == pytest.approx(0.8)
        assert measure(design_of(y, batch), np.eye(2)[batch]).value == pytest.approx(0.5)
    target = 4 * batch + np.sin(np.arange(100))
    assert measures.r_squared(design_of(target), 4.0 * batch[:, None]).value > 0.8
    assert measures.r_squared(design_of(target, batch), 4.0 * batch[:, None]).value == 0


def test_guessing_gets_one_over_the_classes_that_a_batch_holds():
    y, batch = np.tile([0, 1, 1, 2, 0, 0], 5), np.tile([0, 0, 1, 1, 2, 2], 5)
    assert measures.balanced_accuracy(design_of(y, batch), np.eye(3)[y]).chance == pytest.approx(
        0.5
    )


def test_covariates_are_fitted_with_no_penalty():
    rng = np.random.default_rng(0)
    known, own = rng.normal([60, 0], [10, 1], (2000, 2)), rng.normal(size=2000)
    target = 0.1 * known[:, 0] + own + rng.normal(size=2000)
    link = links.link_of(links.linear, design_of(target, covariates=known), own[:, None])
    peer = LinearRegression().fit(np.c_[own, known], target).predict(np.c_[own, known])
    assert_allclose(link(own[:, None], known)[:, 0], peer, atol=1e-5)
    y, merits = target > 7, own[:, None] * [-0.5, 0.5]
    link = links.link_of(links.logistic, design_of(y, covariates=known), merits)
    peer = LogisticRegression(C=1e9, tol=1e-8, max_iter=999).fit(np.c_[own, known], y)
    odds = np.diff(link(merits, known))[:, 0] + np.log(y.mean() / (1 - y.mean()))
    assert_allclose(odds, peer.decision_function(np.c_[own, known]), atol=0.05, rtol=0.02)


@pytest.mark.parametrize("shape", [(50, 300), (120, 8)], ids=["wide", "tall"])
@pytest.mark.parametrize("model", ["logistic", "svm", "pls", "rbf"])
def test_each_classifier_is_scikit_learns_at_the_setting_that_it_chose(model, shape):
    rng, (n, m) = np.random.default_rng(0), shape
    y = np.arange(n + 200) % 3 == 0
    X = rng.normal(size=(n + 200, m)) + 1.2 * y[:, None] * (np.arange(m) < m // 5 + 2)
    X *= rng.lognormal(size=m)
    ours = nearfar.KernelClassifier() if model == "rbf" else nearfar.PenalizedClassifier(model)
    cost = ours.fit(X[:n], y[:n]).setting_
    Z, even = (
        (X - X[:n].mean(axis=0)) / X[:n].std(axis=0) / np.sqrt(m),
        {"class_weight": "balanced"},
    )
    peer = {
        "logistic": LogisticRegression(C=cost, solver="liblinear", tol=1e-9, **even),
        "svm": LinearSVC(C=cost, loss="hinge", tol=1e-6, max_iter=10**6, **even),
        "pls": PLSRegression(int(cost), scale=False),
        "rbf": SVC(C=cost, gamma=getattr(ours, "gamma_", 1), **even),
    }[model].fit(Z[:n], y[:n])
    theirs = np.ravel(getattr(peer, "decision_function", peer.predict)(Z[n:]))
    # libsvm leaves the intercept free, where ours is penalised as liblinear's is.
    assert np.corrcoef(ours.decision_function(X[n:]), theirs)[0, 1] > (
        0.99 if model == "rbf" else 0.99999
    )
    assert metrics.log_loss(y[n:], ours.predict_proba(X[n:])) < 0.55


def batched(seed, n=90, m=400):
    rng, shared = np.random.default_rng(seed), np.random.default_rng(99)
    y = np.arange(n) % 2
    batch = y ^ (np.arange(n) % 5 == 0)
    clean = rng.normal(size=(n, m)) + np.outer(rng.normal(size=n), shared.normal(size=m))
    clean[:, :20] += y[:, None]
    return clean + np.outer(batch - 0.5, shared.normal(size=m)), clean, y, batch


def test_centring_takes_out_the_least_squares_effect_beside_the_outcome():
    X, _, y, batch = batched(0)
    effect = LinearRegression().fit(np.c_[batch, y], X).coef_[:, 0]
    found = Adjustment("centre").fit_transform(X, y, design_of(y, batch))
    assert_allclose(found, X - np.outer(batch - batch.mean(), effect), atol=1e-9)


@pytest.mark.parametrize("method", ["centre", "empirical-bayes"])
def test_a_new_sample_is_adjusted_with_neither_its_label_nor_its_batch(method):
    (X, _, y, batch), (new, clean, *_) = batched(0), batched(1)
    step = Adjustment(method).fit(X, y, design_of(y, batch))
    assert np.mean((step.transform(new) - clean) ** 2) < 0.3 * np.mean((new - clean) ** 2)
    assert_allclose(step.transform(new[:1]), step.transform(new)[:1])


def test_empirical_bayes_evens_out_spreads_and_invents_no_shift():
    rng, y, batch = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) // 30
    X = rng.normal(size=(60, 500)) * (1 + batch[:, None])
    step = Adjustment()
    found = step.fit_transform(X, y, design_of(y, batch))
    assert found[:30].std() == pytest.approx(found[30:].std(), rel=0.03)
    assert (
        step.shifts_.std() < 0.2 * Adjustment("centre").fit(X, y, design_of(y, batch)).shifts_.std()
    )


def test_derivatives_are_scipys_and_remove_a_baseline():
    X = scale(np.random.default_rng(0).normal(size=(5, 80)).cumsum(axis=1))
    step = nearfar.preprocessing.SavitzkyGolay(2, window=7)
    assert_allclose(
        step.fit_transform(X + np.arange(80)), signal.savgol_filter(X, 7, 2, 2), atol=1e-9
    )
