"""The networks that training starts from, apart from the pretrained one in ``rbm``."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import logit

from nearfar._core.types import Array
from nearfar._methods.neural.network import Layer, Network, Stack, Units

#: The weights after a hidden layer make up for the spread that its activation loses.
GAINS = {"silu": 1.8, "logistic": 4.0}

#: No feature starts with a probability nearer to 0 or 1 than this.
RAREST = 0.001


def principal_network(units: Units, axes: Array, variances: Array) -> Network:
    """Return PCA as a network with no hidden layers, whose code has a mean variance of 1."""
    m, count = axes.shape
    spread = np.sqrt(variances.mean()) or 1.0
    encoder, decoder = (axes / spread, np.zeros(count)), (axes.T * spread, np.zeros(m))
    return Network(units, Stack([encoder]), Stack([decoder]))


def random_start(
    units: Units, sizes: list[int], activation: str, rng: np.random.Generator
) -> Network:
    """Return a network whose layers each keep the spread of their inputs, more or less."""
    encoder, decoder = (_random_layers(way, activation, rng) for way in (sizes, sizes[::-1]))
    return Network(units, Stack(encoder, activation), Stack(decoder, activation))


def beside_principal(random: Network, principal: Network) -> Network:
    """Return a network equal to ``principal``, with silent hidden layers that can correct it."""

    def joined(stack: Stack, linear: Stack) -> Stack:
        weights, biases = stack.layers[-1]
        silent = (np.zeros_like(weights), np.zeros_like(biases))
        return Stack([*stack.layers[:-1], silent], stack.activation, linear.layers[0][0])

    encoder = joined(random.encoder, principal.encoder)
    return Network(random.units, encoder, joined(random.decoder, principal.decoder))


def logistic_start(principal: Network) -> Network:
    """Turn PCA's outputs into log-odds, by the logistic function's slope at its middle."""
    units = principal.units
    width = np.where(units.high > units.low, units.high - units.low, np.inf)
    weights = principal.decoder.layers[0][0] * (4 * units.scale / width)
    biases = logit(np.clip((units.mean - units.low) / width, RAREST, 1 - RAREST))
    return replace(principal, decoder=Stack([(weights, biases)]))


def _random_layers(sizes: list[int], activation: str, rng: np.random.Generator) -> list[Layer]:
    layers = []
    for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights = rng.standard_normal((inputs, outputs)) / np.sqrt(inputs)
        weights *= GAINS[activation] if 0 < depth < len(sizes) - 2 else 1.0
        # Logistic units give a half at rest, which would otherwise push the next layer off centre.
        resting = 0.5 if depth and activation == "logistic" else 0.0
        layers.append((weights, -resting * weights.sum(axis=0)))
    return layers
