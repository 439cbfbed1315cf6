"""From a path to its bytes or its text."""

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

#: In order of preference: what current programs, PowerShell and Excel for Windows write.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PACKED = (".gz", ".bz2", ".xz", ".zip")
CHUNK = 2**24
#: The share of the memory limit up to which a matrix is loaded. The work needs the rest.
LOADED_SHARE = 1 / 4


def ending(path: Path) -> str:
    """Return ".csv" for "data.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    """Return a file's whole content, unpacked. Refuses to pass the memory limit."""
    chunks: list[bytes] = []
    try:
        with path.open("rb") as file, _unpacked(file, path) as stream:
            while chunk := stream.read(CHUNK):
                chunks.append(chunk)
                require_room(sum(map(len, chunks)), path)
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Download or copy it again."
        ) from error
    return b"".join(chunks)


def binary_source(path: Path) -> Any:
    """Return what a format's library can open: the path, or the unpacked bytes."""
    return BytesIO(read_bytes(path)) if path.suffix.lower() in PACKED else path


def read_text(path: Path, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """Return a file's text with Unix line ends, and notes on what was assumed."""
    content = read_bytes(path)
    text, notes = _decoded(content, path, encoding) if encoding else _detected(content, path)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise _not_text(path)
    return text.removeprefix("\ufeff"), notes


def require_room(size: float, path: Path) -> None:
    require_memory(
        size, f"Reading {path}", "Save it as .npy, HDF5, Zarr or Parquet, which are read in blocks"
    )


def stays_on_disk(matrix: Any, path: Path) -> bool:
    """Tell whether a matrix is better read in blocks; if not, require room to load it.

    A packed file cannot be. A square table is loaded if it fits, as it may hold distances.
    """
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


def _detected(content: bytes, path: Path) -> tuple[str, tuple[str, ...]]:
    # Tables are not prose, so the library's judgement of what reads well is switched off.
    fits = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not fits:
        raise _not_text(path)
    best = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding))
    note = f"{path.name} was read as Windows-1252 text. If names look wrong, give --encoding."
    return str(best), (note,) if best.encoding == "cp1252" else ()


def _decoded(content: bytes, path: Path, encoding: str) -> tuple[str, tuple[str, ...]]:
    try:
        return content.decode(encoding), ()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} is not {encoding} text ({error}). Check --encoding.") from error


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252, and its ending is not that of a "
        "format that nearfar reads. Correct the ending, give --encoding, or save it as CSV."
    )
