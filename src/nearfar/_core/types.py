"""Type names shared by all layers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard, TypeVar, Union

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

if TYPE_CHECKING:
    from pandas import DataFrame

    from nearfar._compute.stored import Stored
    from nearfar._data.dataset import Dataset


class Shaped(Protocol):
    """Any other table or array: sparse, AnnData, Polars, Arrow, Dask, HDF5 or Zarr."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


Array: TypeAlias = NDArray[Any]
InMemory: TypeAlias = Array | csr_array
#: What ``as_matrix`` returns: float32 or float64 values, which are ``Stored`` only where asked for.
Matrix: TypeAlias = Union[InMemory, "Stored"]
#: What users pass.
MatrixLike: TypeAlias = Union[Matrix, "Dataset", "DataFrame", Shaped, Sequence[Sequence[float]]]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Item = TypeVar("Item")
Result = TypeVar("Result")


def is_sparse(X: object) -> TypeGuard[csr_array]:
    """SciPy's ``issparse``, in a form that tells a type checker too."""
    return issparse(X)
