import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from nearfar import infer_network
from nearfar._networks.sensing import basis_pursuit, basis_pursuit_denoising
from nearfar.datasets import make_gene_network


def unit_columns(rng, shape):
    A = rng.normal(size=shape)
    return A / np.linalg.norm(A, axis=0)


@given(st.integers(0, 10**6))
def test_basis_pursuit_finds_the_best_vertex(seed):
    rng = np.random.default_rng(seed)
    A, y = unit_columns(rng, (3, 7)), rng.normal(size=3)
    vertices = (np.linalg.solve(A[:, list(s)], y) for s in itertools.combinations(range(7), 3))
    w = basis_pursuit(A, y)
    np.testing.assert_allclose(A @ w, y, atol=1e-7)
    assert np.abs(w).sum() == pytest.approx(min(np.abs(v).sum() for v in vertices))


def test_denoising_is_the_lasso_whose_residual_looks_like_chance():
    rng = np.random.default_rng(0)
    A = unit_columns(rng, (40, 100))
    y = A[:, :3] @ [1, -1, 1] + 0.02 * rng.normal(size=40)
    w = basis_pursuit_denoising(A, y, 0.5)
    residual = y - A @ w
    penalty = np.abs(A.T @ residual).max()
    assert penalty == pytest.approx(0.5 * np.linalg.norm(residual))
    lasso = Lasso(penalty / 40, fit_intercept=False, tol=1e-12).fit(A, y)
    np.testing.assert_allclose(w, lasso.coef_, atol=1e-6)
    assert np.flatnonzero(w).tolist() == [0, 1, 2]


def test_screened_recovery_equals_the_recipe_gene_by_gene():
    data = make_gene_network(60)
    network = infer_network(data.X, data.perturbed, method="sis-cs")
    for gene in (0, 31, 59):
        Z = np.vstack([data.X[start + 6 * gene :][:6] for start in (0, 360)])
        Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
        kept = np.argsort(-np.abs(Z.T @ Z[:, gene]))[1:6]
        expected = np.zeros(60)
        expected[kept] = np.linalg.lstsq(Z[:, kept], Z[:, gene])[0]
        np.testing.assert_allclose(network.scores[gene], np.abs(expected), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "sensitivity", "rate"),
    [
        ({"method": "sis-cs"}, 0.951, 0.007),
        ({"method": "sis-cs", "n_features": "n-1"}, 0.971, 0.019),
        ({"method": "cs", "regulators": range(100)}, 0.901, 0.020),
    ],
)
def test_table_3_at_six_replicates(options, sensitivity, rate):
    data = make_gene_network(500, replicates=6, noise=0.02)
    found = infer_network(data.X, data.perturbed, **options).evaluate(data.network)
    assert found.sensitivity == pytest.approx(sensitivity, abs=0.07)
    assert found.false_positive_rate == pytest.approx(rate, abs=0.002)


def test_allowing_for_noise_removes_most_false_edges():
    data = make_gene_network(200)
    network = infer_network(data.X, data.perturbed, method="sis-cs", noise_aware=True)
    found = network.evaluate(data.network)
    assert found.precision > 0.8
    assert found.sensitivity > 0.7


def test_shared_wild_types_and_unequal_replicates():
    data = make_gene_network(50, n_wild_types=6)
    keep = np.arange(len(data.X)) % 7 > 0
    network = infer_network(data.X[keep], np.array(data.perturbed)[keep], method="sis-cs")
    assert network.evaluate(data.network).sensitivity > 0.9


def test_wild_types_are_required():
    data = make_gene_network(10, n_wild_types=0)
    with pytest.raises(ValueError, match="no wild types"):
        infer_network(data.X, data.perturbed, method="cs")
