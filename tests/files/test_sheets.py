"""Labels from a second file."""

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar._core.errors import InputError

COUNTS = "WT-1\tWT-2\t3 KO\tKO_4\twidth\ng1\t1\t2\t3\t4\t900\ng2\t5\t6\t7\t9\t800\n"
GROUPS = ["wt", "wt", "ko", "ko"]


@pytest.mark.parametrize(
    "sheet",
    [
        "sample,group\nKO_4,ko\nWT-1,wt\n3 KO,ko\nWT-2,wt\n",
        "Group;Age;Name\nko;1,5;KO_4\nwt;2,5;WT-1\nko;3;3 KO\nwt;4;WT-2\n",
        "KO_4\tko\nWT-1\twt\n3 KO\tko\nWT-2\twt\n",
        'group\n"KO_4" ko\n"WT-1" wt\n"3 KO" ko\n"WT-2" wt\n',
        ",group\nko_4 ,ko\nwt.1,wt\nX3.KO,ko\nWT.2,wt\n",
        "file,group\n/d/KO_4.bam,ko\n/d/WT-1.bam,wt\n/d/3 KO.bam,ko\n/d/WT-2.bam,wt\n",
        "Our samples,\n\n# 2024\nsample,group\nKO_4,ko\nWT-1,wt\n3 KO,ko\nWT-2,wt\nWT-9,wt\n",
        "sample,KO_04,WT-01,3 KO,WT-02\ngroup,ko,wt,ko,wt\n",
        "sample,group\nKO_4,ko\nKO_4,ko\nWT-1,wt\n3 KO,ko\nWT-2,wt\n",
    ],
)
@pytest.mark.parametrize("label", ["group", None])
def test_a_sheet_is_joined_by_name_and_turns_the_table(sheet, label, file):
    data = nearfar.read(file(COUNTS), labels_from=file(sheet, "sheet.txt"), label=label)
    assert (list(data.y), data.X[:, 1].tolist()) == (GROUPS, [5, 6, 7, 9])
    assert any("Left out" in note and "width" in note for note in data.notes)


def test_a_column_that_the_sheet_lacks_and_that_is_not_named_as_samples_are(file):
    sheet = file("id,group\nWT-1,wt\nWT-2,wt\n3 KO,ko\nKO_4,ko\n", "sheet.csv")
    assert list(nearfar.read(file(COUNTS.replace("width", "score")), labels_from=sheet).y) == GROUPS


def test_samples_that_the_sheet_lacks_have_no_label(file):
    sheet = file("id,group\nWT-2,wt\nKO_4,ko\n", "sheet.csv")
    data = nearfar.read(file(COUNTS), labels_from=sheet)
    assert list(data.y) == [None, "wt", None, "ko"]
    assert any("Not in sheet.csv: WT-1, 3 KO" in note for note in data.notes)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("id,group\nA,wt\nB,wt\nC,ko\nD,ko\nE,ko\n", "The sheet has A, B, .* WT-1, WT-2"),
        ("id,group\nWT-1,wt\nwild2,wt\nk3,ko\nk4,ko\n", "Only 1 .* wild2, k3, k4.* WT-2, 3 KO"),
        ("id,group\nWT-1,wt\nWT-1,ko\nWT-2,wt\n", "WT-1 twice, with group wt and ko"),
        ("id,sex,diet\nWT-1,f,a\nWT-2,m,b\n", "which column .* sex, diet"),
        ("wt\nko\nwt\n", "has 3 labels, but the data has 2 rows and 5 columns"),
        ("", "holds no labels"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(sheet, message, file):
    with pytest.raises(InputError, match=message):
        nearfar.read(file(COUNTS), labels_from=file(sheet, "sheet.csv"))


def test_loose_spelling_never_confuses_two_samples(file):
    table = file("id,a\nCD4+,1\nCD4-,2\n1-11,3\n11-1,4\n")
    sheet = file("id,k\n11.1,d\ncd4-,b\n1.11,c\ncd4+,a\n", "sheet.csv")
    assert list(nearfar.read(table, labels_from=sheet).y) == ["a", "b", "c", "d"]


def test_numbered_samples_are_joined_by_their_ids_and_not_the_sheets_row_numbers(file):
    table = file("sample,a\n1,0.5\n2,0.25\n3,0.75\n")
    sheet = file(",sample,k\n1,3,c\n2,1,a\n3,2,b\n", "sheet.csv")
    assert list(nearfar.read(table, labels_from=sheet).y) == ["a", "b", "c"]


def test_samples_numbered_from_zero_are_not_joined_to_a_sheet_numbered_from_one(file, frame):
    sheet = file("id,k\n" + "".join(f"{i},{i % 2}\n" for i in range(1, 11)), "sheet.csv")
    with pytest.raises(InputError, match="The sheet has 10; the data has 0"):
        nearfar.read(file(frame.reset_index(drop=True).to_csv()), labels_from=sheet)


def test_a_sheets_label_replaces_the_tables_own(file):
    table = file("id,kind,a\nr,0,0.5\ns,1,0.25\n")
    data = nearfar.read(table, labels_from=file("id,kind\ns,x\nr,y\n", "s.csv"), label="kind")
    assert (list(data.y), data.feature_names) == (["y", "x"], ["a"])


@pytest.mark.parametrize(
    "text",
    [
        "B cell\nT cell\nB cell\n",
        "label\nB cell\nT cell\nB cell\n",
        "what\nB cell\nT cell\nB cell",
        "B cell,T cell,B cell\n",
        ",0\n0,B cell\n1,T cell\n2,B cell\n",
    ],
)
@pytest.mark.parametrize("turned", [True, False])
def test_a_list_is_taken_in_order_and_its_length_turns_an_array(text, turned, file, tmp_path):
    X = np.arange(21.0).reshape(3, 7)
    np.save(tmp_path / "X.npy", X.T if turned else X)
    data = nearfar.read(tmp_path / "X.npy", labels_from=file(text, "labels.txt"))
    assert list(data.y) == ["B cell", "T cell", "B cell"]
    np.testing.assert_array_equal(data.X, X)


def test_a_heading_is_never_taken_for_the_label_that_a_list_lacks(file, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((3, 7)))
    for text in ("label\na\nb\n", "kind\n0\n1\n"):
        with pytest.raises(InputError, match="has 2 labels"):
            nearfar.read(tmp_path / "X.npy", labels_from=file(text, "labels.txt"))


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        (np.array([2, 0, 2], np.uint8), {}, ["2", "0", "2"]),
        (np.array([[1.0], [0.0], [1.0]]), {"label": "any"}, ["1", "0", "1"]),
        (np.array(["a", "b", "a"]), {}, ["a", "b", "a"]),
        (np.array([[0, 1], [1, 0], [0, 1]]), {}, ["1", "0", "1"]),
        (np.array([0.1, 2.5, 1 / 3]), {}, [0.1, 2.5, 1 / 3]),
        (np.array([1, 2, 3]), {"target": "age"}, [1.0, 2.0, 3.0]),
    ],
)
def test_labels_from_an_array(y, options, expected, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((3, 7)))
    np.save(tmp_path / "y.npy", y)
    data = nearfar.read(tmp_path / "X.npy", labels_from=tmp_path / "y.npy", **options)
    assert list(data.y) == expected


def test_the_sheet_may_be_in_the_workbook_of_the_data(tmp_path, frame, labels, same_as):
    path, frame = tmp_path / "book.xlsx", frame.round(6)
    with pd.ExcelWriter(path) as book:
        pd.Series(labels, frame.index, name="kind")[::-1].to_excel(book, sheet_name="Samples")
        frame.to_excel(book, sheet_name="Data")
    data = nearfar.read(path, labels_from=path, label="kind")
    same_as(data, frame)
    assert list(data.y) == labels


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("heading", [",0", '"","x"', "group"])
@pytest.mark.parametrize("names", [range(5), "vwxyz"])
def test_a_numbered_list_is_taken_in_order(first, heading, names, file, frame, labels, same_as):
    frame.columns = list(map(str, names))
    lines = [heading, *(f"{first + row},{label}" for row, label in enumerate(labels))]
    data = nearfar.read(file(frame.to_csv()), labels_from=file("\n".join(lines), "sheet.csv"))
    same_as(data, frame)
    assert list(data.y) == labels


def test_a_feature_named_as_the_sheets_label_is_left_out_with_a_note(file, frame, labels, same_as):
    sheet = file(pd.Series(labels, frame.index, name="sick").to_csv(), "sheet.csv")
    data = nearfar.read(file(frame.assign(sick=[1, 0] * 5).to_csv()), labels_from=sheet)
    same_as(data, frame)
    assert any("Left out" in note and "sick" in note for note in data.notes)


def sheet_for(file, names, heading="sample"):
    """List the names in reverse; the class of each is its place."""
    classes = pd.Series([f"c{at}" for at in range(len(names))], names, name="kind")
    return file(classes[::-1].to_csv(index_label=heading), "sheet.csv")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("{}.mzML", "{}"),
        ("{}", "C:\\runs\\{}.fcs"),
        ("{}.spc", "{}.dx.gz"),
        ("{}_S7_L001_R1_001.fastq.gz", "{}"),
        ("Abundance: {}", "{}.raw"),
        ("quants/{}/quant.sf", "{}"),
    ],
)
def test_folders_endings_and_frames_are_seen_through(ours, theirs, file, frame):
    table = frame.set_axis(map(ours.format, frame.index))
    sheet = sheet_for(file, [theirs.format(name) for name in frame.index])
    data = nearfar.read(file(table.to_csv()), labels_from=sheet)
    assert list(data.y) == [f"c{at}" for at in range(10)]
    assert any("spelled otherwise" in note for note in data.notes)


def test_names_left_over_on_both_sides_are_refused(file, frame):
    path = file(frame.rename({"s0": "Control_1", "s1": "Control_2"}).to_csv())
    sheet = sheet_for(file, ["Ctrl_1", "Ctrl_2", *frame.index[2:]])
    with pytest.raises(
        InputError, match="sheet has Ctrl_2, Ctrl_1; the data has Control_1, Control_2"
    ):
        nearfar.read(path, labels_from=sheet)
    assert len(nearfar.read(path, labels_from=sheet, ignore=["Control_1", "Control_2"]).y) == 8


@pytest.mark.parametrize(
    "names",
    [
        [f"run{run}/s{at}.bam" for run in (1, 2) for at in range(5)],
        [f"s{at}_{tissue}" for tissue in "TN" for at in range(5)],
        ["S_0", "S-0", *(f"s{at}" for at in range(1, 9))],
    ],
)
def test_names_that_collapse_into_one_are_refused(names, file, frame):
    sheet = sheet_for(file, ["s.0" if "S_0" in names else "s0", "s1", "s2", "s3", "s4"])
    with pytest.raises(InputError, match="which is meant"):
        nearfar.read(file(frame.set_axis(names).to_csv()), labels_from=sheet)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("more", [{}, {"site": "x"}])
def test_shuffled_labels_are_joined_to_an_array_by_their_row_numbers(
    first, more, file, tmp_path, frame, labels
):
    np.save(tmp_path / "X.npy", frame)
    sheet = pd.DataFrame({"kind": labels, **more}, range(first, first + 10))
    sheet = file(sheet.sample(frac=1, random_state=0).to_csv(), "sheet.csv")
    assert list(nearfar.read(tmp_path / "X.npy", labels_from=sheet, label="kind").y) == labels
    with pytest.raises(InputError, match=r"sheet\.csv"):
        nearfar.read(file(frame.to_csv()), labels_from=sheet, label="kind")


def test_a_clinical_sheet_from_cbioportal(file):
    lines = [
        "#Sample\tStage\tAge",
        "#Its id\tIts stage\tYears",
        "#STRING\tSTRING\tNUMBER",
        "#1\t1\t1",
    ]
    lines += [
        "SAMPLE_ID\tSTAGE\tAGE",
        "c\tII\t[Not Available]",
        "b\t[Not Available]\t50",
        "a\tI\t[Unknown]",
    ]
    sheet, path = file("\n".join(lines), "clinical.txt"), file("gene,a,b,c\nG,1,2,4\nH,5,3,1\n")
    assert list(nearfar.read(path, labels_from=sheet, label="stage").y) == ["I", None, "II"]
    ages = nearfar.read(path, labels_from=sheet, target="age").y
    np.testing.assert_array_equal(ages, [np.nan, 50, np.nan])
