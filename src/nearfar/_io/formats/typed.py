"""The numbers of a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.types import Array


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a stored index a column, and a column of vectors a column for each element."""
    frame = with_index_as_columns(frame)
    for at in np.flatnonzero(frame.dtypes == np.dtype(object))[::-1]:
        column = frame.iloc[:, at]
        if (vectors := _as_vectors(column)) is not None:
            names = [f"{column.name}_{element}" for element in range(vectors.shape[1])]
            spread = pd.DataFrame(vectors, frame.index, names)
            frame = pd.concat([frame.iloc[:, :at], spread, frame.iloc[:, at + 1 :]], axis=1)
    return frame


def _as_vectors(column: pd.Series) -> Array | None:
    """Stack numeric lists of one length. A row that has none gets missing values."""
    known = column.dropna()
    first = known.iloc[0] if len(known) else None
    if not (isinstance(first, np.ndarray) and _is_measurement(first.dtype)):
        return None
    if len(set(map(len, known))) > 1:
        return None
    gap = np.full(len(first), np.nan, np.float32)
    return np.stack([gap if vector is None else vector for vector in column])


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    index = frame.index.to_frame(index=False)
    index.columns = [name or "" for name in frame.index.names]
    return pd.concat([index, frame.reset_index(drop=True)], axis=1)


def numeric_columns(frame: pd.DataFrame) -> tuple[Array, type]:
    """Return which columns hold measurements, and the type that holds them all."""
    numeric = np.array([_is_measurement(dtype) for dtype in frame.dtypes], dtype=bool)
    if not numeric.any():
        numeric = np.array([pd.api.types.is_bool_dtype(t) for t in frame.dtypes], dtype=bool)
    single = all(dtype == np.float32 for dtype in frame.dtypes[numeric] if dtype.kind == "f")
    single = single and not any(dtype.kind in "iu" for dtype in frame.dtypes[numeric])
    return numeric, np.float32 if single else np.float64


def numbers_of(frame: pd.DataFrame, numeric: Array, dtype: type) -> Array:
    """Return the values, with NaN in the other columns."""
    values: Array = np.full(frame.shape, np.nan, dtype)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(dtype, na_value=np.nan)
    return values


def _is_measurement(dtype: Any) -> bool:
    return getattr(dtype, "kind", "O") in "fiu"
