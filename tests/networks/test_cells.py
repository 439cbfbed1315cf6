"""Single cells, which count as the replicates that they come from."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

from calibration.screens import cells, significant
from nearfar import Dataset, infer_network
from nearfar._cli.main import main
from nearfar.preprocessing import Log

NAMES = [f"G{gene}" for gene in range(200)]


@cache
def screen(shared=0.1, sharing=2):
    return cells(np.random.default_rng(0), 6, shared=shared, sharing=sharing)


def infer(X, sheet, **options):
    return infer_network(Dataset(X, sheet, pd.DataFrame(index=NAMES)), "gene", **options)


@pytest.mark.parametrize(
    "options", [{}, {"groups": "replicate"}, {"batches": "replicate"}], ids=str
)
def test_fold_changes_are_those_that_were_planted(options):
    X, sheet, true = screen()
    network = infer(X, sheet, **options)
    assert "3 pools of cells" in network.design
    assert len(true - significant(network)) <= 2
    assert len(significant(network) - true) <= 4
    folds = network.effects.set_index(["source", "target"]).fold_change
    assert folds[list(true)].median() == pytest.approx(0.25, rel=0.1)
    assert folds.drop(list(true)).median() == pytest.approx(1, rel=0.03)


def test_the_cells_of_one_replicate_count_once():
    X, sheet, _ = screen(0.3, 0)
    assert infer(X, sheet).edges.empty
    assert infer(X, sheet.rename(columns={"replicate": "dish"}), groups="dish").edges.empty
    many = infer(sparse.vstack([X] * 4), pd.concat([sheet] * 4, ignore_index=True))
    assert many.edges.empty
    one_each = infer(X, sheet, groups=sheet.gene.to_numpy())
    assert "no replicates" in one_each.design
    assert one_each.effects.q_value.isna().all()


def test_cells_without_replicates_or_without_a_guide_are_said_to_be_so():
    X, sheet, true = screen(0.0)
    sheet = sheet[["gene"]].mask(np.arange(len(sheet))[:, None] % 10 == 0)
    network = infer(X, sheet)
    assert true <= significant(network)
    assert "No replicates are named" in " ".join(network.notes)
    assert f"Left out {sheet.gene.isna().sum()} cells" in " ".join(network.notes)
    np.testing.assert_allclose(infer(X.toarray(), sheet).effects.t, network.effects.t, atol=1e-6)


def test_lanes_within_a_replicate_are_levelled_and_are_no_replicates():
    X, sheet, _ = screen(0.0, 0)
    rng = np.random.default_rng(0)
    lane = rng.random(len(sheet)) < np.where(sheet.gene == "G0", 0.9, 0.3)
    X = X + sparse.csr_array(rng.poisson(3 * np.outer(lane, np.arange(200) >= 190)))
    assert len(infer(X, sheet).edges) >= 8
    network = infer(X, sheet.assign(lane=lane), batches="lane", fdr=0.01)
    assert network.edges.empty
    assert "3 pools of cells" in network.design


def test_cells_are_never_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 2000), density=0.01, format="csr", rng=rng).ceil()
    labels = rng.choice([0, 1, 2, None], 30_000)
    infer_network(X[:3000], labels[:3000])
    tracemalloc.start()
    infer_network(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 2000


def test_the_command_reads_an_h5ad_with_guides(tmp_path):
    anndata = pytest.importorskip("anndata")
    X, sheet, true = screen()
    sheet = sheet.assign(guide=sheet.gene + "_sg" + (sheet.index % 2).astype(str))
    sheet = sheet.rename(index="cell{}".format, columns={"replicate": "dish"})
    data = anndata.AnnData(sparse.csr_matrix(X), sheet, pd.DataFrame(index=NAMES))
    data.write_h5ad(tmp_path / "cells.h5ad")
    line = f"network {tmp_path}/cells.h5ad --perturbed guide --groups dish --out {tmp_path}/out"
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output
    assert "12 guides, 3 pools of cells" in " ".join(result.stdout.split())
    written, expected = pd.read_csv(tmp_path / "out/effects.csv"), infer(*screen()[:2]).effects
    pd.testing.assert_frame_equal(written, expected, rtol=1e-3, atol=1e-6, check_dtype=False)
    guides = pd.read_csv(tmp_path / "out/guides.csv")
    assert guides.agreement[guides.source.isin({source for source, _ in true})].min() > 0.9


def test_a_few_cells_are_still_no_replicates():
    X, sheet, _ = screen(0.3, 0)
    rows = np.flatnonzero(sheet.groupby(["gene", "replicate"]).cumcount() < 5)
    assert "3 pools of cells" in infer(X[rows], sheet.iloc[rows]).design


def test_cells_that_were_logged_have_no_fold_changes():
    assert "fold_change" not in infer(*screen()[:2], preprocessing=[Log(offset=1)]).effects
