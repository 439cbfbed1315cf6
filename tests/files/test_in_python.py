"""Tables that are passed in Python follow the rules of files."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import nearfar
from nearfar._cli.main import main
from nearfar.preprocessing import Log

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(40, 20))).add_prefix("g").rename(index="s{}".format)
Y = np.array(["sick", "well"] * 20)


def test_a_recoded_outcome_is_no_feature():
    with pytest.warns(UserWarning, match="label_encoded"):
        found = nearfar.screen(NOISE.assign(label_encoded=1 * (Y == "sick")), Y).table
    assert set(found.feature) <= set(NOISE)
    conc = pd.Series(RNG.lognormal(size=40), NOISE.index)
    with pytest.warns(UserWarning, match="log_conc"):
        found = nearfar.screen(NOISE.assign(conc=conc, log_conc=np.log(conc)), "conc").table
    assert set(found.feature) <= set(NOISE)


def test_spellings_of_a_class_are_one_class():
    spelled = np.where(np.arange(40) % 8 == 0, "Sick ", Y)
    with pytest.warns(UserWarning, match="one class"):
        found = nearfar.screen(NOISE, spelled).table
    pd.testing.assert_frame_equal(found, nearfar.screen(NOISE, Y).table)


def test_a_code_in_a_target_is_a_gap():
    y = 20 + NOISE.g3.where(np.arange(40) % 10 > 0)
    with pytest.warns(UserWarning, match="-9 .*missing"):
        found = nearfar.screen(NOISE, y.fillna(-9)).table
    pd.testing.assert_frame_equal(found, nearfar.screen(NOISE, y).table)


@pytest.mark.parametrize("library", ["polars", "pyarrow", "xarray"])
def test_other_libraries_tables_are_matched_by_name(library):
    module, model = pytest.importorskip(library), nearfar.FisherLDA().fit(NOISE, Y)
    backwards = NOISE.iloc[:, ::-1]
    table = {
        "polars": lambda: module.DataFrame(backwards.to_dict("list")),
        "pyarrow": lambda: module.table(backwards.to_dict("list")),
        "xarray": lambda: module.DataArray(backwards),
    }[library]()
    np.testing.assert_allclose(model.transform(table), model.transform(NOISE.to_numpy()))
    np.testing.assert_array_equal(nearfar.read(table).X, backwards)


def test_a_dask_frame_is_refused_with_the_remedy():
    frames = pytest.importorskip("dask.dataframe")
    for use in (nearfar.diagnose, nearfar.PCA(2).fit):
        with pytest.raises(nearfar.InputError, match="to_dask_array"):
            use(frames.from_pandas(NOISE, npartitions=2))


def test_what_anndata_records_as_logged_is_not_logged_again(tmp_path):
    cells = pytest.importorskip("anndata").AnnData(NOISE.abs(), uns={"log1p": {"base": 2}})
    cells.layers["counts"] = RNG.poisson(5, NOISE.shape)
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    for use in (
        lambda: Log().fit(cells),
        lambda: nearfar.diagnose(cells, preprocessing=[Log()]),
        lambda: nearfar.screen(nearfar.read(path), Y, preprocessing=[Log()]),
        lambda: nearfar.evaluate("lda", cells, Y, preprocessing=[Log()]),
    ):
        with pytest.raises(nearfar.InputError, match="logged already"):
            use()
    command = ["reduce", str(path), "--method", "pca", "--log", "--out", str(tmp_path / "out")]
    assert "logged already" in CliRunner().invoke(main, command).stderr
    assert CliRunner().invoke(main, [*command, "--layer", "counts"]).exit_code == 0


def test_regulators_turn_the_table_and_may_be_spelled_otherwise(file, tmp_path):
    table = NOISE.assign(g7=NOISE.g1 + NOISE.g7 / 10).rename(columns={"g7": "-g7"})
    arguments = [file(table.T.to_csv()), "--regulators", file("G1\nG2\n", "tfs.txt")]
    result = CliRunner().invoke(main, ["network", *map(str, arguments), "--out", f"{tmp_path}/out"])
    assert "Each column is a sample" in result.stderr
    assert "2 names spelled otherwise" in result.stderr
    network = nearfar.infer_network(table, regulators=["g1", "g2"])
    assert network.edges.iloc[0, :2].tolist() == ["g1", "-g7"]
    assert "'-g7" in (tmp_path / "out" / "edges.csv").read_text()
    assert network.evaluate(tmp_path / "out" / "edges.csv").sensitivity == 1
