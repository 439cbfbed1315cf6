"""The verdict beside a per-sample factor, with few samples, and where screening would help."""

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist

import nearfar
from nearfar._diagnose.dependence import Remainder
from nearfar.preprocessing import Log, MedianOfRatios, StandardizeSamples


def counts(seed, depth, effect=0.0, n=40):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    logs = rng.normal(3, 1.5, 2000) + rng.normal(0, depth, (n, 1))
    logs[:, :200] += np.outer(y, rng.choice([-effect, effect], 200))
    return rng.poisson(np.exp(logs) * rng.gamma(10, 0.1, logs.shape)), y


def test_the_remainder_is_the_least_squares_residual_of_the_scalar_products():
    rng = np.random.default_rng(0)
    X, terms = rng.normal(size=(9, 6)), np.c_[np.ones(9), rng.normal(size=9)]
    P = linalg.null_space(terms.T) @ linalg.null_space(terms.T).T
    sizes = np.array([np.outer(row, row).ravel() for row in P]).T
    parts = np.array([np.outer(column, column).ravel() for column in (P @ X).T]).T
    parts -= sizes @ np.linalg.lstsq(sizes, parts)[0]
    found = Remainder(X, terms)
    np.testing.assert_allclose(found.products(np.arange(9)).ravel(), parts.sum(axis=1), atol=1e-9)
    assert found.energy == pytest.approx(np.sum(parts.T @ parts) - np.sum(parts**2))


@pytest.mark.parametrize(("seed", "depth"), list(enumerate([0.1, 0.1, 0.2, 0.2, 0.6])))
@pytest.mark.parametrize("logged", [True, False])
def test_depth_alone_is_noise_like(seed, depth, logged):
    X, y = counts(seed, depth)
    found = nearfar.diagnose(np.log1p(X) if logged else X, y if seed % 2 else None)
    assert found.verdict == "noise-like"
    assert "sample_factor" in {finding.kind for finding in found.findings}


@pytest.mark.parametrize("labelled", [True, False])
def test_structure_that_depth_drowns_is_diluted_until_the_remedy_is_taken(labelled):
    X, y = counts(0, depth=1.0, effect=0.55)
    y = y if labelled else None
    drowned = nearfar.diagnose(X, y, preprocessing=[Log()])
    assert drowned.verdict == "diluted"
    assert "--median-of-ratios" in drowned.explanation
    assert nearfar.diagnose(X, y, preprocessing=[MedianOfRatios(), Log()]).verdict == "meaningful"


def test_structure_that_outweighs_depth_is_meaningful():
    assert nearfar.diagnose(np.log1p(counts(0, depth=0.1, effect=1)[0])).verdict == "meaningful"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (f"{name}.csv.gz", {"label": "label"})
            for name in ("colon", "breast", "prostate", "srbct")
        ),
        ("cookie.csv.gz", {"target": ["fat", "sucrose", "dry_flour", "water"]}),
        ("formats/SRP029880.raw_counts.tsv", {}),
        ("frey_faces.csv.gz", {}),
    ],
)
def test_real_sets_stay_meaningful(public_data, name, options):
    data = nearfar.read(public_data(name), **options)
    assert nearfar.diagnose(data.X[:300]).verdict == "meaningful"
    assert data.y is None or nearfar.diagnose(data).verdict == "meaningful"


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("signs", [[1], [-1, 1]])
def test_a_few_samples_in_groups_far_apart_are_meaningful(size, signs):
    for seed in range(6):
        rng, y = np.random.default_rng(seed), np.repeat([0, 1], size)
        X = rng.normal(size=(2 * size, 2000)) + 30 * np.outer(y, rng.choice(signs, 2000))
        assert nearfar.diagnose(X, y if seed % 2 else None).verdict == "meaningful"


@pytest.mark.parametrize("seed", range(4))
def test_clusters_that_differ_in_level_are_no_factor(seed):
    rng, y = np.random.default_rng(seed), np.arange(200)[:, None] % 2
    assert nearfar.diagnose(rng.normal(size=(200, 50)) + 1.5 * y).verdict == "meaningful"
    X = rng.normal(size=(10, 1000)) + 5 * y[:10] + rng.normal(0, 0.5, (10, 1))
    assert nearfar.diagnose(X, y[:10, 0]).verdict == "meaningful"


@pytest.mark.parametrize("seed", range(4))
def test_unequal_groups_and_a_table_of_their_distances_are_meaningful(seed):
    X = np.random.default_rng(seed).normal(size=(12, 2000))
    assert nearfar.diagnose(X + 30 * (np.arange(12)[:, None] < 3)).verdict == "meaningful"
    X[:6] += 30
    assert nearfar.diagnose(cdist(X, X), metric="precomputed").verdict == "meaningful"


@pytest.mark.parametrize("seed", range(4))
def test_what_scaling_leaves_of_depth_is_not_meaningful(seed):
    rng = np.random.default_rng(seed)
    X = rng.poisson(np.exp(rng.normal(0, 0.5, (40, 1)) + rng.normal(1, 2, 2000)))
    per_million = np.log2((X + 0.5) / X.sum(axis=1, keepdims=True) * 1e6)
    assert nearfar.diagnose(per_million).verdict == "noise-like"
    assert nearfar.diagnose(X, preprocessing=[Log(), StandardizeSamples()]).verdict == "noise-like"


def test_neighbours_that_need_screening_to_beat_guessing_are_diluted():
    rng, y = np.random.default_rng(0), 1 * (np.arange(168) % 3 == 0)
    X = rng.normal(size=(168, 1000)) + rng.normal(size=(168, 8)) @ rng.normal(0, 0.2, (8, 1000))
    X[:, :30] += 0.8 * y[:, None]
    found = nearfar.diagnose(X, y)
    assert found.neighbor_agreement > 0.5
    assert found.signal.neighbor_score < found.signal.chance + 0.07 < found.signal.screened_score
    assert (found.verdict, nearfar.diagnose(X).verdict) == ("diluted", "meaningful")
    assert "after screening" in found.explanation
