"""Where the large matrix products are computed: by NumPy, or by PyTorch on one of its devices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, import_optional
from nearfar._core.types import Array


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
        torch = import_optional("torch", "neural", f"device={device!r}")
        try:
            torch.zeros(1, dtype=torch.float64, device=torch.device(device)).item()
        except Exception as error:  # Each kind of device fails with an error of its own.
            raise InputError(
                f'PyTorch cannot compute in float64 on device={device!r} here. Use "cpu".'
            ) from error
        fine = torch.eye(256, dtype=torch.float32, device=device) * (1 + 2**-20)
        return cls(str(device), bool((fine @ fine)[0, 0] > 1))

    def hold(self, values: Array) -> Any:
        """Return the values on the device, where ``@``, ``.T`` and indexing work as in NumPy."""
        if self.name is None:
            return values
        import torch

        dtype = values.dtype if self.full_float32 else np.float64
        return torch.from_numpy(np.require(values, dtype, ["C", "W"])).to(self.name)

    def fetch(self, held: Any) -> Array:
        return held if self.name is None else held.cpu().numpy()


NUMPY = Device()
