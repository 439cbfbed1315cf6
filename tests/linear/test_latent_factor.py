import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.decomposition import FactorAnalysis
from sklearn.exceptions import ConvergenceWarning

from nearfar import LatentFactor, relative_variance, theory
from nearfar._methods.linear.factor_fitting import PRIORS
from nearfar.datasets import make_factor_data
from nearfar.theory import STANDARD

LOADINGS = np.array([2, 1, -1, 0.5, 0, 1.5])
NOISE = np.array([1, 0.5, 2, 1, 1, 1.5])


def several(factor, n=1500, m=30):
    rng = np.random.default_rng(0)
    Y = STANDARD[factor].rvs(size=(n, 2), random_state=rng)
    return Y @ rng.standard_normal((2, m)) + rng.standard_normal((n, m)), Y


@pytest.mark.parametrize("prior", PRIORS)
def test_recovers_the_model_and_its_prior(prior):
    X, y = make_factor_data(8000, LOADINGS, factor=prior, noise_scale=NOISE)
    model = LatentFactor().fit(X + 7)
    assert model.prior_ == prior
    assert_allclose(model.components_[0], LOADINGS, atol=0.08)
    assert_allclose(model.noise_variance_, NOISE**2, rtol=0.1)
    assert_allclose(model.mean_, 7, atol=0.08)
    ratio = theory.noise_to_signal(LOADINGS, noise_scale=NOISE)
    assert model.leading_term_ == pytest.approx(theory.leading_term(ratio, factor=prior), rel=0.06)
    mean, variance = model.posterior(X + 7)
    assert np.mean((mean[:, 0] - y) ** 2) == pytest.approx(variance.mean(), rel=0.08)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_posterior_and_likelihood_equal_a_sum_over_a_grid(prior, layout):
    X, _ = make_factor_data(100, LOADINGS, factor=prior, noise_scale=NOISE)
    model = LatentFactor(prior=prior).fit(layout(X))
    step = np.sqrt(3) / 2000
    grid = (np.arange(-10_000, 10_000) + 0.5) * step
    mean, variance = model.posterior(layout(X[:5]))
    centres = model.mean_ + np.outer(grid, model.components_[0])
    for i, score in enumerate(model.score_samples(layout(X[:5]))):
        likelihood = stats.norm.pdf(X[i], centres, np.sqrt(model.noise_variance_)).prod(axis=1)
        joint = likelihood * STANDARD[prior].pdf(grid) * step
        expected = joint @ grid / joint.sum()
        spread = joint @ (grid - expected) ** 2 / joint.sum()
        ours = [mean[i, 0], variance[i, 0], score]
        assert_allclose(ours, [expected, spread, np.log(joint.sum())], atol=1e-5)


@given(st.sampled_from(list(PRIORS)), st.floats(-50, 50))
def test_posteriors_at_the_extremes(name, estimate):
    weak = PRIORS[name].posterior(np.array([estimate * 1e-12]), 1e-12)
    assert_allclose([weak.log_evidence, weak.mean, weak.variance - 1], 0, atol=1e-7)
    strong = PRIORS[name].posterior(np.array([estimate * 1e10]), 1e10)
    assert strong.mean[0] == pytest.approx(np.clip(estimate, *STANDARD[name].support()), abs=1e-4)
    assert 0 < strong.variance[0] < 1.001e-10


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("noise", [0.02, 1])
def test_no_nearby_model_is_more_likely(prior, noise):
    X, _ = make_factor_data(300, LOADINGS, factor=prior, noise_scale=noise)
    model = LatentFactor(prior=prior).fit(X)
    best = model.score(X)
    for name in ("components_", "noise_variance_", "mean_"):
        fitted = getattr(model, name)
        for change in (-0.03, 0.03):
            setattr(model, name, fitted + change * (LOADINGS if name == "mean_" else fitted))
            assert model.score(X) < best
        setattr(model, name, fitted)


def test_the_gaussian_prior_is_factor_analysis():
    X, _ = several("gaussian", n=300)
    ours, peer = LatentFactor(2, prior="gaussian").fit(X), FactorAnalysis(2, tol=1e-8).fit(X)
    assert ours.score(X) == pytest.approx(peer.score(X), abs=1e-3)
    assert_allclose(np.abs(ours.transform(X)), np.abs(peer.transform(X)), atol=0.02)


@pytest.mark.parametrize("prior", ["laplace", "uniform"])
def test_several_factors_are_told_apart(prior):
    X, Y = several(prior)
    model = LatentFactor(2, prior=prior).fit(X)
    matches = np.abs(np.corrcoef(model.transform(X).T, Y.T)[:2, 2:])
    assert matches.max(axis=0).min() > 0.96
    assert model.score(X) > LatentFactor(2, prior="gaussian").fit(X).score(X)


def test_the_leading_term_of_several_factors_is_the_relative_variance_of_many_features():
    X, _ = several("uniform", m=400)
    model = LatentFactor(2, prior="uniform").fit(X)
    assert model.leading_term_ == pytest.approx(relative_variance(X), rel=0.05)


def test_units_and_constant_features_do_not_matter():
    X, _ = make_factor_data(200, LOADINGS, factor="laplace", noise_scale=NOISE)
    changed = np.column_stack([X * [1, 1, 1e-3, 1, 1e4, 1], np.full(200, 1.7e9)])
    model = LatentFactor().fit(changed)
    assert_allclose(model.transform(changed), LatentFactor().fit_transform(X), atol=1e-5)
    assert model.components_[0, -1] == model.noise_variance_[-1] == 0


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("count", [1, 2])
def test_data_without_noise(prior, count):
    X, y = make_factor_data(100, LOADINGS, factor=prior, noise_scale=0)
    found = LatentFactor(count, prior=prior).fit_transform(X)
    assert abs(np.corrcoef(found[:, 0], y)[0, 1]) > 0.999


def test_an_unfinished_fit_and_too_many_factors_are_reported():
    X, _ = make_factor_data(100, LOADINGS)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LatentFactor(max_iter=1).fit(X)
    with pytest.raises(ValueError, match="at most 6 factors"):
        LatentFactor(7).fit(X)
