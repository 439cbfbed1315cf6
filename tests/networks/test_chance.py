"""What must give no edge, beside the real edge that must survive the remedy."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from nearfar import infer_network
from nearfar._networks.ranks import log_orders


def pairs(network):
    return {tuple(sorted(pair)) for pair in network.edges[["regulator", "target"]].to_numpy()}


def deep_counts(rng, logs):
    levels, depths = rng.normal(4, 1, logs.shape[1]), rng.normal(0, 0.3, (len(logs), 1))
    levels[:3] = 6
    return rng.poisson(np.exp(logs + levels + depths))


@pytest.mark.parametrize("form", [np.asarray, np.log1p])
def test_depth_links_no_genes_and_hides_no_link(form):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.2, (100, 200))
    logs[:, 1] = -logs[:, 0]
    X = form(deep_counts(rng, logs))
    network = infer_network(X, fdr=0.01)
    assert network.edges[["sign"]].to_numpy().tolist() == [[-1]]
    assert pairs(network) == {(0, 1)}
    assert "overall level" in network.notes[1]
    assert len(infer_network(X, keep_depth=True).edges) > 100


def test_a_regulator_of_a_quarter_of_the_genes_is_not_taken_for_depth():
    X = np.random.default_rng(0).normal(size=(200, 120))
    X[:, 1:31] += X[:, :1]
    assert pairs(infer_network(X, fdr=0.01)) == {(0, gene) for gene in range(1, 31)}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.log1p, lambda X: X + 0.5])
def test_a_knockout_that_was_sequenced_less_deeply_shows_its_own_targets(form):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.05, (8, 200))
    logs[:4] -= 1
    logs[:4, :3] += [-4, 1, -1]
    X, perturbed = form(deep_counts(rng, logs)), [0] * 4 + [None] * 4
    edges = infer_network(X, perturbed, fdr=0.01).edges
    assert dict(zip(edges.target, edges.sign, strict=True)) == {1: -1, 2: 1}
    assert 1 not in set(infer_network(X, perturbed, keep_depth=True).edges.target)


def test_rare_counts_that_meet_by_chance_are_no_link():
    X = np.random.default_rng(0).poisson(0.02, (100, 150))
    assert (np.corrcoef(X[:, X.any(axis=0)].T) > 0.999).sum() > X.any(axis=0).sum()
    assert infer_network(X).edges.empty


def test_the_rows_of_one_subject_count_once():
    rng = np.random.default_rng(0)
    subjects, X = np.arange(120) // 4, rng.normal(size=(30, 60))
    X[:, 1] = X[:, 0]
    X = X[subjects] + rng.normal(0, 0.2, (120, 60))
    found = infer_network(X, fdr=0.01)
    assert pairs(found) == pairs(infer_network(X, groups=subjects, fdr=0.01)) == {(0, 1)}
    assert "120 rows, in 30 sets" in found.notes[1]
    assert len(infer_network(X, groups=False).edges) > 20
    labels = np.where(subjects < 3, 5, None)
    assert "3 replicates, 27 wild types" in infer_network(X, labels, groups=subjects).design


def test_replicates_that_agree_as_often_as_any_two_samples_are_no_evidence():
    rng = np.random.default_rng(0)
    high = rng.permuted(np.tile(np.arange(40)[:, None] < 2, 300), axis=0)
    X = rng.normal(30 * high)
    perturbed = rng.permutation([*np.repeat(range(15), 2).tolist(), *[None] * 10])
    both = [high[perturbed == gene].all(axis=0).sum() for gene in range(15)]
    assert sum(both) > 0
    assert infer_network(X, perturbed).edges.empty


def test_noise_aware_recovery_needs_a_gene_that_follows_the_knockout():
    X = np.random.default_rng(0).normal(size=(40, 50))
    X[:, 1] = X[:, 0]
    X[:20, 0] -= 1
    assert infer_network(X, [0] * 20 + [None] * 20, method="cs", noise_aware=True).edges.empty


def test_orders_are_counted_as_by_listing_them():
    values = np.random.default_rng(0).integers(-1, 2, (9, 6))
    batches = np.arange(9) % 2
    listed = [
        np.prod([len(set(itertools.permutations(column[batches == b]))) for b in (0, 1)])
        for column in values.T
    ]
    np.testing.assert_allclose(np.exp(log_orders(values, batches)), listed)


@pytest.mark.parametrize(
    ("own", "graded"), [([-4, -4, -4, -2, -2, -2], True), ([-9, -7, -6, -5, -4, -3], False)]
)
def test_two_strengths_of_one_gene_need_two_distinct_levels(own, graded):
    X = np.random.default_rng(0).normal(0, 0.1, (10, 40))
    X[:6, 0] += own
    assert ("two strengths" in infer_network(X, [0] * 6 + [None] * 4).design) == graded
