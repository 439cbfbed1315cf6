import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import ortho_group
from sklearn.manifold import trustworthiness

from nearfar import embedding_quality
from nearfar._prove.quality import all_pairs


@pytest.fixture(params=["exact tiles", "float32 tiles"])
def _either_precision(request, monkeypatch):
    monkeypatch.setattr(all_pairs, "TILE_SIDE", 64)
    monkeypatch.setattr(all_pairs, "FEW_SAMPLES", 0 if request.param == "float32 tiles" else 2000)


def projected(n, seed=0, m=8):
    X = np.random.default_rng(seed).normal(size=(n, m)) * np.linspace(3, 1, m)
    return X, X[:, :2]


def ranks(X, metric="euclidean"):
    distances = squareform(pdist(X, metric))
    np.fill_diagonal(distances, -1)
    return distances.argsort(axis=1).argsort(axis=1)


def recalls(data_ranks, embedding_ranks, k):
    return ((np.maximum(data_ranks, embedding_ranks) <= k).sum(axis=1) - 1) / k


@given(st.integers(8, 70), st.integers(1, 30), st.integers(0, 99), st.sampled_from([0, 2000]))
def test_scores_equal_brute_force_across_tiles(n, k, seed, few_samples):
    k = min(k, (n - 1) // 2)
    X, Y = projected(n, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(all_pairs, "TILE_SIDE", 17)
        patch.setattr(all_pairs, "FEW_SAMPLES", few_samples)
        quality = embedding_quality(X, Y, n_neighbors=k)
    assert quality.trustworthiness == pytest.approx(trustworthiness(X, Y, n_neighbors=k))
    assert quality.continuity == pytest.approx(trustworthiness(Y, X, n_neighbors=k))
    np.testing.assert_allclose(quality.point_recall, recalls(ranks(X), ranks(Y), k))
    d, e = pdist(X), pdist(Y)
    assert quality.stress == pytest.approx(
        np.linalg.norm(d - e * (d @ e) / (e @ e)) / np.linalg.norm(d), abs=1e-5
    )


def test_the_curve_equals_its_definition():
    X, Y = projected(60)
    sizes = np.arange(1, 59)
    recall = np.array([recalls(ranks(X), ranks(Y), k).mean() for k in sizes])
    expected = (59 * recall - sizes) / (59 - sizes)
    quality = embedding_quality(X, Y)
    np.testing.assert_allclose(quality.rnx, expected, atol=1e-12)
    assert quality.rnx_area == pytest.approx((expected / sizes).sum() / (1 / sizes).sum())


def test_the_sampled_curve_is_near_the_exact_one(monkeypatch):
    X, Y = projected(1200)
    exact = embedding_quality(X, Y).rnx_area
    monkeypatch.setattr(all_pairs, "EXACT_SAMPLES", 100)
    assert embedding_quality(X, Y).rnx_area == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.usefixtures("_either_precision")
def test_binary_data_with_ties_and_copies_is_its_own_perfect_embedding(turned):
    X = np.random.default_rng(0).random((300, 8)) < 0.3
    Y = 5 * X @ ortho_group.rvs(8, random_state=0) if turned else X
    quality = embedding_quality(X, Y)
    assert (quality.recall, quality.trustworthiness, quality.continuity) == (1, 1, 1)
    assert quality.stress < 1e-4
    np.testing.assert_allclose(quality.rnx, 1)


@pytest.mark.usefixtures("_either_precision")
def test_ties_in_the_embedding_earn_no_credit():
    X, _ = projected(400)
    quality = embedding_quality(X, np.arange(400)[:, None] % 2)
    assert quality.recall < 0.06
    assert quality.trustworthiness < 0.6
    assert abs(quality.rnx_area) < 0.02


def test_a_misplaced_sample_has_the_worst_scores():
    X, _ = projected(200, m=2)
    Y = X.copy()
    Y[X[:, 0].argmax()] = X[X[:, 0].argmin()] + 0.01
    quality = embedding_quality(X, Y)
    for scores in quality.point_recall, quality.point_trustworthiness, quality.point_continuity:
        assert scores.argmin() == X[:, 0].argmax()


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan"])
@pytest.mark.usefixtures("_either_precision")
def test_metrics_agree_with_their_tables(metric):
    X, Y = projected(80)
    table = squareform(pdist(X, metric.replace("manhattan", "cityblock")))
    quality = embedding_quality(X, Y, metric=metric)
    assert quality.trustworthiness == pytest.approx(
        trustworthiness(table, Y, n_neighbors=10, metric="precomputed")
    )
    from_table = embedding_quality(table, Y, metric="precomputed")
    assert quality.to_dict() == pytest.approx(from_table.to_dict(), abs=1e-6)


@pytest.mark.usefixtures("_either_precision")
def test_the_embedding_may_have_its_own_metric():
    X, _ = projected(80)
    Y = X * np.arange(1, 81)[:, None]
    assert embedding_quality(X, Y, metric="cosine", embedding_metric="cosine").recall == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e9,
        lambda X: (X * 1e20).astype(np.float32),
        lambda X: (X * 1e-20).astype(np.float32),
        lambda X: np.column_stack([X, np.full(len(X), 1.7e9)]),
        lambda X: sparse.csr_array(np.hstack([X, np.zeros((len(X), 90))])),
        np.asfortranarray,
    ],
)
@pytest.mark.usefixtures("_either_precision")
def test_the_form_of_the_data_does_not_matter(change):
    X, Y = projected(150)
    expected = embedding_quality(X, Y).to_dict()
    assert embedding_quality(change(X), Y).to_dict() == pytest.approx(expected, abs=1e-4)


@pytest.mark.usefixtures("_either_precision")
def test_tight_clusters_far_apart_keep_their_ranks():
    X, _ = projected(200)
    X[100:, 0] += 1e9
    shifted = X.copy()
    shifted[100:, 0] -= 1e9 - 1000
    assert embedding_quality(X, shifted).recall == 1


def test_many_neighbours_stay_in_range():
    X, _ = projected(14)
    quality = embedding_quality(X, projected(14, seed=1)[1])
    assert 0 <= quality.point_trustworthiness.min() < quality.trustworthiness < 1
    json.dumps(quality.to_dict(), allow_nan=False)


def test_no_table_of_all_pairs_is_held():
    X, Y = projected(6000)
    embedding_quality(X[:50], Y[:50])
    tracemalloc.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEARFAR_THREADS", "1")
        embedding_quality(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 4


@pytest.mark.parametrize(
    ("X", "Y", "options", "cause"),
    [
        (np.eye(20), np.eye(19), {}, "same samples"),
        (np.eye(8), np.eye(8), {}, "at least 11 samples"),
        (np.ones((20, 3)), np.eye(20), {}, "All samples are equal"),
        (np.eye(20), np.ones((20, 2)), {}, "embedding are equal"),
        (np.eye(20), np.full((20, 2), np.nan), {}, "missing"),
        (np.triu(np.ones((20, 20)), 1), np.eye(20), {"metric": "precomputed"}, "not symmetric"),
    ],
)
@pytest.mark.usefixtures("_either_precision")
def test_bad_input_is_named(X, Y, options, cause):
    with pytest.raises(ValueError, match=cause):
        embedding_quality(X, Y, **options)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_any_power_of_minkowski_scores_as_its_table_of_distances(p):
    X = np.random.default_rng(0).normal(size=(80, 5))
    direct = embedding_quality(X, X[:, :2], metric="minkowski", p=p)
    table = embedding_quality(
        squareform(pdist(X, "minkowski", p=p)), X[:, :2], metric="precomputed"
    )
    assert direct.to_dict() == pytest.approx(table.to_dict())
