"""What must hold for every method, whatever form the input takes."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearfar import infer_network
from nearfar._data.dataset import Dataset, Roles
from nearfar.datasets import make_gene_network
from nearfar.preprocessing import DropMissing

WAYS = {
    "panel": ({"replicates": 3, "batch_effect": 0.05, "n_batches": 2}, "auto"),
    "unreplicated": ({"replicates": 1}, "auto"),
    "few": ({"n_perturbed": 6}, "auto"),
    "few, unreplicated": ({"n_perturbed": 6, "replicates": 1, "n_wild_types": 1}, "auto"),
    "unperturbed": ({"n_perturbed": 0, "n_wild_types": 200, "variation": 0.3}, "auto"),
    "sis-cs": ({}, "sis-cs"),
    "cs": ({"n_perturbed": 4}, "cs"),
}
FORMS = {
    "shifted": lambda X: X + 1e9,
    "huge": lambda X: X * 1e20,
    "tiny": lambda X: X * 1e-20,
    "int16": lambda X: X.astype(np.int16),
    "fortran": np.asfortranarray,
    "sparse": sparse.csr_array,
    "table": pd.DataFrame,
}
NAMES = [f"g{column}" for column in range(60)]
every_way = pytest.mark.parametrize("way", WAYS)


@cache
def case(way):
    options, method = WAYS[way]
    data = make_gene_network(60, **options)
    X = np.round(data.X * 4096)
    X.flags.writeable = False
    return X, data.perturbed, method


@every_way
def test_the_form_of_the_data_does_not_matter(way, monkeypatch):
    X, perturbed, method = case(way)
    expected = infer_network(X, perturbed, method=method)
    assert len(expected.edges)
    monkeypatch.setenv("NEARFAR_THREADS", "3")
    np.testing.assert_array_equal(
        infer_network(X, perturbed, method=method).scores, expected.scores
    )
    for name, form in FORMS.items():
        scores = infer_network(form(X), perturbed, method=method).scores
        np.testing.assert_allclose(scores, expected.scores, rtol=1e-5, atol=1e-8, err_msg=name)


@every_way
def test_a_constant_gene_gets_no_edges_and_no_nan(way):
    X, perturbed, method = case(way)
    X, constant = X.copy(), [perturbed[0] or 0, 59]
    X[:, constant] = [0.1, 1.7e9]
    network = infer_network(X, perturbed, method=method)
    assert np.isfinite(network.scores).all()
    assert not network.scores[constant].any()
    assert not network.scores[:, constant].any()
    assert not network.scores.diagonal().any()
    assert not network.edges[["regulator", "target"]].isin(constant).any(axis=None)
    assert "Constant genes" in network.notes[-1]
    json.dumps(network.to_dict(), allow_nan=False)


@every_way
def test_names_and_regulators(way):
    X, perturbed, method = case(way)
    named = pd.Series([None if gene is None else NAMES[gene] for gene in perturbed])
    allowed = sorted({*range(0, 60, 2), perturbed[0] or 0})
    by_index = infer_network(X, np.array(perturbed, dtype=float), method=method, regulators=allowed)
    table, listed = pd.DataFrame(X, columns=NAMES), [NAMES[gene] for gene in allowed]
    by_name = infer_network(table, named, method=method, regulators=listed)
    assert by_name.edges.target.tolist() == [NAMES[gene] for gene in by_index.edges.target]
    assert set(by_name.edges.regulator) <= set(listed)
    assert not np.delete(by_name.scores, allowed, axis=0).any()


def test_the_order_of_rows_and_columns_does_not_matter():
    X, perturbed, _ = case("unreplicated")
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(len(X)), rng.permutation(60)
    named = np.array([None if gene is None else NAMES[gene] for gene in perturbed])
    shuffled = infer_network(pd.DataFrame(X, columns=NAMES).iloc[rows, columns], named[rows])
    expected = infer_network(X, perturbed).scores[np.ix_(columns, columns)]
    np.testing.assert_allclose(shuffled.scores, expected, rtol=1e-6)


def test_numeric_gene_ids_are_names():
    X, perturbed, _ = case("panel")
    ids = [None if gene is None else 59 - gene for gene in perturbed]
    network = infer_network(pd.DataFrame(X, columns=np.arange(60)[::-1]), ids)
    np.testing.assert_allclose(network.scores, infer_network(X, perturbed).scores)


def test_a_repeated_name_is_numbered_unless_it_is_perturbed():
    X, perturbed, _ = case("few")
    names = ["twin", "twin", *NAMES[2:]]
    assert infer_network(X, perturbed, feature_names=names).genes[:2] == ["twin", "twin.1"]
    with pytest.raises(ValueError, match="More than one column is called twin"):
        infer_network(X, ["twin"] * 36 + [None] * 36, feature_names=names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perturbed": ["G1", "g2"] * 36}, r"1 perturbed gene: G1\. .*genes are g0, g1"),
        ({"regulators": ["g1", "TP53"]}, r"regulator: TP53\. .*genes are g0, g1"),
        ({"perturbed": [-1] * 72}, "a wild type is None"),
        ({"perturbed": [True] * 72}, "perturbed gene: True"),
        ({"perturbed": [[0, 1]] * 72}, "one gene for each sample"),
        ({"perturbed": [0, 1]}, "72 samples but perturbed has 2 entries"),
        ({"perturbed": [0, 1] * 36}, "nothing to compare"),
        ({"perturbed": [0, None] * 36, "regulators": [5]}, "None of the candidate"),
        ({"perturbed": "ko"}, "names the column 'ko'"),
        ({"control": "mock"}, "No sample is labelled mock"),
        ({"perturbed": None, "control": "mock"}, "need perturbed"),
        ({"perturbed": pd.Series(["g1"] * 3)}, "72 samples but perturbed has 3 entries"),
        ({"batches": [0, 1] * 36, "method": "cs"}, "do not allow for batches"),
        ({"regulators": []}, "empty"),
        ({"batches": [None] * 72}, "batch is missing"),
        ({"batches": range(72)}, "in batch 0, 1"),
        ({"fdr": 5}, "between 0 and 1"),
        ({"method": "genie3"}, "must be one of"),
        ({"n_features": 5}, "needs the method 'sis-cs'"),
        ({"X": np.ones((72, 60))}, "All samples are equal"),
        ({"X": np.full((72, 60), np.nan)}, "column 'g0'"),
    ],
)
def test_bad_input_is_explained(options, message):
    X, perturbed, _ = case("few")
    with pytest.raises(ValueError, match=message):
        infer_network(**{"X": X, "perturbed": perturbed, "feature_names": NAMES} | options)


def test_a_few_knockouts_of_a_whole_genome_need_no_square_table():
    X = np.random.default_rng(0).normal(5, 0.1, (6, 60_000))
    X[:3, :2] -= 4
    network = infer_network(X, [0, 0, 0, None, None, None])
    assert network.evaluate([(0, 1)]).aupr == 1
    with pytest.raises(ValueError, match="NEARFAR_MEMORY"):
        network.scores  # noqa: B018
    with pytest.raises(ValueError, match="--regulators"):
        infer_network(X, None)


@given(st.integers(0, 10**6), st.sampled_from(["auto", "auto", "sis-cs", "cs"]), st.booleans())
def test_any_small_table_gives_a_clean_result_or_a_refusal(seed, method, tied):
    rng = np.random.default_rng(seed)
    n_samples, n_genes = rng.integers(2, 70), rng.integers(2, 40)
    X = rng.poisson(rng.choice([0.02, 1]), (n_samples, n_genes)) + (not tied) * rng.random(n_genes)
    X = X if tied else X + rng.normal(size=X.shape)
    genes = rng.integers(-rng.integers(1, 9), rng.integers(n_genes + 1), n_samples)
    try:
        network = infer_network(X, np.where(genes < 0, None, genes), method=method)
    except ValueError as error:
        assert type(error).__name__ == "InputError"  # noqa: PT017
        return
    assert np.all(network.scores >= 0)
    assert np.isfinite(network.scores).all()
    assert not network.edges.isna().any(axis=None)
    assert np.all(network.edges.regulator != network.edges.target)


def test_perturbations_and_batches_are_joined_by_name_or_named_as_columns():
    anndata = pytest.importorskip("anndata")
    X, perturbed, _ = case("panel")
    labels = ["non-targeting" if gene is None else NAMES[gene] for gene in perturbed]
    sheet = pd.DataFrame({"ko": labels, "day": np.arange(len(X)) % 3}).rename(index="s{}".format)
    table, shuffled = pd.DataFrame(X, sheet.index, NAMES), sheet.sample(frac=1, random_state=0)
    dataset = Dataset(X, sheet, pd.DataFrame(index=NAMES), Roles(batch="day"))
    annotated = anndata.AnnData(X, sheet.astype("category"), pd.DataFrame(index=NAMES))
    expected = infer_network(X, perturbed, batches=sheet.day.to_numpy())
    for network in (
        infer_network(table, shuffled.ko, batches=shuffled.day),
        infer_network([table[:50], table[50:][NAMES[::-1]]], shuffled.ko, batches=shuffled.day),
        infer_network(sheet.join(table), "ko", batches="day"),
        infer_network(annotated, "ko", batches="day"),
        infer_network(dataset, "ko"),
    ):
        assert network.genes == NAMES
        np.testing.assert_allclose(network.scores, expected.scores)
    assert "batches" not in infer_network(dataset, "ko", batches=False).design


def test_a_gene_called_like_a_control_is_a_gene():
    X, perturbed, _ = case("panel")
    names = ["WT", *NAMES[1:]]
    labels = ["control" if gene is None else names[gene] for gene in perturbed]
    network = infer_network(X, labels, feature_names=names)
    np.testing.assert_array_equal(network.scores, infer_network(X, perturbed).scores)


def test_genes_keep_their_indices_when_a_step_drops_some():
    X, perturbed, _ = case("few")
    gappy = np.c_[np.full(len(X), np.nan), X]
    shifted = [None if gene is None else gene + 1 for gene in perturbed]
    network = infer_network(gappy, shifted, preprocessing=[DropMissing()])
    assert network.genes[0] == "1"
    np.testing.assert_allclose(network.scores, infer_network(X, perturbed).scores)


def test_data_sets_with_other_genes_are_not_joined():
    table = pd.DataFrame(case("few")[0], columns=NAMES)
    with pytest.raises(ValueError, match="data set 1 and data set 2 has g0"):
        infer_network([table, table.drop(columns="g0")])
