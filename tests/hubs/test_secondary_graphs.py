import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

from nearfar import LocalScaling, MutualProximity, SharedNeighbors

GRAPHS = [SharedNeighbors, MutualProximity, LocalScaling]
SIZE = 4


def normal(n, m, seed=0):
    return np.random.default_rng(seed).standard_normal((n, m))


def others(distances):
    return np.sort(distances[distances > 1e-12])


def shared(query, sample, d):
    return 1 - len(set(np.argsort(query)[:SIZE]) & set(np.argsort(sample)[:SIZE])) / SIZE


def mutual(query, sample, d):
    ranks = [1 + np.sum(others(row) < d - 1e-12) for row in (query, sample)]
    return 1 - np.prod(1 - np.array(ranks) / len(sample))


def scaled(query, sample, d):
    return d / np.sqrt(others(query)[:SIZE].mean() * others(sample)[:SIZE].mean())


DEFINITIONS = [
    (SharedNeighbors(3, size=SIZE), shared),
    (MutualProximity(3), mutual),
    (LocalScaling(3, size=SIZE), scaled),
]


@pytest.mark.parametrize(("model", "definition"), DEFINITIONS)
@given(st.integers(6, 16), st.sampled_from(["euclidean", "cosine", "manhattan", "precomputed"]))
def test_equals_the_definition(model, definition, n, metric):
    X = normal(n, 5, seed=n)
    queries = np.vstack([X, normal(4, 5, seed=99)])
    name = {"manhattan": "cityblock", "precomputed": "chebyshev"}.get(metric, metric)
    D = cdist(queries, X, name)
    expected = np.array([[definition(q, D[j], q[j]) for j in range(n)] for q in D])
    np.fill_diagonal(expected, 0)
    X, queries = (D[:n], D) if metric == "precomputed" else (X, queries)
    own = model.set_params(metric=metric).fit_transform(X)
    graph = model.transform(queries)
    values, columns = graph.data.reshape(-1, 4), graph.indices.reshape(-1, 4)
    assert_allclose(values, np.sort(expected, axis=1)[:, :4], atol=1e-8)
    assert_allclose(values, np.take_along_axis(expected, columns, axis=1), atol=1e-8)
    assert_array_equal(columns[:n, 0], np.arange(n))
    assert_array_equal(own.indices, columns[:n].ravel())


def hubness(graph):
    return stats.skew(np.bincount(graph.indices))


@pytest.mark.parametrize("Graph", GRAPHS)
def test_hubs_shrink(Graph):
    X = normal(600, 60)
    before = hubness(KNeighborsTransformer(n_neighbors=5).fit_transform(X))
    assert hubness(Graph().fit_transform(X)) < before * (0.9 if Graph is SharedNeighbors else 0.5)


@pytest.mark.parametrize("Graph", GRAPHS)
def test_few_candidates_find_nearly_the_same_links(Graph):
    X = normal(500, 15)
    few, every = (Graph(n_candidates=count).fit_transform(X) for count in ("auto", 500))
    assert np.mean(few.indices == every.indices) > 0.97


def test_ranks_beyond_the_candidates_are_extrapolated():
    X = normal(400, 15)
    few, every = (MutualProximity(20, n_candidates=count).fit_transform(X) for count in (20, 400))
    both = few.multiply(every).toarray() > 0
    assert np.abs(np.log(few.toarray()[both] / every.toarray()[both])).mean() < 0.1


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("Graph", GRAPHS)
def test_scikit_learn_accepts_the_graph(Graph):
    X, y = make_blobs(120, 20, centers=2, random_state=0)
    X, y = np.vstack([X, X[:10]]), np.r_[y, y[:10]]
    classifier = make_pipeline(Graph(), KNeighborsClassifier(metric="precomputed"))
    assert cross_val_score(classifier, X, y).mean() == 1
    graph = Graph(20).fit_transform(X)
    embedding = SpectralEmbedding(affinity="precomputed_nearest_neighbors", n_neighbors=20)
    assert embedding.fit_transform(graph).shape == (130, 2)
    clusters = DBSCAN(eps=2, metric="precomputed").fit_predict(graph.copy())
    assert adjusted_rand_score(y, clusters) == 1


@pytest.mark.parametrize("Graph", GRAPHS)
@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_copies_share_the_first_one_s_links(Graph, jitter):
    X = normal(50, 4)
    model = Graph()
    graph = model.fit_transform(np.vstack([X, X[:1] + jitter * normal(12, 4)])).toarray()
    assert_allclose(graph[:50, :50], Graph().fit_transform(X).toarray())
    assert_array_equal(graph[50:], np.tile(graph[0], (12, 1)))
    assert_array_equal(graph[:, 50:55], np.tile(graph[:, :1], 5))
    assert not graph[:, 55:].any()
    assert model.n_duplicates_ == 12


@pytest.mark.parametrize("Graph", GRAPHS)
def test_far_points_are_flagged(Graph):
    roll, _ = make_swiss_roll(1500, random_state=0)
    model = Graph().fit(roll[:1000])
    assert model.off_data([[1000, 1000, 1000], [0, 10, 0]]).all()
    assert model.off_data(roll[1000:]).mean() < 0.02


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MutualProximity(10), "at most 9"),
        (SharedNeighbors(size=10), "size=10 needs"),
        (LocalScaling(size=0), "whole number"),
        (LocalScaling(n_candidates=3), "at least 5"),
        (LocalScaling(metric="precomputed"), "square"),
    ],
)
def test_refusals_name_the_remedy(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(normal(10, 3))
