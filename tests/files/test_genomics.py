"""The text formats of genomics and of Weka, written here after their specifications."""

import gzip

import numpy as np
import pytest
from scipy import sparse

import nearfar
from nearfar._core.errors import InputError

GEO_HEAD = """!Series_title\t"A study, with "quotes""

!Sample_title\t"liver A"\t"liver B"\t"liver C"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_characteristics_ch1\t"Disease State: sick"\t"age: 40"\t"Disease State: well; sex: f"
!Sample_characteristics_ch1\t"age: 31"\t""\t"age: 52.5"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"""
GEO_END = "!series_matrix_table_end\n"
GEO = GEO_HEAD + '"1007_s_at"\t1.5\tnull\t3\n20\t\t\t\n' + GEO_END


def test_a_series_matrix_has_its_characteristics_by_key_even_where_they_slip(file):
    path = file(gzip.compress(GEO.encode()), "GSE1_series_matrix.txt.gz")
    data = nearfar.read(path, label="disease state", annotations=["title"])
    np.testing.assert_array_equal(data.X.T, [[1.5, np.nan, 3], [np.nan] * 3])
    assert (data.feature_names, list(data.y)) == (["1007_s_at", "20"], ["sick", None, "well"])
    assert list(data.annotations["title"]) == ["liver A", "liver B", "liver C"]
    assert list(nearfar.read(path, target="age").y) == [31, 40, 52.5]


def test_a_series_matrix_with_an_empty_table_is_refused_but_serves_as_a_sample_sheet(file):
    series = file(GEO_HEAD + GEO_END, "series.txt")
    with pytest.raises(InputError, match=r"is empty.*supplementary"):
        nearfar.read(series)
    counts = file(",liver_C,liver_A\ng,1,2\nh,3,5\n")
    assert list(nearfar.read(counts, labels_from=series, target="age").y) == [52.5, 31]


def test_a_series_matrix_that_does_not_end_is_refused(file):
    with pytest.raises(InputError, match="cut off"):
        nearfar.read(file(GEO.removesuffix(GEO_END)))


GCT = "#1.2\t\t\n2\t3\t\nName\tDescription\ta\tb\tc\n11\t7\t1\t2\t3\n12\t8\t4\t\t6\n"


def test_gct_versions(file):
    data = nearfar.read(file(GCT, "a.gct"))
    np.testing.assert_array_equal(data.X.T, [[1, 2, 3], [4, np.nan, 6]])
    assert (data.sample_names, data.feature_names) == (["a", "b", "c"], ["11", "12"])
    later = (
        "#1.3\n1\t2\t2\t2\nid\tx\ty\ta\tb\ndose\tna\tna\t5\t10\nkind\tna\tna\tp\tq\ng\t7\t8\t1\t2\n"
    )
    data = nearfar.read(file(later, "b.gct"), target="dose")
    assert (data.X.tolist(), list(data.y)) == ([[1], [2]], [5, 10])
    with pytest.raises(InputError, match=r"declares 5 genes .* has 2 × 3"):
        nearfar.read(file(GCT.replace("\n2\t", "\n5\t"), "c.gct"))


@pytest.mark.parametrize(
    ("cls", "expected"),
    [
        ("3 2 1\n# ALL AML\n0 0 1\n", ["ALL", "ALL", "AML"]),
        ("3 2 1\r\n#ALL\tAML\r\n1\t0\t1", ["AML", "ALL", "AML"]),
        ("3 2 1\n# ALL AML\nAML ALL AML\n", ["AML", "ALL", "AML"]),
        ("3 2 1\n# ALL AML\nx y x\n", ["ALL", "AML", "ALL"]),
        ("#numeric\n#dose\n0.5 1.5\n2.5\n", [0.5, 1.5, 2.5]),
    ],
)
def test_cls(cls, expected, file):
    assert list(nearfar.read(file(GCT, "a.gct"), labels_from=file(cls, "a.cls")).y) == expected


def test_feature_counts_with_numbered_genes_and_lists_of_exons(file):
    text = (
        '# Program:featureCounts v2; Command:"featureCounts" "-a" "x.gtf"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/d/WT_1.bam\t/d/WT_2.bam\t/d/KO_rep1.sorted.bam\n"
        "653635\t1;1\t5;9\t7;12\t+;+\t7\t1\t2\t3\n100\tX\t20\t30\t-\t11\t4\t5\t6\n"
        "7\t2\t40\t50\t-\t11\t7\t8\t0\n"
    )
    data = nearfar.read(file(text, "counts.txt"), label="name_prefix")
    assert data.X.T.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 0]]
    assert (data.sample_names, list(data.y)) == (["WT_1", "WT_2", "KO_rep1"], ["WT", "WT", "KO"])
    assert data.feature_names == ["653635", "100", "7"]


SUMMARY = "__no_feature\t99\n__ambiguous\t5\n__too_low_aQual\t0\n"


@pytest.fixture
def folder(file):
    file("A\t1\nB\t2\n" + SUMMARY, "counts/wt.counts.txt")
    file(gzip.compress(("B\t4\nA\t3\n" + SUMMARY.replace("__", "")).encode()), "counts/ko.txt.gz")
    file("A\tAlpha\t5\nB\t\t6\n" + SUMMARY.replace("\t", "\t\t"), "counts/mut.tsv")
    file(b"\0\1", "counts/.DS_Store")
    return file("Counted in March.\n", "counts/README").parent


def test_a_folder_of_htseq_files_is_joined_by_gene(folder, file):
    sheet = file("file,group\nwt.counts.txt,0\nko.txt.gz,1\nmut.tsv,1\n", "counts/sheet.csv")
    data = nearfar.read(folder, labels_from=sheet)
    assert (data.sample_names, data.feature_names) == (["ko", "mut", "wt"], ["B", "A"])
    assert (data.X.tolist(), list(data.y)) == ([[4, 3], [6, 5], [2, 1]], ["1", "1", "0"])
    assert any("README" in note for note in data.notes)


@pytest.mark.parametrize(("content", "message"), [("A\t1\n", "differ in B"), ("", "is empty")])
def test_a_cut_off_count_file_stops_the_folder(content, message, folder, file):
    file(content, "counts/short.txt")
    with pytest.raises(InputError, match=message):
        nearfar.read(folder)


def test_one_htseq_file_is_one_sample_and_says_so(folder):
    data = nearfar.read(folder / "wt.counts.txt")
    assert data.X.tolist() == [[1, 2]]
    assert any("one sample" in note for note in data.notes)


MATRIX = "%%MatrixMarket matrix coordinate integer general\n%\n3 2 3\n1 1 5\n2 2 6\n3 1 7\n"


@pytest.mark.parametrize("prefix", ["", "GSM1_a_"])
@pytest.mark.parametrize("genes", ["genes.tsv", "features.tsv.gz"])
def test_10x(prefix, genes, file):
    path = file(MATRIX, f"run/{prefix}matrix.mtx")
    file(gzip.compress(b"E1\tA\nE2\tB\nE3\tA\n"), f"run/{prefix}{genes}")
    barcodes = file("AAA-1\nCCC-1\n", f"run/{prefix}barcodes.tsv")
    for given in (path, path.parent):
        data = nearfar.read(given)
        assert sparse.issparse(data.X)
        assert data.X.toarray().tolist() == [[5, 0, 7], [0, 6, 0]]
        assert (data.feature_names, data.sample_names) == (["A", "B", "A.1"], ["AAA-1", "CCC-1"])
    barcodes.write_text("AAA-1\n")
    with pytest.raises(InputError, match="name 3 genes and 1 cells"):
        nearfar.read(path)


ARFF = """% A comment
@RELATION test
@attribute 'gene one' REAL
@ATTRIBUTE "b"\tinteger [0,9]
@attribute level{-2,0,2}
@attribute note string
@attribute kind {'not sick', 'it\\'s bad'} % the class
@data
"""


def test_arff(file):
    rows = "1.5, 2, -2, 'a, b', 'not sick'\n% skipped\n\n?,3,2,c,'it\\'s bad',{5}\n0,0,0,?,?\n"
    data = nearfar.read(file(ARFF + rows, "a.arff"))
    np.testing.assert_array_equal(data.X, [[1.5, 2, -2], [np.nan, 3, 2], [0, 0, 0]])
    assert data.feature_names == ["gene one", "b", "level"]
    assert list(data.y) == ["not sick", "it's bad", None]
    with pytest.raises(InputError, match=r"Line 10 .*2 values for 5"):
        nearfar.read(file(ARFF + "1,2,0,a,?\n1,2", "a.arff"))


def test_a_sparse_arff_row_omits_zeros_and_first_levels(file):
    data = nearfar.read(file(ARFF + "{0 1.5, 2 0}\n{1 3, 4 'it\\'s bad'}\n", "a.arff"))
    assert data.X.toarray().tolist() == [[1.5, 0, 0], [0, 3, -2]]
    assert list(data.y) == ["not sick", "it's bad"]


def test_a_series_matrix_with_one_key_twice_and_a_stray_carriage_return(file):
    twice = '!Sample_characteristics_ch1\t"age: old"\t"age: young"\t"age: old"\n'
    text = GEO.replace("!series", twice + "!series", 1).replace("liver B", "liver\rB")
    known = nearfar.read(file(text)).samples
    assert (list(known["age"]), list(known["age.1"])) == ([31, 40, 52.5], ["old", "young", "old"])
    assert list(known.title) == ["liver A", "liver B", "liver C"]


def test_gcts_code_for_a_gap_and_classes_that_are_named_by_digits(file):
    path = file("#1.3\n1\t3\t0\t1\nid\ta\tb\tc\ndose\t5\t-666\t5\ng\t1\t2\t3\n", "a.gct")
    np.testing.assert_array_equal(nearfar.read(path, target="dose").y, [5, np.nan, 5])
    cls = file("3 2 1\n# 1 0\n0 0 1\n", "a.cls")
    assert list(nearfar.read(path, labels_from=cls).y) == ["1", "1", "0"]


def test_the_last_of_two_binary_attributes_is_the_class(file):
    head = "@relation r\n@attribute a real\n@attribute b {0,1}\n@attribute c {0,1}\n@data\n"
    data = nearfar.read(file(head + "1.5,0,1\n2.5,1,0\n", "a.arff"))
    assert (data.X.tolist(), list(data.y)) == ([[1.5, 0], [2.5, 1]], ["1", "0"])


@pytest.mark.parametrize(("share", "column"), [(0.5, 0), (0.95, 1), (0.05, 2)])
@pytest.mark.parametrize("name", ["{}_ReadsPerGene.out.tab", "{}/ReadsPerGene.out.tab"])
def test_a_folder_from_star_is_read_on_the_strand_that_has_the_reads(name, share, column, file):
    both = np.array([[100, 200, 40], [300, 20, 60]])
    strands = np.stack([both, share * both, (1 - share) * both], axis=2).round().astype(int)
    head = "N_unmapped\t9\t9\t9\nN_multimapping\t8\t8\t8\n"
    head += "N_noFeature\t1\t70\t2\nN_ambiguous\t3\t1\t2\n"
    for sample, counts in zip("ab", strands, strict=True):
        lines = (f"G{gene}\t{a}\t{b}\t{c}\n" for gene, (a, b, c) in enumerate(counts))
        folder = file("chr1\t1\t9\t1\n", f"star/{sample}_SJ.out.tab").parent
        one = file(head + "".join(lines), f"star/{name.format(sample)}")
    data = nearfar.read(folder)
    np.testing.assert_array_equal(data.X, strands[:, :, column])
    assert (data.sample_names, data.feature_names) == (["a", "b"], ["G0", "G1", "G2"])
    np.testing.assert_array_equal(nearfar.read(folder, layer="unstranded").X, both)
    np.testing.assert_array_equal(nearfar.read(one).X, strands[1:, :, column])


def test_a_folder_from_salmon(file):
    head = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n"
    file("{}", "quants/cmd_info.json")
    file(head + "T1\t900\t750.2\t10.5\t3.000\nT2\t400\t250.1\t20.5\t4.500\n", "quants/a/quant.sf")
    last = file(head + "T1\t900\t751\t30.5\t5.000\nT2\t400\t251\t0\t0.000\n", "quants/b/quant.sf")
    data = nearfar.read(last.parent.parent)
    assert (data.sample_names, data.X.tolist()) == (["a", "b"], [[3, 4.5], [5, 0]])
    assert nearfar.read(last.parent.parent, layer="TPM").X.tolist() == [[10.5, 20.5], [30.5, 0]]
