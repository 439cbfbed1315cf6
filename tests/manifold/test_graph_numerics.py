import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from scipy.stats import ortho_group

from nearfar._compute.kernels.paths import factor_entries
from nearfar._methods.manifold.geodesics import Geodesics
from nearfar._methods.manifold.neighbor_graph import side_by_side
from nearfar._methods.manifold.scaling import leading_eigenpairs


def random_graph(n, seed):
    """A random tree with as many edges again, whose lengths obey no triangle inequality."""
    rng = np.random.default_rng(seed)
    later = np.tile(np.arange(1, n), 2)
    graph = sparse.csr_array(
        (rng.lognormal(0, 2, len(later)), (later, rng.integers(later))), (n, n)
    )
    return graph + graph.T


@given(st.integers(2, 150), st.integers(1, 150), st.integers(0, 99))
def test_paths_equal_scipys(n, sources, seed):
    graph = random_graph(n, seed)
    paths, expected = Geodesics(graph), csgraph.shortest_path(graph)
    nodes = np.arange(n)[:sources]
    found = paths.from_nodes(paths.position[nodes])[paths.position] * paths.unit
    np.testing.assert_allclose(found, expected[:, nodes], atol=1e-7 * expected.max())


@pytest.mark.parametrize("n", [2, 256, 257, 1100])
def test_the_stored_triangle_multiplies_as_the_whole_table(n):
    paths = Geodesics(random_graph(n, 0))
    table = paths.from_nodes(np.arange(n)).astype(float)
    vectors = np.random.default_rng(0).random((n, 3))
    np.testing.assert_allclose(paths.squared_table()(vectors), table**2 @ vectors, rtol=1e-12)


def test_max_min_landmarks_equal_brute_force():
    paths = Geodesics(random_graph(200, 1))
    table, expected = paths.from_nodes(np.arange(200)), [7]
    for _ in range(19):
        expected.append(table[:, expected].min(axis=1).argmax())
    assert paths.farthest_nodes(20, 7).tolist() == sorted(expected)


@pytest.mark.parametrize(
    "spectrum",
    [
        np.r_[5, 5, 5, np.linspace(1, -50, 297)],
        np.r_[2, 1, np.zeros(298)],
        np.linspace(1, 0.9, 300),
    ],
    ids=["repeated, beside large negatives", "low rank", "no gaps"],
)
def test_iteration_finds_the_leading_eigenpairs(spectrum):
    basis = ortho_group.rvs(300, random_state=0)
    table = basis * spectrum @ basis.T
    values, vectors = leading_eigenpairs(table.__matmul__, 300, 4, 4, 1e-12)
    np.testing.assert_allclose(values, spectrum[:4], atol=1e-9)
    np.testing.assert_allclose(table @ vectors, vectors * values, atol=1e-7)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-10)


@given(st.integers(2, 40), st.integers(0, 99))
def test_the_predicted_fill_is_that_of_the_cholesky_factor(n, seed):
    M = sparse.csr_array(csgraph.laplacian(random_graph(n, seed)) + sparse.eye_array(n))
    order = np.random.default_rng(seed).permutation(n)
    factor = np.linalg.cholesky(M.toarray()[np.ix_(order, order)])
    assert factor_entries(M.indptr, M.indices, order.argsort(), n * n) == (factor != 0).sum() - n


@given(st.integers(1, 12), st.integers(1, 3), st.integers(0, 99))
def test_pieces_are_set_apart(count, dimension, seed):
    rng = np.random.default_rng(seed)
    maps = [rng.normal(size=(9, dimension)) * rng.lognormal() for _ in range(count)]
    moved = [piece + shift for piece, shift in zip(maps, side_by_side(maps), strict=True)]
    np.testing.assert_array_equal(moved[0], maps[0])
    for i, a in enumerate(moved):
        for b in moved[:i]:
            assert np.any((a.min(axis=0) > b.max(axis=0)) | (b.min(axis=0) > a.max(axis=0)))
