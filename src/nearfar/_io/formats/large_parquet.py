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

from nearfar._core.errors import InputError
from nearfar._core.memory import size_in_words
from nearfar._core.progress import track
from nearfar._core.sources import on_disk
from nearfar._core.stored import SLAB_BYTES
from nearfar._io.columns import Columns
from nearfar._io.formats.typed import flattened, numbers_of, numeric_columns
from nearfar._io.table import as_names


class Parquet:
    """A file, or a folder of files with the same columns."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset

        self.path, whole = path, dataset.dataset(path, partitioning="hive")
        self.fragments, self.n_rows = list(whole.get_fragments()), whole.count_rows()
        self.first = next(self.frames(1), pd.DataFrame())
        self.numeric, self.dtype = numeric_columns(self.first)
        self.shape = self.n_rows, self.first.shape[1]
        self.nbytes = self.n_rows * self.first.shape[1] * np.dtype(self.dtype).itemsize

    def frames(self, n_rows: int) -> Iterator[pd.DataFrame]:
        from pyarrow import dataset, parquet

        for fragment in self.fragments:
            # In a partitioned folder, some columns stand only in the names of its subfolders.
            keys = dataset.get_partition_keys(fragment.partition_expression)
            with parquet.ParquetFile(fragment.path, buffer_size=2**16, pre_buffer=False) as file:
                for batch in file.iter_batches(n_rows, use_threads=False):
                    yield flattened(batch.to_pandas()).assign(**{k: str(keys[k]) for k in keys})

    def unpacked(self) -> tuple[Columns, str]:
        """Return the columns, with their numbers on disk, and a note that says where."""
        scratch, step = _Scratch(self), max(1, SLAB_BYTES * self.n_rows // self.nbytes)
        empty, words = np.ones(self.shape[1], dtype=bool), []
        with scratch.path.open("wb") as stream:
            for frame in track(self.frames(step), "Unpacking", -(-self.n_rows // step)):
                if not frame.columns.equals(self.first.columns):
                    raise ValueError("its parts differ in their columns")
                stream.write(numbers_of(frame, self.numeric, self.dtype).tobytes())
                empty &= frame.isna().all().to_numpy()
                words.append(frame.loc[:, ~self.numeric].copy())
        values, others = on_disk(scratch, shared=True), pd.concat(words)

        def texts(column: int) -> list[str]:
            if self.numeric[column]:
                return as_names(values[:, column].load().ravel())
            return as_names(others.iloc[:, np.count_nonzero(~self.numeric[:column])])

        note = f"Unpacked {size_in_words(self.nbytes)} for now into {scratch.path.parent}."
        return Columns(
            as_names(self.first.columns), values, self.numeric, empty, texts, texts
        ), note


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
