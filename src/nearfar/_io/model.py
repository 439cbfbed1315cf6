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
from scipy import sparse, special

from nearfar import __version__
from nearfar._compute.memory import require_memory
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike, naming, staged_file
from nearfar._core.receipts import fingerprint
from nearfar._core.types import Array
from nearfar._data.meaning import Meaning
from nearfar._io.gaps import guard
from nearfar._io.model_shapes import require_chain, require_shapes
from nearfar._methods.combined import opened
from nearfar._methods.fitting import is_pipeline, steps_of
from nearfar._methods.registry import stored_class, stored_name
from nearfar._methods.steps import pipeline_of

FORMAT = 2
DOCUMENT, ARRAY = "model.json", "arrays/{:d}.npy"
#: The file for a command's model that holds training samples, and the type of what stands for it.
TRAINING, APART = "training-data.nearfar", "KeptApart"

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
    with staged_file(path) as scratch:
        write_model(model, scratch)


def write_model(model: Any, path: Path) -> None:
    for step in opened(steps_of(model)):
        name = stored_name(step)
        if not hasattr(step, "n_features_in_"):
            raise InputError(f"This {name} is not fitted yet. Call fit before saving it.")
    arrays: list[Array] = []
    document = {"model": encode(model, arrays)}
    if meaning := getattr(steps_of(model)[0], "meaning_", None):
        document["meaning"] = {name: encode(value, arrays) for name, value in vars(meaning).items()}
    _write(path, document, arrays)


def write_pointer(model: Any, path: Path, whole: Path) -> None:
    """Write a model file that names the steps, and leaves all their state to the file ``whole``."""
    named = {"steps": list(map(stored_name, steps_of(model))), "fingerprint": fingerprint(whole)}
    _write(path, {"model": {"estimator": {"type": APART, "parameters": named, "state": {}}}}, [])


def _write(path: Path, document: dict[str, Any], arrays: list[Array]) -> None:
    text = json.dumps({"format": FORMAT, "nearfar": __version__, **document}, allow_nan=False)
    with naming(path), zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            member = zipfile.ZipInfo(ARRAY.format(index))
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, version=(1, 0), allow_pickle=False)


def files_of(path: PathLike) -> list[Path]:
    """Return a model's path, and those beside it that may hold its training samples."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Give the path of a model.nearfar.")
    folders = dict.fromkeys([Path(path).parent, Path(path).resolve().parent])
    pattern = f"*{Path(TRAINING).stem}*.nearfar"  # A download may have numbered it.
    named = (f for folder in folders for f in sorted(folder.glob(pattern)) if f.name[0] != ".")
    return [Path(path), *(file for file in named if file.is_file() and not file.samefile(path))]


def load(path: PathLike) -> Any:
    """Read a model that ``save`` or a command wrote. No code from the file is run.

    If a command kept the training samples apart, training-data.nearfar must lie beside ``path``.
    Raises ``InputError`` if ``path`` has a newer format, is damaged, or would unpack past the
    memory limit (``NEARFAR_MEMORY``, 4 GB by default).

    >>> load("result/model.nearfar").predict(new_samples)  # doctest: +SKIP
    """
    with files_of(path)[0].open("rb") as stream:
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
    if (top := document["model"].get("estimator", {})).get("type") == APART:
        return load(_whole(path, top["parameters"]["fingerprint"]))
    read_array = cache(partial(_read_array, archive))
    decoded = partial(decode, read_array=read_array, version=document["format"])
    steps = steps_of(model := decoded(document["model"]))
    if not steps or not all(hasattr(step, "n_features_in_") for step in steps):
        raise ValueError("it holds no fitted model")
    require_chain(steps)
    if "meaning" in document:
        facts = {name: decoded(value) for name, value in document["meaning"].items()}
        steps[0].meaning_ = Meaning(**facts)
    guard(steps)
    return model


def _whole(path: PathLike, wanted: str) -> Path:
    others = files_of(path)[1:]
    if found := next((file for file in others if fingerprint(file) == wanted), None):
        return found
    lack = f"{others[0].name} there is another model's, or is damaged" if others else "it is absent"
    raise InputError(
        f"{path} compares new samples with its training samples. To keep those private they were "
        f"written to a second file, {TRAINING}, which must lie in the same folder, but {lack}. "
        "Ask whoever made the model for that file."
    )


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
    if is_pipeline(value):
        return {"pipeline": encoded([list(step) for step in value.steps])}
    name, state = stored_name(value), {}
    parameters = {key: encoded(item) for key, item in value.get_params(deep=False).items()}
    if hasattr(value, "n_features_in_"):  # One that is another's parameter may be unfitted.
        named = ["feature_names_in_"] if hasattr(value, "feature_names_in_") else []
        keys = "n_features_in_", *named, *value._saved
        state = {key: encoded(getattr(value, key)) for key in keys}
    return {"estimator": {"type": name, "parameters": parameters, "state": state}}


def decode(node: Any, read_array: Callable[[int], Array], version: int = FORMAT) -> Any:
    """Undo ``encode``. Anything out of form raises an exception; nothing is evaluated."""
    decoded = partial(decode, read_array=read_array, version=version)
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
            "pipeline": lambda steps: pipeline_of([(name, step) for name, step in steps]),
            "tuple": tuple,
        }
        return builders[tag](decoded(body))
    parameters = {key: decoded(value) for key, value in body["parameters"].items()}
    estimator = stored_class(body["type"])(**parameters)
    state = {key: decoded(value) for key, value in body["state"].items()}
    if state and version == 1:
        state = _from_format_1(body["type"], state)
    if state and set(state) - {"feature_names_in_"} != {"n_features_in_", *estimator._saved}:
        raise ValueError(f"the fitted state of {body['type']} has other parts than expected")
    for key, value in state.items():
        setattr(estimator, key, value)
    if state:
        require_shapes(estimator, {key: getattr(estimator, key) for key in state})
    return estimator


def _from_format_1(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """Return the state with which a step gives what it gave when it was saved."""
    if kind == "Screening":
        state["p_values_"] = special.fdtrc(*state.pop("dof_"), state.pop("f_statistics_"))
    elif kind == "MedianOfRatios":
        state |= {"median_weight_": 1.0, "expected_": None, "weights_": None}
    elif kind == "MatchFeatures":
        state |= {"positions_": None, "width_": None}
    elif kind == "OffDataCheck":
        state |= {"seen_": None, "cell_": 0.0}
    elif kind == "NeighborVote":
        votes = None if state["classes_"] is None else np.bincount(state["outcomes_"])
        state["priors_"] = None if votes is None else votes / votes.sum()
    if "priors_" in state:
        state["handicaps_"] = None if state["priors_"] is None else 0 * state["priors_"]
    return state


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=tuple(parts[3]))
    matrix.check_format(full_check=True)
    return matrix


def _objects(parts: list[Any]) -> Array:
    items, shape = parts
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
