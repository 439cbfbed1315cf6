"""Clusters that cannot work: without workers, closed, or lost half way. All are on loopback."""

import logging
import threading

import dask.array
import distributed
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearfar
from nearfar._compute import cluster

X, Y = np.random.default_rng(0).normal(size=(60, 8)), np.arange(60) % 2


@pytest.fixture
def empty(monkeypatch):
    """Yield a cluster with no workers; any that it gets are threads of this process."""
    monkeypatch.setattr(cluster, "PATIENCE", 0.1)
    monkeypatch.setattr(cluster, "RESTART_PATIENCE", 0.1)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    started = distributed.LocalCluster(
        n_workers=0, processes=False, silence_logs=logging.FATAL, **loopback
    )
    with started, distributed.Client(started.scheduler_address, timeout=2):
        yield started


@pytest.mark.parametrize("state", ["has no workers", "does not answer"])
def test_data_that_is_here_is_worked_on_here(state, request, tmp_path):
    np.save(tmp_path / "X.npy", X)
    errors = nearfar.evaluate("lda", X, Y, n_splits=4).errors
    variances = np.linalg.eigvalsh(np.cov(X.T))[:-3:-1]
    empty = request.getfixturevalue("empty")
    if state == "does not answer":
        empty.close()
    with pytest.warns(UserWarning, match=f"{state}, so this process does the work"):
        assert_array_equal(nearfar.evaluate("lda", X, Y, n_splits=4).errors, errors)
    with pytest.warns(UserWarning, match=state):
        found = nearfar.PCA(2).fit(nearfar.read(tmp_path / "X.npy"))
    assert_allclose(found.explained_variance_, variances)


@pytest.mark.parametrize("state", ["has no workers", "does not answer"])
def test_a_dask_array_is_refused(state, empty):
    lazy = dask.array.from_array(X, chunks=(20, -1))
    if state == "does not answer":
        empty.close()
    for method, data in [
        (nearfar.PCA(2), lazy),
        (nearfar.PCA(2), lazy.map_blocks(sparse.csr_matrix)),
        (nearfar.Isomap(), lazy),
    ]:
        with pytest.raises(nearfar.InputError, match=state):
            method.fit(data)


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_cluster_that_is_lost_half_way_is_an_error(lost, empty, monkeypatch):
    running, over = threading.Event(), threading.Event()

    def held_up(*_):
        running.set()
        over.wait(30)

    def lose():
        running.wait(30)
        empty.sync(empty.workers[0].close, executor_wait=False)
        if lost == "scheduler":
            empty.close()

    empty.scale(1)
    empty.wait_for_workers(1)
    monkeypatch.setattr(cluster, "RESTART_PATIENCE", 0.1 if lost == "workers" else 30)
    monkeypatch.setattr(cluster, "loads", held_up)
    (thread := threading.Thread(target=lose)).start()
    try:
        with pytest.raises(ConnectionError, match=f"could not finish.*{lost} ha(s|ve) gone"):
            nearfar.evaluate("lda", X, Y, n_splits=4)
    finally:
        over.set()
        thread.join()
