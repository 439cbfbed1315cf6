"""Where the large matrix products are computed: by NumPy, or by PyTorch on one of its devices."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, import_optional
from nearfar._core.types import Array

#: Only CUDA's allocator has an error of its own for this. Its driver, cuBLAS, Apple's GPUs and the
#: CPU's allocator raise a plain RuntimeError.
FULL = re.compile("out of memory|ALLOC_FAILED|can't allocate memory|not enough memory")


@dataclass(frozen=True)
class Device:
    #: PyTorch's name for it, or None for NumPy.
    name: str | None = None
    #: Whether float32 products keep all their digits. TF32 and the like drop half.
    full_float32: bool = True

    @classmethod
    def named(cls, device: Any) -> "Device":
        """Take "cpu" for NumPy, and anything else for a PyTorch device, such as "cuda"."""
        if isinstance(device, str) and device == "cpu":
            return cls()
        torch, place = (
            import_optional("torch", "neural", f"device={device!r}"),
            torch_device(device),
        )
        with room_on(place):
            fine = torch.eye(256, dtype=torch.float32, device=place) * (1 + 2**-20)
            try:
                fine.double()
            except TypeError as error:  # Apple's GPUs.
                raise InputError(
                    f'device={device!r} cannot compute in float64, which is needed. Use "cpu".'
                ) from error
            return cls(str(device), bool((fine @ fine)[0, 0] > 1))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of a cluster has its own devices and settings, so it looks for itself."""
        return Device.named, (self.name or "cpu",)

    def hold(self, values: Array) -> Any:
        """Return the values on the device, where ``@``, ``.T`` and indexing work as in NumPy."""
        if self.name is None:
            return values
        import torch

        dtype = values.dtype if self.full_float32 else np.float64
        with room_on(self.name):
            return torch.from_numpy(np.require(values, dtype, ["C", "W"])).to(self.name)

    def fetch(self, held: Any) -> Array:
        return held if self.name is None else held.cpu().numpy()


NUMPY = Device()


def torch_device(name: Any) -> Any:
    """Return PyTorch's device of that name, once it has held a number."""
    import torch

    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"PyTorch cannot compute on device={name!r}, which is not the name of a device. "
            'Use "cpu", or a GPU such as "cuda".'
        ) from error
    try:
        with room_on(device):
            torch.zeros(1, dtype=torch.float32, device=device).item()
    except InputError:
        raise
    except Exception as error:  # Each kind of device fails with an error of its own.
        cause = re.split(r"\.?\n|\. ", str(error))[0]
        raise InputError(
            f"PyTorch cannot compute on device={name!r}: it finds no such device ({cause}). Check "
            'that the machine has it, with its driver and a build of PyTorch for it, or use "cpu".'
        ) from error
    return device


@contextmanager
def room_on(device: Any) -> Iterator[None]:
    """Say so where a PyTorch device runs out of memory."""
    try:
        yield
    except RuntimeError as error:
        if not FULL.search(str(error)):
            raise
        raise InputError(
            f"The memory of the device {str(device)!r} is full. Close other programs that use it, "
            'give fewer samples or features, or use another device, such as "cpu".'
        ) from error
