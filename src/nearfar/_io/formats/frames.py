"""Tables whose columns have types: Parquet and Feather."""

from pathlib import Path

import pandas as pd

from nearfar._core.errors import InputError, import_optional
from nearfar._io.columns import Columns, table_from_columns
from nearfar._io.formats.large_parquet import Parquet
from nearfar._io.formats.typed import flattened, numbers_of, numeric_columns
from nearfar._io.options import Options
from nearfar._io.source import PACKED, binary_source, ending, require_room, stays_on_disk
from nearfar._io.table import Table, as_names

PARQUET = (".parquet", ".pq")


def read_columnar(path: Path, options: Options) -> Table:
    if ending(path) in PARQUET and path.suffix.lower() not in PACKED:
        import_optional("pyarrow.parquet", "formats", "Reading Parquet")
        source = Parquet(path)
        if source.nbytes and stays_on_disk(source, path):
            columns, note = source.unpacked()
            return table_from_columns(columns, options, path).noted(note)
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
    frame = flattened(frame)
    numeric, dtype = numeric_columns(frame)
    values = numbers_of(frame, numeric, dtype)

    def texts(column: int) -> list[str]:
        return as_names(frame.iloc[:, column])

    empty = frame.isna().all().to_numpy()
    columns = Columns(as_names(frame.columns), values, numeric, empty, texts, texts)
    return table_from_columns(columns, options, path)
