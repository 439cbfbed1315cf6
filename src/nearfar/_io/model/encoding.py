"""A model as JSON beside a list of arrays, and back. docs/model-format.md is the reference."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from nearfar._core.types import Array
from nearfar._methods.registry import stored_class, stored_name


class Encoder:
    """Turns values into JSON, and collects the arrays that it refers to by position."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # Its draws are already in the fitted state.
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sparse.issparse(value):
            csr = sparse.csr_array(value)
            return {"csr": self.encode([csr.data, csr.indices, csr.indptr, list(csr.shape)])}
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": self.encode([list(pair) for pair in value.items()])}
        if type(value) is Pipeline:
            return {"pipeline": self.encode([list(step) for step in value.steps])}
        return {"estimator": self._estimator(value)}

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            return {"objects": self.encode([array.ravel().tolist(), list(array.shape)])}
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}

    def _estimator(self, estimator: Any) -> dict[str, Any]:
        name = stored_name(estimator)
        state = {key: getattr(estimator, key) for key in _state_names(estimator)}
        parameters = estimator.get_params(deep=False)
        return {
            "type": name,
            "parameters": {key: self.encode(value) for key, value in parameters.items()},
            "state": {key: self.encode(value) for key, value in state.items()},
        }


class Decoder:
    """Undoes ``Encoder``. Anything out of form raises an exception; nothing is evaluated."""

    def __init__(self, read_array: Callable[[int], Array]) -> None:
        self.read_array = read_array

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        if tag == "estimator":
            return self._estimator(body)
        builders: dict[str, Callable[[Any], Any]] = {
            "array": self.read_array,
            "csr": _csr,
            "dict": dict,
            "float": float,
            "objects": _objects,
            "pipeline": lambda steps: Pipeline([(name, step) for name, step in steps]),
            "tuple": tuple,
        }
        return builders[tag](self.decode(body))

    def _estimator(self, body: dict[str, Any]) -> Any:
        parameters = {key: self.decode(value) for key, value in body["parameters"].items()}
        estimator = stored_class(body["type"])(**parameters)
        state = body["state"]
        if state and set(state) - {"feature_names_in_"} != {"n_features_in_", *estimator._saved}:
            raise ValueError(f"the fitted state of {body['type']} has other parts than expected")
        for key, value in state.items():
            setattr(estimator, key, self.decode(value))
        return estimator


def _state_names(estimator: Any) -> list[str]:
    """An estimator that is another's parameter may be unfitted, and has no state."""
    if not hasattr(estimator, "n_features_in_"):
        return []
    named = ["feature_names_in_"] if hasattr(estimator, "feature_names_in_") else []
    return ["n_features_in_", *named, *estimator._saved]


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=tuple(parts[3]))
    matrix.check_format(full_check=True)
    return matrix


def _objects(parts: list[Any]) -> Array:
    items, shape = parts
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
