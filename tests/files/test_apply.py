import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import nearfar
from nearfar._cli.main import main
from nearfar._io.writing import write_coordinates, write_table
from nearfar._methods.steps import OffDataCheck, assemble_model
from nearfar.preprocessing import Log

RNG = np.random.default_rng(0)
Y = np.array(["sick", "well"] * 25)
VALUES = 2 ** (8 + RNG.normal(size=(50, 30)) + 4 * np.outer(Y == "sick", np.arange(30) < 5))
TABLE = pd.DataFrame(VALUES, [f"s{i}" for i in range(50)], ["class", *(f"g{i}" for i in range(29))])
NEW = TABLE[40:]


def save_model(path, names, final=None):
    log = Log().fit(VALUES[:40])
    final = (final or nearfar.FisherLDA()).fit(log.transform(VALUES[:40]), Y[:40])
    nearfar.save(assemble_model([log], [final], VALUES[:40], names), path)
    return final


@pytest.fixture
def model(tmp_path):
    save_model(tmp_path / "model.nearfar", TABLE.columns)
    return tmp_path / "model.nearfar"


def run(*arguments):
    return CliRunner().invoke(main, ["apply", *map(str, arguments)])


def result_of(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), index_col="sample")


@pytest.mark.parametrize(
    "table",
    [NEW, NEW.iloc[:, ::-1], NEW.T, NEW.assign(extra=1.5, note="x"), NEW.rename(columns=str.upper)],
    ids=["same", "reordered", "turned", "extra columns", "other case"],
)
def test_features_are_matched_by_name(table, tmp_path, file):
    lda = save_model(tmp_path / "model", TABLE.columns)
    result = result_of(tmp_path / "model", file(table.to_csv()))
    assert (list(result.index), list(result.prediction)) == (list(NEW.index), list(Y[40:]))
    logged = np.log2(VALUES[40:] + 1)
    np.testing.assert_allclose(result[["dim1"]], lda.transform(logged))
    np.testing.assert_allclose(result.probability_well, lda.predict_proba(logged)[:, 1], atol=1e-12)
    assert not result.off_data.any()


def test_one_sample_is_enough(model, file):
    assert list(result_of(model, file(NEW[:1].to_csv())).prediction) == ["sick"]
    assert list(result_of(model, file(NEW[:1].T.to_csv())).prediction) == ["sick"]


def test_samples_in_other_units_are_flagged(model, file, tmp_path):
    mixed = pd.concat([NEW[:7], np.log2(NEW[7:])]).assign(truth=Y[40:])
    result = run(model, file(mixed.to_csv()), "--label", "truth", "--out", tmp_path / "new.tsv")
    assert list(pd.read_csv(tmp_path / "new.tsv", sep="\t").off_data) == [False] * 7 + [True] * 3
    assert result.stderr.startswith("10 samples × 30 features; truth: sick 5, well 5")
    assert "3 of 10 samples (s47, s48, s49)" in result.stderr


def test_the_off_data_check_is_the_same_for_sparse_data():
    X = sparse.random_array((200, 40), density=0.3, rng=0).toarray()
    X[:, 0] += 1e9
    new = np.r_[X[:20], X[:20] + 1]
    for form in (np.asarray, sparse.csr_array):
        assert list(OffDataCheck().fit(form(X)).off_data(form(new))) == [False] * 20 + [True] * 20


def test_arrays_are_matched_by_position_and_it_is_said(model, tmp_path, file):
    np.save(tmp_path / "new.npy", VALUES[40:])
    assert "by position" in run(model, tmp_path / "new.npy").stderr
    pca = save_model(tmp_path / "nameless", None, nearfar.PCA(3))
    assert (
        run(tmp_path / "nameless", tmp_path / "new.npy", "--out", tmp_path / "Y.npy").exit_code == 0
    )
    np.testing.assert_allclose(np.load(tmp_path / "Y.npy"), pca.transform(np.log2(VALUES[40:] + 1)))


def test_selected_features_keep_their_names(tmp_path, file):
    save_model(tmp_path / "model", TABLE.columns, nearfar.Screening(5))
    result = result_of(tmp_path / "model", file(NEW.to_csv()))
    assert set(result) == {"off_data", "class", "g0", "g1", "g2", "g3"}


def test_features_of_one_name_must_keep_their_order(tmp_path, file):
    names = ["twin", "twin", *TABLE.columns[2:]]
    path = file(NEW.to_csv(header=names))
    save_model(tmp_path / "model", nearfar.read(path).feature_names)
    assert list(result_of(tmp_path / "model", path).prediction) == list(Y[40:])
    result = run(tmp_path / "model", file(NEW.iloc[:, ::-1].to_csv(header=names[::-1])))
    assert result.exit_code == 2
    assert "share a name (twin)" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NEW.drop(columns=["g3", "g7"]).to_csv(), "lacks 2 features of the model's 30: g3, g7"),
        (NEW.assign(g3=np.nan).to_csv(), "row 's40', column 'g3'"),
        (NEW.iloc[:, 1:].to_csv(header=False), "takes 30 features, but the new data has 29"),
    ],
    ids=["features lacking", "values lacking", "no names"],
)
def test_refusals_leave_no_output(text, message, model, file, tmp_path):
    result = run(model, file(text), "--out", tmp_path / "out.csv")
    assert (result.exit_code, (tmp_path / "out.csv").exists()) == (2, False)
    assert message in result.stderr


def test_no_input_is_overwritten(model, file):
    path = file(NEW.to_csv())
    for out in (path, model):
        before = out.read_bytes()
        assert run(model, path, "--out", out).exit_code == 2
        assert out.read_bytes() == before


def test_names_that_a_spreadsheet_would_run_are_written_as_text(file, tmp_path):
    data = nearfar.read(file("id,=k,a,b\n=1+1,-1,1,2\n@x,+cmd,3,5\n"), label="=k")
    path = write_coordinates(tmp_path, -data.X, data, ["=A1", "sample"])
    assert path.read_text() == "sample,'=k,'=A1,sample.1\n'=1+1,-1,-1.0,-2.0\n'@x,'+cmd,-3.0,-5.0\n"
    stream = io.StringIO()
    write_table(stream, pd.DataFrame({"a": pd.Categorical([" =2"]), "b": ["-x"], "c": [None]}))
    assert stream.getvalue() == "a,b,c\n' =2,'-x,\n"


def test_versions_of_accessions_are_overlooked_unless_two_collapse():
    names = [f"ENSG{131584 + at:011}" for at in range(30)]
    model = nearfar.FisherLDA().fit(TABLE.set_axis([f"{n}.19" for n in names], axis=1)[:40], Y[:40])
    new = NEW.set_axis(names, axis=1).iloc[:, ::-1]
    applied = nearfar.apply(model, new)
    assert (
        list(applied.table.prediction)
        == list(model.predict(VALUES[40:]))
        == list(model.predict(new))
    )
    assert any("30 names spelled otherwise" in note for note in applied.notes)
    twice = new.rename(columns={names[0]: f"{names[0]}.2"}).assign(**{f"{names[0]}.3": 1.0})
    with pytest.raises(nearfar.InputError, match="which is meant"):
        nearfar.apply(model, twice)


def test_spectra_are_matched_by_the_values_of_their_axis(file):
    axis = 3999.6 - 1.9 * np.arange(30)
    export = TABLE.T.set_axis(axis.round(1)).rename_axis("Wavenumber")
    data = nearfar.read(file(export.to_csv()))
    model = nearfar.FisherLDA().fit(data, Y)
    for heading in ("Wavenumber", "k"):
        again = export.set_axis([f"{value:.3f}" for value in axis])[::-1].iloc[:, :2]
        table = nearfar.apply(model, file(again.to_csv(index_label=heading))).table
        np.testing.assert_allclose(table.dim1, model.transform(VALUES[:2])[:, 0])


def test_a_commands_model_names_its_weights(file, tmp_path):
    path, out = file(TABLE.iloc[:, 1:].assign(kind=Y).to_csv()), tmp_path / "out"
    arguments = ["reduce", path, "--label", "kind", "--log", "--method", "lda", "--out", out]
    assert CliRunner().invoke(main, [*map(str, arguments)]).exit_code == 0
    weights = nearfar.load(out / "model.nearfar")[-1].feature_weights()
    assert set(weights.index[:4]) == {"g0", "g1", "g2", "g3"}
