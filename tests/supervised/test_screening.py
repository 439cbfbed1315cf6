import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse, stats
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif, f_regression

from nearfar import Screening
from nearfar._methods.selection.marginal import variance_prior
from nearfar._methods.selection.sizes import best_first

METHODS = ("sis", "fisher", "pooled", "rv", "moderated", "dcor", "cat", "iterated", "subset")
#: These two compare variances between features, so units matter to them by design.
SCALE_FREE = [method for method in METHODS if method not in ("moderated", "subset")]


def classes(sizes=(12, 20), n_features=40, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(y), n_features))
    X[:, :5] += rng.normal(size=(len(sizes), 5))[y]
    return X * rng.uniform(0.5, 2, n_features), y


def scores(method, X, y):
    return Screening(method=method).fit(X, y).scores_


def test_fishers_ratio_as_printed_and_pooled():
    X, y = classes()
    a, b = X[y == 0], X[y == 1]
    gap, va, vb = (a.mean(0) - b.mean(0)) ** 2, a.var(0, ddof=1), b.var(0, ddof=1)
    np.testing.assert_allclose(scores("fisher", X, y), gap / (va + vb))
    np.testing.assert_allclose(scores("pooled", X, y), gap / (2 * (11 * va + 19 * vb) / 30))


def test_fishers_ratio_sums_over_pairs_of_classes():
    X, y = classes((8, 9, 15))
    pairs = list(combinations([X[y == k] for k in range(3)], 2))
    gaps = sum((a.mean(0) - b.mean(0)) ** 2 for a, b in pairs)
    noise = sum(a.var(0, ddof=1) + b.var(0, ddof=1) for a, b in pairs)
    np.testing.assert_allclose(scores("fisher", X, y), gaps / noise)


@pytest.mark.parametrize("numeric", [False, True])
def test_sis_and_leading_term_follow_the_correlation(numeric):
    X, y = classes()
    y = X[:, 0] + X[:, 1] if numeric else y
    r = np.corrcoef(X.T, y)[-1, :-1]
    np.testing.assert_allclose(scores("sis", X, y), np.abs(r))
    np.testing.assert_allclose(scores("rv", X, y), (stats.kurtosis(y) / 2 + 2) * r**4)


def test_p_values_match_scikit_learn():
    X, y = classes((8, 9, 15))
    target = X[:, 0] + X[:, 1]
    np.testing.assert_allclose(Screening().fit(X, y).p_values_, f_classif(X, y)[1])
    np.testing.assert_allclose(Screening().fit(X, target).p_values_, f_regression(X, target)[1])


def test_several_targets_give_the_multiple_correlation():
    X, _ = classes()
    targets = X[:, :2] + X[:, 2:4]
    design = np.c_[np.ones(len(X)), targets]
    residual = np.linalg.lstsq(design, X)[1]
    np.testing.assert_allclose(scores("sis", X, targets) ** 2, 1 - residual / X.var(0) / len(X))


def test_whole_numbers_can_be_declared_a_quantity():
    X, y = classes((8, 9, 15))
    fitted = Screening(response="numeric").fit(X, y)
    np.testing.assert_allclose(fitted.scores_, np.abs(np.corrcoef(X.T, y)[-1, :-1]))


def test_variance_prior_is_recovered():
    rng = np.random.default_rng(0)
    true = 2.0 * 7 / rng.chisquare(7, 100_000)
    fitted = variance_prior(true * rng.chisquare(4, len(true)) / 4, 4)
    np.testing.assert_allclose(fitted, (7, 2), rtol=0.05)


def test_moderated_t_keeps_its_level_and_gains_power_on_six_samples():
    rng, y = np.random.default_rng(0), np.arange(6) % 2
    X = rng.normal(size=(6, 20_000))
    X[:, :500] += 3 * y[:, None]
    X *= np.sqrt(8 / rng.chisquare(8, 20_000))
    moderated, plain = (Screening(500, method=name).fit(X, y) for name in ("moderated", "sis"))
    assert np.mean(moderated.p_values_[500:] < 0.05) == pytest.approx(0.05, abs=0.005)
    assert np.sum(moderated.selected_ < 500) > 1.15 * np.sum(plain.selected_ < 500)


@pytest.mark.parametrize("n_features", [10, 60])
def test_cat_scores_are_t_statistics_times_the_inverse_root_of_the_correlations(n_features):
    X, y = classes(n_features=n_features)
    X += X[:, [7]]
    R = np.corrcoef((X - np.array([X[y == k].mean(0) for k in (0, 1)])[y]).T)
    off = R[~np.eye(n_features, dtype=bool)]
    weight = np.sum(1 + off**2) / 30 / np.sum(off**2)
    root = linalg.sqrtm(weight * np.eye(n_features) + (1 - weight) * R)
    t = stats.ttest_ind(X[y == 0], X[y == 1]).statistic
    np.testing.assert_allclose(scores("cat", X, y), np.abs(np.linalg.solve(root, t)))


def u_centred(values):
    D, n = cdist(values, values, "cityblock"), len(values)
    A = D - (D.sum(0) + D.sum(1)[:, None]) / (n - 2) + D.sum() / ((n - 1) * (n - 2))
    return A * ~np.eye(n, dtype=bool)


@given(st.integers(0, 1000), st.sampled_from(["two", "three", "numeric"]))
def test_distance_correlation_matches_its_definition_with_ties(seed, kind):
    X, y = classes((6, 7) if kind == "two" else (5, 6, 7), n_features=6, seed=seed)
    X, y = X.round(1), (X[:, 0] + 0.05).round(1) + 0.01 if kind == "numeric" else y
    B = u_centred(y[:, None] if kind == "numeric" else np.eye(3)[y])
    each = [u_centred(column[:, None]) for column in X.T]
    expected = [np.vdot(A, B) / np.linalg.norm(A) / np.linalg.norm(B) for A in each]
    np.testing.assert_allclose(scores("dcor", X, y), expected, atol=1e-10)


def test_distance_correlation_finds_an_effect_with_no_slope():
    X = np.random.default_rng(0).normal(size=(200, 300))
    y = X[:, 9] ** 2
    assert Screening(method="dcor", fdr=0.01).fit(X, y).selected_.tolist() == [9]


@given(st.integers(0, 1000), st.integers(1, 5))
def test_subset_is_the_best_of_all_subsets(seed, size):
    X, y = classes(n_features=8, seed=seed)
    centred = y - y.mean()
    slopes = centred @ X / (centred @ centred)
    noise = np.var(X - np.outer(y, slopes), axis=0)
    subsets = map(list, combinations(range(8), size))
    best = max(subsets, key=lambda kept: np.sum(slopes[kept] ** 2) / noise[kept].sum())
    assert Screening(size, method="subset").fit(X, y).get_support(indices=True).tolist() == best


@pytest.mark.parametrize("seed", range(5))
def test_iterated_screening_finds_a_predictor_with_no_marginal_correlation(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=100)
    X = np.sqrt(0.5) * (rng.normal(size=(100, 1000)) + shared[:, None])
    X[:, 3] = shared
    y = 5 * X[:, :3].sum(axis=1) - 15 * np.sqrt(0.5) * shared + rng.normal(size=100)
    assert 3 not in Screening().fit(X, y).selected_
    assert {0, 1, 2, 3} <= set(Screening(method="iterated").fit(X, y).selected_)


def test_iterated_screening_is_forward_regression_until_the_samples_run_out():
    X, y = classes()
    chosen = []

    def error(column):
        return np.linalg.lstsq(np.c_[np.ones(len(y)), X[:, [*chosen, column]]], y)[1]

    for _ in range(6):
        chosen.append(min(set(range(40)) - set(chosen), key=error))
    selected = Screening("all", method="iterated").fit(X, y).selected_
    assert selected[:6].tolist() == chosen
    assert sorted(selected) == list(range(40))


@pytest.mark.parametrize(("rule", "count"), [("auto", 9), ("n/log n", 9), ("n-1", 31), (99, 40)])
def test_sizes(rule, count):
    assert Screening(rule).fit(*classes()).get_support().sum() == count


@pytest.mark.parametrize("method", ["sis", "moderated", "dcor"])
def test_false_discovery_rate_is_held(method):
    rng, y, shares = np.random.default_rng(0), np.arange(40) % 2, []
    for _ in range(20):
        X = rng.normal(size=(40, 500))
        X[:, :50] += 1.5 * y[:, None]
        kept = Screening(method=method, fdr=0.1).fit(X, y).selected_
        assert np.sum(kept < 50) > 35
        shares.append(np.mean(kept >= 50))
    assert np.mean(shares) < 0.115


def test_false_discovery_rate_may_keep_nothing():
    X = np.random.default_rng(0).normal(size=(20, 100))
    with pytest.warns(UserWarning, match="No feature"):
        assert Screening(fdr=0.01).fit_transform(X, np.arange(20) % 2).shape == (20, 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("numeric", [False, True])
def test_the_label_comes_first_and_a_constant_last(method, numeric):
    X, y = classes()
    y = y + X[:, 30] / 10 if numeric else y
    X[:, 0], X[:, 11] = 1.7e9, y
    assert Screening(1, method=method).fit(X, y).selected_.tolist() == [11]
    fitted = Screening("all", method=method).fit(X, y)
    assert fitted.selected_[-1] == 0
    assert np.isfinite(fitted.scores_).all()
    assert fitted.scores_[0] == fitted.scores_.min()
    assert fitted.q_values_[0] == 1


@pytest.mark.parametrize("method", METHODS)
def test_ranking_ignores_class_numbers_offsets_and_storage(method):
    X, y = classes((8, 9, 15))
    X[X < 0] = 0
    expected = Screening(10, method=method).fit(X, y)
    for data, labels in [(X, (y + 1) % 3), (X + 1e9, y), (sparse.csc_array(X), y), (X * 1e-20, y)]:
        fitted = Screening(10, method=method).fit(data, labels)
        np.testing.assert_array_equal(fitted.selected_, expected.selected_)


@pytest.mark.parametrize("method", SCALE_FREE)
def test_ranking_ignores_the_scale_of_a_noise_column(method):
    X, y = classes()
    scaled = X * np.where(np.arange(40) == 20, 1000, 1)
    np.testing.assert_allclose(scores(method, scaled, y), scores(method, X, y), atol=1e-12)


def test_screening_makes_no_copy():
    X = np.random.default_rng(0).standard_normal((200, 50_000), dtype=np.float32)
    y = np.arange(200) % 2
    Screening().fit(X[:, :10].copy(), y)
    tracemalloc.start()
    Screening().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("numeric", [False, True])
def test_missing_values_are_found_without_a_pass_of_their_own(bad, numeric):
    X, y = classes()
    X[3, 17] = bad
    with pytest.raises(ValueError, match="row index 3, column index 17"):
        Screening().fit(X, X[:, 0] if numeric else y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features": 0}, "at least 1"),
        ({"n_features": "half"}, "n/log n"),
        ({"method": "anova"}, "method must be one of"),
        ({"fdr": 5}, "between 0 and 1"),
        ({"fdr": 0.05, "method": "subset"}, "each feature alone"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        Screening(**options).fit(*classes())


def test_the_best_of_very_many_features_are_those_of_a_full_sort():
    rng = np.random.default_rng(0)
    scores, varies = rng.integers(500, size=20_000).astype(float), rng.random(20_000) < 0.7
    expected = np.argsort(np.where(varies, -scores, np.inf), kind="stable")[:40]
    assert np.array_equal(best_first(scores, varies, 40), expected)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_labels_with_groups(method):
    X, y = classes()
    twice, groups = np.repeat(X, 2, axis=0), np.arange(2 * len(y)) // 2
    grouped = Screening(5, method=method).fit(twice, np.repeat(y, 2), groups=groups)
    assert grouped.p_values_ == pytest.approx(Screening(5, method=method).fit(X, y).p_values_)
