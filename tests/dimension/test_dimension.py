import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_swiss_roll

from nearfar import intrinsic_dimension
from nearfar._diagnose.dimension import cloud, growth
from nearfar._diagnose.dimension.estimate import METHODS

LOCAL_METHODS = [method for method in METHODS if method != "gap"]
ROLL = make_swiss_roll(1000, random_state=0)[0]


def normal(n, m, seed=0):
    return np.random.default_rng(seed).standard_normal((n, m))


def brute_force_reading(X, k=10):
    radii = np.sort(cdist(X, X), axis=1)[:, 1 : k + 1]
    return (k - 1) / np.mean([np.log(row[-1] / row[:-1]).sum() for row in radii])


def test_plain_estimates_follow_their_formulas():
    X = normal(180, 12)[:, :5] @ normal(5, 12, seed=1)
    for method, k in [("levina-bickel", 10), ("twonn", 2)]:
        estimate = intrinsic_dimension(X, method=method).dimension
        assert estimate == pytest.approx(brute_force_reading(X, k))
    pairs = np.sort(pdist(X))
    slope = np.log(10) / np.log(pairs[180 * 50 // 2] / pairs[180 * 5 // 2])
    assert intrinsic_dimension(X, method="correlation").dimension == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize("d", [3, 20, 150])
def test_the_predicted_bias_matches_simulation(d):
    X = normal(1500, d)
    inside = np.random.default_rng(1).random((1500, 1)) ** (1 / d)
    ball = X / np.linalg.norm(X, axis=1, keepdims=True) * inside
    assert growth.reading(growth.gaussian, d, 1500) == pytest.approx(
        brute_force_reading(X), rel=0.04
    )
    assert growth.reading(growth.ball, d, 1500) == pytest.approx(
        brute_force_reading(ball), rel=0.04
    )


@pytest.mark.parametrize("method", LOCAL_METHODS)
def test_a_roll_has_two_dimensions(method):
    result = intrinsic_dimension(ROLL, method=method)
    assert result.dimension == pytest.approx(2, abs=0.2)
    assert result.interval[0] <= result.dimension <= result.interval[1]
    assert not result.lower_bound


def test_a_hundred_normal_dimensions():
    X = normal(1000, 100)
    assert intrinsic_dimension(X).dimension == pytest.approx(100, rel=0.05)
    assert all(intrinsic_dimension(X, method=m).lower_bound for m in LOCAL_METHODS[1:])


def test_the_interval_reaches_directions_too_short_for_the_neighbours():
    result = intrinsic_dimension(normal(200, 10) * np.repeat([1, 0.1], [3, 7]))
    assert result.dimension < 5 < 10 == result.interval[1]


def test_the_correction_holds_without_help_from_the_span():
    sphere = normal(1000, 31) / np.linalg.norm(normal(1000, 31), axis=1, keepdims=True)
    X = np.column_stack([sphere, np.sin(3 * sphere @ normal(31, 30, seed=1) / 6) / 6])
    result = intrinsic_dimension(X)
    assert result.dimension == pytest.approx(30, rel=0.15)
    assert result.interval[0] < 30 < result.interval[1]


@pytest.mark.parametrize("method", METHODS)
def test_62_samples_never_show_more_than_61(method):
    result = intrinsic_dimension(normal(62, 2000), method=method)
    assert result.dimension <= result.interval[1] == 61
    assert result.lower_bound
    assert "lower bound" in result.notes[-1]


@pytest.mark.parametrize("m", [5, 30])
def test_two_distant_clusters(m):
    X = normal(1000, 5) @ stats.ortho_group.rvs(m, random_state=0)[:5]
    X[500:, 0] += 100
    assert intrinsic_dimension(X).dimension == 5


@pytest.mark.parametrize("method", ["auto", "gap"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_randomly_mixed_subspace(method, noise):
    X = normal(800, 12) @ normal(12, 40, seed=1) + noise * normal(800, 40, seed=2)
    assert intrinsic_dimension(X, method=method).dimension == 12


def test_a_fractal_keeps_its_fraction():
    corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    digits = np.random.default_rng(0).integers(3, size=(3000, 25))
    X = np.einsum("ijk,j->ik", corners[digits], 0.5 ** np.arange(25))
    assert intrinsic_dimension(X).dimension == pytest.approx(np.log2(3), abs=0.07)


def test_noise_shows_at_small_scales_only():
    X = np.random.default_rng(0).random((3000, 2)) @ np.eye(2, 20) + 0.006 * normal(3000, 20)
    result = intrinsic_dimension(X)
    assert result.curve[0] > 5
    assert result.curve[7] == pytest.approx(2, abs=0.25)
    assert np.all(np.diff(result.scales) > 0)
    assert "without it is 2" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_copies_count_once(method, jitter):
    X = ROLL[:300]
    copies = np.vstack([X, np.repeat(X[:1], 11, axis=0)]) + jitter * normal(311, 3)
    result = intrinsic_dimension(np.vstack([X, copies]), method=method)
    assert result.dimension == pytest.approx(intrinsic_dimension(X, method=method).dimension)
    assert "311 copies" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_shift_scale_and_layout_change_nothing(method):
    X = np.maximum(normal(300, 4) @ normal(4, 25, seed=1), 0)
    expected = intrinsic_dimension(X, method=method).dimension
    beside_a_constant = np.column_stack([X, np.full(300, 1.7e9)])
    scaled = [(X * scale).astype(np.float32) for scale in (1e20, 1e-20)]
    for variant in [X + 1e9, *scaled, beside_a_constant, sparse.csr_array(X), np.asfortranarray(X)]:
        result = intrinsic_dimension(variant, method=method)
        assert result.dimension == pytest.approx(expected, rel=1e-3)


def test_many_rows_are_sampled(monkeypatch):
    monkeypatch.setattr(cloud, "MOST_ROWS", 700)
    result = intrinsic_dimension(ROLL)
    assert (result.dimension, result.notes[0]) == (2, "Used 700 of the 1,000 samples, at random.")


def test_ties_are_noted():
    result = intrinsic_dimension(np.indices((20, 20)).reshape(2, -1).T)
    assert result.dimension == 2
    assert "equally far" in result.notes[-1]


SMALL_TABLES = st.tuples(st.integers(3, 12), st.integers(1, 14)).flatmap(
    lambda shape: arrays(float, shape, elements=st.sampled_from([0, 1, 2, 1e-9, 1e-200, 1e9]))
)


@given(SMALL_TABLES, st.sampled_from(METHODS))
def test_any_small_table_gets_a_possible_answer(X, method):
    X = np.vstack([X, np.arange(3, 5)[:, None] + 0 * X[:2]])
    result = intrinsic_dimension(X, method=method)
    assert 0 <= result.interval[0] <= result.dimension <= result.interval[1]
    assert result.interval[1] <= min(len(X) - 1, X.shape[1])
    assert None not in json.loads(json.dumps(result.to_dict()))["curve"]


@pytest.mark.parametrize("method", METHODS)
def test_equidistant_rows_are_a_lower_bound(method):
    result = intrinsic_dimension(np.eye(8), method=method)
    assert (result.dimension, result.lower_bound) == (7, True)


@pytest.mark.parametrize(
    ("X", "message"), [(np.ones((9, 2)), "All samples are equal"), (np.eye(2), "at least 3")]
)
def test_too_few_samples_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        intrinsic_dimension(X)
