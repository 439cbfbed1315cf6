import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nearfar import ProjectionPursuit
from nearfar.datasets import make_factor_data

ANGLES = np.linspace(0, np.pi, 5000)
DIRECTIONS = np.array([np.cos(ANGLES), np.sin(ANGLES)])


def match(found, truth):
    return abs(np.corrcoef(found, truth)[0, 1])


def mixed_sources(n, m):
    """Return a mixture, and its sources: two with heavy tails, two clusters, and normal ones."""
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((n, m))
    sources[:, 0], sources[:, 1] = rng.exponential(size=n), rng.logistic(size=n)
    sources[:, 2] += rng.choice([-3, 3], n)
    return sources @ rng.standard_normal((m, m)), sources


@pytest.mark.parametrize("objective", ["max-kurtosis", "min-kurtosis", "noisy"])
def test_reaches_the_best_of_all_directions_in_a_plane(objective):
    X = mixed_sources(600, 3)[0][:, :2]
    noise = 0.3 if objective == "noisy" else None

    def index(weights):
        Y = X @ weights
        if objective != "noisy":
            return stats.kurtosis(Y) * (1 if objective == "max-kurtosis" else -1)
        # Eq. 27 as printed: Gaussian noise adds variance, and nothing to the fourth cumulant.
        error = noise * np.sum(weights**2, axis=0)
        signal = Y.var(axis=0) - error
        return (stats.kurtosis(Y) * (Y.var(axis=0) / signal) ** 2 + 2) / (1 + error / signal) ** 2

    model = ProjectionPursuit(1, objective=objective, n_axes=2, noise_variance=noise).fit(X)
    assert 0 <= index(model.components_.T)[0] - index(DIRECTIONS).max() < 1e-4


def test_several_directions_recover_their_sources():
    X, sources = mixed_sources(4000, 8)
    model = ProjectionPursuit(2).fit(X)
    Y = model.transform(X)
    assert min(match(Y[:, 0], sources[:, 0]), match(Y[:, 1], sources[:, 1])) > 0.95
    assert_allclose(np.cov(Y.T, bias=True), np.eye(2), atol=1e-9)
    assert_allclose(model.kurtosis_, stats.kurtosis(Y))
    assert np.all(model.held_out_kurtosis_ > 0.6)


def test_minimal_kurtosis_finds_clusters_that_variance_hides():
    X, sources = mixed_sources(500, 12)
    model = ProjectionPursuit(1, objective="min-kurtosis").fit(X)
    assert match(model.transform(X)[:, 0], sources[:, 2]) > 0.97
    assert model.held_out_kurtosis_[0] < -1.2


def test_the_noisy_objective_prefers_the_direction_above_the_noise():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 6))
    X[:, 0] += 3 * rng.logistic(size=20_000)
    X[:, 1] += 1.3 * rng.laplace(size=20_000)
    plain = ProjectionPursuit(1, n_axes=2).fit(X)
    noisy = ProjectionPursuit(1, n_axes=2, objective="noisy").fit(X)
    assert match(plain.transform(X)[:, 0], X[:, 1]) > 0.95
    assert match(noisy.transform(X)[:, 0], X[:, 0]) > 0.95


@pytest.mark.parametrize("objective", ["max-kurtosis", "noisy"])
def test_wide_noise_is_not_overfitted(objective):
    X = np.random.default_rng(0).standard_normal((50, 500))
    model = ProjectionPursuit(1, objective=objective).fit(X)
    assert model.kurtosis_[0] < 3
    assert abs(model.held_out_kurtosis_[0]) < 1


def test_held_out_kurtosis_exposes_a_forced_overfit():
    X = np.random.default_rng(0).standard_normal((50, 500))
    model = ProjectionPursuit(1, n_axes=49).fit(X)
    assert model.kurtosis_[0] > 40
    assert abs(model.held_out_kurtosis_[0]) < 1


@pytest.mark.parametrize(
    ("factor", "objective"), [("laplace", "max-kurtosis"), ("binary", "min-kurtosis")]
)
def test_a_factor_in_wide_data_holds_for_new_samples(factor, objective):
    X, y = make_factor_data(400, np.arange(600) < 60, factor=factor)
    model = ProjectionPursuit(1, objective=objective).fit(X[:80])
    assert match(model.transform(X[80:])[:, 0], y[80:]) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 4}, "3 directions only"),
        ({"n_axes": 4}, "n_axes=4 is too many"),
        ({"n_axes": 1}, "at least 2"),
        ({"noise_variance": 1}, '"noisy" only'),
        ({"objective": "noisy", "noise_variance": -1}, "at least 0"),
    ],
)
def test_refusals_name_the_remedy(options, message):
    with pytest.raises(ValueError, match=message):
        ProjectionPursuit(**options).fit(np.tile(mixed_sources(40, 3)[0], 2))
