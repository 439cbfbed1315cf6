"""The model file: a zip of one JSON document and ``.npy`` arrays.

docs/model-format.md is the reference.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from sklearn.pipeline import Pipeline

from nearfar import __version__
from nearfar._compute.memory import require_memory
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike, staged_file
from nearfar._core.types import Array
from nearfar._methods.fitting import steps_of
from nearfar._methods.registry import stored_class, stored_name

FORMAT = 1
DOCUMENT, ARRAY = "model.json", "arrays/{:d}.npy"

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
    for step in steps_of(model):
        name = stored_name(step)
        if not hasattr(step, "n_features_in_"):
            raise InputError(f"This {name} is not fitted yet. Call fit before saving it.")
    arrays: list[Array] = []
    document = {"format": FORMAT, "nearfar": __version__, "model": encode(model, arrays)}
    with staged_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        text = json.dumps(document, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            member = zipfile.ZipInfo(ARRAY.format(index))
            with archive.open(member, "w", force_zip64=True) as stream:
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
    model = decode(document["model"], cache(partial(_read_array, archive)))
    if not all(hasattr(step, "n_features_in_") for step in steps_of(model)):
        raise ValueError("it holds no fitted model")
    return model


def _read_array(archive: zipfile.ZipFile, index: int) -> Array:
    member = archive.getinfo(ARRAY.format(index))
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} does not have the size that its header gives")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def encode(value: Any, arrays: list[Array]) -> Any:
    """Turn a value into JSON, and add to ``arrays`` those that it refers to by position."""
    encoded = partial(encode, arrays=arrays)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # Its draws are already in the fitted state.
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": encoded([value.ravel().tolist(), list(value.shape)])}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": encoded([csr.data, csr.indices, csr.indptr, list(csr.shape)])}
    if isinstance(value, list):
        return [encoded(item) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": encoded(list(value))}
    if isinstance(value, dict):
        return {"dict": encoded([list(pair) for pair in value.items()])}
    if type(value) is Pipeline:
        return {"pipeline": encoded([list(step) for step in value.steps])}
    name, state = stored_name(value), {}
    parameters = {key: encoded(item) for key, item in value.get_params(deep=False).items()}
    if hasattr(value, "n_features_in_"):  # One that is another's parameter may be unfitted.
        named = ["feature_names_in_"] if hasattr(value, "feature_names_in_") else []
        keys = "n_features_in_", *named, *value._saved
        state = {key: encoded(getattr(value, key)) for key in keys}
    return {"estimator": {"type": name, "parameters": parameters, "state": state}}


def decode(node: Any, read_array: Callable[[int], Array]) -> Any:
    """Undo ``encode``. Anything out of form raises an exception; nothing is evaluated."""
    decoded = partial(decode, read_array=read_array)
    if isinstance(node, list):
        return [decoded(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag != "estimator":
        builders: dict[str, Callable[[Any], Any]] = {
            "array": read_array,
            "csr": _csr,
            "dict": dict,
            "float": float,
            "objects": _objects,
            "pipeline": lambda steps: Pipeline([(name, step) for name, step in steps]),
            "tuple": tuple,
        }
        return builders[tag](decoded(body))
    parameters = {key: decoded(value) for key, value in body["parameters"].items()}
    estimator, state = stored_class(body["type"])(**parameters), body["state"]
    if state and set(state) - {"feature_names_in_"} != {"n_features_in_", *estimator._saved}:
        raise ValueError(f"the fitted state of {body['type']} has other parts than expected")
    for key, value in state.items():
        setattr(estimator, key, decoded(value))
    return estimator


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=tuple(parts[3]))
    matrix.check_format(full_check=True)
    return matrix


def _objects(parts: list[Any]) -> Array:
    items, shape = parts
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
