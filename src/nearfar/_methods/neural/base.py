"""What the networks share after their training: the coordinates of the code, and its reach."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.threads import serial_blas, thread_imap
from nearfar._core.errors import InputError, import_optional, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, Matrix, MatrixLike, Seed
from nearfar._methods.estimator import design_of
from nearfar._methods.neural.network import Network
from nearfar._methods.neural.samples import Samples
from nearfar._methods.reducer import Reducer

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


class NetworkModel(Reducer):
    """An encoder and a decoder, trained with PyTorch and applied with NumPy."""

    _saved: ClassVar[tuple[str, ...]] = (
        "network_",
        "code_spread_",
        "limits_",
        "held_out_error_",
        "n_epochs_",
        "n_duplicates_",
    )

    n_components: int
    device: str
    random_state: Seed

    def fit(self, X: MatrixLike, y: Any = None, groups: Any = None) -> Self:
        """Train on ``X``, holding out whole ``groups``. After an error nothing has changed."""
        import_optional("torch", "neural", f"Fitting {type(self).__name__}")
        from nearfar._methods.neural.training import choose_device, serial_torch

        device, rng = choose_device(self.device), generator(self.random_state)
        before = dict(vars(self))
        try:
            matrix = self._fit_input(X)
            if require_count("n_components", self.n_components) > matrix.shape[1]:
                raise InputError(
                    f"n_components={self.n_components} is too many for data with "
                    f"{matrix.shape[1]:,} feature(s). Ask for fewer."
                )
            samples = Samples.split(
                matrix, design_of(X, matrix, None, groups), int(self.n_components), rng
            )
            with serial_torch(device):
                network, errors = self._train(samples, device, rng)
            self.code_spread_, self.limits_ = extent(network, samples, errors)
        except BaseException:
            self.__dict__ = before
            raise
        self.network_, self.held_out_error_ = network.to_dict(), float(errors.mean())
        self.n_duplicates_ = matrix.shape[0] - len(samples.distinct)
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Return the codes, of shape (n, n_components)."""
        X, network = self._new_input(X), Network.from_dict(self.network_)
        return network.map(network.encode, X)

    def inverse_transform(self, X: MatrixLike) -> Array:
        """Return the reconstructions, of shape (n, m), of the codes ``X``."""
        codes, network = self._reduced_input(X, "codes"), Network.from_dict(self.network_)
        return network.map(network.decode, codes)

    def _remoteness(self, X: Matrix) -> tuple[Array, Array]:
        network = Network.from_dict(self.network_)
        return network.map(partial(distances, network, self.code_spread_), X), self.limits_

    @property
    def _n_features_out(self) -> int:
        return len(self.code_spread_)

    def _train(
        self, samples: Samples, device: Any, rng: np.random.Generator
    ) -> tuple[Network, Array]:
        """Return the network and the held-out rows' squared errors, and set ``n_epochs_``."""
        raise NotImplementedError


def with_natural_code(network: Network, samples: Samples) -> Network:
    """Return the same map from features to features, with a code that reads like PCA's scores.

    Training leaves the code's shift, scale and shear arbitrary. Here a step of 1 in any direction
    moves the reconstruction by 1 on average, and the coordinates are centred, uncorrelated and in
    order of variance.
    """
    codes = network.map(network.encode, samples.X, samples.distinct[:SURVEYED_ROWS])
    centre, steps, chosen = codes.mean(axis=0), SLOPE_STEP * _spread(codes), codes[:SLOPE_ROWS]

    def jacobian(code: Array) -> Array:
        return (network.decode(code + np.diag(steps)) - network.decode(code[None])) / steps[:, None]

    # The sums of J and of JJᵀ, for the decoder's Jacobian J of shape (code, features).
    slopes, metric = np.zeros((len(steps), network.sizes[0])), np.zeros((len(steps), len(steps)))
    with serial_blas():
        for slope in thread_imap(jacobian, chosen):
            slopes += slope
            metric += slope @ slope.T
        squares, directions = np.linalg.eigh(metric / len(chosen))
        floor = RESOLUTION**2 * (squares[-1] or 1.0)
        stretch = np.sqrt(np.maximum(squares, floor))
        _, _, turn = np.linalg.svd((codes - centre) @ (directions * stretch), full_matrices=False)
        turn *= leading_signs(turn @ (directions / stretch).T @ slopes)[:, None]
        forward, back = (directions * stretch) @ turn.T, turn @ (directions / stretch).T
        encoder = network.encoder.followed_by(forward, -centre @ forward)
        return Network(network.units, encoder, network.decoder.preceded_by(back, centre))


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
    spread = _spread(network.map(network.encode, samples.X, rows))
    reached = network.map(lambda x: distances(network, spread, x), samples.X, rows)
    farthest = np.quantile(reached, 0.99, axis=0, method="higher")
    unseen = np.sqrt(np.quantile(held_out_errors, 0.99, method="higher"))
    farthest[2] = max(farthest[2], unseen, RESOLUTION * farthest[0])
    return spread, MARGIN * farthest


def _spread(codes: Array) -> Array:
    spread = codes.std(axis=0)
    return np.maximum(spread, RESOLUTION * (spread.max() or 1.0))
