"""The p-values of screening, where the F distribution's assumptions hold and where they fail."""

import pickle

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.feature_selection import f_classif, f_regression

import nearfar
from nearfar import Screening


def q_values(X, y, **options):
    return Screening(**options).fit(X, y, groups=False).q_values_


def by_formula(X, y):
    test = f_regression if y.dtype.kind == "f" else f_classif
    return stats.false_discovery_control(test(X, y)[1])


NULLS = {
    "skewed target": lambda rng: (rng.lognormal(0, 1.5, (40, 300)), rng.lognormal(0, 1.5, 40)),
    "rare class": lambda rng: (rng.lognormal(0, 1.5, (40, 300)), 1 * (np.arange(40) < 4)),
    "sparse counts": lambda rng: (
        np.r_[np.ones((1, 300)), rng.poisson(0.02, (99, 300))],
        1 * (np.arange(100) > 94),
    ),
}


@pytest.mark.parametrize("name", NULLS)
def test_nothing_is_found_in_noise_that_fools_the_formula(name):
    studies = [NULLS[name](np.random.default_rng(seed)) for seed in range(20)]
    assert sum(by_formula(X, y).min() <= 0.05 for X, y in studies) >= 6
    assert sum(q_values(X, y).min() <= 0.05 for X, y in studies) <= 3


def test_the_p_value_of_a_sparse_feature_is_fishers_exact_one():
    rng, y = np.random.default_rng(0), np.arange(60) < 6
    X = rng.permuted(np.tile(np.arange(60)[:, None] < 2, 400), axis=0).astype(float)
    X[:, 0] = np.arange(60) < 2
    exact = stats.hypergeom.sf(1, 60, 6, 2)
    for stored in (X, sparse.csr_array(X)):
        found = Screening().fit(stored, y, groups=False).p_values_[0]
        assert found == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize(("sizes", "shift"), [((3, 3), 9), ((10, 10), 2), ((3, 27), 3)])
def test_gaussian_data_keeps_nine_tenths_of_the_formulas_power(sizes, shift):
    y, ours, theirs = np.repeat([1, 0], sizes), 0, 0
    for seed in range(15):
        X = np.random.default_rng(seed).normal(size=(len(y), 300))
        X[:, :5] += shift * y[:, None]
        ours += np.sum(q_values(X, y)[:5] <= 0.05)
        theirs += np.sum(by_formula(X, y)[:5] <= 0.05)
    assert ours >= 0.9 * theirs > 20


def test_raw_values_lose_no_power_to_their_logs():
    rng = np.random.default_rng(0)
    target, logs = rng.normal(size=60), rng.normal(size=(60, 500))
    logs[:, :30] += 0.6 * target[:, None]
    raw = np.sum(q_values(np.exp(2 * logs), np.exp(2 * target))[:30] <= 0.05)
    assert raw >= 0.9 * np.sum(by_formula(logs, target)[:30] <= 0.05) > 15


def test_subjects_before_and_after_get_the_paired_test():
    rng, subject, after = np.random.default_rng(0), np.arange(48) // 2, np.arange(48) % 2
    X = rng.normal(0, 3, (24, 500))[subject] + rng.normal(0, 0.5, (48, 500))
    X[:, :30] += after[:, None]
    found = nearfar.screen(X, after, groups=subject, fdr=0.05, n_splits=2)
    assert {f"x{j}" for j in range(30)} <= set(found.table.feature)
    assert not found.findings
    paired = stats.ttest_rel(X[::2], X[1::2]).pvalue
    np.testing.assert_allclose(Screening().fit(X, after, groups=subject).p_values_, paired)


@pytest.mark.parametrize("split", ["half", "crossed", "all"])
def test_a_batch_inside_the_pairs_is_no_effect(split):
    rng, subject, after = np.random.default_rng(0), np.arange(48) // 2, np.arange(48) % 2
    others = {"half": subject % 2, "crossed": 1 - after, "all": after}[split]
    batch = np.where(subject < 12, after, others)
    X = rng.normal(0, 3, (24, 300))[subject] + rng.normal(0, 0.5, (48, 300))
    X += np.outer(batch, rng.normal(size=300))
    X[:, :10] += 1.5 * after[:, None]
    found = nearfar.screen(X, after, groups=subject, batch=batch, fdr=0.05, n_splits=1)
    true = {f"x{j}" for j in range(10) if split != "all"}
    assert true <= set(found.table.feature)
    assert found.n_found <= len(true) + 2
    assert nearfar.diagnose(X[:, 10:], after, groups=subject, batch=batch).signal.p_value > 0.02


def test_a_time_course_is_tested_by_each_subjects_slope():
    rng, subject, time = np.random.default_rng(0), np.arange(64) // 8, np.arange(64) % 8 / 7
    X = rng.normal(size=(8, 8, 300)).cumsum(axis=1)
    slopes = np.polyfit(time[:8], X.transpose(1, 0, 2).reshape(8, -1), 1)[0].reshape(8, 300)
    found = Screening().fit(X.reshape(64, 300), time, groups=subject).p_values_
    np.testing.assert_allclose(found, stats.ttest_1samp(slopes, 0).pvalue)


@pytest.mark.parametrize("method", ["sis", "fisher", "moderated", "cat", "iterated", "subset"])
@pytest.mark.filterwarnings("error")
def test_more_targets_than_samples_find_their_features(method):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(100, 300)), rng.normal(size=(100, 200))
    found = nearfar.screen(X, X[:, [7]] + 4 * noise, method=method, n_splits=1)
    assert (found.table.feature[0], found.n_found) == ("x7", 1)
    assert Screening(20, method=method).fit(X, X[:, :200] + noise).selected_.max() < 200


def test_p_values_that_wait_are_of_the_data_as_it_was_fitted():
    X, y = np.random.default_rng(0).normal(size=(200, 50)), np.arange(200) % 2
    stored = pickle.dumps(Screening().fit(X, y))
    assert len(stored) < X.nbytes / 10
    np.testing.assert_allclose(pickle.loads(stored).p_values_, f_classif(X, y)[1])
    waiting = Screening().fit(X, y)
    X *= 2
    with pytest.raises(ValueError, match="has changed"):
        waiting.q_values_  # noqa: B018
