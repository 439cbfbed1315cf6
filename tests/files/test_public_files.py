"""Real files, against the shapes and class sizes that their sources give."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar.preprocessing import Log, MedianOfRatios

GROUPS = {"DlpsB": 3, "DpbpG": 3, "WT": 3}
FILES = [
    ("colon.csv.gz", {"label": "label"}, (62, 2000), {"tumour": 40, "normal": 22}),
    ("srbct.csv.gz", {}, (83, 2308), None),
    ("cookie.csv.gz", {}, (72, 700), None),
    ("riboflavin.csv.gz", {}, (71, 4088), None),
    ("frey_faces.csv.gz", {}, (1965, 560), None),
    ("eurodist.csv", {}, (21, 21), None),
    ("pbmc68k_reduced.h5ad", {"layer": "raw"}, (700, 765), None),
    ("formats/GSE51280_series_matrix.txt.gz", {}, (24, 123), None),
    (
        "formats/all_aml_train.gct",
        {"labels_from": "formats/all_aml_train.cls"},
        (38, 7129),
        {"ALL": 27, "AML": 11},
    ),
    ("formats/featurecounts.txt", {"label": "name_prefix"}, (9, 3683), GROUPS),
    ("formats/htseq_counts.txt", {}, (1, 57773), None),
    ("formats/SRP029880.raw_counts.tsv", {}, (10, 19719), None),
    (
        "formats/SRP029880.raw_counts.tsv",
        {"labels_from": "formats/SRP029880.colData.tsv", "label": "group"},
        (10, 19719),
        {"CASE": 5, "CTRL": 5},
    ),
    ("formats/SRBCT.arff", {}, (83, 2308), {"0": 29, "1": 25, "2": 11, "3": 18}),
    ("formats/gene_expression.xlsx", {}, (48, 461), None),
    ("formats/gene_expression.xlsx", {"sheet": "TF_exp"}, (48, 10), None),
    ("formats/siftsmall_query.fvecs", {}, (100, 128), None),
    ("formats/colon.mat", {}, (62, 2000), {"-1": 40, "1": 22}),
    ("formats/10x_v3", {}, (1107, 507), None),
]


@pytest.mark.parametrize(("name", "options", "shape", "classes"), FILES)
def test_shape_and_classes(name, options, shape, classes, public_data):
    sheet = {k: public_data(v) for k, v in options.items() if k == "labels_from"}
    data = nearfar.read(public_data(name), **options | sheet)
    assert data.X.shape == shape
    assert (data.y if data.y is None else Counter(data.y)) == classes


def test_values_agree_with_other_readers_and_other_files(public_data):
    table = pd.read_csv(public_data("srbct.csv.gz"), float_precision="round_trip")
    X = nearfar.read(public_data("srbct.csv.gz")).X
    np.testing.assert_array_equal(X, table.iloc[:, 2:])
    ratios = nearfar.read(public_data("formats/SRBCT.arff")).X
    np.testing.assert_allclose(np.sort(ratios, axis=0), np.sort(np.exp(X), axis=0), atol=1e-3)
    assert nearfar.read(public_data("formats/10x_v3")).X.nnz == 23866
    assert (
        np.isnan(nearfar.read(public_data("formats/GSE51280_series_matrix.txt.gz")).X).sum() == 29
    )


@pytest.mark.parametrize("name", ["colon.csv.gz", "cookie.csv.gz", "formats/featurecounts.txt"])
def test_real_features_in_rows_are_never_taken_for_samples(name, public_data, tmp_path):
    X = nearfar.read(public_data(name)).X
    np.save(tmp_path / "X.npy", X)
    np.testing.assert_array_equal(nearfar.read(tmp_path / "X.npy").X, X)
    np.save(tmp_path / "X.npy", X.T)
    with pytest.raises(nearfar.InputError, match="--samples-in"):
        nearfar.read(tmp_path / "X.npy")


def test_real_counts_and_intensities_keep_the_offset_of_one_and_logs_are_refused(public_data):
    counts = nearfar.read(public_data("formats/SRP029880.raw_counts.tsv")).X
    colon = nearfar.read(public_data("colon.csv.gz")).X
    for X in (counts, MedianOfRatios().fit_transform(counts), colon):
        np.testing.assert_allclose(Log().fit_transform(X), np.log2(X + 1))
    with pytest.raises(nearfar.InputError, match="logged already"):
        Log().fit(nearfar.read(public_data("riboflavin.csv.gz")).X)
