"""Delimited text, as Excel, R, pandas, NumPy and people write it."""

import bz2
import gzip
import io
import lzma
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import nearfar
from nearfar._core.errors import InputError
from nearfar._io import source
from nearfar._io.writing import write_table

NAN = np.nan


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def second_line(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


def european(text):
    return text.replace(",", ";").replace(".", ",")


def quoted(line):
    return '"' + line.replace(",", '","') + '"'


SAVED_AS = {
    "plain": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": each_line(lambda line: "  " + line.replace(",", "    ")),
    "space after comma": lambda text: text.replace(",", ", "),
    "decimal commas": european,
    "decimal commas and tabs": lambda text: european(text).replace(";", "\t"),
    "decimal commas and spaces": lambda text: european(text).replace(";", " "),
    "decimal commas in quotes": each_line(lambda line: quoted(line).replace(".", ",")),
    "all in quotes": each_line(quoted),
    "typographic minus": lambda text: text.replace("-", "−"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title": lambda text: "Study 7\n\n" + text,
    "title with commas": lambda text: "Liver study, March, 2024\n" + text,
    "padded title": lambda text: "Study,2024,,,,,\n,,,,,,\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "comments": lambda text: '# made by a, "b\n#2\n' + second_line("# 1,2")(text) + "# end\n",
    "commented header": lambda text: "# version 2\n#" + text,
    "empty rows": lambda text: "\n" + second_line("\n  \n,,,,,,")(text) + ",,,,,,\n\n",
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator but in the header": lambda t: t.replace("\n", ",\n").replace(
        ",\n", "\n", 1
    ),
    "empty first column": each_line(lambda line: "," + line),
    "units": second_line(",,mg,mg,g,g,g"),
    "dashes for units": second_line(",,-,-,-,-,-"),
    "groups above the header": lambda text: "Details,,Values,,,,\n" + text,
    "footnote": lambda text: text + "\nSource: our laboratory\n",
    "remarks column": each_line(lambda line: line + ",fine"),
    "code fence": lambda text: f"```csv\n{text}```",
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(way, file, frame, labels, same_as):
    text = frame.assign(Label=labels)[["Label", *frame]].to_csv(index_label="sample")
    data = nearfar.read(file(SAVED_AS[way](text.replace("\r", ""))), label=" label ")
    same_as(data, frame)
    assert list(data.y) == labels


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_rs_short_header_leaves_the_first_column_to_the_row_names(
    separator, width, file, frame, same_as
):
    part = frame.iloc[:, :width]
    same_as(nearfar.read(file(part.to_csv(sep=separator, index_label=False, quoting=2))), part)


def test_rs_header_with_numbers_for_names_or_padded_by_a_spreadsheet(file):
    data = nearfar.read(file('"a" "b"\n"1" 5 6\n"2" 5 8\n'))
    assert (data.sample_names, data.X.tolist()) == (["1", "2"], [[5, 6], [5, 8]])
    data = nearfar.read(file("a,b\nr,1,\ns,2,\nt,4,5\n"))
    np.testing.assert_array_equal(data.X, [[1, NAN], [2, NAN], [4, 5]])
    data = nearfar.read(file("a,b,c,\nr,1,2,3\ns,4,5,6\n"))
    assert (data.feature_names, data.X.tolist()) == (["a", "b", "c"], [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("counts", [True, False])
def test_the_numbers_that_pandas_adds_are_not_data(index, header, counts, file, frame):
    X = frame.to_numpy().round() if counts else frame.to_numpy()
    table = pd.DataFrame(X.astype(int) if counts else X)
    data = nearfar.read(file(table.to_csv(index=index, header=header)))
    np.testing.assert_array_equal(data.X, X)


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.parametrize("named", [True, False])
def test_what_numpy_writes(delimiter, named, file, frame):
    text = io.StringIO()
    np.savetxt(text, frame, delimiter=delimiter, header=delimiter.join(frame) * named)
    data = nearfar.read(file(text.getvalue(), "data.txt"))
    np.testing.assert_array_equal(data.X, frame)
    assert data.feature_names == (list(frame) if named else ["x0", "x1", "x2", "x3", "x4"])


@pytest.mark.parametrize("corner", ["sample", "tube", None])
def test_wavelengths_are_a_header(corner, file):
    X = np.random.default_rng(0).random((9, 12))
    table = pd.DataFrame(X, [f"t{i}" for i in range(9)], np.arange(12) * 2.5 + 1100)
    data = nearfar.read(file(table.to_csv(index=bool(corner), index_label=corner)))
    np.testing.assert_array_equal(data.X, X)
    assert data.feature_names[:2] == ["1100.0", "1102.5"]


def test_a_missing_header_is_stated_and_can_be_overruled(file):
    path = file("5,3,9\n1,2,7\n4,8,6\n")
    assert nearfar.read(path).X.shape == (3, 3)
    assert any("--header yes" in note for note in nearfar.read(path).notes)
    assert nearfar.read(path, header=True).feature_names == ["5", "3", "9"]
    assert nearfar.read(file("0,1,2\n1,9,7\n4,8,6\n"), header=False).X.shape == (3, 3)


def test_columns_with_no_header_go_by_number(file):
    data = nearfar.read(file("1.5,2,case\n2.5,1,control\n0.5,4,case\n"), label=3)
    assert (data.X.shape, list(data.y)) == ((3, 2), ["case", "control", "case"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_survive_each_encoding(encoding, file):
    data = nearfar.read(file("id,µg,°C\nMüller,1,2\nRené,3,4\n".encode(encoding)))
    assert (data.feature_names, data.sample_names) == (["µg", "°C"], ["Müller", "René"])


def test_any_other_encoding_can_be_named(file):
    path = file("id,ген\nа,1\nб,2\n".encode("cp1251"))
    assert nearfar.read(path, encoding="cp1251").feature_names == ["ген"]
    assert any("--encoding" in note for note in nearfar.read(path).notes)
    with pytest.raises(InputError, match="Check --encoding"):
        nearfar.read(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ('r,"1,234.5","2,000",3', [1234.5, 2000, 3]),
        ('r,"1,234",17,"2,000"', [1234, 17, 2000]),
        ("r;1.234,5;2.000;0,5", [1234.5, 2000, 0.5]),
        ("r;1,234;2,000;3,125", [1.234, 2, 3.125]),
        ("r;1\u00a0234,5;1,5E-3;7", [1234.5, 0.0015, 7]),
        ("r;1.234;2.5;7", [1.234, 2.5, 7]),
        ("r,NA,#DIV/0!,1", [NAN, NAN, 1]),
        ("r,,-Inf,1", [NAN, -np.inf, 1]),
    ],
)
def test_numbers_as_people_write_them(row, expected, file):
    text = "id,a,b,c\nq,1,2,3\n".replace(",", row[1]) + row
    np.testing.assert_array_equal(nearfar.read(file(text)).X[1], expected)


def test_a_doubtful_mark_is_never_guessed_in_silence(file):
    path = file("id\ta\tb\nr\t1,234\t17\ns\t2,500\t3\n")
    with pytest.raises(InputError, match=r"could be 1\.234 or 1234"):
        nearfar.read(path)
    assert nearfar.read(path, decimal=",").X[0, 0] == 1.234
    assert nearfar.read(path, decimal=".").X[0, 0] == 1234
    counts = nearfar.read(file("id\ta\tb\nr\t1.234\t17\ns\t987\t3\n"))
    assert any("--decimal comma" in note for note in counts.notes)


def test_a_table_of_truth_values_is_binary_data(file):
    data = nearfar.read(file("id,a,b\nr,True,False\ns,FALSE,TRUE\n"))
    assert data.X.tolist() == [[1, 0], [0, 1]]


def test_quotes_in_names(file):
    data = nearfar.read(file('id\t5" disk\t"a\nb"\t"c ""d"""\n"x" y\t1\t2\t3\nz\t4\t5\t6\n'))
    assert (data.feature_names, data.sample_names) == (['5" disk', "a\nb", 'c "d"'], ['"x" y', "z"])


def test_samples_named_with_a_hash_are_not_comments(file):
    assert nearfar.read(file("id,a,b\n#1,1,2\n#2,3,4\n#3,5,7\n")).sample_names == ["#1", "#2", "#3"]


def test_a_total_is_left_out_but_a_feature_of_that_name_stays(file, frame, same_as):
    summed = frame.assign(Total=frame.sum(axis=1))
    data = nearfar.read(file(pd.concat([summed, summed.mean().to_frame("Mean").T]).to_csv()))
    same_as(data, frame)
    other = frame.assign(total=np.sqrt(np.arange(10)))
    same_as(nearfar.read(file(other.to_csv())), other)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,a,b\n", "no rows of numbers"),
        ("id,a,b\nr,1,2\ns,3,4\nt,5", "Line 4 .* has 2 fields, where the table has 3"),
        ("id,a,b\nr,1,2\ns,3,4\nt", "Line 4 .* has 1 field"),
        ("id,a,b\nr,1,2\ns,x,3,4\nt,5,6\n", "Line 3 .* has 4 fields"),
        ("id,a,b\nr,1,2\ns,about 3,4\nt,5,6\n", "'about 3' .* sample s, feature a"),
        ("id,a,b\nr,<0.1,2\ns,<0.1,4\nt,5,6\n", "'<0.1' where a number must be"),
        ("id;a;b\nr;1,5;2,5\ns;3.5;4,5\n", "'3.5' where a number must be"),
        ('id\ta\tb\n"r\t1\t2\ns\t3\t4\nt"\t5\t6\nu\t7\t8\n', "Line 2 .* quotation mark"),
        (gzip.compress(b"id,a\n" + b"r,1\n" * 999, mtime=0)[:-9], "cut off or damaged"),
        (bytes(range(256)), "is not text"),
        ("<!DOCTYPE html>\n<p>1,2</p>", "web page"),
    ],
)
def test_refusals_name_the_cause(content, message, file):
    with pytest.raises(InputError, match=message):
        nearfar.read(file(content))


def test_a_file_that_unpacks_past_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setenv("NEARFAR_MEMORY", "1MB")
    with pytest.raises(InputError, match="over the limit"):
        nearfar.read(file(gzip.compress(b"1,2\n" * 10**6, mtime=0), "data.csv.gz"))


CELLS = st.sampled_from(
    ["", "1", "2", "0", "2.5", "1,234", "a", "id", "label", "NA", '"', "#", "<1"]
)


@example(rows=[["1"], ["1", "a"]], separator=",", options={"target": "a"})
@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=6),
    st.sampled_from(",;\t "),
    st.sampled_from([{}, {"label": "label"}, {"target": "a"}, {"samples_in": "columns"}]),
)
def test_any_text_gives_a_consistent_data_set_or_a_message(file, rows, separator, options):
    try:
        data = nearfar.read(file("\n".join(separator.join(row) for row in rows)), **options)
    except InputError:
        return
    assert data.X.shape == (len(set(data.sample_names)), len(set(data.feature_names)))
    assert data.y is None or len(data.y) == len(data.X)


@pytest.mark.parametrize("index_label", [None, False], ids=["pandas", "R"])
def test_the_row_numbers_of_a_filtered_table_are_neither_names_nor_data(
    index_label, file, frame, same_as
):
    table = frame.reset_index(names="sample").set_axis([1, 2, 5, 3, 8, 9, 20, 11, 12, 14])
    same_as(nearfar.read(file(table.to_csv(index_label=index_label))), frame)


def test_a_comment_with_about_as_many_words_as_columns_is_no_header(file):
    data = nearfar.read(file("# my data\n1.5 2.5 3.5\n4.5 5.5 0.5\n"))
    assert data.X.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 0.5]]


@pytest.mark.parametrize("name", ["#10", "#A", "#"])
def test_one_row_that_is_named_with_a_hash_is_kept(name, file):
    data = nearfar.read(file(f"id,a,b\ns1,1,2\n{name},3,4\n#s2,9,9\n# 8,8,8\ns3,5,7\n"))
    assert data.sample_names == ["s1", name, "s3"]


@pytest.mark.parametrize("head", ["", "7 4\n"], ids=["GloVe", "word2vec"])
def test_word_vectors_keep_every_word(head, file):
    words = ["the", '"', "#", ". . .", "1990", "null", "a\u00a0b"]
    X = np.random.default_rng(0).normal(size=(7, 4)).round(5)
    text = "".join(
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, X, strict=True)
    )
    data = nearfar.read(file(head + text, "vectors.txt"))
    assert (data.sample_names, data.X.tolist()) == (words, X.tolist())
    with pytest.raises(InputError, match="declares 9 × 4"):
        nearfar.read(file("9 4\n" + text, "vectors.vec"))


def test_counts_with_points_between_the_thousands_are_refused(file):
    counts = np.random.default_rng(0).integers(100, 3000, (30, 4))
    text = (
        pd.DataFrame(counts)
        .add_prefix("g")
        .map(lambda v: f"{v:,}".replace(",", "."))
        .to_csv(sep="\t")
    )
    with pytest.raises(InputError, match="--decimal comma for the second"):
        nearfar.read(file(text))
    np.testing.assert_array_equal(nearfar.read(file(text), decimal=",").X, counts)


def test_numerals_of_other_scripts_are_names(file):
    assert list(nearfar.read(file("k,a\nⅣ,1\nⅡ,2\n三,3\n"), label="k").y) == ["Ⅳ", "Ⅱ", "三"]


def test_what_nearfar_wrote_as_text_reads_as_it_was(tmp_path):
    names = ["-/-", "+/+", "=1+1", "'-x", "'plain", "@home"]
    table = pd.DataFrame({"k": names, "-a": np.arange(6) / 2})
    write_table(tmp_path / "t.csv", table)
    data = nearfar.read(tmp_path / "t.csv", label="k")
    assert (list(data.y), data.feature_names) == (names, ["-a"])


@pytest.mark.parametrize("unit", [b"0,0,0,0\n", b"0", b"\0", b"\n"])
def test_a_packed_file_is_refused_before_it_is_held(unit, file, monkeypatch):
    monkeypatch.setenv("NEARFAR_MEMORY", "200MB")
    monkeypatch.setattr(source, "CHUNK", 2**18)
    path = file(gzip.compress(unit * (10**6 // len(unit))) * 50, "data.csv.gz")
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit"):
        nearfar.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
