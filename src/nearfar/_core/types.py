"""Type names shared by all layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: What ``as_matrix`` returns: a float32 or float64 array, a canonical float CSR array, or, where
#: asked for, a ``Stored`` matrix.
Matrix: TypeAlias = Any
#: What users pass: an array, nested lists, a DataFrame, a sparse matrix or an AnnData.
MatrixLike: TypeAlias = Any
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
