"""What several perturbations share: a pathway stays, and a batch goes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibration.screens import hidden_batches, pathway, significant
from nearfar import infer_network
from nearfar._report.heat import alike_together
from nearfar.datasets import make_gene_network


def small(rng, n, sharing=5, **options):
    return pathway(rng, n, sharing, **{"genes": 200, "targets": 40, "replicates": 4} | options)


def edges(network):
    return set(zip(network.edges.regulator, network.edges.target, strict=True))


@pytest.mark.parametrize(("n", "sharing"), [(10, 5), (19, 5), (20, 5), (50, 5), (50, 10)])
def test_a_shared_pathway_is_kept(n, sharing):
    screen = pathway(np.random.default_rng(n), n, sharing)
    network = screen.infer()
    found, false = screen.rates(network)
    assert found >= 0.98
    assert false <= 0.1
    assert len(edges(network) & screen.true) >= 0.98 * len(screen.true)
    assert not network.effects.maybe_batch.any()
    effects = network.effects.set_index(["source", "target"]).effect
    assert effects[list(screen.true)].mean() == pytest.approx(-2, abs=0.05)


def test_one_more_knockout_changes_little_at_any_count():
    screen = small(np.random.default_rng(0), 22, effect=-0.8)
    strengths = []
    for n in (6, 7, 12, 13, 19, 20, 21):
        rows = screen.codes < n
        data = screen.logs[rows], np.array(screen.perturbed)[rows]
        # The shuffles alone move a strong t by several percent, whatever the count.
        tables = pd.concat(infer_network(*data, random_state=seed).effects for seed in range(3))
        strengths.append(tables.set_index(["source", "target"]).t.loc[list(screen.true)].median())
    assert max(strengths) < -4
    assert np.ptp(strengths) < 0.15 * abs(np.mean(strengths))


@pytest.mark.parametrize("case", ["mixed", "whole", "given", "counts", "no wild types", "most"])
def test_a_pathway_is_kept_in_harder_designs(case):
    rng = np.random.default_rng(0)
    screen = small(rng, 20, 15 if case == "most" else 5, wild=6 * (case != "no wild types"))
    batches = hidden_batches(rng, screen, "mixed" if case == "mixed" else "whole")
    if case in ("mixed", "whole", "given"):
        screen = screen.shifted(batches, rng.normal(0, 0.3, (3, 200)))
    X = screen.counts(rng) if case == "counts" else None
    found, false = screen.rates(screen.infer(X, batches=batches if case == "given" else None))
    assert found >= 0.9
    assert false <= 0.1


@pytest.mark.parametrize("n", [6, 25])
def test_the_same_pattern_is_a_batch_if_wild_types_have_it(n):
    screen = small(np.random.default_rng(0), n)
    screen.logs[-3:, -40:] -= 2
    network = screen.infer(fdr=0.01)
    assert network.edges.empty
    assert not significant(network) & screen.true
    assert "wild types differ" in network.notes[0]


def test_one_wild_type_with_the_pattern_erases_nothing():
    screen = small(np.random.default_rng(0), 12)
    screen.logs[-1, -40:] -= 2
    network = screen.infer()
    assert screen.rates(network)[0] >= 0.9
    assert network.effects.set_index(["source", "target"]).maybe_batch[list(screen.true)].all()


def test_a_pattern_in_most_genes_is_kept_and_marked_but_gives_no_edges():
    screen = small(np.random.default_rng(0), 20, targets=160)
    network = screen.infer()
    table = network.effects.set_index(["source", "target"]).loc[list(screen.true)]
    assert np.mean(table.maybe_batch & (table.q_value <= 0.05)) > 0.95
    assert table.effect.mean() == pytest.approx(-2, abs=0.1)
    assert len(network.edges) < 10
    assert any("maybe_batch" in note for note in network.notes)


@pytest.mark.parametrize("n", [4, 24])
def test_what_every_knockout_shares_is_kept_and_marked(n):
    screen = small(np.random.default_rng(0), n, n)
    network = screen.infer()
    assert screen.true <= edges(network)
    assert network.edges.maybe_batch.equals(network.edges.target >= 160)


def test_members_of_a_complex_that_lower_each_other_keep_their_targets():
    screen = small(np.random.default_rng(0), 12)
    for member in range(5):
        screen.logs[np.isin(screen.codes, list({*range(5)} - {member})), member] -= 2
    network = screen.infer()
    assert len(edges(network) & screen.true) > 0.8 * len(screen.true)
    assert not network.edges.direct[network.edges.target >= 160].any()


def test_edges_marked_direct_are_direct():
    parts = []
    for seed in range(6):
        data = make_gene_network(100, n_perturbed=15, replicates=4, random_state=seed)
        found = infer_network(data.X, data.perturbed).edges
        parts.append(found.assign(true=data.network[found.regulator, found.target] != 0))
    precision = pd.concat(parts).groupby("direct").true.agg(["mean", "size"])
    assert precision["mean"][True] >= 0.95 > 0.8 > precision["mean"][False]
    assert precision["size"][True] > 20


def test_effects_are_differences_of_means_with_their_q_values():
    screen = small(np.random.default_rng(0), 3, 1, targets=5, replicates=8, wild=8)
    table = screen.infer().effects
    assert list(table.columns) == ["source", "target", "effect", "t", "q_value", "maybe_batch"]
    groups = screen.logs[:24].reshape(3, 8, 200)
    np.testing.assert_allclose(table.effect, (groups.mean(1) - screen.logs[24:].mean(0)).ravel())
    others = table[table.source != table.target]
    plain = stats.false_discovery_control(2 * stats.norm.sf(others.effect.abs() / 0.1))
    assert np.all(others.q_value[plain < 0.001] < 0.05)
    assert np.all(others.q_value[plain > 0.3] > 0.05)
    assert table.q_value[table.source == table.target].max() < 1e-6


def test_similar_rows_are_drawn_together():
    rng = np.random.default_rng(0)
    kinds = rng.permutation(np.arange(30) % 3)
    rows = rng.normal(size=(3, 50))[kinds] * rng.uniform(1, 5, (30, 1)) + rng.normal(
        0, 0.3, (30, 50)
    )
    assert np.count_nonzero(np.diff(kinds[alike_together(rows)])) == 2
