"""The labels that screens have: guides, combinations, drugs, and genes that were not measured."""

import numpy as np
import pandas as pd
import pytest

from nearfar import infer_network
from nearfar._networks.files import read_guide_table
from nearfar._networks.genes import Genes
from nearfar._networks.labels import Vocabulary, read_labels

NAMES = (
    "TP53",
    "STAT1",
    "RELA",
    "GAPDH",
    "NKX2-1",
    "SEPT2",
    "SOX10",
    *(f"G{k}" for k in range(53)),
)


def meanings(*labels, **said):
    found = read_labels(pd.Series(labels), None, Vocabulary(**said), Genes(len(NAMES), NAMES))
    return [None if at < 0 else found.sources.labels()[at] for at in found.perturbed]


def screen(effects, replicates=4):
    """``effects`` gives each label the genes that it changes, and by how much."""
    labels = np.repeat([*effects, "WT"], replicates)
    X = pd.DataFrame(np.random.default_rng(0).normal(5, 0.1, (len(labels), 60)), columns=NAMES)
    for label, changes in effects.items():
        X.loc[labels == label, list(changes)] += list(changes.values())
    return X, labels


def signs(network):
    return {(edge.regulator, edge.target): edge.sign for edge in network.edges.itertuples()}


@pytest.mark.parametrize(
    ("meaning", "labels"),
    [
        ("TP53", "TP53_sg2 sgTP53_1 sgTP53 TP53-1 TP53.g3 TP53g2 TP53_gRNA_1 shTP53 TP53_KO"),
        ("TP53", "TP53+ctrl ctrl+TP53 TP53_sg1+TP53_sg2 TP53_NegCtrl0 TP53_sg1;NTC_4"),
        ("TP53", "TP53_sgA sg-TP53-1 sgRNA_TP53_1 gTP53_1 TP53_sg1_rep2 TP53_+_7590.23-P1P2"),
        ("TP53", "TP53-/- TP53_ACGTACGTACGTACGTACGT TP53_rep1"),
        ("G1+G2", "G1/G2 G1_sg1_G2_sg2"),
        ("1,25-D3", "1,25-D3"),
        (None, "non-targeting_ctrl_1 NegCtrl0_NegCtrl0 NO_SITE_1 sgAAVS1_2 sgLacZ WT_rep1"),
        ("NKX2-1", "NKX2-1 NKX2-1_sg1 NKX2-1-2 sgNKX2-1"),
        ("G1+G2", "G1+G2 G2+G1 G1_G2 G1_sg1|G2_sg3 G1,G2"),
        ("KMT2A", "KMT2A KMT2A_sg1 sgKMT2A_2"),
        ("WT1", "WT1 WT1_sg1"),
        (None, "WT1 WT2 WT_3"),
        (None, "NTC_12 non-targeting_00042 sgNT3 NTg5 DMSO Scrambled safe-targeting NTC_1+NTC_2"),
    ],
)
def test_spellings_of_one_perturbation(meaning, labels):
    assert set(meanings(*labels.split())) == {meaning}


def test_numbers_are_guides_beside_other_guides_and_else_doses():
    assert meanings("G1_1", "G1_2", "G2_1", "KMT2A_1")[-1] == "KMT2A"
    assert meanings("G1", "JQ1_10", "JQ1_100") == ["G1", "JQ1_10", "JQ1_100"]
    assert meanings("G1_1", "KMT2A_1", "KMT2A_2", "sgMEN1-1") == ["G1", "KMT2A", "KMT2A", "MEN1"]
    assert meanings("G1_1", "G1_2", "G2_1", "imatinib_1", "imatinib_9")[-1] == "imatinib_9"


def test_a_raised_gene_is_no_replicate_of_its_knockout_and_small_letters_mark_a_drug():
    effects = {"G1_KO": {"G1": -2, "G3": -1}, "G1_OE": {"G1": 2, "G3": 1}}
    effects |= {"KMT2A_OE": {"G4": 1}, "Taxol": {"G5": 1}}
    edges = [("G1", "G3"), ("G1_OE", "G1"), ("KMT2A_OE", "G4"), ("Taxol", "G5")]
    found = signs(infer_network(*screen(effects), fdr=0.001))
    assert [found.get(edge) for edge in edges] == [1] * 4


@pytest.mark.parametrize("name", ["STAT2", "RELB", "G999", "TP63", "NKX2-5", "imatinib", "LPS"])
def test_another_member_of_a_family_is_not_queried(name):
    assert meanings("G1", name) == ["G1", name]


@pytest.mark.parametrize(
    ("name", "gene"),
    {
        "Tp53": "TP53",
        "TP-53": "TP53",
        "TP35": "TP53",
        "GADPH": "GAPDH",
        "GAPH": "GAPDH",
        "2-Sep": "SEPT2",
        "SOX1O": "SOX10",
        "stat1_sg1": "STAT1",
        "G1+Rela": "RELA",
    }.items(),
)
def test_a_name_that_is_nearly_a_genes_is_queried(name, gene):
    with pytest.raises(ValueError, match=f"Did you mean {gene}.*--unmeasured"):
        meanings("G1", name)
    assert meanings("G1", name, unmeasured="all")[1] != gene


def test_unmeasured_genes_and_drugs_get_edges_with_the_right_signs():
    X, labels = screen({"KMT2A": {"G3": -1}, "imatinib": {"G4": -1}, "LPS": {"G5": 1}})
    network = infer_network(X, labels, drugs="LPS", fdr=0.001)
    assert signs(network) == {("KMT2A", "G3"): 1, ("imatinib", "G4"): -1, ("LPS", "G5"): 1}
    assert network.edges.set_index("regulator").direct.to_dict() == {
        "KMT2A": True,
        "imatinib": False,
        "LPS": False,
    }
    assert network.scores[network.sources.index("KMT2A")].argmax() == NAMES.index("G3")
    assert network.evaluate([("KMT2A", "G3"), ("LPS", "G5")]).aupr == 1
    assert set(infer_network(X, labels, regulators="KMT2A").effects.source) == {"KMT2A"}
    with pytest.raises(ValueError, match="one measured gene for each"):
        infer_network(X, labels, method="cs")


def test_a_double_has_all_its_effects_and_only_its_own_edges():
    one, two = {"G1": -2, "G3": -1}, {"G2": -2, "G4": 1}
    X, labels = screen({"G1": one, "G2": two, "G1+G2": one | two | {"G5": -1}})
    network = infer_network(X, labels, fdr=0.001)
    assert signs(network) == {("G1", "G3"): 1, ("G2", "G4"): -1, ("G1+G2", "G5"): 1}
    moved = network.effects.query("source == 'G1+G2' and q_value < 0.001").target
    assert set(moved) == {"G1", "G2", "G3", "G4", "G5"}


@pytest.mark.parametrize("replicates", [1, 3])
def test_an_inactive_guide_hides_no_edge_and_a_stray_one_makes_none(replicates):
    real, stray = dict.fromkeys(["G1", "G2", "G3"], -2), dict.fromkeys(["G4", "G5", "G6"], -2)
    effects = {f"{gene}_sg{k}": {} for gene in ("KMT2A", "MEN1", "NTC") for k in range(4)}
    effects |= {f"KMT2A_sg{k}": real for k in range(3)} | {"MEN1_sg0": stray}
    network = infer_network(*screen(effects, replicates), fdr=0.01)
    assert set(signs(network)) == {("KMT2A", gene) for gene in real}
    assert network.guides.query("left_out").guide.tolist() == ["KMT2A_sg3"]
    assert "MEN1_sg0" in set(network.guides.query("disagrees").guide)


def test_guides_are_compared_however_they_are_given(tmp_path):
    one, two = {"G1": -2, "G3": -1, "G4": 1}, {"G2": -2, "G5": -2, "G6": -2}
    X, labels = screen({"G1_sg1": one, "G1_sg2": one, "G2_sg1": two, "G2_sg2": two, "G2_sg3": {}})
    network = infer_network(X, labels)
    guides = network.guides.set_index("guide")
    np.testing.assert_allclose(guides.agreement, [1, 1, 0.8, 0.8, 0], atol=0.1)
    np.testing.assert_allclose(guides.own_effect, [-2, -2, -2, -2, 0], atol=0.2)
    assert (
        guides.index[guides.disagrees].tolist() == ["G2_sg3"] == list(guides.index[guides.left_out])
    )
    assert network.edges.set_index("target").effect["G5"] == pytest.approx(-2, abs=0.2)
    assert any("disagree for G2:" in note for note in network.notes)

    codes = [f"s{code}" for code in pd.factorize(labels)[0]]
    genes = [label.split("_")[0] for label in labels]
    library = pd.DataFrame({"id": codes, "sequence": "ACGT", "Gene": genes}).drop_duplicates()
    library.to_csv(path := tmp_path / "library.csv", index=False)
    for table in (dict(zip(codes, genes, strict=True)), library, path, str(path)):
        found = infer_network(X, codes, guides=table)
        np.testing.assert_allclose(found.guides.agreement, guides.agreement)
    found = infer_network(X.assign(sgRNA=codes), genes, guides="sgRNA")
    pd.testing.assert_frame_equal(found.effects, network.effects)
    assert infer_network(X, genes).guides is None
    network.save(tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/guides.csv").guide.tolist() == guides.index.tolist()
    assert "<td>G2_sg3</td>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "a1\tA\nb1\tB\n",
        "gene;guide\nA;a1\nB;b1\n",
        "# Our library\nsgRNA,Target Gene ID,Target Gene Symbol\na1,7,A\nb1,9,B\n",
    ],
)
def test_guide_tables_as_people_save_them(text, tmp_path):
    (path := tmp_path / "library.txt").write_text(text)
    assert read_guide_table(path, ["a1", "b1"])[-2:] == [("a1", "A"), ("b1", "B")]


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"guides": {"x": "G1"}}, "No sample is labelled with a guide"),
        ({"guides": pd.DataFrame({"guide": ["a1"] * 2, "gene": ["G1", "G2"]})}, "both G1 and G2"),
        ({"guides": pd.DataFrame({"a": ["a1"], "b": ["G1"], "c": ["G2"]})}, "head that one"),
        ({"guides": {"a1": "Tp53"}}, "Did you mean TP53"),
        ({"drugs": "JQ1"}, "No sample is labelled JQ1"),
    ],
)
def test_bad_tables_and_options_are_explained(said, message):
    with pytest.raises(ValueError, match=message):
        meanings("a1", **said)
