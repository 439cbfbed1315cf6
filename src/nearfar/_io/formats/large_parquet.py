"""Parquet that is too large to load.

A row group, often a million rows, can only be decoded from its start. So the numbers are unpacked
once into a temporary file, in which any rows can be read.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.memory import size_in_words
from nearfar._compute.progress import track
from nearfar._compute.sources import on_disk
from nearfar._compute.stored import SLAB_BYTES
from nearfar._core.errors import InputError
from nearfar._io.columns import Columns
from nearfar._io.formats.typed import flattened, numbers_of, numeric_columns
from nearfar._io.table import as_names

#: So many rows show which columns there are.
FIRST_ROWS = 64


class Parquet:
    """A file, or a folder of files with the same columns."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset

        self.path, whole = path, dataset.dataset(path, partitioning="hive")
        self.fragments, self.n_rows = list(whole.get_fragments()), whole.count_rows()
        self.first = next(self.frames(FIRST_ROWS), pd.DataFrame())
        self.numeric, self.dtype = numeric_columns(self.first)
        self.shape = self.n_rows, self.first.shape[1]
        self.nbytes = self.n_rows * self.first.shape[1] * np.dtype(self.dtype).itemsize

    def frames(self, n_rows: int) -> Iterator[pd.DataFrame]:
        from pyarrow import dataset, parquet

        for fragment in self.fragments:
            # In a partitioned folder, some columns stand only in the names of its subfolders.
            keys = dataset.get_partition_keys(fragment.partition_expression)
            with parquet.ParquetFile(fragment.path, buffer_size=2**16, pre_buffer=False) as file:
                index, done = _counting_index(file), 0
                for batch in file.iter_batches(n_rows, use_threads=False):
                    frame = batch.to_pandas()
                    if index is not None:
                        frame.index, done = index[done : done + len(frame)], done + len(frame)
                    yield flattened(frame).assign(**{k: str(keys[k]) for k in keys})

    def aligned_frames(self) -> Iterator[pd.DataFrame]:
        columns, step = self.first.columns, max(1, SLAB_BYTES * self.n_rows // self.nbytes)
        for frame in track(self.frames(step), "Unpacking", -(-self.n_rows // step)):
            if set(frame.columns) != set(columns):
                raise ValueError("its parts differ in their columns")
            yield frame if frame.columns.equals(columns) else frame[columns]

    def unpacked(self) -> tuple[Columns, str]:
        """Return the columns, with their numbers on disk, and a note that says where."""
        scratch = _Scratch(self)
        empty, words = np.ones(self.shape[1], dtype=bool), []
        with scratch.path.open("wb") as stream:
            for frame in self.aligned_frames():
                stream.write(numbers_of(frame, self.numeric, self.dtype).tobytes())
                empty &= frame.isna().all().to_numpy()
                words.append(frame.loc[:, ~self.numeric].copy())
        values, others = on_disk(scratch, shared=True), pd.concat(words)

        def texts(column: int) -> list[str]:
            if not self.numeric[column]:
                return as_names(others.iloc[:, np.count_nonzero(~self.numeric[:column])])
            own = values[:, column].load().ravel()
            if (np.abs(own) >= 2**53).any():  # A float has rounded these, and they may be ids.
                own = pd.concat([frame.iloc[:, column].copy() for frame in self.aligned_frames()])
            return as_names(own)

        note = f"Unpacked {size_in_words(self.nbytes)} for now into {scratch.path.parent}."
        return Columns(
            as_names(self.first.columns), values, self.numeric, empty, texts, texts
        ), note


def _counting_index(file: Any) -> pd.RangeIndex | None:
    """pandas stores a named index that only counts in the file's metadata, not in a column."""
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"]:
            return pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
    return None


class _Scratch:
    """Opens the temporary file. That is deleted with this object, but not with a worker's copy."""

    def __init__(self, source: Parquet) -> None:
        folder, self.shape, self.dtype = tempfile.gettempdir(), source.shape, source.dtype
        if shutil.disk_usage(folder).free < source.nbytes:
            raise InputError(
                f"{source.path} is too large for memory, and unpacking it needs "
                f"{size_in_words(source.nbytes)} in {folder}, which has less. Name another folder "
                "in the environment variable TMPDIR."
            )
        with tempfile.NamedTemporaryFile(prefix="nearfar-", delete=False) as file:
            self.path = Path(file.name)
        weakref.finalize(self, _delete, self.path)

    def __call__(self) -> Any:
        return np.memmap(self.path, self.dtype, "r", shape=self.shape)


def _delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
