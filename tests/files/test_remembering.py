"""A model reads new data as its training data was read, or says why it cannot."""

import io
import pickle
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import nearfar
from nearfar._cli.main import main
from nearfar.preprocessing import DropMissing, Impute

RNG, Y = np.random.default_rng(0), np.array(["ill", "well"] * 20)
VALUES = (
    RNG.normal(size=(40, 12)) + 5 * np.arange(2, 14) + 6 * np.outer(Y == "ill", np.arange(12) < 2)
)
TABLE = pd.DataFrame(VALUES, [f"s{i}" for i in range(40)], [f"g{j}" for j in range(12)])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(*arguments):
    """Fit by the command, and return the coordinates that it gave the training samples."""
    done = run("reduce", "--method", "pca", *arguments)
    assert done.exit_code == 0, done.output
    return pd.read_csv("reduced/reduced.csv")[["dim1", "dim2"]].to_numpy()


def applied(*arguments):
    done = run("apply", "reduced/model.nearfar", *arguments)
    assert done.exit_code == 0, done.output
    return pd.read_csv(io.StringIO(done.stdout))[["dim1", "dim2"]].to_numpy()


def refusal(*arguments):
    done = run("apply", "reduced/model.nearfar", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    return done.stderr


def test_the_layer_is_read_again_or_missed():
    cells = anndata.AnnData(TABLE[::-1].set_axis(TABLE.index), layers={"spliced": VALUES})
    cells.write_h5ad("cells.h5ad")
    anndata.AnnData(TABLE).write_h5ad("bare.h5ad")
    TABLE.to_csv("bare.csv")
    expected = trained("cells.h5ad", "--layer", "spliced")
    np.testing.assert_allclose(applied("cells.h5ad"), expected)
    np.testing.assert_allclose(applied("cells.h5ad", "--layer", "X"), expected[::-1])
    for bare in ("bare.h5ad", "bare.csv"):
        assert "trained on the layer 'spliced', which the new data lacks" in refusal(bare)
        np.testing.assert_allclose(applied(bare, "--as-is"), expected)

    model = nearfar.reduce(nearfar.read(cells, layer="spliced"), method="pca").model
    nearfar.save(model, "whole")
    for given in (cells, "cells.h5ad", TABLE):
        np.testing.assert_allclose(nearfar.apply("whole", given).table[["dim1", "dim2"]], expected)
    with pytest.raises(nearfar.InputError, match="layer 'spliced'"):
        nearfar.apply(model, nearfar.read(cells))
    with pytest.raises(nearfar.InputError, match="layer 'spliced'"):
        model.transform(cells)


def test_the_blood_cells_are_classified_from_their_layer(public_data):
    path = public_data("pbmc68k_reduced.h5ad")
    data = nearfar.read(path, layer="raw", label="bulk_labels")
    model = nearfar.reduce(data, method="diagonal-lda").model
    assert list(nearfar.apply(model, path).table.prediction) == list(model.predict(data.X))


def test_the_sheet_is_read_again_where_there_is_a_choice():
    for name, sheets in [("both", "raw scaled"), ("others", "a b"), ("one", "Sheet1")]:
        with pd.ExcelWriter(f"{name}.xlsx") as book:
            for sheet in sheets.split():
                (TABLE * (9 if sheet == "raw" else 1)).to_excel(book, sheet_name=sheet)
    expected = trained("both.xlsx", "--sheet", "scaled")
    np.testing.assert_allclose(applied("both.xlsx"), expected)
    np.testing.assert_allclose(applied("one.xlsx"), expected)
    assert "trained on the sheet 'scaled'" in refusal("others.xlsx")


def test_a_sheet_that_was_read_unasked_is_preferred():
    for name, sheets in [("first", "scaled raw"), ("turned", "raw scaled"), ("others", "a raw")]:
        with pd.ExcelWriter(f"{name}.xlsx") as book:
            for sheet in sheets.split():
                (TABLE * (9 if sheet == "raw" else 1)).to_excel(book, sheet_name=sheet)
    expected = trained("first.xlsx")
    for name in ("turned.xlsx", "others.xlsx"):
        np.testing.assert_allclose(applied(name), expected)


def test_a_block_of_columns_is_read_again():
    blocks = {"Peptides": TABLE[:6].round(), "Intensity": 1e4 * TABLE[:6]}
    wide = pd.concat([block.T.add_prefix(f"{name} ") for name, block in blocks.items()], axis=1)
    wide.to_csv("proteins.csv", index_label="Protein")
    expected = trained("proteins.csv", "--layer", "Intensity")
    np.testing.assert_allclose(applied("proteins.csv"), expected)


def test_codes_for_gaps_and_limits_keep_their_meaning():
    coded = TABLE.astype(object)
    coded.iloc[0, 3:6] = [0, "n.q.", "BDL"]
    coded.to_csv("all.csv")
    coded[:1].to_csv("first.csv")
    codes = ["--missing-value", "0", "--missing-value", "n.q.", "--below-limit", "half"]
    expected = trained("all.csv", *codes, "--missing", "impute")
    np.testing.assert_allclose(applied("first.csv"), expected[:1])
    row = np.r_[VALUES[0, :3], 0, 0, VALUES[1:, 5].min() / 2, VALUES[0, 6:]]
    for given in (row[None], coded[:1], pd.read_csv("first.csv", index_col=0)):
        table = nearfar.apply("reduced/model.nearfar", given).table
        np.testing.assert_allclose(table[["dim1", "dim2"]], expected[:1])


def test_similarities_are_not_taken_for_distances():
    alike = (TABLE - TABLE.mean()).T.corr()
    alike.to_csv("all.csv")
    alike[:3].to_csv("some.csv")
    np.sqrt(2 - 2 * alike[:3]).to_csv("distances.csv")
    expected = trained("all.csv", "--similarities", "--method", "mds")
    assert "add --similarities" in refusal("some.csv")
    for arguments in (["some.csv", "--similarities"], ["distances.csv", "--as-is"]):
        np.testing.assert_allclose(applied(*arguments), expected[:3], atol=1e-6)


def test_counts_and_logarithms_are_not_taken_for_each_other():
    counts, logs = TABLE.round(), anndata.AnnData(np.log1p(TABLE), uns={"log1p": {}})
    for known, new, message in [(counts, logs, "on whole counts"), (logs, counts, "on logarithms")]:
        model = nearfar.reduce(known, method="pca").model
        assert not nearfar.apply(model, known).findings
        with pytest.raises(nearfar.InputError, match=message):
            nearfar.apply(model, new)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("step", [Impute(), DropMissing()], ids=["impute", "drop"])
@pytest.mark.parametrize("method", ["lda", "pca", "screening"])
def test_no_result_rests_mostly_on_imputed_values(method, step, form):
    known = TABLE.copy()
    known.iloc[0, -1] = np.nan
    dims = None if method == "lda" else 2
    model = nearfar.reduce(known, Y, method=method, dims=dims, preprocessing=[step]).model
    new = VALUES[:4] + 0.1  # Samples of the training data would count in no score.
    new[0], new[1, :2], new[2, 6:9] = np.nan, np.nan, np.nan  # The first two part the classes.
    result = nearfar.apply(model, form(new), Y[:4])
    results = result.table.drop(columns=["sample", "label", "imputed", "off_data"])
    results = results.drop(columns="in_training", errors="ignore")
    assert results[:2].isna().all(axis=None)
    assert results[2:].notna().all(axis=None)
    assert list(result.table.off_data) == [True, True, False, False]
    assert list(result.table.imputed[[0, 3]]) == [1, 0]
    assert [(f.kind, f.names) for f in result.findings] == [("imputed", ("0", "1"))]
    assert result.score == (1 if method == "lda" else None)


def test_a_predictor_after_a_projection_is_weighed_by_its_coefficients():
    noisy = TABLE * np.where(np.arange(12) < 6, 1, 9)
    model = make_pipeline(Impute(), nearfar.PCA(10), nearfar.FisherLDA()).fit(noisy, Y)
    slopes = np.abs(np.diff(model.decision_function(noisy[:1].to_numpy() + np.tri(13, 12, -1))))
    result = nearfar.apply(model, noisy[:1].assign(g0=np.nan, g1=np.nan))
    assert result.table.imputed[0] == pytest.approx(slopes[:2].sum() / slopes.sum(), abs=1e-5)
    assert result.table.prediction.isna().all()


def test_a_models_own_predict_refuses_such_samples_and_knows_the_codes():
    coded = TABLE.copy()
    coded.iloc[0, 7] = -1
    data = nearfar.read(coded, missing_value=-1)
    result = nearfar.reduce(data, Y, method="lda", preprocessing=[Impute()])
    result.save("out")
    for model in (result.model, pickle.loads(pickle.dumps(nearfar.load("out/model.nearfar")))):
        np.testing.assert_array_equal(model.predict_proba(coded), model.predict_proba(data.X))
        for gap, columns in [(np.nan, slice(None)), (-1, slice(None)), (np.nan, slice(2))]:
            new = VALUES[:3].copy()
            new[1, columns] = gap
            for predict in (model.predict, model.predict_proba):
                with pytest.raises(nearfar.InputError, match=r"1 sample \(row 1,"):
                    predict(new)
            assert list(nearfar.apply(model, new).table.prediction.isna()) == [False, True, False]


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.to_csv("new"),
        lambda table: table.to_csv("new", sep="\t"),
        lambda table: table.to_csv("new", index=False),
        lambda table: table.to_csv("new", index=False, header=False),
        lambda table: table.T.to_csv("new"),
        lambda table: Path("new").write_text(table.to_csv() + "Measured in May" + 12 * "," + "\n"),
    ],
    ids=["csv", "tsv", "no sample names", "no names", "samples in columns", "a footnote"],
)
def test_what_has_no_values_keeps_its_place_in_a_file(write):
    model = nearfar.reduce(TABLE, method="pca", preprocessing=[Impute()]).model
    cohort, alone = TABLE[:6].copy(), TABLE[:1].copy()
    cohort.iloc[[0, 2, 5]], alone.iloc[0, [5, 11]] = np.nan, np.nan
    for new in (cohort, alone):
        write(new)
        expected = model.transform(new.to_numpy())[:, 0]
        expected[new.isna().all(axis=1)] = np.nan
        np.testing.assert_allclose(nearfar.apply(model, "new").table.dim1, expected)


def test_a_model_without_names_takes_one_sample_with_a_gap():
    model = nearfar.reduce(VALUES, method="pca", preprocessing=[Impute()]).model
    new = TABLE[:1].assign(g5=np.nan)
    new.to_csv("new.csv")
    for given, row in [(new, new), ("new.csv", new), (TABLE[:1].assign(remark=np.nan), TABLE[:1])]:
        found = nearfar.apply(model, given).table[["dim1", "dim2"]]
        np.testing.assert_allclose(found, model.transform(row.to_numpy()))


def test_a_model_with_names_goes_by_position_only_for_data_with_none():
    counted = TABLE.set_axis([f"x{j}" for j in range(12)], axis=1)
    for known, new in [(TABLE, counted), (counted, TABLE)]:
        model = nearfar.reduce(known, Y, method="lda").model
        with pytest.raises(nearfar.InputError, match="lacks 12 features"):
            nearfar.apply(model, new)
        assert list(nearfar.apply(model, new, as_is=True).table.prediction) == list(Y)
        assert list(nearfar.apply(model, pd.DataFrame(VALUES)).table.prediction) == list(Y)
    spectra = TABLE.set_axis(range(1100, 1112), axis=1)
    model = nearfar.reduce(spectra, Y, method="lda").model
    assert list(model.predict(spectra.iloc[:, ::-1])) == list(Y)


@pytest.mark.parametrize("bare", [False, True])
def test_a_model_without_names_checks_the_columns_of_a_named_table(bare):
    model = (
        nearfar.FisherLDA().fit(VALUES, Y)
        if bare
        else nearfar.reduce(VALUES, Y, method="lda").model
    )
    for rows in (slice(None), slice(0, 1), slice(0, None, 2)):
        assert list(nearfar.apply(model, TABLE[rows]).table.prediction) == list(Y[rows])
    for order in (range(11, -1, -1), [0, 1, 2, 3, 4, 9, 6, 7, 8, 5, 10, 11]):
        with pytest.raises(nearfar.InputError, match="do not look like those"):
            nearfar.apply(model, TABLE.iloc[:, list(order)])
    with pytest.raises(nearfar.InputError, match="do not look like those"):
        nearfar.apply(model, pd.DataFrame(VALUES[:, ::-1]).add_prefix("x"))
    assert len(nearfar.apply(model, TABLE.iloc[:, ::-1], as_is=True).table) == 40


def test_a_shuffle_of_sparse_counts_is_noticed_and_another_class_is_not_taken_for_one():
    rng, names = np.random.default_rng(1), [f"g{j}" for j in range(200)]
    rates = rng.gamma(1, 0.4, 200) * rng.lognormal(0, 0.5, (2, 200))
    counts = rng.poisson(rates[np.arange(120) % 2]).astype(float)
    model = nearfar.reduce(counts[:60], method="pca").model
    assert len(nearfar.apply(model, pd.DataFrame(counts[60::2], columns=names)).table) == 30
    with pytest.raises(nearfar.InputError, match="do not look like those"):
        nearfar.apply(model, pd.DataFrame(counts[60:, ::-1], columns=names))


def test_targets_are_matched_by_name():
    targets = pd.DataFrame({"fat": TABLE.g0 + RNG.normal(size=40), "water": 100 - TABLE.g5})
    nearfar.reduce(TABLE + 0.1, targets, method="ridge").save("out")
    predicted = nearfar.load("out/model.nearfar").predict(TABLE)
    each = r2_score(targets, predicted, multioutput="raw_values")
    turned, fat = targets[["water", "fat"]].rename(columns=str.title), targets.fat
    for y, score in [(turned, each.mean()), (fat, each[0]), (targets.to_numpy(), each.mean())]:
        assert nearfar.apply("out/model.nearfar", TABLE, y).score == pytest.approx(score)
    with pytest.raises(nearfar.InputError, match="predicts fat, water, and not sugar"):
        nearfar.apply("out/model.nearfar", TABLE, targets.rename(columns={"fat": "sugar"}))


def test_a_model_that_guesses_says_so():
    model = nearfar.FisherLDA().fit(TABLE, Y)
    assert not nearfar.apply(model, TABLE, Y).findings
    model.coef_[:] = 0
    assert [finding.kind for finding in nearfar.apply(model, TABLE, Y).findings] == ["chance"]
    nearfar.save(model, "model")
    TABLE.to_csv("new.csv")
    assert "no better than guessing" in run("apply", "model", "new.csv").stderr
