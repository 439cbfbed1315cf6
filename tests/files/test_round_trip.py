"""A random table, written in each format and layout, reads back as it was."""

import numpy as np
import pandas as pd
import pytest
import rdata
from scipy import io

import nearfar

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")

ODD_NAMES = ["NA", "007", "1e5", "a,b", "a;b", 'a "b"', "α β", "-/-", "x'", "HLA-A", "1-Mar"]


def random_study(seed):
    """Return values of any size and kind, with some gaps and odd names, and their labels."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(6, 30), rng.integers(30, 60)
    X = rng.normal(size=(n, m)) * 10.0 ** rng.integers(-6, 7)
    X = [X, np.abs(X), rng.poisson(30, (n, m)).astype(float)][rng.integers(3)]
    X = np.array([float(f"{value:.12g}") for value in X.flat]).reshape(n, m)  # Excel keeps 15.
    X[rng.random((n, m)) < rng.choice([0, 0.03])] = np.nan
    features = rng.permutation([*ODD_NAMES, *(f"G{at}" for at in range(m - len(ODD_NAMES)))])
    samples = [f"{rng.choice(['s', 'Zoë ', 'p-'])}{at}" for at in range(n)]
    labels = np.resize(rng.choice(["sick", "B cell", "wt", "a,b"], 3, replace=False), n)
    return pd.DataFrame(X, samples, features.tolist()), rng.permutation(labels).tolist()


def to_xls(frame, path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("one")
    for row, cells in enumerate([["", *frame], *frame.reset_index().to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, None if pd.isna(cell) else cell)
    book.save(path)


def with_commas(frame, path):
    cells = frame.map(
        lambda cell: repr(cell).replace(".", ",") if isinstance(cell, float) else cell
    )
    cells.to_csv(path, sep=";", encoding="utf-16")


FREE_FORM = {
    "csv": pd.DataFrame.to_csv,
    "tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA"),
    "txt": lambda frame, path: frame.to_csv(
        path, sep=" ", na_rep="NA", quoting=2, index_label=False
    ),
    "european.csv": with_commas,
    "xlsx": pd.DataFrame.to_excel,
    "ods": pd.DataFrame.to_excel,
    "xls": to_xls,
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "rds": lambda frame, path: rdata.write_rds(path, frame),
}
TYPED = ("parquet", "feather", "rds")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("ending", "layout"),
    [
        (ending, layout)
        for ending in FREE_FORM
        for layout in ("column", "row", "sheet", "turned sheet")
        if layout != "row" or ending not in TYPED
    ],
)
def test_tables(ending, layout, seed, tmp_path, same_as):
    table, labels = random_study([seed, *map(ord, ending + layout)])
    written, options = table.copy(), {"label": "kind"}
    if "sheet" in layout:
        options["labels_from"] = tmp_path / "sheet.csv"
        pd.Series(labels, table.index, name="kind")[::-1].to_csv(tmp_path / "sheet.csv")
    else:
        written.insert(seed * table.shape[1], "kind", labels)
    path = tmp_path / f"data.{ending}"
    FREE_FORM[ending](written.T if layout in ("row", "turned sheet") else written, path)
    data = nearfar.read(path, **options)
    same_as(data, table)
    assert list(data.y) == labels


def arrays(table, labels):
    names = {"samples": table.index, "genes": table.columns, "kind": labels}
    return {"X": table.to_numpy()} | {name: np.array(list(own)) for name, own in names.items()}


def to_hdf5(table, labels, path):
    with h5py.File(path, "w") as file:
        for name, array in arrays(table, labels).items():
            file[name] = array.T if name == "X" else array.astype(h5py.string_dtype())


def to_arff(table, labels, path):
    def quoted(text):
        return "'" + text.replace("'", "\\'") + "'"

    lines = [
        "@relation r",
        "@attribute id string",
        *(f"@attribute {quoted(n)} real" for n in table),
    ]
    lines += [f"@attribute kind {{{','.join(map(quoted, set(labels)))}}}", "@data"]
    for (name, row), label in zip(table.iterrows(), labels, strict=True):
        lines.append(
            f"{quoted(name)},{','.join(map(str, row)).replace('nan', '?')},{quoted(label)}"
        )
    path.write_text("\n".join(lines), "utf-8")


def to_gct(table, labels, path):
    body = table.assign(kind=labels)[["kind", *table]].T.to_csv(sep="\t", index_label="id")
    path.write_text(f"#1.3\n{table.shape[1]}\t{len(table)}\t0\t1\n{body}", "utf-8")


def to_geo(table, labels, path):
    kinds = "\t".join(f'"kind: {label}"' for label in labels)
    body = table.T.to_csv(sep="\t", index_label="ID_REF", na_rep="null")
    head = f"!Sample_characteristics_ch1\t{kinds}\n!series_matrix_table_begin\n"
    path.write_text(f"{head}{body}!series_matrix_table_end\n", "utf-8")


def cells(table, labels):
    return anndata.AnnData(table, pd.DataFrame({"kind": labels}, table.index))


FIXED = {
    "npz": lambda table, labels, path: np.savez(path, **arrays(table, labels)),
    "mat": lambda table, labels, path: io.savemat(path, arrays(table, labels)),
    "h5": to_hdf5,
    "h5ad": lambda table, labels, path: cells(table, labels).write_h5ad(path),
    "zarr": lambda table, labels, path: cells(table, labels).write_zarr(path),
    "arff": to_arff,
    "gct": to_gct,
    "geo.txt": to_geo,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("ending", FIXED)
def test_formats_with_a_layout_of_their_own(ending, seed, tmp_path, same_as):
    table, labels = random_study([seed, *map(ord, ending)])
    FIXED[ending](table, labels, tmp_path / f"data.{ending}")
    data = nearfar.read(tmp_path / f"data.{ending}", label="kind")
    same_as(data, table)
    assert list(data.y) == labels
