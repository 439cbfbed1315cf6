"""What Isomap and LLE must both do."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from nearfar import Isomap, LocallyLinearEmbedding, embedding_quality
from nearfar._methods.manifold.neighbor_graph import Samples

MODELS = [
    Isomap(),
    Isomap(n_landmarks=60),
    LocallyLinearEmbedding(),
    LocallyLinearEmbedding(method="modified"),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def test_two_rolls_are_both_unrolled_and_reported(swiss_roll, model):
    X, sheet = swiss_roll(1100)
    far = np.arange(2200) % 2 == 1
    X, sheet = np.repeat(X, 2, axis=0) + np.outer(far, [200, 0, 0]), np.repeat(sheet, 2, axis=0)
    with pytest.warns(UserWarning, match="2 separate groups"):
        model.fit(X[:2000])
    Y = np.vstack([model.embedding_, model.transform(X[2000:])])
    assert model.n_connected_components_ == 2
    np.testing.assert_array_equal(model.component_labels_, far[:2000])
    assert np.any(Y[far].min(axis=0) > Y[~far].max(axis=0))
    # Standard LLE finds the length of a roll, but distorts its width.
    sheet = sheet[:, :1] if getattr(model, "method", "") == "standard" else sheet
    for roll in far, ~far:
        assert LinearRegression().fit(Y[roll], sheet[roll]).score(Y[roll], sheet[roll]) > 0.96


def test_a_small_far_clump_leaves_the_rest_as_it_was(swiss_roll, model):
    X, _ = swiss_roll(400)
    expected = model.set_params(n_neighbors=8).fit_transform(X)
    with pytest.warns(UserWarning, match="largest has 400 of the 409"):
        Y = model.fit_transform(np.vstack([X[:9] + 1e6, X]))
    np.testing.assert_allclose(Y[9:], expected, atol=1e-6)
    assert np.isfinite(Y).all()


def test_an_outlier_is_named_and_does_not_hide_a_short_circuit(swiss_roll):
    X, _ = swiss_roll(700)
    expected = Isomap().fit(X).n_neighbors_
    for model in LocallyLinearEmbedding(), Isomap():
        with pytest.warns(UserWarning, match=r"1 sample lies far .*\(row index 700\)"):
            model.fit(np.vstack([X, [1e4, 0, 0]]))
    assert model.n_neighbors_ <= expected


def test_a_point_between_two_pieces_goes_to_the_nearer(model):
    X = np.random.default_rng(0).random((160, 2))
    X[80:, 0] += 2
    with pytest.warns(UserWarning, match="separate groups"):
        model.set_params(n_neighbors=10).fit(X)
    gap = (X[:80, 0].max() + X[80:, 0].min()) / 2
    new = np.column_stack([np.linspace(gap - 0.05, gap + 0.05, 9), np.full(9, 0.5)])
    nearest = np.linalg.norm(new[:, None] - X, axis=2).argmin(axis=1)
    for point, piece in zip(model.transform(new), model.component_labels_[nearest], strict=True):
        rows = model.component_labels_ == piece
        back = LinearRegression().fit(model.embedding_[rows], X[rows]).predict([point])
        assert np.linalg.norm(back - [gap, 0.5]) < 0.5


def test_points_off_the_roll_are_flagged(swiss_roll, model):
    model.set_params(n_neighbors=10).fit(swiss_roll(1000)[0])
    assert model.off_data([[1000, 1000, 1000], [0, 10, 0], [6.3, 26, 0]]).all()
    assert not model.off_data(swiss_roll(1000)[0]).any()
    assert model.off_data(swiss_roll(1000, seed=1)[0]).mean() < 0.01


def test_off_data_works_where_distances_concentrate():
    rng = np.random.default_rng(0)
    model = Isomap(n_neighbors=10).fit(rng.normal(size=(200, 500)))
    assert model.off_data(rng.normal(size=(300, 500))).mean() < 0.01
    assert model.off_data(rng.normal(size=(50, 500)) + 1).all()


def test_replicates_do_not_make_every_new_point_look_far(swiss_roll):
    X = np.repeat(swiss_roll(500)[0], 2, axis=0)
    X += 0.01 * np.random.default_rng(0).normal(size=X.shape)
    model = Isomap(n_neighbors=15).fit(X)
    assert model.n_duplicates_ == 0
    assert model.off_data(swiss_roll(500, seed=1)[0]).mean() < 0.02


@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_more_copies_than_neighbours_count_once(swiss_roll, model, jitter):
    X, _ = swiss_roll(300)
    expected = model.set_params(n_neighbors=8).fit_transform(X)
    copied = np.vstack([X, X[5] + jitter * np.random.default_rng(0).normal(size=(60, 3))])
    Y = model.fit_transform(copied)
    assert model.n_duplicates_ == 60
    np.testing.assert_array_equal(Y, expected[np.r_[:300, [5] * 60]])
    np.testing.assert_array_equal(model.transform(copied), Y)


def test_proportional_rows_are_copies_under_cosine(model):
    X = np.random.default_rng(0).normal(size=(80, 4))
    Y = model.set_params(metric="cosine").fit_transform(np.vstack([X, 3.7 * X]))
    assert model.n_duplicates_ == 80
    np.testing.assert_array_equal(Y[:80], Y[80:])


@pytest.mark.parametrize(
    "X",
    [
        np.random.default_rng(0).random((300, 3)) + np.repeat([0, 1e7], 150)[:, None],
        np.linspace(0, 1, 3000)[:, None] ** 3,
    ],
    ids=["clusters far apart", "a curve that is dense at one end"],
)
def test_close_samples_are_not_taken_for_copies(X):
    assert Samples.of(X, "euclidean", 10).rows.n_copies == 0


def test_results_do_not_depend_on_the_threads(swiss_roll, model, monkeypatch):
    X, new = np.split(swiss_roll(1400)[0], [1200])
    model.set_params(n_neighbors=10)
    results = []
    for threads in "1", "3":
        monkeypatch.setenv("NEARFAR_THREADS", threads)
        results.append(np.vstack([model.fit_transform(X), model.transform(new)]))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_neighbors": 10}, "at least 11 samples that differ"),
        ({"n_neighbors": "best"}, "n_neighbors"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_components": 10}, "fewer dimensions"),
    ],
)
def test_requests_beyond_the_distinct_samples_are_refused(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(np.tile(np.eye(10), (3, 1)))


def test_the_frey_faces_keep_their_neighbours(public_data, model):
    X = pd.read_csv(public_data("frey_faces.csv.gz"), index_col=0)
    quality = embedding_quality(X, model.set_params(n_neighbors=12).fit_transform(X))
    assert quality.trustworthiness > 0.75
    assert quality.continuity > 0.9
