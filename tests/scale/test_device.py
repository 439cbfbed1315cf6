"""The path that a GPU takes, on PyTorch's CPU device."""

from contextlib import suppress
from unittest.mock import Mock

import dask.array
import distributed
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import nearfar
from nearfar._compute.device import Device

DEVICES = ["cpu:0", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("full_float32", [True, False])
def test_products_on_a_device_give_the_exact_answers(device, full_float32, make_data, monkeypatch):
    X, fetched, fetch = make_data(1300, 20)[0], [], Device.fetch
    monkeypatch.setattr(Device, "fetch", lambda d, held: fetched.append(held) or fetch(d, held))
    if not full_float32:
        monkeypatch.setattr(Device, "named", lambda name: Device(name, full_float32=False))
    found = nearfar.kneighbors(X, 4, device=device)[1]
    assert_array_equal(found, cdist(X, X).argsort(axis=1)[:, 1:5])
    assert {held.dtype for held in fetched} == {torch.float32 if full_float32 else torch.float64}
    squares = pdist(X, "sqeuclidean")
    assert_allclose(
        nearfar.relative_variance(X, device=device), squares.var() / squares.mean() ** 2
    )
    expected = np.linalg.eigvalsh(np.cov(X.T))[:-4:-1]
    assert_allclose(nearfar.PCA(3, device=device).fit(X).explained_variance_, expected)
    assert all(isinstance(held, torch.Tensor) for held in fetched)


def test_diagnose_on_a_device(make_data):
    X, y = make_data(90, 20)
    assert nearfar.diagnose(X, y, device="cpu:0").hubness == nearfar.diagnose(X, y).hubness


def fit_on(device):
    return nearfar.Autoencoder(1, max_epochs=1, device=device).fit(np.eye(20))


JOBS = {
    "neighbours": lambda device: nearfar.kneighbors(np.eye(20), 1, device=device),
    "gram": lambda device: nearfar.relative_variance(np.eye(20), device=device),
    "network": fit_on,
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "'cuda:99': it finds no such"), ("gpu", "not the name")]
)
def test_a_device_that_is_absent_is_refused(job, device, message):
    with pytest.raises(nearfar.InputError, match=message):
        JOBS[job](device)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("owner", "call", "error"),
    [
        (torch, "zeros", RuntimeError("CUDA error: out of memory")),
        (torch, "from_numpy", torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate")),
        (torch.Tensor, "cpu", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")),
    ],
    ids=["at first", "for the data", "in the work"],
)
def test_a_device_that_is_full_is_called_so(job, owner, call, error, monkeypatch):
    monkeypatch.setattr(owner, call, Mock(side_effect=error))
    with pytest.raises(nearfar.InputError, match="memory of the device 'cpu:0' is full"):
        JOBS[job]("cpu:0")


def test_a_worker_whose_products_lose_digits_gives_exact_neighbours(monkeypatch):
    multiply, on_workers = torch.Tensor.__matmul__, []

    def coarse_on_a_worker(left, right):
        with suppress(ValueError):
            on_workers.append(distributed.get_worker())
            if left.dtype == torch.float32:
                left, right = left.bfloat16().float(), right.bfloat16().float()
        return multiply(left, right)

    # Two tight clusters, whose inner distances are lost in the rounding of such products.
    X = np.random.default_rng(0).normal(size=(400, 20)) + 100 * (np.arange(400)[:, None] % 2)
    monkeypatch.setattr(torch.Tensor, "__matmul__", coarse_on_a_worker)
    with distributed.Client(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
    ):
        found = nearfar.kneighbors(dask.array.from_array(X), 3, queries=X[:40], device="cpu:0")[1]
    assert on_workers
    assert_array_equal(found, cdist(X[:40], X).argsort(axis=1)[:, :3])
