import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.pipeline import make_pipeline

import nearfar
from nearfar._cli import screen as screen_command
from nearfar._cli.main import main
from nearfar._methods.selection.screening import JOINT, MARGINAL


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(36, 50))
    X[::2, 7] *= 30
    names = [f"gene{j}" for j in range(50)]
    frame = pd.DataFrame(X, [f"s{i}" for i in range(36)], names).rename(columns={"gene7": "=1+1"})
    frame.insert(0, "label", ["ill", "well"] * 18)
    return frame.rename_axis("sample")


@pytest.fixture
def run(tmp_path):
    def invoke(command, frame, options):
        frame.to_csv(tmp_path / "data.csv")
        return CliRunner().invoke(main, [command, str(tmp_path / "data.csv"), *options.split()])

    return invoke


def listed(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_screen_lists_scores_q_values_and_stability(run, table):
    found = listed(run("screen", table, "--label label --log-offset 1e-9 --keep 5 --splits 20"))
    logs = np.log2(table.iloc[:, 1:])
    p_values = stats.ttest_ind(logs[::2], logs[1::2]).pvalue
    assert found["feature"][0] == "'=1+1"
    assert found["chosen"][0] == 1
    assert found["chosen"][1:].between(0.01, 0.99).all()
    np.testing.assert_allclose(
        found["q_value"], np.sort(stats.false_discovery_control(p_values))[:5], rtol=0.01
    )


def test_screen_keeps_names_right_when_features_are_dropped(run, table):
    table.iloc[3, 2] = np.nan
    found = listed(run("screen", table, "--label label --missing drop --log --fdr 0.01 --splits 9"))
    assert found[["feature", "chosen"]].to_numpy().tolist() == [["'=1+1", 1]]


def test_screen_takes_a_target_of_few_whole_numbers_as_a_quantity(run, table):
    table["label"] = np.arange(36) % 3
    found = listed(run("screen", table, "--target label --keep 1 --splits 2"))
    assert found["score"][0] == pytest.approx(table.corr()["label"][1:].abs().max(), rel=1e-5)


def test_screen_offers_every_method():
    assert set(screen_command.METHODS) == {*MARGINAL, *JOINT}


def test_screen_never_writes_over_its_input(run, table, tmp_path):
    result = run("screen", table, f"--label label --out {tmp_path / 'data.csv'}")
    assert result.exit_code == 2
    assert len(pd.read_csv(tmp_path / "data.csv")) == 36


def test_evaluate_fits_the_preprocessing_inside_the_splits(run, table):
    table.iloc[3, 2], table.iloc[0, 0] = np.nan, None
    table.insert(1, "patient", [f"p{i // 2}" for i in range(36)])
    options = "--label label --groups patient --missing impute --keep 9 --splits 8 --json"
    printed = json.loads(run("evaluate", table, options).stdout)
    model = make_pipeline(nearfar.preprocessing.Impute(), nearfar.ScreenedLDA(9))
    expected = nearfar.evaluate(
        model, table.iloc[:, 2:], table.label, n_splits=8, groups=table.patient, n_permutations=8
    )
    assert printed["errors"] == expected.errors.tolist()
    assert (printed["p_value"], printed["n_unlabelled"]) == (expected.p_value, 1)


def test_evaluate_compares_classifiers(run, table):
    methods = ["screened-lda", "lda", "diagonal-lda", "blogreg", "svm"]
    options = " ".join(f"--method {name}" for name in methods)
    result = run("evaluate", table, f"--label label --log --splits 3 --permutations 0 {options}")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert lines[3][:2] == ["baseline", "50.0%"]
    assert [line[0] for line in lines[-4:]] == methods[1:]
    assert all(float(line[1].rstrip("%")) < 40 for line in lines[-4:])


def test_evaluate_predicts_a_target(run, table):
    table["label"] = 2 * table["gene3"] + 1
    result = run("evaluate", table, "--target label --method lasso --splits 1")
    assert "R²               1.000" in result.stdout
    assert "nan" not in result.stdout


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("screen", "", "Say what to predict"),
        ("evaluate", "--label label --method pls", "cannot predict class labels"),
        ("evaluate", "--label label --keep 0", "at least 1"),
        ("evaluate", "--label label --groups ward", "ward"),
        ("screen", "--label label --fdr 5", "between 0 and 1"),
    ],
)
def test_bad_requests_get_one_message(run, table, command, options, message):
    result = run(command, table, options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", ["screen", "evaluate"])
def test_a_missing_value_is_named(run, table, command):
    table.iloc[3, 2] = np.nan
    assert "row 's3', column 'gene1'" in run(command, table, "--label label").stderr
