import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.random_projection import johnson_lindenstrauss_min_dim

from nearfar import RandomProjection

KINDS = ["gaussian", "orthonormal", "sparse"]
RNG = np.random.default_rng(0)
DATA = {"dense": RNG.standard_normal((60, 2000)), "one value a row": np.eye(60, 2000)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", DATA)
def test_the_automatic_size_keeps_every_distance(kind, name):
    X = DATA[name]
    Y = RandomProjection(kind=kind, eps=0.4).fit_transform(X)
    assert Y.shape[1] == johnson_lindenstrauss_min_dim(60, eps=0.4) + 1
    ratios = pdist(Y, "sqeuclidean") / pdist(X, "sqeuclidean")
    assert np.abs(ratios - 1).max() < 0.4
    assert ratios.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_is_the_product_with_its_matrix(kind, center, layout):
    X = np.maximum(DATA["dense"][:, :50], 0)
    model = RandomProjection(7, kind=kind, center=center).fit(layout(X))
    expected = (X - center * X.mean(axis=0)) @ model.components_.T
    assert_allclose(model.transform(layout(X)), expected, atol=1e-12)


def test_a_full_orthonormal_projection_keeps_every_cosine():
    X = DATA["dense"][:, :20] + 1
    Y = RandomProjection(20, kind="orthonormal", center=False).fit_transform(X)
    assert_allclose(cosine_similarity(Y), cosine_similarity(X))


def test_few_features_are_all_kept_with_a_warning():
    X = DATA["dense"][:, :20]
    with pytest.warns(UserWarning, match="all are kept"):
        assert_allclose(pdist(RandomProjection().fit_transform(X)), pdist(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 1.0}, "between 0 and 1"),
        ({"n_components": 0}, "whole number"),
        ({"n_components": 3000, "kind": "orthonormal"}, "too many"),
        ({"n_components": 10**6}, "too many"),
        ({"n_components": 1000}, 'kind="sparse"'),
        ({"eps": 1e-300}, "at least 1e-9"),
    ],
)
def test_refusals_name_the_remedy(options, message, monkeypatch):
    monkeypatch.setenv("NEARFAR_MEMORY", "10MB")
    with pytest.raises(ValueError, match=message):
        RandomProjection(**options).fit(DATA["dense"])
