"""The coordinates of the code, and how far the training data reach in them."""

import numpy as np

from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.threads import serial_blas, thread_imap
from nearfar._core.types import Array
from nearfar._methods.neural.network import Network
from nearfar._methods.neural.samples import Samples

#: Rows that the code's spread and the limits are measured on, and the decoder's slopes.
SURVEYED_ROWS = 10_000
SLOPE_ROWS = 200
#: A slope is measured over this share of the code's spread.
SLOPE_STEP = 0.05

#: A direction with less than this share of the largest spread holds rounding errors alone.
RESOLUTION = 1e-6

#: A sample is off the data when it lies this many times as far out as 99% of those surveyed.
#: docs/autoencoders.md gives the share of new samples that this flags.
MARGIN = 1.5


def with_natural_code(network: Network, samples: Samples) -> Network:
    """Return the same map from features to features, with a code that reads like PCA's scores.

    Training leaves the code's shift, scale and shear arbitrary. Here a step of 1 in any direction
    moves the reconstruction by 1 on average, and the coordinates are centred, uncorrelated and in
    order of variance.
    """
    codes = network.map(network.encode, samples.X, samples.distinct[:SURVEYED_ROWS])
    centre = codes.mean(axis=0)
    with serial_blas():
        slopes, metric = _slopes(network, codes)
        squares, directions = np.linalg.eigh(metric)
        floor = RESOLUTION**2 * (squares[-1] or 1.0)
        stretch = np.sqrt(np.maximum(squares, floor))
        _, _, turn = np.linalg.svd((codes - centre) @ (directions * stretch), full_matrices=False)
        turn *= leading_signs(turn @ (directions / stretch).T @ slopes)[:, None]
        forward, back = (directions * stretch) @ turn.T, turn @ (directions / stretch).T
        encoder = network.encoder.followed_by(forward, -centre @ forward)
        return Network(network.units, encoder, network.decoder.preceded_by(back, centre))


def _slopes(network: Network, codes: Array) -> tuple[Array, Array]:
    """Return the means of J and of JJᵀ, for the decoder's Jacobian J of shape (code, features)."""
    spread = codes.std(axis=0)
    steps = SLOPE_STEP * np.maximum(spread, RESOLUTION * (spread.max() or 1.0))

    def jacobian(code: Array) -> Array:
        moved = network.decode(code + np.diag(steps)) - network.decode(code[None])
        return moved / steps[:, None]

    chosen = codes[:SLOPE_ROWS]
    slopes, metric = np.zeros((len(steps), network.sizes[0])), np.zeros((len(steps), len(steps)))
    for slope in thread_imap(jacobian, chosen):
        slopes += slope
        metric += slope @ slope.T
    return slopes / len(chosen), metric / len(chosen)


def distances(network: Network, code_spread: Array, features: Array) -> Array:
    """Return each row's distance from the centre, within the code, and from its reconstruction."""
    codes = network.encode(features)
    gaps = (features - network.units.mean, codes / code_spread, features - network.decode(codes))
    return np.column_stack([np.linalg.norm(gap, axis=1) for gap in gaps])


def extent(network: Network, samples: Samples, held_out_errors: Array) -> tuple[Array, Array]:
    """Return the code's spread, and the limits of the three ``distances``.

    A model reconstructs its own rows too well, so the errors of rows that it never saw count too.
    """
    rows = samples.distinct[:SURVEYED_ROWS]
    spread = network.map(network.encode, samples.X, rows).std(axis=0)
    spread = np.maximum(spread, RESOLUTION * (spread.max() or 1.0))
    reached = network.map(lambda x: distances(network, spread, x), samples.X, rows)
    farthest, unseen = _nearly_most(reached), np.sqrt(_nearly_most(held_out_errors))
    farthest[2] = max(farthest[2], unseen, RESOLUTION * farthest[0])
    return spread, MARGIN * farthest


def _nearly_most(values: Array) -> Array:
    return np.quantile(values, 0.99, axis=0, method="higher")
