import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import nearfar
from nearfar._compute.metrics import Metric
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome

SIZES = st.lists(st.integers(1, 6), min_size=6, max_size=30)


def design_of(y, groups=None, batches=None):
    groups = np.arange(len(y)) if groups is None else groups
    return Design(groups, Outcome.of(y, len(y)), batches)


def rng(seed=0):
    return np.random.default_rng(seed)


@given(st.lists(st.integers(5, 30), min_size=2, max_size=5))
def test_folds_hold_the_classes_as_scikit_learns_do(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    folds = design_of(y).folds(5, rng())
    theirs = [np.bincount(y[test]).tolist() for _, test in StratifiedKFold(5).split(y, y)]
    assert [np.bincount(y[folds == fold]).tolist() for fold in range(5)] == theirs


@given(SIZES, st.integers(0, 99))
def test_every_kind_of_split_keeps_groups_whole(sizes, seed):
    groups = rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    design = design_of(groups % 2, groups)
    parts = design.parts([len(groups) // 4] * 2, rng(seed))
    assert sorted(np.concatenate(parts)) == list(range(len(groups)))
    assert min(map(len, parts)) > 0
    masks = [np.isin(np.arange(len(groups)), rows) for rows in parts]
    masks += [np.isin(np.arange(len(groups)), test) for _, test in design.split()]
    masks += [*design.tuning_folds(rng(seed))[1], *design.test_sets(5, 1, rng(seed))]
    assert all(set(groups[mask]).isdisjoint(groups[~mask]) for mask in masks)


def test_it_is_a_splitter_for_scikit_learn():
    groups = np.arange(60) // 3
    X, y = rng().normal(size=(20, 80))[groups], groups % 2
    assert (
        np.mean(cross_val_predict(LogisticRegression(), X, y, cv=design_of(y, groups)) == y) < 0.7
    )


@given(st.lists(st.integers(4, 30), min_size=2, max_size=5), st.floats(0.1, 0.4))
def test_splits_hold_each_class_in_proportion(sizes, share):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    tested = design_of(codes).test_sets(20, share, rng())
    count = np.ceil(share * len(codes) - 1e-9)
    assert np.all(tested.sum(axis=1) == count)
    expected = count * np.array(sizes) / len(codes)
    assert np.abs(tested @ np.eye(len(sizes))[codes] - expected).max() < 1


def test_every_sample_is_tested_equally_often():
    tested = design_of(np.repeat([0, 1, 2], [4, 7, 19])).test_sets(20_000, 1 / 3, rng())
    np.testing.assert_allclose(tested.mean(axis=0), 1 / 3, atol=0.015)


def test_shuffles_respect_the_groups():
    groups, y = np.repeat(np.arange(8), 2), np.array([0, 1] * 4 + [0, 0, 0, 0, 1, 1, 1, 1])
    shuffles = y[design_of(y, groups).permutations(400, rng())]
    sums = shuffles.reshape(400, 8, 2).sum(axis=2)
    assert np.all(sums[:, :4] == 1)
    assert np.all(np.sort(sums[:, 4:]) == [0, 0, 2, 2])
    np.testing.assert_allclose(shuffles.mean(axis=0), 0.5, atol=0.08)


def test_shuffles_keep_the_scans_of_a_visit_together_and_stay_in_their_batch():
    y = np.arange(72) // 3 % 2
    shuffles = y[design_of(y, np.arange(72) // 6).permutations(50, rng())].reshape(50, 12, 2, 3)
    assert not np.ptp(shuffles, axis=3).any()
    assert np.all(shuffles.sum(axis=(2, 3)) == 3)
    y, batches = np.r_[[0] * 8, 1, 1, 0, 0, [1] * 8], np.arange(20) // 10
    shuffles = y[design_of(y, batches=batches).permutations(50, rng())]
    assert np.all(shuffles[:, :10].sum(axis=1) == 2)
    assert len(np.unique(shuffles, axis=0)) > 40


@pytest.mark.parametrize("size", [1, 3, 70])
def test_neighbours_outside_the_group_equal_brute_force(size):
    groups = np.arange(210) // size
    X = rng().normal(size=(210, 5)) + 3 * rng(1).normal(size=(210, 5))[groups]
    D = np.where(groups[:, None] == groups, np.inf, cdist(X, X))
    for rows in (np.arange(210), np.arange(0, 210, 7)):
        found = Design(groups).neighbors(X, rows, 4, Metric.named("euclidean"))[1]
        assert_array_equal(found, np.argsort(D[rows], axis=1)[:, :4])


def test_the_diagnosis_measures_only_between_groups():
    groups = np.arange(60) // 3
    X = rng().normal(size=(20, 40))[groups] + 0.2 * rng(1).normal(size=(60, 40))
    D = np.where(groups[:, None] == groups, np.nan, cdist(X, X))
    found = nearfar.diagnose(X, groups=groups)
    assert found.relative_contrast == pytest.approx(np.nanmean(D) / np.nanmin(D, axis=1).mean())
    assert found.hubness == pytest.approx(
        stats.skew(np.bincount(np.argsort(D)[:, :10].ravel(), minlength=60))
    )
    assert (
        abs(found.neighbor_agreement) < 0.25 < nearfar.diagnose(X, groups=False).neighbor_agreement
    )


def test_a_few_large_groups_do_not_hide_real_structure():
    kind, donor = np.arange(600) % 4, np.arange(600) // 100
    X = rng().normal(size=(600, 100)) + rng(1).normal(size=(4, 100))[kind]
    found = nearfar.diagnose(X + 0.3 * rng(2).normal(size=(6, 100))[donor], kind, groups=donor)
    assert (found.verdict, found.n_groups) == ("meaningful", 6)


def test_intervals_count_groups_and_not_rows():
    groups = np.arange(120) // 4
    X, y = rng().normal(size=(120, 10)) + 20 * (groups % 2)[:, None], groups % 2
    expected = stats.binomtest(30, 30).proportion_ci(method="wilson").low
    widening = 1 + 0.45 / (1 + (30**0.5 / 8) ** 4)
    n = 30 / widening**2  # With no errors, Wilson's interval starts at n/(n + z²).
    found = nearfar.analyze(X, y, groups=groups, time_budget=1e-9)
    assert found.interval[0] == pytest.approx(n / (n + stats.norm.ppf(0.975) ** 2))
    assert nearfar.evaluate("lda", X, y, groups=groups, n_splits=30).interval[1] == pytest.approx(
        1 - expected
    )
    assert nearfar.apply(nearfar.FisherLDA().fit(X, y), X, y, groups=groups).interval[
        0
    ] == pytest.approx(expected)


def test_screening_tests_group_means_pairs_or_batches():
    X, groups = rng().normal(size=(48, 6)), np.arange(48) // 2
    means, y = X.reshape(24, 2, 6).mean(axis=1), np.arange(48) % 2
    between = nearfar.Screening().fit(X, groups % 2, groups=groups).p_values_
    assert between == pytest.approx(stats.ttest_ind(means[::2], means[1::2]).pvalue)
    within = nearfar.Screening().fit(X, y, groups=groups).p_values_
    assert within == pytest.approx(stats.ttest_rel(X[::2], X[1::2]).pvalue)

    batch = np.arange(48) // 24
    y = np.where(np.arange(48) % 6, batch, 1 - batch)
    X = rng().normal(size=(48, 200)) + 3 * batch[:, None]
    assert nearfar.screen(X, y, n_splits=1).n_found > 100
    assert nearfar.screen(X, y, batch=batch, n_splits=1).n_found == 0
    assert nearfar.screen(X, batch, batch=batch, n_splits=1).table.q_value.min() == 1
