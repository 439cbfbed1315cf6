import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from nearfar import ClassicalMDS


def cloud(n, m=5, seed=0):
    return np.random.default_rng(seed).normal(size=(n, m)) * np.linspace(3, 1, m) + 4


def by_the_formula(D):
    centring = np.eye(len(D)) - 1 / len(D)
    values, vectors = np.linalg.eigh(-0.5 * centring @ D**2 @ centring)
    return values[::-1], vectors[:, :-3:-1] * np.sqrt(values[:-3:-1])


FORMS = {"euclidean": lambda A, B: A, "precomputed": cdist, "scalar_products": np.inner}


@given(st.sampled_from(list(FORMS)), st.integers(4, 200), st.integers(2, 30), st.integers(0, 99))
def test_every_form_of_euclidean_data_gives_the_pca_scores(assert_same_axes, metric, n, m, seed):
    X, new, form = cloud(n, m, seed), cloud(7, m, seed + 1), FORMS[metric]
    model, pca = ClassicalMDS(metric=metric).fit(form(X, X)), PCA(2, svd_solver="full").fit(X)
    found = np.vstack([model.embedding_, model.transform(form(new, X))])
    assert_same_axes(found, pca.transform(np.vstack([X, new])))
    np.testing.assert_allclose(model.transform(form(X, X)), model.embedding_, atol=1e-7)
    np.testing.assert_allclose(model.eigenvalues_, pca.singular_values_**2)
    assert model.negative_mass_ < 1e-10


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "correlation"])
def test_other_distances_report_their_negative_eigenvalues(assert_same_axes, metric):
    X = cloud(150)
    values, expected = by_the_formula(cdist(X, X, metric.replace("manhattan", "cityblock")))
    model = ClassicalMDS(metric=metric).fit(X)
    assert_same_axes(model.embedding_, expected)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-7)
    assert model.negative_mass_ == pytest.approx(-values[values < 0].sum() / np.abs(values).sum())
    assert model.negative_eigenvalues_[0] == pytest.approx(values[-1])
    assert "Negative eigenvalues" in model.notes_[0]


def test_axes_with_no_positive_eigenvalue_are_zero():
    X = cloud(20)
    model = ClassicalMDS(19, metric="manhattan").fit(X)
    empty = model.eigenvalues_ < 1e-6
    assert empty.any()
    assert not model.embedding_[:, empty].any()
    assert not model.transform(X + 1)[:, empty].any()
    assert f"only {19 - empty.sum()} of the 19" in model.notes_[0]


def test_landmarks_recover_euclidean_distances():
    X = cloud(300, 2)
    model = ClassicalMDS(metric="precomputed", n_landmarks=10).fit(cdist(X, X))
    assert len(model.landmarks_) == 10
    np.testing.assert_allclose(cdist(model.embedding_, model.embedding_), cdist(X, X), atol=1e-8)


def test_landmarks_take_over_beyond_the_memory_budget(monkeypatch):
    X = cloud(800)
    exact = ClassicalMDS(metric="manhattan").fit(X)
    monkeypatch.setenv("NEARFAR_MEMORY", "2MB")
    model = ClassicalMDS(metric="manhattan").fit(X)
    assert exact.landmarks_ is None
    assert len(model.landmarks_) == 500
    assert procrustes(exact.embedding_, model.embedding_)[2] < 0.01
    np.testing.assert_allclose(model.eigenvalues_, exact.eigenvalues_, rtol=0.1)
    with pytest.raises(ValueError, match=r"needs 5\.1 MB.*landmarks"):
        ClassicalMDS(metric="manhattan", n_landmarks=None).fit(X)


@pytest.mark.parametrize("metric", list(FORMS))
def test_copies_count_once_and_far_points_are_flagged(metric):
    X, form = cloud(100), FORMS[metric]
    copied = np.vstack([X, X[:30]])
    model = ClassicalMDS(metric=metric).fit(form(copied, copied))
    expected = ClassicalMDS(metric=metric).fit_transform(form(X, X))
    np.testing.assert_allclose(model.embedding_, np.vstack([expected, expected[:30]]), atol=1e-9)
    assert model.n_duplicates_ == 30
    new = np.array([X[0], X.mean(axis=0), np.full(5, 1000)])
    assert model.off_data(form(new, copied)).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("change", "metric", "cause"),
    [
        (lambda D: D - 1, "precomputed", "negative"),
        (lambda D: D + np.triu(D), "precomputed", "not symmetric"),
        (lambda D: np.exp(-D), "precomputed", "similarities"),
        (lambda D: D[:, :5], "precomputed", "square"),
        (lambda D: D, "scalar_products", "If they are distances"),
        (lambda D: np.exp(-D - np.triu(D)), "scalar_products", "not symmetric"),
        (lambda D: D[:2, :2], "precomputed", "at least 3 samples"),
    ],
)
def test_tables_that_are_not_what_they_claim(change, metric, cause):
    with pytest.raises(ValueError, match=cause):
        ClassicalMDS(metric=metric).fit(change(cdist(cloud(20), cloud(20))))


def test_european_road_distances(public_data, assert_same_axes):
    table = pd.read_csv(public_data("eurodist.csv"), index_col=0)
    model = ClassicalMDS(metric="precomputed").fit(table)
    values, expected = by_the_formula(table.to_numpy(float))
    assert_same_axes(model.embedding_, expected)
    np.testing.assert_allclose(model.negative_eigenvalues_, values[:-10:-1])
    on_the_map = cdist(model.embedding_, model.embedding_)
    assert np.corrcoef(on_the_map.ravel(), table.to_numpy().ravel())[0, 1] > 0.98
