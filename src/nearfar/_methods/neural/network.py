"""An encoder and a decoder as plain arrays, applied with NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from nearfar._compute.blocks import BLOCK_VALUES, spans
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix

#: Weights (inputs, outputs) and biases (outputs,).
Layer: TypeAlias = tuple[Array, Array]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: x * expit(x),
    "logistic": expit,
}


@dataclass(frozen=True)
class Units:
    """How features become the network's inputs, and its outputs features. Arrays are (m,).

    An output is either a value, cut off at ``low`` and ``high`` (which may be infinite), or, if
    ``logistic``, the log-odds of the value's position between them.
    """

    mean: Array
    scale: Array
    low: Array
    high: Array
    logistic: bool = False

    def inputs(self, features: Array) -> Array:
        return (features - self.mean) / self.scale

    def features(self, outputs: Array) -> Array:
        if self.logistic:
            return self.low + (self.high - self.low) * expit(outputs)
        return np.clip(self.mean + self.scale * outputs, self.low, self.high)


@dataclass(frozen=True)
class Stack:
    """Layers with an activation between them, plus an optional linear map that bypasses them."""

    layers: list[Layer]
    activation: str = "silu"
    shortcut: Array | None = None

    def __call__(self, inputs: Array) -> Array:
        values = inputs
        for weights, biases in self.layers[:-1]:
            values = ACTIVATIONS[self.activation](values @ weights + biases)
        weights, biases = self.layers[-1]
        values = values @ weights + biases
        return values if self.shortcut is None else values + inputs @ self.shortcut

    def followed_by(self, matrix: Array, shift: Array) -> "Stack":
        """Return the stack that computes ``self(x) @ matrix + shift``."""
        weights, biases = self.layers[-1]
        layers = [*self.layers[:-1], (weights @ matrix, biases @ matrix + shift)]
        shortcut = None if self.shortcut is None else self.shortcut @ matrix
        return Stack(layers, self.activation, shortcut)

    def preceded_by(self, matrix: Array, shift: Array) -> "Stack":
        """Return the stack that computes ``self(x @ matrix + shift)``."""
        weights, biases = self.layers[0]
        layers = [(matrix @ weights, biases + shift @ weights), *self.layers[1:]]
        if self.shortcut is None:
            return Stack(layers, self.activation)
        layers[-1] = (layers[-1][0], layers[-1][1] + shift @ self.shortcut)
        return Stack(layers, self.activation, matrix @ self.shortcut)


@dataclass(frozen=True)
class Network:
    """The names of the fields, here and in the parts, belong to the model file's format."""

    units: Units
    encoder: Stack
    decoder: Stack

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return {name: dict(vars(part)) for name, part in vars(self).items()}

    @classmethod
    def from_dict(cls, parts: dict[str, dict[str, Any]]) -> "Network":
        return cls(Units(**parts["units"]), Stack(**parts["encoder"]), Stack(**parts["decoder"]))

    @property
    def sizes(self) -> list[int]:
        """The encoder's widths, from the features to the code. The decoder mirrors them."""
        return [len(self.units.mean), *(len(biases) for _, biases in self.encoder.layers)]

    def encode(self, features: Array) -> Array:
        return self.encoder(self.units.inputs(features))

    def decode(self, codes: Array) -> Array:
        return self.units.features(self.decoder(codes))

    def squared_errors(self, features: Array) -> Array:
        return np.sum((self.decode(self.encode(features)) - features) ** 2, axis=1)

    def map(self, work: Callable[[Array], Array], X: Matrix, rows: Array | None = None) -> Array:
        """Stack ``work(block)`` over ``X`` or ``X[rows]``, in blocks that suit the widest layer."""

        def of_block(block: slice) -> Array:
            return work(dense(X[block] if rows is None else X[rows[block]]))

        count = X.shape[0] if rows is None else len(rows)
        step = max(1, BLOCK_VALUES // max(self.sizes))
        return np.concatenate(thread_map(of_block, spans(count, step)))
