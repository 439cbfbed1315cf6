"""The training data, split in two and read in blocks, and the networks that start from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

from nearfar._compute.blocks import BLOCK_VALUES, map_merge, spans
from nearfar._compute.moments import Moments, group_moments
from nearfar._compute.principal_axes import principal_axes, with_fixed_signs
from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import dense, require_variation
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, Matrix
from nearfar._data.design import Design
from nearfar._methods.neural.network import Network, Stack, Units

Result = TypeVar("Result")

#: Below this there is nothing left to train on once some samples are held out.
FEWEST_SAMPLES = 10

#: A tenth is held out, but no more than it takes to know the error to about 1%.
HELD_OUT_SHARE = 0.1
FEWEST_HELD_OUT = 3
MOST_HELD_OUT = 3000

#: A feature's extreme is a limit of the measurement (black, a count of zero) once this many
#: distinct samples share it. Continuous values reach their extreme once.
SHARING_A_LIMIT = 3

#: The principal axes come from a copy of at most this many values. On larger data they are then
#: refined by passes over all rows, with some spare axes, which speed the convergence.
COPIED_VALUES = 2**23
SPARE_AXES = 20
REFINING_PASSES = 4

#: The weights after a hidden layer make up for the spread that its activation loses.
GAINS = {"silu": 1.8, "logistic": 4.0}


@dataclass(frozen=True)
class Samples:
    """``X`` with the positions of its distinct rows, shuffled and split in two."""

    X: Matrix
    training: Array
    held_out: Array

    @classmethod
    def split(cls, X: Matrix, design: Design, n_components: int, rng: np.random.Generator) -> Self:
        distinct = design.originals()
        require_variation(len(distinct) > 1)
        held = int(np.clip(HELD_OUT_SHARE * len(distinct), FEWEST_HELD_OUT, MOST_HELD_OUT))
        needed = max(FEWEST_SAMPLES, n_components + 1 + held)
        if len(distinct) < needed:
            raise InputError(
                f"The data has {counted(len(distinct), 'distinct sample')}: too few to train a "
                f"network with {counted(n_components, 'component')}, which needs at least "
                f"{needed:,} and does well with hundreds. Use PCA instead."
            )
        held_out, training = design.take(distinct).parts([held], rng)
        return cls(X, distinct[training], distinct[held_out])

    @property
    def distinct(self) -> Array:
        return np.concatenate([self.held_out, self.training])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield training rows without end: each once an epoch, in batches of nearly ``size``."""
        while True:
            yield from np.array_split(rng.permutation(self.training), self.steps_per_epoch(size))

    def steps_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.training) // batch_size)

    def moments(self, rows: Array) -> Moments:
        chosen = np.zeros(self.X.shape[0], dtype=np.intp)
        chosen[rows] = 1
        return group_moments(self.X, chosen, 2).group(1)

    def merged(
        self,
        rows: Array,
        work: Callable[[Array], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Merge ``work(block)`` over dense blocks of ``X[rows]``."""
        blocks = spans(len(rows), max(1, BLOCK_VALUES // self.X.shape[1]))
        return map_merge(lambda block: work(dense(self.X[rows[block]])), blocks, merge)

    def extremes(self, rows: Array) -> tuple[Array, Array]:
        return self.merged(
            rows,
            lambda block: (block.min(axis=0), block.max(axis=0)),
            lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        )

    def held_out_errors(self, network: Network) -> Array:
        return network.map(network.squared_errors, self.X, self.held_out)

    def are_binary(self) -> bool:
        return self.merged(self.distinct, lambda block: bool(np.isin(block, (0, 1)).all()), min)


def plain_units(samples: Samples, rows: Array) -> Units:
    """Centre on ``rows``. One scale serves all features, so that the error is the one PCA has."""
    m = samples.X.shape[1]
    scale = np.sqrt(samples.moments(samples.distinct).variance().mean())
    limit = np.full(m, np.inf)
    return Units(samples.moments(rows).mean, np.full(m, scale), -limit, limit)


def limited_units(samples: Samples) -> Units:
    """As ``plain_units``, with outputs cut off at the limits that training samples pile up on."""
    units = plain_units(samples, samples.training)
    extremes = np.array(samples.extremes(samples.training))
    counts = samples.merged(
        samples.training, lambda block: (block[:, None] == extremes).sum(axis=0), np.add
    )
    low, high = np.where(counts >= SHARING_A_LIMIT, extremes, [units.low, units.high])
    return Units(units.mean, units.scale, low, high)


def logistic_units(samples: Samples) -> Units:
    """Treat each feature's position in its range as a probability."""
    low, high = samples.extremes(samples.distinct)
    width = np.where(high > low, high - low, 1.0)
    spread = np.sqrt(np.mean(samples.moments(samples.distinct).variance() / width**2))
    return Units(samples.moments(samples.training).mean, spread * width, low, high, logistic=True)


def input_axes(samples: Samples, rows: Array, units: Units, count: int) -> tuple[Array, Array]:
    """Return the inputs' leading principal axes, as columns, and the variance along each."""
    m = samples.X.shape[1]
    copied = rows[: max(COPIED_VALUES // m, count + SPARE_AXES)]
    found = count if len(copied) == len(rows) else min(count + SPARE_AXES, m)
    values, axes = principal_axes(units.inputs(dense(samples.X[copied])), np.zeros(m), found)
    if len(copied) == len(rows):
        return axes.T, values**2 / len(rows)
    axes = axes.T

    def scatter(block: Array) -> Array:
        inputs = units.inputs(block)
        return inputs.T @ (inputs @ axes)

    with serial_blas():
        for _ in range(REFINING_PASSES):  # Subspace iteration.
            product: Array = samples.merged(rows, scatter, np.add)
            axes, squares, _ = np.linalg.svd(product, full_matrices=False)
    return with_fixed_signs(axes.T[:count]).T, squares[:count] / len(rows)


def principal_network(samples: Samples, rows: Array, units: Units, count: int) -> Network:
    """Return the PCA of ``rows`` as a network with no hidden layers, at a mean variance of 1."""
    axes, variances = input_axes(samples, rows, units, count)
    spread = np.sqrt(variances.mean()) or 1.0
    encoder, decoder = (axes / spread, np.zeros(count)), (axes.T * spread, np.zeros(len(axes)))
    return Network(units, Stack([encoder]), Stack([decoder]))


def random_start(
    units: Units, sizes: list[int], activation: str, rng: np.random.Generator
) -> Network:
    """Return a network whose layers each keep the spread of their inputs, more or less."""

    def stack(sizes: list[int]) -> Stack:
        layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            weights = rng.standard_normal((inputs, outputs)) / np.sqrt(inputs)
            weights *= GAINS[activation] if 0 < depth < len(sizes) - 2 else 1.0
            # Logistic units give a half at rest, which would push the next layer off centre.
            resting = 0.5 if depth and activation == "logistic" else 0.0
            layers.append((weights, -resting * weights.sum(axis=0)))
        return Stack(layers, activation)

    return Network(units, stack(sizes), stack(sizes[::-1]))


def beside_principal(random: Network, principal: Network) -> Network:
    """Return a network equal to ``principal``, with silent hidden layers that can correct it."""

    def joined(stack: Stack, linear: Stack) -> Stack:
        weights, biases = stack.layers[-1]
        silent = (np.zeros_like(weights), np.zeros_like(biases))
        return Stack([*stack.layers[:-1], silent], stack.activation, linear.layers[0][0])

    encoder = joined(random.encoder, principal.encoder)
    return Network(random.units, encoder, joined(random.decoder, principal.decoder))
