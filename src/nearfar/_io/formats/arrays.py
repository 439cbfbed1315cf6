"""Files of bare arrays: npy, npz and fvecs."""

import math
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from scipy import sparse

from nearfar._core.errors import InputError
from nearfar._io.formats.containers import (
    table_from_array,
    table_from_arrays,
    table_on_disk,
)
from nearfar._io.formats.frames import table_from_frame
from nearfar._io.options import Options
from nearfar._io.source import (
    PACKED,
    binary_source,
    ending,
    library_errors,
    read_bytes,
    require_room,
)
from nearfar._io.table import Table

VECTOR_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}


def read_npy(path: Path, options: Options) -> Table:
    if path.suffix.lower() not in PACKED and _can_be_mapped(path):
        mapped = partial(np.load, path.absolute(), mmap_mode="r")
        if (table := table_on_disk(mapped, path)) is not None:
            return table
    array = load_npy(path)
    if array.dtype.names:
        return table_from_frame(pd.DataFrame(array), path, options)
    return table_from_array(array, path)


def load_npy(path: Path) -> Any:
    source = binary_source(path)
    size = path.stat().st_size if source is path else len(source.getvalue())
    opened = path.open("rb") if source is path else source
    with opened as stream, library_errors(path, "a NumPy array"):
        _require_whole(stream, size, str(path))
        require_room(size, path)
        stream.seek(0)
        try:
            return np.asarray(np.load(stream, allow_pickle=False))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"{path} is not an array of numbers or text. Python objects are not loaded, as "
                "that can run code. Save the array again after .astype(float) or .astype(str)."
            ) from error


def read_npz(path: Path, options: Options) -> Table:
    with np.load(binary_source(path), allow_pickle=False) as archive:
        require_room(sum(member.file_size for member in archive.zip.infolist()), path)
        for member in archive.zip.infolist():
            with archive.zip.open(member) as stream:
                _require_whole(stream, member.file_size, f"{member.filename} in {path}")
        if {"format", "shape", "data"} <= set(archive.files):
            return table_from_array(sparse.load_npz(binary_source(path)), path)
        arrays = {name: _unless_pickled(archive, name) for name in archive.files}
    pickled = [name for name, array in arrays.items() if array is None]
    readable = {name: array for name, array in arrays.items() if array is not None}
    notes = [f"Skipped {name}, which holds Python objects: save it as text." for name in pickled]
    return table_from_arrays(readable, path, options).noted(*notes)


def read_vecs(path: Path, options: Options) -> Table:
    """Each vector is its length as a little-endian int32, and then its elements."""
    content, element = read_bytes(path), np.dtype(VECTOR_TYPES[ending(path)])
    length = int.from_bytes(content[:4], "little")
    if not length or len(content) % (4 + length * element.itemsize):
        raise InputError(
            f"{path} is cut off or damaged: its {len(content):,} bytes are not a whole number of "
            f"vectors of {length:,} values. Copy it again."
        )
    vectors = np.frombuffer(content, [("length", "<i4"), ("elements", element, (length,))])
    if (vectors["length"] != length).any():
        raise InputError(f"{path} is damaged: its vectors differ in length. Copy it again.")
    return table_from_array(vectors["elements"].copy(), path, samples_in="rows")


def _require_whole(stream: IO[bytes], size: int, name: str) -> None:
    """NumPy allocates what the header declares before it finds that the values are not there."""
    if stream.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        return
    is_first = stream.read(2)[:1] == b"\x01"  # Later versions allow a longer header.
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    declared, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if declared < 0 or (declared > held and not dtype.hasobject):
        sides = " × ".join(f"{side:,}" for side in shape or [1])
        raise InputError(
            f"{name} is cut off or damaged: it declares {sides} values of {dtype.itemsize} bytes, "
            f"and holds {held:,} bytes. Copy or save it again."
        )


def _can_be_mapped(path: Path) -> bool:
    try:
        return isinstance(np.load(path, mmap_mode="r"), np.memmap)
    except (ValueError, OverflowError):  # Loading it gives the better message.
        return False


def _unless_pickled(archive: Any, name: str) -> Any:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return None
