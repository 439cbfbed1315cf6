"""Labels and targets: their spellings, their gaps, and which of the two they are."""

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar._core.errors import InputError
from nearfar._data.outcome import is_numeric_target

RNG = np.random.default_rng(0)


@pytest.fixture
def outcome(file):
    """Return a function that reads a column back as the label or the target."""

    def read(values, role="label", **options):
        table = pd.DataFrame({"a": np.arange(len(values)) % 3 / 7, "b": 0.5, "k": values})
        return nearfar.read(file(table.to_csv()), **{role: "k"}, **options)

    return read


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        ("Tumor,tumor,Tumor ,Tumor,normal", "Tumor,Tumor,Tumor,Tumor,normal"),
        ("wild type,wild type,Wild_type,wild-type,ko", "wild type," * 4 + "ko"),
        ("F,f,F,M,M,m", "F,F,F,M,M,M"),
        ("AA,Aa,aa,Aa", "AA,Aa,aa,Aa"),
        ("a,A,b,B", "a,A,b,B"),
        ("CD4+,CD4-,+/-,-/-", "CD4+,CD4-,+/-,-/-"),
        ("wt,wt,wt,het,het,het,null", "wt,wt,wt,het,het,het,null"),
        ("a,a,b,b,null,null", "a,a,b,b,null,null"),
        ("a,a,a,b,b,b,null", "a,a,a,b,b,b,"),
        ("a,b,[Not Available],[Discrepancy],not reported,NA", "a,b,,,,"),
        ("known,unknown", "known,unknown"),
        ("1,2,2,1,-9", "1,2,2,1,"),
        ("0,1,1,999", "0,1,1,"),
        ("-1,0,1,9", "-1,0,1,9"),
    ],
)
def test_classes(written, classes, outcome):
    assert list(outcome(written.split(",")).y) == [name or None for name in classes.split(",")]


def test_what_was_done_to_the_labels_is_said_and_can_be_overruled(outcome):
    notes = " ".join(outcome(["wt", "wt", "WT", "ko", "unknown"]).notes)
    assert "one class: 'wt' and 'WT'" in notes
    assert "Took unknown under k for missing" in notes
    assert list(outcome(["EU", "NA", "AS"], missing_label="none").y) == ["EU", "NA", "AS"]
    assert list(outcome([0, 1, 2, -9], missing_label=[0, -9]).y) == [None, "1", "2", None]


@pytest.mark.parametrize("code", [-9, -999, 9999])
def test_a_code_in_a_target_is_a_gap(code, outcome):
    y = RNG.normal(20, 5, 50)
    y[::10] = np.nan
    np.testing.assert_array_equal(outcome(np.nan_to_num(y, nan=code), "target").y, y)


def test_a_doubtful_code_is_refused_and_a_value_is_kept(outcome):
    y = np.r_[-1, -1, -1, RNG.normal(20, 2, 40)]
    with pytest.raises(InputError, match="--missing-label -1"):
        outcome(y, "target")
    assert np.isnan(outcome(y, "target", missing_label=-1).y).sum() == 3
    for values in (y.clip(0), np.arange(-9.0, 9), np.arange(60.0, 100), [0, 10, 50, 99, 99]):
        np.testing.assert_array_equal(outcome(values, "target").y, values)


@pytest.mark.parametrize("n", [30, 100, 300, 5000])
def test_the_number_of_samples_does_not_change_what_whole_numbers_are(n):
    rng = np.random.default_rng(n)
    for quantity in (
        rng.integers(20, 61, n),
        rng.normal(120, 15, n).round(),
        rng.binomial(900, 0.1, n),
    ):
        assert is_numeric_target(quantity, unclear=None)
    for codes in (
        rng.integers(10, size=n),
        rng.choice([0, 10, 100], n),
        np.tile(range(40), n // 15),
    ):
        assert not is_numeric_target(codes, unclear=None)


def test_whole_numbers_that_could_be_either_go_by_their_name_or_are_refused(file, tmp_path):
    np.save(tmp_path / "X.npy", RNG.normal(size=(120, 5)))
    codes = np.repeat(RNG.choice(np.arange(1000, 9000), 40, replace=False), 3)

    def read(name):
        sheet = file(pd.Series(codes, name=name).to_csv(index=False), "sheet.csv")
        return nearfar.read(tmp_path / "X.npy", labels_from=sheet)

    assert list(read("person_id").y) == list(map(str, codes))
    with pytest.raises(InputError, match=r"classes or a quantity.*--label or --target"):
        read("value")


def test_estimators_count_spellings_as_one_class():
    X, y = RNG.normal(size=(12, 3)), ["Tumor", "Tumor", "tumor", "Tumor ", "normal", "normal"] * 2
    with pytest.warns(UserWarning, match="one class"):
        assert list(nearfar.FisherLDA().fit(X, y).classes_) == ["Tumor", "normal"]
