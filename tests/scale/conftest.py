import anndata
import dask.array
import h5py
import numpy as np
import pytest
import zarr
from scipy import sparse

from nearfar._compute import sources, stored
from nearfar._io import source


@pytest.fixture(autouse=True)
def _small_slabs(monkeypatch):
    """Make small data behave as large data does: it stays where it is, and has many slabs."""
    for module in (stored, sources):
        monkeypatch.setattr(module, "SLAB_BYTES", 2**15)
    monkeypatch.setattr(stored, "GATHERED_SHARE", 2e-6)
    monkeypatch.setattr(source, "LOADED_SHARE", 0)


def factors(n, m, density=1.0):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    X = (rng.normal(size=(n, 4)) + y[:, None]) @ rng.normal(size=(4, m)) + rng.normal(size=(n, m))
    X = (X + 20) * (rng.random((n, m)) < density)
    X[:, 0] += 1  # No row is empty.
    return X.astype(np.float32), y


@pytest.fixture(params=[(900, 30), (45, 800)], ids=["tall", "wide"])
def data(request):
    return factors(*request.param)


@pytest.fixture
def make_data():
    return factors


@pytest.fixture
def store(tmp_path):
    """Return a function that puts an array on disk or in Dask, and opens it as its library does."""

    def put(X, kind):
        chunks = tuple(-(-side // 5) for side in X.shape)
        if kind in ("npy", "fortran"):
            np.save(tmp_path / "X.npy", np.asfortranarray(X) if kind == "fortran" else X)
            return np.load(tmp_path / "X.npy", mmap_mode="r")
        if kind == "hdf5":
            file = h5py.File(tmp_path / "X.h5", "w")
            return file.create_dataset("X", data=X, chunks=chunks, compression="lzf")
        if kind == "zarr":
            return zarr.create_array(tmp_path / "X.zarr", data=X, chunks=chunks)
        if kind == "dask":
            return dask.array.from_array(X, chunks=(chunks[0] * 2, chunks[1] * 2))
        if kind == "sparse dask":
            return dask.array.from_array(X, chunks=(chunks[0], -1)).map_blocks(sparse.csr_matrix)
        matrix = sparse.csr_matrix(X) if kind == "csr" else sparse.csc_matrix(X)
        anndata.AnnData(matrix).write_h5ad(tmp_path / "X.h5ad")
        return anndata.read_h5ad(tmp_path / "X.h5ad", backed="r")

    return put
