import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from nearfar.datasets import _catalogue, fetch, make_factor_data
from nearfar.datasets._catalogue import CATALOGUE


def test_the_generator_follows_the_model():
    a, mixing = np.array([2, 0, -1]), np.array([[1, 0], [1, 1], [0, 0.5]])
    X, y = make_factor_data(50_000, a, factor="laplace", noise=stats.expon(), noise_scale=mixing)
    noise = X - np.outer(y, a)
    assert_allclose([y.mean(), y.var(), stats.kurtosis(y) / 3], [0, 1, 1], atol=0.1)
    assert_allclose(noise.mean(axis=0), 0, atol=0.02)
    assert_allclose(np.cov(noise.T), mixing @ mixing.T, atol=0.05)
    assert_allclose(y @ noise / len(y), 0, atol=0.02)


def test_classes_are_balanced_and_seeded():
    X, y = make_factor_data(200, [1, 0], random_state=3)
    assert np.unique(y, return_counts=True)[1].tolist() == [100, 100]
    assert_array_equal(X, make_factor_data(200, [1, 0], random_state=3)[0])
    assert not np.array_equal(y, make_factor_data(200, [1, 0], random_state=4)[1])


def test_a_huge_table_is_refused():
    with pytest.raises(ValueError, match="fewer samples"):
        make_factor_data(10**9, np.ones(100))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serve a folder on the loopback interface, in place of the real host; yield both."""
    folder = tmp_path / "served"
    folder.mkdir()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(_catalogue, "CRAN_ON_GITHUB", address)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NEARFAR_CACHE", str(tmp_path / "cache"))
    yield folder, address
    server.shutdown()
    server.server_close()


@pytest.fixture
def small_file(served, monkeypatch):
    """Serve a small stand-in for the leukaemia file."""
    path = served[0] / "leukemia.rda"
    table = pd.DataFrame({"Y": [0.0, 1.0, 0.0], "x.1": [1.5, 2.5, 3.5], "x.2": [4.0, 5.0, 6.0]})
    rdata.write_rda(path, {"leukemia": table})
    source = replace(CATALOGUE["leukaemia"], sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setitem(CATALOGUE, "leukaemia", source)
    return path


@pytest.mark.parametrize("name", CATALOGUE)
def test_downloads_equal_the_published_tables(name, served, public_data):
    folder, address = served
    file = CATALOGUE[name].file
    (folder / file).write_bytes(public_data(f"upstream/{file}").read_bytes())
    table = pd.read_csv(public_data(f"{name}.csv.gz"), header=None, dtype=str).to_numpy()
    data = fetch(name, mirror=address)
    start = 5 if name == "cookie" else 2
    assert_allclose(data.X, table[1:, start:].astype(float), rtol=1e-15)
    assert_array_equal(data.y, table[1:, 1:start].squeeze().astype(data.y.dtype))
    assert data.sample_names == list(table[1:, 0])
    assert data.feature_names == list(table[0, start:])


def test_the_pinned_path_is_fetched_once(served, small_file, tmp_path):
    pinned = served[0] / "spikeslab" / CATALOGUE["leukaemia"].commit / "data"
    pinned.mkdir(parents=True)
    moved = small_file.rename(pinned / small_file.name)
    first = fetch("leukaemia")
    moved.unlink()
    assert fetch("leukaemia").X.tolist() == first.X.tolist() == [[1.5, 4], [2.5, 5], [3.5, 6]]
    assert first.y.tolist() == ["ALL", "AML", "ALL"]
    assert (tmp_path / "cache" / "leukemia.rda").exists()


@pytest.mark.parametrize("fault", ["cut off", "missing"])
def test_a_failed_download_leaves_nothing(fault, served, small_file, tmp_path):
    if fault == "missing":
        small_file.unlink()
    else:
        small_file.write_bytes(small_file.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"Could not download .* yourself"):
        fetch("leukaemia", mirror=served[1], folder=tmp_path / "own")
    assert not list((tmp_path / "own").iterdir())


@pytest.mark.parametrize("fault", ["silent", "busy"])
@pytest.mark.parametrize("n_faults", [2, 3])
def test_a_download_is_tried_three_times(fault, n_faults, served, small_file, monkeypatch):
    asked, over, serve = [], threading.Event(), SimpleHTTPRequestHandler.do_GET

    def answer(request):
        asked.append(request.path)
        if len(asked) > n_faults:
            serve(request)
        elif fault == "busy":
            request.send_error(503)
        else:
            over.wait(30)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", answer)
    monkeypatch.setattr(_catalogue, "PATIENCE", 0.4 if fault == "silent" else 30)
    try:
        if n_faults < 3:
            assert fetch("leukaemia", mirror=served[1]).X.shape == (3, 2)
        else:
            with pytest.raises(ValueError, match=r"Could not download.*(timed out|503)"):
                fetch("leukaemia", mirror=served[1])
    finally:
        over.set()
    assert len(asked) == 3


def test_another_file_of_that_name_is_never_replaced(served, small_file, tmp_path):
    own = tmp_path / "leukemia.rda"
    own.write_text("mine")
    with pytest.raises(ValueError, match="checksum differs"):
        fetch("leukaemia", mirror=served[1], folder=tmp_path)
    assert own.read_text() == "mine"


def test_an_unknown_name_lists_the_known(served):
    with pytest.raises(ValueError, match="'leukaemia'"):
        fetch("leukemia")
