import numpy as np
import pytest
from scipy import sparse
from sklearn import manifold
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import normalize

from nearfar import LocallyLinearEmbedding


def explained(sheet, found):
    """LLE gives each axis the same spread, so it is judged up to a linear map."""
    return LinearRegression().fit(found, sheet).score(found, sheet)


@pytest.mark.parametrize("n", [150, 600])
@pytest.mark.parametrize("method", ["standard", "modified"])
def test_equals_scikit_learn(swiss_roll, assert_same_axes, method, n):
    X, new = np.split(swiss_roll(n + 30, noise=0.1)[0], [n])
    ours = LocallyLinearEmbedding(n_neighbors=10, method=method).fit(X)
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=10, method=method, eigen_solver="dense")
    assert_same_axes(
        np.vstack([ours.embedding_, ours.transform(new)]),
        np.vstack([theirs.fit_transform(X), theirs.transform(new)]),
        1e-5,
    )
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_auto_unrolls_the_roll(swiss_roll, seed):
    X, sheet = swiss_roll(1000, seed, noise=0.05)
    assert explained(sheet, LocallyLinearEmbedding(method="modified").fit_transform(X)) > 0.98
    assert explained(sheet[:, 0], LocallyLinearEmbedding().fit_transform(X)) > 0.97


def test_auto_on_many_samples_judges_the_graphs(swiss_roll):
    X, sheet = swiss_roll(6000)
    assert explained(sheet, LocallyLinearEmbedding(method="modified").fit_transform(X)) > 0.99


@pytest.mark.parametrize("method", ["standard", "modified"])
def test_a_flat_grid_comes_back_flat(method):
    sheet = np.indices((20, 25)).reshape(2, -1).T
    X = sheet @ np.random.default_rng(0).normal(size=(2, 6))
    assert explained(sheet, LocallyLinearEmbedding(method=method).fit_transform(X)) > 0.99


def test_cosine_on_sparse_rows_is_euclidean_on_unit_rows():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((120, 300)) * (rng.random((120, 300)) < 0.1))
    found = LocallyLinearEmbedding(n_neighbors=10, metric="cosine").fit(X[:100])
    expected = LocallyLinearEmbedding(n_neighbors=10).fit(normalize(X[:100].toarray()))
    np.testing.assert_allclose(found.transform(X), expected.transform(normalize(X)), atol=1e-7)


def test_groups_that_make_the_map_degenerate_are_reported():
    rng = np.random.default_rng(0)
    ends = rng.normal(size=(2, 30, 3)) * 0.01 + [[[0, 0, 0]], [[10, 0, 0]]]
    X = np.vstack([*ends, np.outer(np.arange(1, 10), [1, 0, 0])])
    with pytest.warns(UserWarning, match="neighbours only among themselves"):
        model = LocallyLinearEmbedding(1, n_neighbors=6).fit(X)
    assert model.n_connected_components_ == 1
    assert np.ptp(model.embedding_[:30]) < 1e-3 * np.ptp(model.embedding_)


def test_a_factorisation_that_cannot_fit_is_refused(swiss_roll, monkeypatch):
    monkeypatch.setenv("NEARFAR_MEMORY", "10MB")
    model = LocallyLinearEmbedding(n_neighbors=10)
    assert model.fit_transform(swiss_roll(2000)[0]).shape == (2000, 2)
    with pytest.raises(ValueError, match=r"LLE of these 2,000 samples needs .* MB.*Isomap"):
        model.fit(np.random.default_rng(0).normal(size=(2000, 20)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "hessian"}, "method"),
        ({"reg": 0}, "reg"),
        ({"metric": "precomputed"}, "metric"),
        ({"method": "modified", "n_neighbors": 2}, "more neighbours than dimensions"),
    ],
)
def test_bad_options_are_named(swiss_roll, options, cause):
    with pytest.raises(ValueError, match=cause):
        LocallyLinearEmbedding(**options).fit(swiss_roll(50)[0])
