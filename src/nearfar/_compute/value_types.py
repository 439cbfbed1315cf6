"""The type in which values were given, before they became floats."""

from typing import Any

import numpy as np


def value_type_of(X: Any) -> np.dtype | None:
    """Return the type of an array, a sparse or stored matrix, or a table whose numbers have one."""
    if hasattr(X, "select_dtypes"):
        types = set(X.select_dtypes(["number", "bool"]).dtypes)
        kind = types.pop() if len(types) == 1 else None
    else:
        kind = getattr(X, "value_type", None)
        kind = getattr(X, "dtype", None) if kind is None else kind
    return kind if isinstance(kind, np.dtype) and kind.kind in "fiub" else None
