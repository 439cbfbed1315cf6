import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

import nearfar
from nearfar import Isomap


def error(sheet, found):
    return procrustes(sheet, found)[2]


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_equals_scikit_learn(assert_same_axes, n, metric):
    X, new = np.split(np.random.default_rng(0).normal(size=(n + 40, 4)) * [4, 3, 2, 1] + 1, [n])
    ours = Isomap(3, n_neighbors=8, metric=metric).fit(X)
    theirs = manifold.Isomap(n_neighbors=8, n_components=3, metric=metric).fit(X)
    assert_same_axes(
        np.vstack([ours.embedding_, ours.transform(new)]),
        np.vstack([theirs.embedding_, theirs.transform(new)]),
    )
    np.testing.assert_allclose(ours.eigenvalues_[:3], theirs.kernel_pca_.eigenvalues_, rtol=1e-6)


def test_residual_variance_equals_its_definition(swiss_roll):
    X, _ = swiss_roll(120)
    theirs = manifold.Isomap(n_neighbors=7, n_components=10).fit(X)
    paths = squareform(theirs.dist_matrix_, checks=False)
    expected = [
        1 - np.corrcoef(paths, pdist(theirs.embedding_[:, :d]))[0, 1] ** 2 for d in (1, 2, 9)
    ]
    found = Isomap(n_neighbors=7).fit(X).residual_variance_
    np.testing.assert_allclose(found[[0, 1, 8]], expected, rtol=1e-5)


@pytest.mark.parametrize("n_landmarks", [None, 50])
def test_the_spectrum_shows_that_a_roll_has_two_dimensions(swiss_roll, n_landmarks):
    X, sheet = swiss_roll(1500)
    model = Isomap(1, n_neighbors=10, n_landmarks=n_landmarks).fit(X)
    # Paths zigzag, so they are a little longer than the sheet's own distances.
    spreads = np.sqrt(model.eigenvalues_[:2] / 1500)
    np.testing.assert_allclose(spreads, sheet.std(axis=0), rtol=0.15)
    assert model.eigenvalues_[2] < 0.2 * model.eigenvalues_[1]
    assert model.residual_variance_[1] < 0.1 * model.residual_variance_[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0, 0.25, 0.5])
def test_auto_stays_below_the_short_circuit(swiss_roll, noise, seed):
    X, sheet = swiss_roll(1000, seed, noise)
    model = Isomap().fit(X)
    assert error(sheet, model.embedding_) < 0.02
    assert f"Chose {model.n_neighbors_} neighbours" in model.notes_[0]
    assert error(sheet, Isomap(n_neighbors=30).fit_transform(X)) > 0.3


def test_auto_cuts_a_bridge_that_every_plain_graph_has(swiss_roll):
    X, sheet = swiss_roll(1500)
    between_the_folds = [[3 * np.pi, 10, 0], [0, 10, -2.5 * np.pi]]
    X = np.vstack([X, between_the_folds])
    assert error(sheet, Isomap(n_neighbors=8).fit_transform(X)[:1500]) > 0.2
    model = Isomap().fit(X)
    assert model.mutual_
    assert error(sheet, model.embedding_[:1500]) < 0.01


def test_auto_does_not_break_a_curve():
    angle = np.random.default_rng(0).uniform(0, 12, 800)
    model = Isomap(1).fit(np.column_stack([np.cos(angle), np.sin(angle), angle / 3]))
    assert model.n_connected_components_ == 1
    assert abs(np.corrcoef(model.embedding_[:, 0], angle)[0, 1]) > 0.9999


@pytest.mark.parametrize("landmarks", ["maxmin", "kmeans"])
def test_landmarks_unroll_old_and_new_points(swiss_roll, landmarks):
    X, sheet = swiss_roll(2300)
    model = Isomap(n_neighbors=10, n_landmarks=40, landmarks=landmarks).fit(X[:2000])
    assert 35 <= len(model.landmarks_) <= 40
    assert error(sheet, np.vstack([model.embedding_, model.transform(X[2000:])])) < 0.002
    np.testing.assert_allclose(model.transform(X[:50] + 1e-3), model.embedding_[:50], atol=0.5)


@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_every_route_of_transform_gives_the_same_place(swiss_roll, n_landmarks):
    model = Isomap(n_neighbors=7, n_landmarks=n_landmarks).fit(swiss_roll(500)[0])
    new = np.vstack([[1e12, 0, 0], swiss_roll(99, seed=1)[0]])
    together = model.transform(new)
    for size in 1, 5, 25:
        np.testing.assert_allclose(model.transform(new[:size]), together[:size], rtol=1e-9)


def test_auto_is_exact_only_within_the_budget(swiss_roll, monkeypatch):
    X, sheet = swiss_roll(2000)
    assert Isomap(n_neighbors=10).fit(X).landmarks_ is None
    monkeypatch.setenv("NEARFAR_MEMORY", "5MB")
    model = Isomap(n_neighbors=10).fit(X)
    assert len(model.landmarks_) == 64
    assert error(sheet, model.embedding_) < 0.002


def test_an_exact_request_that_cannot_fit_is_refused_before_the_search(monkeypatch):
    monkeypatch.delenv("NEARFAR_MEMORY", raising=False)
    monkeypatch.setattr("nearfar._methods.manifold.neighbor_graph.kneighbors", None)
    with pytest.raises(ValueError, match=r"200,000 samples needs 80\.1 GB.*landmarks"):
        Isomap(n_landmarks=None).fit(make_swiss_roll(200_000, random_state=0)[0])


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_a_saved_model_holds_no_table_of_paths(swiss_roll, tmp_path, n_landmarks):
    X, new = np.split(swiss_roll(2010)[0], [2000])
    model = Isomap(n_landmarks=n_landmarks).fit(X)
    nearfar.save(model, tmp_path / "model.nearfar")
    assert (tmp_path / "model.nearfar").stat().st_size < 400 * len(X)
    loaded = nearfar.load(tmp_path / "model.nearfar")
    np.testing.assert_array_equal(loaded.transform(new), model.transform(new))


def test_precomputed_distances_equal_features(swiss_roll):
    X, new = np.split(swiss_roll(420)[0], [400])
    X = np.vstack([X[:5], X])
    model, expected = Isomap(metric="precomputed").fit(cdist(X, X)), Isomap().fit(X)
    assert model.n_duplicates_ == 5
    np.testing.assert_allclose(model.embedding_, expected.embedding_, atol=1e-6)
    np.testing.assert_allclose(model.transform(cdist(new, X)), expected.transform(new), atol=1e-6)


@pytest.mark.filterwarnings("ignore:1 sample lies far")
def test_a_far_outlier_blurs_no_other_axis(swiss_roll, assert_same_axes):
    X = np.vstack([swiss_roll(600)[0], [3e4, 0, 0]])
    expected = manifold.Isomap(n_neighbors=7, eigen_solver="dense").fit_transform(X)
    assert_same_axes(Isomap(n_neighbors=7).fit_transform(X)[:, 1:], expected[:, 1:], 1e-4)


@pytest.mark.filterwarnings("ignore:1 sample lies far")
def test_an_outlier_that_would_leave_one_spot_is_named(swiss_roll):
    X, _ = swiss_roll(300)
    X[17, 0] = 1e12
    with pytest.raises(ValueError, match="row index 17"):
        Isomap().fit(X)


def test_a_line_fills_one_dimension_only():
    steps = np.arange(400.0)
    model = Isomap(n_neighbors=4).fit(np.outer(steps, [3, 4]))
    np.testing.assert_allclose(np.abs(np.diff(model.embedding_[:, 0])), 5, rtol=1e-5)
    assert not model.embedding_[:, 1].any()
    assert "only 1 of the 2" in model.notes_[0]


@pytest.mark.parametrize(
    "options",
    [
        {"n_landmarks": 2},
        {"n_landmarks": "all"},
        {"landmarks": "random"},
        {"landmarks": "kmeans", "metric": "precomputed"},
        {"metric": "scalar_products"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Isomap(**options).fit(1 - np.eye(30))
