import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.random_projection import johnson_lindenstrauss_min_dim

from nearfar import theory
from nearfar.datasets import make_factor_data

KURTOSIS = {"binary": -2, "uniform": -1.2, "gaussian": 0, "laplace": 3}
MIXING = np.array([[1, 0.5], [0.8, 0], [0, -0.6], [0.3, 0.3]])
MODELS = [
    *({"factor": name} for name in KURTOSIS),
    {"factor": "gaussian", "noise": "binary", "noise_scale": [2, 1, 0.5, 0]},
    {"factor": stats.uniform(0, 3), "noise": stats.gamma(2)},
    {"factor": stats.bernoulli(0.3), "noise": stats.gamma(3), "noise_scale": MIXING},
]


def simulated(n_samples, loadings, pairs, **model):
    X, _ = make_factor_data(n_samples, loadings, **model)
    squares = np.sum((np.diff(X, axis=0) if pairs else X) ** 2, axis=1)
    return squares.var() / squares.mean() ** 2


@pytest.mark.parametrize("pairs", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_eq_3_matches_simulation(model, pairs):
    a = [1.5, 1, 0, -0.5]
    exact = theory.relative_variance(a, pairs=pairs, **model)
    assert exact == pytest.approx(simulated(300_000, a, pairs, **model), rel=0.03)


@pytest.mark.parametrize("pairs", [True, False])
@pytest.mark.parametrize("factor", KURTOSIS)
def test_eqs_4_5_and_31_are_the_limit(factor, pairs):
    a = np.full(200, 1.5)
    leading = theory.leading_term(theory.noise_to_signal(a), factor=factor, pairs=pairs)
    by_kurtosis = theory.leading_term_from_kurtosis(KURTOSIS[factor], 2.25 / 3.25, pairs=pairs)
    assert leading == pytest.approx(by_kurtosis)
    assert leading == pytest.approx(simulated(20_000, a, pairs, factor=factor), rel=0.1, abs=0.01)
    far = theory.relative_variance(np.full(100_000, 1.5), factor=factor, pairs=pairs)
    assert leading == pytest.approx(far, abs=1e-4)


@given(st.floats(0.1, 10), st.floats(0, 100))
def test_example_2_5(b, ratio):
    printed = (4 * b**4 / 45) / (b**2 / 3 + ratio) ** 2
    ours = theory.leading_term(ratio, factor=stats.uniform(0, b), pairs=False)
    assert ours == pytest.approx(printed)


def test_noise_features_drive_the_relative_variance_to_zero():
    values = [theory.relative_variance(np.arange(m) < 2) for m in (10, 100, 10_000)]
    assert values == sorted(values, reverse=True)
    assert values[-1] == pytest.approx(2 / 10_000, rel=0.01)
    assert theory.leading_term(theory.noise_to_signal(np.zeros(5))) == 0


@pytest.mark.parametrize("pairs", [True, False])
def test_eq_11_holds_in_simulation(pairs):
    a, scale = np.linspace(0, 2, 10), np.linspace(0.1, 3, 10)
    options = {"factor": "laplace", "pairs": pairs}
    ratio = theory.noise_to_signal(a, noise_scale=scale)
    bounds = theory.projection_bounds(ratio, 200, 0.3, **options)
    projections = np.random.default_rng(0).standard_normal((400, 200, 10))
    ratios = [theory.noise_to_signal(W @ a, noise_scale=W * scale) for W in projections]
    after = theory.leading_term(ratios, **options)
    assert 0.85 < bounds.probability <= np.mean((bounds.low <= after) & (after <= bounds.high))
    assert bounds.low < theory.leading_term(ratio, **options) < bounds.high


@given(st.integers(1, 3000), st.floats(0.01, 0.9))
def test_the_tail_bound_covers_the_exact_chance(k, eps):
    exact = stats.chi2.sf(k * (1 + eps), k) + stats.chi2.cdf(k * (1 - eps), k)
    assert exact <= theory.distortion_probability(k, eps)


def test_the_printed_tail_bound_does_not():
    assert stats.chi2.sf(1000 * 1.5, 1000) > 2 * np.exp(-1000 * 0.5**2 / 4)


@given(st.integers(2, 10**7), st.floats(0.02, 0.98))
def test_the_size_is_that_of_the_peer_rounded_up(n, eps):
    peer = johnson_lindenstrauss_min_dim(n, eps=eps)
    assert peer <= theory.johnson_lindenstrauss_size(n, eps) <= peer + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.relative_variance([1], noise=stats.t(3)), "lighter tails"),
        (lambda: theory.relative_variance([1], factor="normal"), "'gaussian'"),
        (lambda: theory.relative_variance([1, 2], noise_scale=[1, 2, 3]), "each of the 2"),
        (lambda: theory.relative_variance([0], noise_scale=0), "neither signal nor noise"),
        (lambda: theory.relative_variance([np.nan]), "finite"),
        (lambda: theory.leading_term(-1), "from 0"),
        (lambda: theory.leading_term_from_kurtosis(0, 1.5), "from 0 to 1"),
        (lambda: theory.projection_bounds(1, 10, 1.0), "between 0 and 1"),
    ],
)
def test_impossible_models_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
