import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics

from nearfar import infer_network
from nearfar._networks.association import forward_selection
from nearfar._networks.ranking import partial_correlations
from nearfar._networks.statistics import centre_and_scale, moderate, q_values
from nearfar.datasets import make_gene_network

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 12))
def test_partial_correlations_equal_those_of_residuals(seed, n_candidates):
    values = np.random.default_rng(seed).normal(size=(1 + n_candidates, 30))
    expected = []
    for row in range(1, len(values)):
        held = values[[k for k in range(1, min(6, len(values))) if k != row]].T
        a, b = (v - held @ np.linalg.lstsq(held, v)[0] for v in values[[0, row]])
        expected.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    np.testing.assert_allclose(partial_correlations(values, ridge=0), expected, atol=1e-10)


@given(seeds)
def test_forward_selection_equals_refitting_every_candidate(seed):
    Z = np.random.default_rng(seed).normal(size=(20, 7))
    Z /= np.linalg.norm(Z, axis=0)
    A, y, allowed = Z[:, 1:], Z[:, 0], np.array([[True] * 5 + [False]])
    chosen, parts = forward_selection((A.T @ A)[None], (A.T @ y)[None], allowed, 3)
    path = []
    for _ in range(3):
        left = {k: np.linalg.lstsq(A[:, [*path, k]], y)[1][0] for k in range(5) if k not in path}
        path.append(min(left, key=left.get))
    assert chosen.ravel().tolist() == path
    assert np.sum(parts**2) == pytest.approx(1 - left[path[-1]])


@given(seeds)
def test_q_values_from_the_smallest_p_values_alone(seed):
    p = np.random.default_rng(seed).random(300) ** 4
    whole, small = stats.false_discovery_control(p), p <= 0.05
    np.testing.assert_allclose(q_values(p[small], 300)[whole[small] <= 0.05], whole[whole <= 0.05])


def test_moderation_recovers_the_prior():
    rng = np.random.default_rng(0)
    truth = 2 * 8 / rng.chisquare(8, 20_000)
    observed = truth * rng.chisquare(3, 20_000) / 3
    posterior, dof = moderate(observed, 3, rng.random(20_000))
    assert dof == pytest.approx(11, abs=1.5)
    np.testing.assert_allclose(posterior, (8 * 2 + 3 * observed) / 11, rtol=0.15)


def test_the_robust_scale_is_unbiased_and_skips_ignored_values():
    values = np.random.default_rng(0).normal(7, 3, (400, 300))
    values[:100] = 1e6
    centre, scale = centre_and_scale(values, values == 1e6)
    assert (centre.mean(), scale.mean()) == pytest.approx((7, 3), rel=0.01)


@pytest.mark.parametrize("options", [{"method": "auto"}, {"method": "sis-cs"}])
@pytest.mark.parametrize("n_perturbed", [10, 40])
def test_scores_against_a_gold_standard_equal_scikit_learns(options, n_perturbed):
    data = make_gene_network(40, noise=0.08, n_perturbed=n_perturbed)
    network = infer_network(data.X, data.perturbed, **options)
    called, others = np.zeros((40, 40), dtype=bool), ~np.eye(40, dtype=bool)
    called[network.edges.regulator, network.edges.target] = True
    truth, called, scores = data.network[others] != 0, called[others], network.scores[others]
    found = network.evaluate(data.network)
    assert found.aupr == pytest.approx(metrics.average_precision_score(truth, scores))
    assert found.auroc == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found.precision == pytest.approx(metrics.precision_score(truth, called))
    assert found.sensitivity == pytest.approx(metrics.recall_score(truth, called))
    assert found.false_positive_rate == pytest.approx(called[~truth].mean())


def test_every_form_of_gold_standard_gives_the_same_scores():
    data, names = make_gene_network(30, noise=0.08), [f"g{k}" for k in range(30)]
    network = infer_network(data.X, data.perturbed, feature_names=names)
    table = pd.DataFrame(data.network, names, names)
    pairs = [(names[a], names[b]) for a, b in np.argwhere(data.network)]
    forms = (
        data.network.tolist(),
        sparse.csr_array(data.network),
        table.iloc[::-1],
        table.stack().reset_index(),
        np.argwhere(data.network),
        pairs * 2,
        nx.DiGraph(pairs).edges,
    )
    for gold in forms:
        assert network.evaluate(gold).to_dict() == network.evaluate(data.network).to_dict()
    assert "1 known edge of genes" in network.evaluate([*pairs, ("g1", "MYC")]).notes[0]
    for gold, message in (([("a", "b")], "a, b. The data's genes"), (np.eye(29), "30 × 30")):
        with pytest.raises(ValueError, match=message):
            network.evaluate(gold)


@pytest.mark.parametrize("form", ["marked", "edges", "matrix", "rows", "complete"])
def test_a_partial_gold_standard_is_scored_on_the_pairs_that_it_covers(form):
    data, names = make_gene_network(40, noise=0.08), [f"g{k}" for k in range(40)]
    network = infer_network(data.X, data.perturbed, feature_names=names)
    truth, whole = data.network != 0, pd.DataFrame(data.network, names, names)
    covered, first = np.random.default_rng(0).random((40, 40)) < 0.4, np.arange(40)[:, None] < 10
    edges = [(names[a], names[b]) for a, b in np.argwhere(truth & first)]
    gold = {"matrix": whole.where(covered), "rows": whole[:10]}.get(form, edges)
    if form == "marked":
        gold = [(names[a], names[b], int(truth[a, b])) for a, b in np.argwhere(covered)]
    elif form != "matrix":
        named = np.isin(names, edges)
        covered = np.broadcast_to({"edges": first & named, "rows": first}.get(form, True), (40, 40))
        truth &= first
    covered, called = covered & ~np.eye(40, dtype=bool), whole * 0
    for edge in network.edges.itertuples():
        called.loc[edge.regulator, edge.target] = 1
    truth, called, scores = truth[covered], called.to_numpy()[covered], network.scores[covered]
    found = network.evaluate(gold, complete=form == "complete")
    assert found.n_pairs == covered.sum()
    assert found.aupr == pytest.approx(metrics.average_precision_score(truth, scores))
    assert found.auroc == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found.precision == pytest.approx(metrics.precision_score(truth, called))
    assert any("covers" in note for note in found.notes) == (form != "complete")
