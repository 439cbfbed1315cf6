"""The path that a GPU takes, on PyTorch's CPU device."""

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


def test_a_device_that_is_absent_is_refused():
    with pytest.raises(ValueError, match=r"cannot compute.*'cuda:99'"):
        nearfar.kneighbors(np.eye(3), 1, device="cuda:99")
