"""From a path to its bytes or its text, within the limits on size."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from nearfar._compute.cluster import current_client
from nearfar._compute.memory import memory_budget, require_memory
from nearfar._core.errors import InputError

#: What current programs, PowerShell and Excel for Windows write.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PACKED = (".gz", ".bz2", ".xz", ".zip")
CHUNK = 2**24
#: The share of the memory limit up to which a matrix is loaded. The work needs the rest.
LOADED_SHARE = 1 / 4
#: A cell's value, kind and text, and the copy of its value that becomes the matrix.
BYTES_PER_CELL = 25
#: A line of text, or the name of a row or column, which a header can declare by the billion.
BYTES_PER_NAME = 64
#: Measurements pack to a half or a tenth, and sparse counts to a fiftieth. What a file unpacks to
#: beyond this many times its size counts sixteenfold against the limit, so that it is met early.
MOST_PACKED = 100


def ending(path: Path) -> str:
    """Return ".csv" for "data.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def read_bytes(path: Path, *, text: bool = False) -> bytes:
    """Return a file's whole content, unpacked. A large one is measured before any is kept."""
    chunks: list[bytes] = []
    size, cost, packed = 0, 0.0, path.stat().st_size
    with _opened(path) as (file, stream):
        while chunk := stream.read(CHUNK):
            size += len(chunk)
            cost += len(chunk) * (_cost_of_text(chunk[-(2**16) :]) if text else 1)
            # The rest of the file is taken to cost at least half as much as what has been read.
            rest = cost * (packed / max(file.tell(), 1) - 1) / 2
            require_room(max(cost + rest, 16 * (size - MOST_PACKED * packed)), path)
            chunks += [chunk] * (size <= 16 * CHUNK)
    if size <= 16 * CHUNK:
        return b"".join(chunks)
    with _opened(path) as (_, stream):
        return stream.read()


def binary_source(path: Path) -> Any:
    """Return what a format's library can open: the path, or the unpacked bytes."""
    return BytesIO(read_bytes(path)) if path.suffix.lower() in PACKED else path


def read_text(path: Path, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """Return a file's text with Unix line ends, and a note on the encoding."""
    content, notes = read_bytes(path, text=True), []
    if encoding:
        try:
            text = content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{path} is not {encoding} text ({error}). Check --encoding."
            ) from error
    else:
        # Tables are not prose, so the library's judgement of what reads well is switched off.
        found = from_bytes(content, 1, 1, 100, ENCODINGS, preemptive_behaviour=False).best()
        text = "\0" if found is None else str(found)
        if found is not None and found.encoding == "cp1252":
            notes = [f"{path.name} was read as Windows-1252. If names look wrong, give --encoding."]
    if "\0" in text:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252, and its ending is not that of a "
            "format that nearfar reads. Correct the ending, give --encoding, or save it as CSV."
        )
    if "\r" in text:  # It ends the lines of old Macs; elsewhere it has strayed into a cell.
        text = text.replace("\r\n", "\n")
        text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    return text.removeprefix("\ufeff"), (*notes,)


def require_room(size: float, path: Path) -> None:
    require_memory(
        size, f"Reading {path}", "Save it as .npy, HDF5, Zarr or Parquet, which are read in blocks"
    )


def require_shape(shape: tuple[int, ...], path: Path, each: int = BYTES_PER_NAME) -> None:
    """Each row and column takes memory, however few values a file stores for them."""
    job = f"{path} declares a matrix of {' × '.join(f'{side:,}' for side in shape)}, which"
    require_memory(each * max(shape), job, "Leave out its empty rows and columns")


def stays_on_disk(matrix: Any, path: Path) -> bool:
    """Tell whether a matrix is better read in blocks; if not, require room to load it.

    A packed file cannot be. A square table is loaded if it fits, as it may hold distances.
    """
    require_shape(
        matrix.shape, path, each=BYTES_PER_NAME if matrix.shape[1] > matrix.shape[0] else 4
    )
    square = matrix.shape[0] == matrix.shape[1] and matrix.nbytes <= memory_budget()
    large = matrix.nbytes > LOADED_SHARE * memory_budget() or current_client() is not None
    if large and not square and path.suffix.lower() not in PACKED:
        return True
    require_room(matrix.nbytes, path)
    return False


@contextmanager
def library_errors(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises for a bad file into one message."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} could not be read as {kind} ({error or type(error).__name__}). It may be cut "
            "off, damaged or of another format: copy it again, and check its ending."
        ) from error


def _cost_of_text(some: bytes) -> float:
    """Return the memory that each byte of such text takes once it is a table."""
    lines = max(some.count(b"\n"), some.count(b"\r"))
    cells = lines + max(*map(some.count, b"\t;,|"), len(some.split()) - lines)
    return max(1 + (BYTES_PER_CELL * cells + BYTES_PER_NAME * lines) / len(some), 2)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, _unpacked(file, path) as stream:
            yield file, stream
    except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        if getattr(error, "errno", None):  # The system's, and not a decompressor's.
            raise
        raise InputError(
            f"{path} is cut off or damaged ({error}). Download or copy it again."
        ) from error


def _unpacked(file: Any, path: Path) -> Any:
    """Go by the content: browsers unpack a download and keep its ending."""
    start = file.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    return _only_member(zipfile.ZipFile(file), path) if path.suffix.lower() == ".zip" else file


def _only_member(archive: zipfile.ZipFile, path: Path) -> Any:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Unpack it, and give the one to read.")
    return archive.open(names[0])
