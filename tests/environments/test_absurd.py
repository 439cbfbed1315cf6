"""Absurd options and damaged files are refused by their cause, before anything is allocated."""

import gzip
import inspect
import io
import zipfile
from contextlib import suppress

import anndata
import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.io import savemat
from sklearn.base import clone, is_regressor

import nearfar
from nearfar._cli.main import main
from nearfar._methods.registry import REDUCTIONS, STORED

Y = np.arange(40) % 2
X = np.abs(np.random.default_rng(0).normal(size=(40, 30)) + Y[:, None])
ABSURD = [-1, 10**30, 1e-300, float("inf"), float("nan")]
SIZED = [m.name for m in REDUCTIONS if "n_components" in m.build().get_params()]


def refusal(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 2
    return done.stderr.splitlines()[-1]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("X.npz", X=X, y=Y)
    return "X.npz"


@pytest.mark.parametrize("method", SIZED)
def test_more_dimensions_than_the_data_has(method, file):
    message = refusal("reduce", file, "--method", method, "--dims", 5_000_000)
    assert "5000000" in message.replace(",", "")
    assert "memory" not in message.lower()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate --splits 2 --permutations 1000000000", "1,000,000,000 shuffles"),
        ("evaluate --splits 1000000000", "1,000,000,000 splits"),
        ("screen --fdr nan", "fdr"),
        ("screen --test-size nan", "test_size"),
        ("diagnose --workers 5000000", "--workers 5000000 is too many"),
        ("diagnose --metric minkowski --p 1e300", "1e+300"),
        ("diagnose --log-offset nan", "offset"),
        ("analyze --goal visualize --dims 5000000", "5000000"),
        ("reduce --method isomap --neighbors 5000000", "5000000"),
    ],
)
def test_an_absurd_flag_is_named(arguments, cause, file, monkeypatch):
    monkeypatch.setattr("distributed.LocalCluster", None)  # Should the refusal be lacking.
    assert cause in refusal(*arguments.split(), file, "--label", "y")


@pytest.mark.parametrize("epsilon", ABSURD)
def test_an_absurd_epsilon_is_refused(epsilon):
    with pytest.raises(nearfar.InputError, match="epsilon"):
        nearfar.diagnose(X, epsilon=epsilon)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name, m in STORED.items() if m.names])
def test_a_number_is_refused_by_name_or_else_is_harmless(name):
    """A most, such as ``n_landmarks``, may be any size."""
    model = STORED[name].load()()
    quick = {"max_epochs": 1, "max_iter": 2}
    model.set_params(**{k: v for k, v in quick.items() if k in model.get_params()})
    for option, about in inspect.signature(type(model)).parameters.items():
        numeric = any(kind in str(about.annotation) for kind in ("int", "float"))
        for value in ABSURD * (numeric and option not in (*quick, "random_state")):
            changed = clone(model).set_params(**{option: value})
            with suppress(nearfar.InputError):
                y = np.c_[np.abs(X[:, 0]), np.ones(len(X))] if name == "CoxRegression" else Y
                changed.fit(X, X[:, 0] if is_regressor(model) else y)
                assert 0 < value < np.inf, f"{option}={value} was accepted"


def npy(shape):
    """Return a file that declares ``shape``, and holds the values of ``X``."""
    header = io.BytesIO()
    about = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, about)
    return header.getvalue() + X.tobytes()


@pytest.mark.parametrize("rows", [41, 10**9, 10**30, -1])
@pytest.mark.parametrize("name", ["cut.npy", "cut.npy.gz", "cut.npz", "labels.npy"])
def test_an_array_that_holds_less_than_it_declares(name, rows, file, tmp_path):
    content = npy((rows, 30))
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    if name.endswith("npz"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("X.npy", content)
    message = refusal("diagnose", *([file, "--labels-from"] * (name == "labels.npy")), name)
    assert f"{name} is cut off or damaged: it declares {rows:,} × 30 values" in message


@pytest.mark.parametrize("name", ["labels.npy", "labels.ivecs"])
def test_labels_that_end_in_their_header(name, file, tmp_path):
    (tmp_path / name).write_bytes(npy((40,))[:30])
    assert "cut off" in refusal("diagnose", file, "--labels-from", name)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_positions_outside_a_sparse_matrix(layout, tmp_path):
    matrix = sparse.csr_matrix(X).asformat(layout)
    anndata.AnnData(matrix).write_h5ad(tmp_path / "X.h5ad")
    with h5py.File(tmp_path / "X.h5ad", "r+") as stored:
        stored["X/indices"][5] = matrix.indices[5] = 10**9
    sparse.save_npz(tmp_path / "X.npz", matrix)
    savemat(tmp_path / "X.mat", {"X": sparse.csc_array(X)})
    rows = (np.array([38, last], "<i4").tobytes() for last in (39, 10**9))
    (tmp_path / "X.mat").write_bytes((tmp_path / "X.mat").read_bytes().replace(*rows))
    for name in ("X.npz", "X.h5ad", "X.mat"):
        assert "damaged" in refusal("diagnose", tmp_path / name)
    with pytest.raises(nearfar.InputError, match="damaged"):
        nearfar.PCA(2).fit(anndata.read_h5ad(tmp_path / "X.h5ad", backed="r"))


def test_other_formats_that_hold_less_than_they_declare(tmp_path):
    (tmp_path / "X.mtx").write_text("%%MatrixMarket matrix array real general\n1000000000 30\n1\n")
    savemat(tmp_path / "X.mat", {"X": X})
    shapes = (np.array([rows, 30], "<i4").tobytes() for rows in (40, 10**9))
    (tmp_path / "X.mat").write_bytes((tmp_path / "X.mat").read_bytes().replace(*shapes))
    for name in ("X.mtx", "X.mat"):
        assert "declares 30,000,000,000 values" in refusal("diagnose", tmp_path / name)
