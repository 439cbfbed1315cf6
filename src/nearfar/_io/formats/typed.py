"""The numbers of a DataFrame, whatever types hold them."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._io.table import as_names, is_whole
from nearfar._io.text.numbers import FEWEST_ELEMENTS


def flattened(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Make an index a column, and a column of vectors a column for each element.

    Also return the names of the numbers beside embeddings, which only describe them.
    """
    frame, spread = with_index_as_columns(frame), dict[bool, list[str]]()
    scalars = int(numeric_columns(frame)[0].sum())
    for at in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes])[::-1]:
        column = frame.iloc[:, at]
        first = next(iter(column.dropna().iloc[:1]), None)
        if isinstance(first, Decimal):
            frame = frame.copy(deep=False)
            frame.isetitem(at, [np.nan if pd.isna(cell) else float(cell) for cell in column])
        cells = column if isinstance(first, np.ndarray | list | tuple) else ()
        vectors = stacked([np.ravel(c if np.ndim(c) else []) for c in cells], column.name)
        if vectors is not None:
            names = [f"{column.name}_{element}" for element in range(vectors.shape[1])]
            if len(names) >= max(FEWEST_ELEMENTS, scalars):
                spread.setdefault(bool(is_whole(vectors).all()), []).extend(names)
            own = pd.DataFrame(vectors, frame.index, names)
            frame = pd.concat([frame.iloc[:, :at], own, frame.iloc[:, at + 1 :]], axis=1)
    embeddings = spread.get(False) or spread.get(True)  # Token ids stand beside the floats.
    return frame, [*{*as_names(frame.columns)} - {*embeddings}] if embeddings else []


def stacked(vectors: list[Array], name: str) -> Array | None:
    """Stack vectors of numbers of one length. A row that has none gets missing values."""
    known = [vector for vector in vectors if len(vector)]
    if not known or known[0].dtype.kind not in "fiu":
        return None
    if len(lengths := {len(vector) for vector in known}) == 1:
        gap = np.full(len(known[0]), np.nan, np.float32)
        return np.stack([vector if len(vector) else gap for vector in vectors])
    if min(lengths) < FEWEST_ELEMENTS or is_whole(known[0]):
        return None
    raise InputError(
        f"The vectors under {name} have from {min(lengths)} to {max(lengths)} elements. "
        "Some may be cut off: save them again, all of one length."
    )


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index is never a measurement, so it becomes text; row numbers are dealt with later."""
    index = frame.index
    if isinstance(index, pd.RangeIndex) and index.name is None:
        return frame
    levels = index.to_frame(index=False).set_axis([name or "" for name in index.names], axis=1)
    if index.name is not None or index.dtype.kind not in "iu":
        levels = levels.apply(lambda level: pd.Series(as_names(level), dtype=object))
    if index.nlevels > 1:
        levels.insert(0, "", [*map("_".join, levels.to_numpy())], allow_duplicates=True)
    return pd.concat([levels, frame.reset_index(drop=True)], axis=1)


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
