"""The method "auto" on each design, judged against the simulated network."""

import numpy as np
import pandas as pd
import pytest

from nearfar import infer_network
from nearfar.datasets import make_gene_network


def recover(n_genes=200, **options):
    data = make_gene_network(n_genes, **options)
    network = infer_network(data.X, data.perturbed)
    return data, network, network.evaluate(data.network)


def true_signs(data, network):
    return data.network[network.edges.regulator, network.edges.target]


def test_whole_panel():
    data, network, found = recover(500)
    assert found.sensitivity >= 0.95
    assert found.precision >= 0.9
    assert np.all(true_signs(data, network) * network.edges.sign >= 0)
    assert network.edges.q_value.max() <= 0.05
    assert network.edges.score.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "sensitivity"),
    [
        ({"tail_df": 3}, 0.85),
        ({"tail_df": 3, "replicates": 3}, 0.55),
        ({"batch_effect": 0.02}, 0.6),
        ({"batch_effect": 0.02, "tail_df": 3}, 0.6),
        ({"batch_effect": 0.1, "n_batches": 2}, 0.9),
        ({"batch_effect": 0.1, "n_batches": 20}, 0.9),
        ({"n_hubs": 4}, 0.9),
        ({"n_wild_types": 0}, 0.9),
        ({"remaining": 0.5}, 0.7),
        ({"remaining": 3}, 0.9),
        ({"replicates": 1}, 0.65),
        ({"noise": 0}, 0.85),
    ],
    ids=str,
)
def test_precision_holds_on_harder_panels(options, sensitivity):
    data, network, found = recover(**options)
    assert found.precision >= 0.9
    assert found.sensitivity >= sensitivity
    assert np.mean(true_signs(data, network) == network.edges.sign) >= 0.9
    assert ("q_value" in network.edges) == (options.get("replicates") != 1)


def test_known_batches_win_back_the_sensitivity():
    data, network, blind = recover(batch_effect=0.1)
    told = infer_network(data.X, data.perturbed, batches=data.batches).evaluate(data.network)
    assert "--batch" in network.notes[0]
    assert blind.sensitivity < 0.3 < 0.85 < told.sensitivity
    assert told.precision >= 0.9


def test_a_spoilt_experiment_does_not_become_a_hub():
    data = make_gene_network(200)
    data.X[:6] += np.random.default_rng(0).normal(0, 0.1, 200)
    network = infer_network(data.X, data.perturbed)
    assert np.sum(network.edges.regulator == 0) <= 4
    assert "Most genes moved when 0 was perturbed" in network.notes[0]


def test_knockdowns_beside_knockouts_are_not_replicates():
    parts = [
        make_gene_network(100, replicates=1, n_wild_types=0, noise=0, remaining=r) for r in (0, 0.5)
    ]
    X = np.vstack([part.X for part in parts]) + np.random.default_rng(0).normal(0, 0.03, (200, 100))
    both, alone = infer_network(X, [*range(100)] * 2), infer_network(X[:100], range(100))
    assert "two strengths, no replicates" in both.design
    assert both.evaluate(parts[0].network).aupr > alone.evaluate(parts[0].network).aupr


@pytest.mark.parametrize(
    ("bypass", "edges"), [(0, [(0, 1), (1, 2)]), (1, [(0, 1), (0, 2), (1, 2)])]
)
@pytest.mark.parametrize("n_genes", [3, 40])
def test_a_chain_is_pruned_and_a_feed_forward_loop_is_not(n_genes, bypass, edges):
    shifts = -np.eye(n_genes + 1, n_genes)
    shifts[0, 1], shifts[1, 2], shifts[0, 2] = -0.8, 0.5, 0.8 * 0.5 + bypass * 0.3
    X = 2 + shifts.repeat(6, axis=0)
    X += np.random.default_rng(0).normal(0, 0.02, X.shape)
    network = infer_network(X, np.repeat([*range(n_genes), None], 6), fdr=0.001)
    assert sorted(zip(network.edges.regulator, network.edges.target, strict=True)) == edges


@pytest.mark.parametrize(
    "options",
    [{}, {"n_wild_types": 0}, {"replicates": 1}, {"replicates": 1, "n_wild_types": 1}],
    ids=str,
)
def test_a_few_knockouts(options):
    data = make_gene_network(200, n_perturbed=12, noise=0.01, **options)
    tested = sorted(set(data.perturbed) - {None})
    network = infer_network(data.X, data.perturbed)
    assert set(network.edges.regulator) <= set(tested)
    assert "may be indirect" in network.notes[-1]
    listed = infer_network(data.X, data.perturbed, regulators=tested).evaluate(data.network)
    assert listed.aupr > 0.8
    assert listed.sensitivity > 0.7


def test_one_knockout_and_one_wild_type():
    X = np.random.default_rng(0).normal(5, 0.1, (2, 300))
    X[0, :3] += [-5, -2, 2]
    edges = infer_network(X, [0, None]).edges
    assert dict(zip(edges.target, edges.sign, strict=True)) == {1: 1, 2: -1}
    with pytest.raises(ValueError, match="Add replicates"):
        infer_network(X[:, :5], [0, None])


@pytest.mark.parametrize(("n_perturbed", "tail_df"), [(2, 50), (2, 3), (25, 50), (25, 3)])
def test_noise_seldom_gives_any_edge(n_perturbed, tail_df):
    rng, perturbed = np.random.default_rng(0), np.repeat([*range(n_perturbed), None], 3)
    runs = (
        rng.standard_t(tail_df, (len(perturbed), 60)) * rng.lognormal(0, 0.5, 60) for _ in range(60)
    )
    assert np.mean([len(infer_network(X, perturbed).edges) > 0 for X in runs]) <= 0.12


@pytest.mark.parametrize(("replicates", "sensitivity"), [(1, 0.04), (2, 0.1), (4, 0.15)])
def test_logged_counts_with_many_zeros(replicates, sensitivity):
    rng = np.random.default_rng(0)
    data = make_gene_network(200, replicates=replicates, noise=0, n_wild_types=4)
    depths = np.exp(rng.uniform(-3, 9, 200))
    X = np.log2(1 + rng.poisson(data.X * depths * rng.gamma(200, 1 / 200, data.X.shape)))
    found = infer_network(X, data.perturbed).evaluate(data.network)
    assert found.precision >= 0.9
    assert found.sensitivity > sensitivity  # Most genes have too few counts to show any edge.


@pytest.mark.parametrize("offset", [0.01, 0.1])
def test_indirect_edges_are_pruned_on_a_log_scale(offset):
    data = make_gene_network(300, noise=0, n_wild_types=0)
    X = np.log2(data.X + offset) + np.random.default_rng(0).normal(0, 0.04, data.X.shape)
    found = infer_network(X, data.perturbed).evaluate(data.network)
    assert found.precision >= 0.9
    assert found.sensitivity >= 0.95


def test_values_printed_with_two_decimals():
    data, _, exact = recover(replicates=2)
    found = infer_network(data.X.round(2), data.perturbed).evaluate(data.network)
    assert found.sensitivity > exact.sensitivity - 0.03
    assert found.precision >= 0.9


def test_without_perturbations_links_have_no_direction():
    data, network, found = recover(60, n_perturbed=0, n_wild_types=1500, variation=0.3)
    assert found.precision >= 0.9
    assert found.sensitivity > 0.75
    assert not network.edges.directed.any()
    assert "q_value" not in network.edges
    assert "direction cannot be known" in network.notes[0]
    np.testing.assert_array_equal(infer_network(data.X, None).scores, network.scores)


def test_candidate_regulators_give_direction_and_batches_give_no_links():
    rng = np.random.default_rng(0)
    X, batches = rng.normal(size=(300, 30)), np.arange(300) % 3
    X[:, 10] -= X[:, 0]
    X += rng.normal(0, 2, (3, 30))[batches]
    edges = infer_network(X, None, regulators=[0, 1, 2], batches=batches).edges
    assert edges.drop(columns="score").to_numpy().tolist() == [[0, 10, -1, True]]


def test_dream4(public_data):
    def table(name):
        return pd.read_csv(public_data(f"dream4/{name}.csv.gz"), index_col=0)

    def aupr(X, perturbed, name):
        gold = pd.read_csv(public_data(f"dream4/{name}_gold.tsv"), sep="\t", header=None)
        return infer_network(X, perturbed).evaluate(gold).aupr

    panels, loose = [], []
    for k in (1, 2):
        X = pd.concat([table(f"net{k}_{kind}") for kind in ("knockouts", "knockdowns", "wildtype")])
        panels.append(aupr(X.drop(columns="label"), X.label, f"net{k}"))
        loose.append(aupr(table(f"multifactorial{k}"), None, f"multifactorial{k}"))
    assert np.mean(panels) >= 1.15 * np.mean([0.49, 0.39])
    assert np.mean(loose) >= 0.155
