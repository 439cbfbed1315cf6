"""The commands on files that stay on disk."""

import errno
import gc
import tempfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearfar
from nearfar._cli.main import main
from nearfar._compute.stored import Stored
from nearfar._compute.validation import dense
from nearfar._io import source, writing


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def frame(X, y):
    table = pd.DataFrame(X, index=[f"cell{row}" for row in range(len(X))]).add_prefix("g")
    return table.assign(kind=np.array(list("abc"))[y])


def annotated(X, y):
    table = frame(X, y)
    layers = {"counts": sparse.csc_matrix(2 * X)}
    return anndata.AnnData(sparse.csr_matrix(X), table[["kind"]], layers=layers, obsm={"pcs": X})


def write_hdf5(path, X, y):
    with h5py.File(path, "w") as file:
        file["X"], file["y"] = X.T, y


def write_vectors(path, X, y):
    table = pd.DataFrame({"id": np.arange(len(X)), "vector": list(X), "kind": y, "blank": np.nan})
    table.to_parquet(path, row_group_size=300)


def write_odd_columns(path, X, y):
    tags = [np.arange(label + 1) for label in y]
    table = pd.DataFrame({"id": 2**60 + np.arange(len(X)), "vector": [*X[1:], None], "tags": tags})
    table.to_parquet(path)


def write_parts_in_two_orders(path, X, y):
    path.mkdir()
    frame(X, y)[:300].to_parquet(path / "a.parquet")
    frame(X, y).iloc[300:, ::-1].to_parquet(path / "b.parquet")


FILES = {
    "odd.parquet": (write_odd_columns, {}),
    "orders.parquet": (write_parts_in_two_orders, {}),
    "counted.parquet": (
        lambda path, X, y: pd.DataFrame(X).add_prefix("g").rename_axis("id").to_parquet(path),
        {},
    ),
    "int.npy": (lambda path, X, y: np.save(path, X.astype(np.int16)), {}),
    "images.npy": (lambda path, X, y: np.save(path, X.reshape(len(X), 4, -1)), {}),
    "turned.npy": (lambda path, X, y: np.save(path, X.T), {"samples_in": "columns"}),
    "X.h5": (write_hdf5, {}),
    "X.zarr": (lambda path, X, y: zarr.create_array(path, data=X, chunks=(100, 8)), {}),
    "table.parquet": (lambda path, X, y: frame(X, y).to_parquet(path), {"label": "kind"}),
    "vectors.parquet": (write_vectors, {"label": "kind", "ignore": ["vector_3"]}),
    "parts.parquet": (
        lambda path, X, y: frame(X, y).to_parquet(path, partition_cols=["kind"]),
        {"label": "kind"},
    ),
    "cells.h5ad": (lambda path, X, y: annotated(X, y).write_h5ad(path), {"label": "kind"}),
    "layer.h5ad": (lambda path, X, y: annotated(X, y).write_h5ad(path), {"layer": "counts"}),
    "cells.zarr": (lambda path, X, y: annotated(X, y).write_zarr(path), {"layer": "pcs"}),
}


@pytest.mark.filterwarnings("ignore:.*zarr")
@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_on_disk_as_in_memory(name, tmp_path, make_data, monkeypatch):
    write, options = FILES[name]
    write(tmp_path / name, *make_data(700, 24, density=0.5))
    found = nearfar.read(tmp_path / name, **options)
    monkeypatch.setattr(source, "LOADED_SHARE", 1)
    expected = nearfar.read(tmp_path / name, **options)
    assert (isinstance(found.X, Stored), isinstance(expected.X, Stored)) == (True, False)
    assert sparse.issparse(found.X.load()) == sparse.issparse(expected.X)
    assert_array_equal(dense(found.X), dense(expected.X))
    assert {note for note in expected.notes if "missing" not in note} < set(found.notes)
    assert {**found.to_dict(), "notes": 0} == {**expected.to_dict(), "notes": 0}


def test_unpacked_parquet_is_deleted(tmp_path, make_data, monkeypatch):
    frame(*make_data(50, 6)).to_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    data = nearfar.read(tmp_path / "table.parquet")
    assert len(list(tmp_path.glob(".nearfar-*"))) == 1
    del data
    gc.collect()
    assert not list(tmp_path.glob(".nearfar-*"))


def test_distances_never_pass_for_features(tmp_path, make_data):
    X = make_data(400, 5)[0]
    np.save(tmp_path / "D.npy", cdist(X, X))
    assert nearfar.read(tmp_path / "D.npy").pairwise == "distances"
    refusal = run("diagnose", tmp_path / "D.npy", "--memory", "1MB", status=2)
    assert "distances or similarities of 400 samples needs 1.3 MB" in refusal.stderr


@pytest.mark.parametrize("shape", [(900, 30), (45, 800)], ids=["tall", "wide"])
def test_the_commands_give_the_same_files(shape, tmp_path, make_data, monkeypatch):
    annotated(*make_data(*shape)).write_h5ad(file := tmp_path / "cells.h5ad")
    labelled = (file, "--layer", "pcs", "--label", "kind")

    def outputs(out):
        first = run("reduce", *labelled, "--method", "lda", "--unit-length", "--out", out)
        run("screen", *labelled, "--splits", 2, "--out", out / "screen.csv")
        run("apply", out / "model.nearfar", *labelled, "--out", out / "applied.npy")
        last = run("apply", out / "model.nearfar", *labelled, "--out", out / "applied.csv")
        tables = {path.name: pd.read_csv(path) for path in out.glob("*.csv")}
        return "stays on disk" in first.stderr, last.stderr.splitlines()[-1], tables

    found = outputs(tmp_path / "disk")
    monkeypatch.setattr(source, "LOADED_SHARE", 1)
    expected = outputs(tmp_path / "memory")
    assert (found[0], expected[0], found[1], len(found[2])) == (True, False, expected[1], 3)
    for name, table in expected[2].items():
        pd.testing.assert_frame_equal(found[2][name], table)
    assert_allclose(*(np.load(tmp_path / at / "applied.npy") for at in ("disk", "memory")))


def test_memory_sets_the_limit_for_one_command(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "LOADED_SHARE", 0.25)
    np.save(file := tmp_path / "X.npy", np.random.default_rng(0).random((150_000, 4)))
    reduce = ("reduce", file, "--out", tmp_path / "out", "--method")
    assert "stays on disk" in run(*reduce, "pca", "--memory", "10MB").stderr
    assert "stays on disk" not in run(*reduce, "pca").stderr
    assert "over the limit of 2.0 MB" in run(*reduce, "isomap", "--memory", "2MB", status=2).stderr
    assert "such as 500MB" in run(*reduce, "pca", "--memory", "lots", status=2).stderr


@pytest.mark.parametrize("name", ["out.csv", "out.npy"])
@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 1), (OSError(errno.ENOSPC, "No space left"), 2)]
)
def test_a_stop_midway_leaves_the_earlier_output(name, fault, status, tmp_path, monkeypatch):
    X = np.random.default_rng(0).random((3000, 8))
    np.save(tmp_path / "X.npy", X)
    nearfar.save(nearfar.PCA(2).fit(X), tmp_path / "model.nearfar")
    (tmp_path / name).write_text("earlier")
    before, writer = set(tmp_path.iterdir()), "write_array" if "npy" in name else "write_tables"
    write = getattr(writing, writer)

    def failing(parts):
        yield next(parts)
        raise fault

    monkeypatch.setattr(
        f"nearfar._prove.applied.{writer}", lambda *given: write(*given[:-1], failing(given[-1]))
    )
    run(
        "apply",
        tmp_path / "model.nearfar",
        tmp_path / "X.npy",
        "--out",
        tmp_path / name,
        "--overwrite",
        status=status,
    )
    assert ((tmp_path / name).read_text(), set(tmp_path.iterdir())) == ("earlier", before)
