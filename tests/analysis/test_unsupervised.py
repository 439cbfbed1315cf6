import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_swiss_roll
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

import nearfar
from nearfar._goals.cluster import _agreement


def decaying(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 60)) * 0.88 ** np.arange(60) + 0.3


def recall(base, queries, reduce, metric, fetched=10):
    truth = np.argsort(cdist(queries, base, metric), axis=1)[:, :10]
    found = np.argsort(cdist(reduce(queries), reduce(base), metric), axis=1)[:, :fetched]
    return np.mean([len(set(a) & set(b)) / 10 for a, b in zip(truth, found, strict=True)])


ONE_CLOUD = {
    "noise": lambda rng: rng.normal(size=(150, 300)),
    "stretched Gaussian": lambda rng: rng.normal(size=(400, 3)) * [9, 2, 1] @ rng.random((3, 25)),
    "uniform": lambda rng: rng.random((240, 2)),
    "skewed": lambda rng: rng.lognormal(size=(240, 4)),
    "binary noise": lambda rng: rng.random((200, 25)) < 0.5,
}


@pytest.mark.parametrize("name", ONE_CLOUD)
def test_no_clusters_are_claimed_in_one_cloud(name):
    result = nearfar.analyze(ONE_CLOUD[name](np.random.default_rng(0)), goal="cluster")
    assert (result.details.n_clusters, result.details.labels) == (0, None)
    assert "no evidence of any clusters" in result.recommendation


def test_clusters_are_counted_and_new_samples_assigned():
    X, y = make_blobs(500, 40, centers=4, cluster_std=5, random_state=0)
    result = nearfar.analyze(X[:240], goal="cluster")
    assert result.details.n_clusters == 4
    assert result.score > 0.9 > 0.5 > result.baseline
    assert 0.8 < result.interval[0] < 0.95  # 48 held-out samples cannot show perfect stability.
    assert adjusted_rand_score(y[240:], result.model.predict(X[240:])) > 0.95


@pytest.mark.parametrize(("n", "count"), [(1, 2), (2, 9), (4, 2), (30, 1), (200, 5)])
def test_stability_is_the_adjusted_rand_index(n, count):
    rng = np.random.default_rng(0)
    X, centres = rng.normal(size=(n, 2)), rng.normal(size=(2, count, 2))
    expected = adjusted_rand_score(*(cdist(X, own).argmin(axis=1) for own in centres))
    assert _agreement(*centres, X) == pytest.approx(expected)


def test_digit_clusters_are_no_worse_than_k_means_on_the_pixels():
    X, y = load_digits(return_X_y=True)
    labels = nearfar.analyze(X, goal="cluster", n_clusters=10).details.labels
    peer = KMeans(10, n_init=10, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y, labels) >= adjusted_rand_score(y, peer)


def test_the_swiss_roll_is_unrolled_and_new_points_are_placed():
    X, angle = make_swiss_roll(1200, random_state=0)
    sheet = np.column_stack([(angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2, X[:, 1]])
    result = nearfar.analyze(X[:1000])
    assert (result.goal, result.chosen, result.warnings) == ("visualize", "Isomap", ())
    assert procrustes(sheet, result.model.transform(X))[2] < 0.02
    assert result.details.misplaced_share < 0.01
    assert {"reduced", "tsne"} <= set(result.figures())


def test_fresh_samples_keep_the_stated_share_on_the_whole_map():
    X, fresh = (decaying(n, seed)[:, :24:4] for seed, n in enumerate([1200, 1000]))
    result = nearfar.analyze(X, time_budget=1e-9)
    low, high = result.interval
    assert low < recall(X, fresh, result.model.transform, "euclidean") < high < low + 0.06


@pytest.mark.parametrize("n_components", [2, 3])
def test_a_map_of_many_dimensions_warns_and_marks_its_errors(n_components):
    X = np.random.default_rng(0).normal(size=(120, 12))
    result = nearfar.analyze(X, n_components=n_components)
    assert result.embedding.shape == (120, n_components)
    assert "far more than the map's" in result.warnings[0]
    assert result.details.misplaced_share > 0.2
    assert "t-SNE gives the better picture" in result.worth
    assert len(result.figures()["reduced"].axes) == n_components - 1


def test_a_table_of_distances_is_mapped(tmp_path):
    points = np.random.default_rng(0).random((40, 2))
    D = cdist(points, points)
    result = nearfar.analyze(D, metric="precomputed")
    result.save(tmp_path)
    placed = nearfar.load(tmp_path / "model.nearfar").transform(D)
    assert procrustes(points, placed)[2] < 1e-9


def test_a_map_is_judged_in_the_users_metric():
    X = np.random.default_rng(0).standard_t(3, size=(80, 6))
    result = nearfar.analyze(X, metric="manhattan", time_budget=1e-9)
    expected = trustworthiness(X, result.embedding, n_neighbors=10, metric="manhattan")
    assert result.details.trustworthiness == pytest.approx(expected)
    assert expected != pytest.approx(trustworthiness(X, result.embedding, n_neighbors=10))
