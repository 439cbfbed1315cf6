"""Logistic principal component analysis."""

from typing import Any

import numpy as np
from scipy.special import logit

from nearfar._core.types import Array, Seed
from nearfar._methods.neural.base import NetworkModel, with_natural_code
from nearfar._methods.neural.network import Network, Stack
from nearfar._methods.neural.plan import plan_training
from nearfar._methods.neural.samples import Samples, logistic_units, principal_network

LEARNING_RATE = 0.1
#: No feature starts with a probability nearer to 0 or 1 than this.
RAREST = 0.001


class LogisticPCA(NetworkModel):
    """PCA for yes/no data and proportions: the log-odds, not the values, lie in a subspace.

    The code is linear in the features, each feature's probability is the logistic function of a
    linear map of the code, and training lowers the cross-entropy. A feature counts as 0 at its
    lowest training value and 1 at its highest, and reconstructions stay in that range.

    Fitting needs PyTorch and O(epochs·N·m·n_components) time. It starts from PCA, and a tenth of
    the samples is held out to stop it. A fitted model needs only NumPy. Copied rows count once.

    Parameters
    ----------
    n_components : int
    max_epochs : int or None
        The most passes over the data. None chooses from the sizes.
    device : str
        "auto" takes a GPU where there is one; otherwise a PyTorch device such as "cpu".
    random_state : int, Generator or None

    Attributes
    ----------
    held_out_error_ : float
        The squared error of a held-out sample, in the data's units.
    n_epochs_ : float
    n_duplicates_ : int

    Examples
    --------
    >>> passed = np.arange(40)[:, None] > np.arange(39)  # Pupil i passes the i easiest tasks.
    >>> model = LogisticPCA(1, max_epochs=200).fit(passed)
    >>> chances = model.inverse_transform(model.transform(passed))
    >>> bool(np.mean((chances > 0.5) == passed) > 0.95)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        max_epochs: int | None = None,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.max_epochs = max_epochs
        self.device = device
        self.random_state = random_state

    def _train(
        self, samples: Samples, device: Any, rng: np.random.Generator
    ) -> tuple[Network, Array]:
        from nearfar._methods.neural.training import train

        sizes = [samples.X.shape[1], self.n_components]
        plan = plan_training(samples, sizes, self.max_epochs, LEARNING_RATE)
        units = logistic_units(samples)
        pca = principal_network(samples, samples.training, units, self.n_components)
        # PCA's outputs become log-odds by the logistic function's slope at its middle.
        width = np.where(units.high > units.low, units.high - units.low, np.inf)
        weights = pca.decoder.layers[0][0] * (4 * units.scale / width)
        biases = logit(np.clip((units.mean - units.low) / width, RAREST, 1 - RAREST))
        start = Network(units, pca.encoder, Stack([(weights, biases)]))
        network, self.n_epochs_ = train(start, samples, plan, device, rng)
        return with_natural_code(network, samples), samples.held_out_errors(network)
