"""The model file: a zip of one JSON document and ``.npy`` arrays."""

import json
import math
import zipfile
import zlib
from functools import cache, partial
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

from nearfar import __version__
from nearfar._compute.memory import require_memory
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike, staged_file
from nearfar._core.types import Array
from nearfar._io.model.encoding import Decoder, Encoder
from nearfar._methods.fitting import steps_of
from nearfar._methods.registry import stored_name

FORMAT = 1
DOCUMENT = "model.json"

#: Parsed JSON takes up to about 30 times the room of its text: "[]," is 3 bytes, and 88 as a list.
JSON_GROWTH = 30

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(AttributeError, LookupError, OverflowError, TypeError, ValueError),
)


def save(model: Any, path: PathLike) -> None:
    """Write a fitted nearfar estimator, or a scikit-learn Pipeline of them, to one file.

    The file appears whole or not at all, and the same model always gives the same bytes.

    >>> import nearfar, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder) / "model.nearfar"
    ...     save(nearfar.preprocessing.Log().fit([[1.0]]), path)
    ...     load(path).transform([[3.0]]).tolist()
    [[2.0]]
    """
    _require_fitted(model)
    encoder = Encoder()
    document = {"format": FORMAT, "nearfar": __version__, "model": encoder.encode(model)}
    with staged_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        text = json.dumps(document, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(_member(index)), "w", force_zip64=True) as stream:
                npy.write_array(stream, array, version=(1, 0), allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model that ``save`` or a command wrote. No code from the file is run.

    Raises ``InputError`` if ``path`` has a newer format, is damaged, or would unpack past the
    memory limit (``NEARFAR_MEMORY``, 4 GB by default).

    >>> load("result/model.nearfar").predict(new_samples)  # doctest: +SKIP
    """
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Give the path of a model.nearfar.")
    with Path(path).open("rb") as stream:
        try:
            return _read_model(zipfile.ZipFile(stream), path)
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(
                f"{path} is not a nearfar model, or is damaged ({error}). "
                "Copy the model file again, or fit the model again."
            ) from error


def _read_model(archive: zipfile.ZipFile, path: PathLike) -> Any:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    size += JSON_GROWTH * archive.getinfo(DOCUMENT).file_size
    require_memory(size, f"Unpacking {path}", "Check that the file is the model you meant")
    # Python bounds what it inflates at a time for these two methods only.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("a part is packed by a method that nearfar does not use")
    with archive.open(DOCUMENT) as stream:
        document = json.loads(stream.read(archive.getinfo(DOCUMENT).file_size))
    if document["format"] > FORMAT:
        raise InputError(
            f"{path} has model format {document['format']}, and this version of nearfar reads "
            f"up to format {FORMAT}. Upgrade nearfar to use this newer model."
        )
    model = Decoder(cache(partial(_read_array, archive))).decode(document["model"])
    if not all(hasattr(step, "n_features_in_") for step in steps_of(model)):
        raise ValueError("it holds no fitted model")
    return model


def _read_array(archive: zipfile.ZipFile, index: int) -> Array:
    member = archive.getinfo(_member(index))
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} does not have the size that its header gives")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _member(index: int) -> str:
    return f"arrays/{index:d}.npy"


def _require_fitted(model: Any) -> None:
    for estimator in steps_of(model):
        name = stored_name(estimator)
        if not hasattr(estimator, "n_features_in_"):
            raise InputError(f"This {name} is not fitted yet. Call fit before saving it.")
