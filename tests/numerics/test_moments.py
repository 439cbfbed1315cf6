import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist

import nearfar
from nearfar._compute.distinct import distinct_rows, nearly_distinct_rows
from nearfar._compute.moments import column_moments, group_moments
from nearfar._compute.relative_variance import power_sums
from nearfar._compute.validation import as_matrix

FORMS = [np.asarray, np.asfortranarray, sparse.csr_array]


def rv_over_pairs(X):
    squared = pdist(X, "sqeuclidean")
    return squared.var() / squared.mean() ** 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(9000, 3), (12, 2500)])
def test_group_moments_equal_two_passes(form, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.5)
    X[:, 0] += 1e9
    X[:, 1] = 0.1
    groups = np.sort(np.arange(len(X)) % 3)
    moments = group_moments(as_matrix(form(X)), groups, 3)
    for group in range(3):
        assert_allclose(moments.mean[group], X[groups == group].mean(axis=0), atol=1e-12)
        variance = X[groups == group].var(axis=0)
        assert_allclose(moments.variance()[group], variance, rtol=1e-6, atol=1e-20)
    assert not moments.squares[:, 1].any()


@given(st.integers(0, 10**6), st.integers(1, 29))
def test_merged_moments_are_those_of_the_whole(seed, cut):
    X = np.random.default_rng(seed).lognormal(size=(30, 4))
    merged = column_moments(X[:cut]).merge(column_moments(X[cut:]))
    assert_allclose(merged.mean, X.mean(axis=0))
    assert_allclose(merged.variance(ddof=1), X.var(axis=0, ddof=1))


@given(
    st.integers(0, 10**6),
    st.integers(3, 60),
    st.integers(1, 80),
    st.sampled_from([0.05, 1.0]),
    st.sampled_from(FORMS),
)
def test_relative_variance_equals_the_pair_loop(seed, n, m, density, form):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n, m)) * (rng.random((n, m)) < density)
    X[:, 0] = 1e6 + rng.normal(size=n)
    assert nearfar.relative_variance(form(X)) == pytest.approx(rv_over_pairs(X), rel=1e-7)


def test_gaussian_noise_has_relative_variance_two_over_m():
    X = np.random.default_rng(0).normal(size=(3000, 400))
    assert nearfar.relative_variance(X) == pytest.approx(2 / 400, rel=0.05)


@pytest.mark.parametrize("form", FORMS)
def test_shuffled_relative_variance_is_the_mean_over_shuffles(form):
    rng = np.random.default_rng(1)
    X = rng.lognormal(size=(15, 1)) * rng.random((15, 40)) * (rng.random((15, 40)) < 0.12)
    simulated = np.mean([rv_over_pairs(rng.permuted(X, axis=0)) for _ in range(4000)])
    formula = power_sums(as_matrix(form(X))).shuffled_relative_variance
    assert formula == pytest.approx(simulated, rel=0.02)


@given(st.integers(0, 10**6), st.sampled_from(FORMS))
def test_distinct_rows_equal_numpy_unique(seed, form):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(30, 3)) * rng.choice([-1.0, 1.0], size=(30, 3))
    distinct = distinct_rows(as_matrix(form(X)))
    assert_array_equal(distinct.first, np.sort(np.unique(X + 0.0, axis=0, return_index=True)[1]))
    assert_array_equal(X[distinct.first][distinct.inverse], X)


def test_near_copies_are_merged_and_nothing_else():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(20, 200, 5000) * 1e4, rng.normal(size=(5000, 20))]
    distinct = nearly_distinct_rows(np.vstack([X, X + 1e-7 * rng.normal(size=X.shape)]))
    assert_array_equal(distinct.inverse, np.tile(np.arange(5000), 2))
