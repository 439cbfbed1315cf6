"""Pathways that are weak, that are large, or that shift the genes' shares of a total."""

import numpy as np
import pytest

from nearfar import infer_network
from nearfar._report.network import headline


def screen(n, sharing, first=160, fall=2.0):
    """Of ``n`` knockouts, the first few lower the genes from ``first`` to 200."""
    rng, codes = np.random.default_rng(0), np.arange(n + 1).repeat(6)
    X = rng.normal(rng.normal(8, 1, 200), 0.2, (len(codes), 200))
    X[codes < sharing, first:] -= fall
    return X, np.where(codes < n, codes, None)


def true_hits(table, sharing, first=160):
    table = table.query("q_value <= 0.05 and source != target")
    return (table.source < sharing) & (table.target >= first)


def test_a_weak_pathway_in_a_few_of_many_knockouts_is_no_noise():
    assert true_hits(infer_network(*screen(60, 5, fall=0.7)).effects, 5).sum() >= 0.9 * 200


@pytest.mark.parametrize("form", [np.asarray, np.log2, np.log1p])
def test_genes_that_fall_lift_no_others_in_counts_per_million(form):
    X, perturbed = screen(20, 5)
    shares = 1e6 * 2**X / np.sum(2**X, axis=1, keepdims=True)
    true = true_hits(infer_network(form(shares), perturbed).effects, 5)
    assert true.sum() >= 0.9 * 200
    assert true.mean() >= 0.9


def test_the_chance_edges_that_a_pathway_lets_in_are_not_called_direct():
    edges = infer_network(*screen(30, 5), fdr=0.2).edges
    assert np.sum(edges.regulator >= 5) >= 5
    assert not edges.direct.any()


def test_replicates_in_several_batches_show_that_a_wide_effect_is_none():
    X, perturbed = screen(20, 5, first=80)
    for batches in (None, np.arange(len(X)) % 2):
        network = infer_network(X, perturbed, batches=batches)
        true = true_hits(network.effects, 5, 80)
        assert true.sum() == 600
        assert set(network.effects.maybe_batch[true.index[true]]) == {batches is None}
        assert "stands out" not in headline(network)
    assert "--batch" not in " ".join(network.notes)
