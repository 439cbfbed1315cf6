"""What the estimators that train a network share: everything after the training."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearfar._compute.validation import as_matrix
from nearfar._core.errors import InputError, counted, import_optional, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, MatrixLike, Seed
from nearfar._methods.estimator import Estimator
from nearfar._methods.neural.code import distances, extent
from nearfar._methods.neural.network import Network
from nearfar._methods.neural.samples import Samples


class NetworkModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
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

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Train on ``X``, of shape (N, m). After an error the estimator is as it was before."""
        before = dict(vars(self))
        try:
            self._fit(X)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Return the codes, of shape (n, n_components)."""
        X, network = self._new_input(X), self._network()
        return network.map(network.encode, X)

    def inverse_transform(self, X: MatrixLike) -> Array:
        """Return the reconstructions, of shape (n, m), of the codes ``X``."""
        network, codes = self._network(), as_matrix(X)
        if codes.shape[1] != self._n_features_out:
            raise InputError(
                f"The codes have {counted(codes.shape[1], 'column')}, but the model has "
                f"{counted(self._n_features_out, 'component')}. Pass what transform returned."
            )
        return network.map(network.decode, codes)

    def off_data(self, X: MatrixLike) -> Array:
        """Flag rows far beyond the training data, or reconstructed far worse than nearly all."""
        X, network = self._new_input(X), self._network()
        reached = network.map(partial(distances, network, self.code_spread_), X)
        return np.asarray(~(reached <= self.limits_).all(axis=1))

    @property
    def _n_features_out(self) -> int:
        return len(self.code_spread_)

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network.from_dict(self.network_)

    def _fit(self, X: MatrixLike) -> None:
        import_optional("torch", "neural", f"Fitting {type(self).__name__}")
        from nearfar._methods.neural.runtime import choose_device, serial_torch

        device, rng = choose_device(self.device), generator(self.random_state)
        matrix = self._fit_input(X)
        if require_count("n_components", self.n_components) > matrix.shape[1]:
            raise InputError(
                f"n_components={self.n_components} is too many for data with "
                f"{matrix.shape[1]:,} feature(s). Ask for fewer."
            )
        samples = Samples.split(matrix, int(self.n_components), rng)
        with serial_torch():
            network, errors = self._train(samples, device, rng)
        self.network_ = network.to_dict()
        self.code_spread_, self.limits_ = extent(network, samples, errors)
        self.held_out_error_ = float(errors.mean())
        self.n_duplicates_ = matrix.shape[0] - len(samples.distinct)

    def _train(
        self, samples: Samples, device: Any, rng: np.random.Generator
    ) -> tuple[Network, Array]:
        """Return the network and the held-out rows' squared errors, and set ``n_epochs_``."""
        raise NotImplementedError


def held_out_errors(network: Network, samples: Samples) -> Array:
    return network.map(network.squared_errors, samples.X, samples.held_out)
