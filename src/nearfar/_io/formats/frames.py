"""Tables whose columns have types: Parquet and Feather."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, import_optional
from nearfar._io.columns import Columns, table_from_columns
from nearfar._io.options import Options
from nearfar._io.source import binary_source, ending, require_room
from nearfar._io.table import Table, as_names

PARQUET = (".parquet", ".pq")


def read_columnar(path: Path, options: Options) -> Table:
    return table_from_frame(read_frame(path), path, options)


def read_frame(path: Path) -> pd.DataFrame:
    if ending(path) not in PARQUET:
        feather = import_optional("pyarrow.feather", "formats", "Reading Feather")
        return feather.read_feather(binary_source(path))
    parquet = import_optional("pyarrow.parquet", "formats", "Reading Parquet")
    if path.is_dir():
        return parquet.read_table(path).to_pandas()
    file = parquet.ParquetFile(binary_source(path))
    require_room(8 * file.metadata.num_rows * file.metadata.num_columns, path)
    return file.read().to_pandas()


def table_from_frame(frame: pd.DataFrame, path: Path, options: Options) -> Table:
    """A stored index names the rows, and a column of vectors becomes a column for each element."""
    if frame.empty:
        raise InputError(f"{path} has no rows or no columns. Check that it was saved in full.")
    frame = _with_vectors_spread(with_index_as_columns(frame))
    numeric = np.array([_is_measurement(dtype) for dtype in frame.dtypes])
    if not numeric.any():
        numeric = np.array([pd.api.types.is_bool_dtype(dtype) for dtype in frame.dtypes])
    single = all(dtype == np.float32 for dtype in frame.dtypes[numeric] if dtype.kind == "f")
    single = single and not any(dtype.kind in "iu" for dtype in frame.dtypes[numeric])
    values = np.full(frame.shape, np.nan, np.float32 if single else np.float64)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(values.dtype, na_value=np.nan)

    def texts(column: int) -> list[str]:
        return as_names(frame.iloc[:, column])

    empty = frame.isna().all().to_numpy()
    columns = Columns(as_names(frame.columns), values, numeric, empty, texts, texts)
    return table_from_columns(columns, options, path)


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    index = frame.index.to_frame(index=False)
    index.columns = [name or "" for name in frame.index.names]
    return pd.concat([index, frame.reset_index(drop=True)], axis=1)


def _is_measurement(dtype: Any) -> bool:
    return getattr(dtype, "kind", "O") in "fiu"


def _with_vectors_spread(frame: pd.DataFrame) -> pd.DataFrame:
    for at in np.flatnonzero(frame.dtypes == np.dtype(object))[::-1]:
        column = frame.iloc[:, at]
        first = column.iloc[0]
        if isinstance(first, np.ndarray) and _is_measurement(first.dtype):
            names = [f"{column.name}_{element}" for element in range(len(first))]
            spread = pd.DataFrame(np.stack(column.to_list()), frame.index, names)
            frame = pd.concat([frame.iloc[:, :at], spread, frame.iloc[:, at + 1 :]], axis=1)
    return frame
