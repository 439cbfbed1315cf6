"""Where PyTorch computes, and gradient steps that are the same on any number of threads.

PyTorch's own threads split sums differently as their number changes, and training magnifies the
last digit. So it is held to one, and each batch is cut into fixed parts that our threads share.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nearfar._compute.threads import serial_blas, thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix
from nearfar._methods.neural.network import Units

Part = TypeVar("Part")

#: Rows in a part of a batch. Products of fewer rows leave much of a core idle.
PART_ROWS = 128

#: PyTorch's thread count belongs to the process, so fits take turns at setting it.
_turn = threading.RLock()


@dataclass(frozen=True)
class Feed:
    """Moves rows of ``X`` to the device, a batch at a time, as the network's inputs."""

    X: Matrix
    units: Units
    device: torch.device

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.float32, order="C")).to(self.device)

    def inputs(self, rows: Array) -> Tensor:
        return self.tensor(self.units.inputs(dense(self.X[rows])))

    def parts(self, rows: Array) -> list[Array]:
        count = -(-len(rows) // PART_ROWS) if self.device.type == "cpu" else 1
        return np.array_split(rows, count)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((gpu for gpu, found in gpus.items() if found), "cpu"))
    try:
        torch.zeros(1, device=torch.device(name)).item()
    except Exception as error:  # Each kind of device fails with an error of its own.
        raise InputError(
            f'PyTorch cannot compute on device={name!r} here. Use "auto" or "cpu".'
        ) from error
    return torch.device(name)


@contextmanager
def serial_torch() -> Iterator[None]:
    """Hold PyTorch to one thread, and undo a caller's ``no_grad`` or ``inference_mode``."""
    with _turn, serial_blas(), torch.inference_mode(False), torch.enable_grad():
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def descend(
    optimiser: torch.optim.Optimizer,
    parameters: Sequence[Tensor],
    gradients: Callable[[Part], Sequence[Tensor]],
    parts: list[Part],
) -> None:
    """Take one step along the sum of the parts' gradients."""
    for parameter, first, *others in zip(parameters, *thread_map(gradients, parts), strict=True):
        parameter.grad = sum(others, first)
    optimiser.step()


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)
