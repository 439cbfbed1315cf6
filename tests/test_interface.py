"""Python does what the commands do, under the same names, and editors can see it."""

import ast
import inspect
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import BaseEstimator

import nearfar
from nearfar._cli.main import main
from nearfar._methods.registry import PREDICTORS, REDUCTIONS
from nearfar.preprocessing import Log


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, specimen = np.random.default_rng(0), np.arange(36) // 2
    X = np.exp(rng.normal(size=(18, 12))[specimen] + rng.normal(0, 0.1, (36, 12)))
    table = pd.DataFrame(X, [f"s{i}" for i in range(36)]).add_prefix("gene")
    table["gene3"] *= 1 + 9 * (specimen % 2)
    table.assign(kind=np.array(["ill", "well"])[specimen % 2]).to_csv("x.csv", index_label="sample")
    return nearfar.read("x.csv", label="kind")


def run(command):
    done = CliRunner().invoke(main, [*command.split(), "--label", "kind"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def assert_same_table(source, table):
    pd.testing.assert_frame_equal(pd.read_csv(source), table, rtol=5e-3, atol=1e-3)


def test_each_command_gives_what_its_function_does(data):
    log = {"preprocessing": [Log()]}
    assert json.loads(run("diagnose x.csv --log --json")) == nearfar.diagnose(data, **log).to_dict()
    screened = nearfar.screen(data, keep=4, n_splits=7, **log).table
    assert_same_table(io.StringIO(run("screen x.csv --log --keep 4 --splits 7")), screened)
    for groups, flag in [(None, ""), (False, "--groups none")]:
        printed = json.loads(run(f"evaluate x.csv --method svm --keep 3 --splits 4 --json {flag}"))
        expected = nearfar.evaluate(
            "svm", data, keep=3, n_splits=4, n_permutations=4, groups=groups
        )
        assert printed == {"method": "svm", **expected.to_dict(), "compared": []}
        assert expected.n_groups == (36 if flag else pytest.approx(18, abs=1))

    run("reduce x.csv --method lda --log --out cli")
    reduction = nearfar.reduce(data, method="lda", **log)
    for path in reduction.save("python"):
        # A receipt names the writer, and a zip gives its length in the two bytes before it.
        ours, theirs = (file.read_bytes() for file in (path, Path("cli", path.name)))
        receipt = rb"(?s)..<!-- nearfar wrote .*"
        assert re.sub(receipt, b"", ours) == re.sub(receipt, b"", theirs)
    assert_same_table("cli/reduced.csv", reduction.table)
    applied = nearfar.apply(reduction.model, pd.read_csv("x.csv").iloc[:, ::-1], "kind")
    assert_same_table(io.StringIO(run("apply cli/model.nearfar x.csv")), applied.table)
    assert (applied.table.prediction == data.y).all()
    assert applied.table.in_training.all()

    run("analyze x.csv --time-budget 1e-9 --out cli --overwrite")
    result = nearfar.analyze(data, time_budget=1e-9)
    assert json.loads(Path("cli/summary.json").read_text()) | {"run": 0} == result.to_dict() | {
        "run": 0
    }
    assert_same_table("cli/reduced.csv", result.table)
    assert {entry.method for entry in result.candidates} > {"screened-lda", "lda", "pca"}


def test_a_method_has_one_name_in_all_commands(data):
    assert {m.name for m in PREDICTORS} - {m.name for m in REDUCTIONS} == {"blogreg", "svm"}
    for spelling in ("lda", "fisher-lda", "FisherLDA"):
        assert run(f"reduce x.csv --method {spelling}").startswith("lda:")
        assert run(f"evaluate x.csv --method {spelling} --splits 1").startswith("lda:")


def test_a_fault_of_ours_is_not_passed_off_as_bad_input(data, monkeypatch):
    def fault(*arguments, **options):
        raise ValueError("a fault")

    monkeypatch.setattr(nearfar.FisherLDA, "fit", fault)
    with pytest.raises(ValueError, match="a fault") as raised:
        nearfar.analyze(data)
    assert not isinstance(raised.value, nearfar.InputError)
    with pytest.raises(ValueError, match="a fault"):
        run("evaluate x.csv --method lda")


def test_the_stub_lists_every_public_name_at_its_home():
    lines = ast.parse(Path(nearfar.__file__).with_suffix(".pyi").read_text()).body
    listed = {
        name.asname: getattr(__import__(line.module, fromlist=[name.name]), name.name)
        for line in lines
        if isinstance(line, ast.ImportFrom)
        for name in line.names
    }
    assert listed == {name: getattr(nearfar, name) for name in nearfar.__all__}


PUBLIC = [
    getattr(module, name)
    for module in (nearfar, nearfar.preprocessing, nearfar.datasets, nearfar.theory)
    for name in module.__all__
]


@pytest.mark.parametrize(
    "thing", [t for t in PUBLIC if not inspect.ismodule(t)], ids=lambda t: t.__name__
)
def test_help_gives_parameters_attributes_and_an_example(thing):
    text = inspect.getdoc(thing)
    estimator = inspect.isclass(thing) and issubclass(thing, BaseEstimator)
    if estimator or inspect.isfunction(thing):
        assert ">>>" in text
        assert [name for name in inspect.signature(thing).parameters if name not in text] == []
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        assert "Attributes\n" in text
