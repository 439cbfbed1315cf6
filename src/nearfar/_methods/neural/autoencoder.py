"""The autoencoder."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtrit

from nearfar._core.errors import InputError, counted, require_choice, require_count
from nearfar._core.types import Array, Seed
from nearfar._methods.neural.base import NetworkModel, with_natural_code
from nearfar._methods.neural.network import ACTIVATIONS, Network, Units
from nearfar._methods.neural.plan import hidden_sizes, plan_training
from nearfar._methods.neural.samples import (
    Samples,
    beside_principal,
    limited_units,
    logistic_units,
    plain_units,
    principal_network,
    random_start,
)

#: A network beats PCA when its held-out error is lower by this share, with this confidence.
#: The held-out rows also chose the weights, so a smaller lead is often luck.
CLEAR_GAIN = 0.01
CONFIDENCE = 0.99
#: An error below this share of the variance is rounding.
EXACT = 1e-12

#: Below this many samples, their number is the likely reason why a network does not beat PCA.
FEW_SAMPLES = 500


class Autoencoder(NetworkModel):
    """Reduce through the narrow middle of a network that is trained to reproduce its input.

    The default starts as PCA and learns a curved correction to it. A tenth of the samples is held
    out to stop the training. If the network does not clearly beat PCA on those, a warning says so
    and the model is PCA. The options give the classical networks: the linear one, Kramer's (1991)
    nonlinear PCA, and Hinton and Salakhutdinov's (2006) pretrained one.

    Fitting needs PyTorch, O(epochs·N·weights) time, and memory for the weights and one batch.
    A fitted model needs only NumPy. Rows that are copies count once.

    Parameters
    ----------
    n_components : int
        The size of the code.
    hidden_layer_sizes : "auto" or sequence of int
        The encoder's layers between the features and the code; the decoder mirrors them.
        ``()`` is the linear network.
    init : "pca", "random" or "rbm"
        Start from PCA, which stays as a linear path beside the layers; from random weights; or
        from a stack of restricted Boltzmann machines.
    activation : "auto", "silu" or "logistic"
        The hidden units. "auto" is "logistic" after ``init="rbm"``, and otherwise "silu".
    max_epochs : int or None
        The most passes over the data. Pretraining adds half as many for each machine. None
        chooses from the sizes.
    learning_rate : float
        Adam's largest step, as a share of a layer's typical weight.
    device : str
        "auto" takes a GPU where there is one; otherwise a PyTorch device such as "cpu".
    random_state : int, Generator or None

    Attributes
    ----------
    held_out_error_, pca_error_ : float
        The squared error of a held-out sample under this model and under PCA, in the data's units.
    hidden_layer_sizes_ : tuple of int
        The layers of the model returned: ``()`` where it fell back to PCA.
    n_epochs_ : float
    n_duplicates_ : int

    Examples
    --------
    >>> t = np.linspace(-1, 1, 200)
    >>> parabola = np.column_stack([t, t**2])
    >>> model = Autoencoder(1, max_epochs=50).fit(parabola)
    >>> model.transform(parabola).shape, model.held_out_error_ < 0.05 * model.pca_error_
    ((200, 1), True)
    """

    _saved = (*NetworkModel._saved, "pca_error_", "hidden_layer_sizes_")

    def __init__(
        self,
        n_components: int = 2,
        *,
        hidden_layer_sizes: str | Sequence[int] = "auto",
        init: str = "pca",
        activation: str = "auto",
        max_epochs: int | None = None,
        learning_rate: float = 0.04,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.hidden_layer_sizes = hidden_layer_sizes
        self.init = init
        self.activation = activation
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def _hidden_sizes(self, samples: Samples) -> tuple[int, ...]:
        asked = self.hidden_layer_sizes
        if isinstance(asked, str) and asked == "auto":
            return hidden_sizes(len(samples.training), samples.X.shape[1], self.n_components)
        if isinstance(asked, str) or not np.iterable(asked):
            raise InputError(
                f'hidden_layer_sizes must be "auto" or sizes such as (256, 128); got {asked!r}.'
            )
        return tuple(require_count("Each of hidden_layer_sizes", size) for size in asked)

    def _train(
        self, samples: Samples, device: Any, rng: np.random.Generator
    ) -> tuple[Network, Array]:
        from nearfar._methods.neural.rbm import pretrained_start
        from nearfar._methods.neural.training import train

        require_choice("init", self.init, ("pca", "random", "rbm"))
        require_choice("activation", self.activation, ("auto", *ACTIVATIONS))
        if self.init == "rbm" and self.activation == "silu":
            raise InputError('init="rbm" trains logistic units. Leave activation at "auto".')
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate < np.inf:
            raise InputError(f"learning_rate must be a number above 0; got {self.learning_rate!r}.")

        def pca_of(rows: Array) -> Network:
            return principal_network(samples, rows, plain_units(samples, rows), self.n_components)

        hidden = self._hidden_sizes(samples)
        sizes = [samples.X.shape[1], *hidden, self.n_components]
        plan = plan_training(samples, sizes, self.max_epochs, float(self.learning_rate))
        pca = pca_of(samples.training)
        binary = self.init == "rbm" and hidden and samples.are_binary()
        units = (logistic_units if binary else limited_units)(samples) if hidden else pca.units
        if self.init == "rbm":
            start = pretrained_start(units, sizes, samples, plan, device, rng)
        else:
            activation = "silu" if self.activation == "auto" else self.activation
            start = random_start(units, sizes, activation, rng)
        if self.init == "pca":
            start = beside_principal(start, pca) if hidden else pca
        network, self.n_epochs_ = train(start, samples, plan, device, rng)
        errors, pca_errors = samples.held_out_errors(network), samples.held_out_errors(pca)
        if hidden and not _clearly_lower(errors, pca_errors, pca.units):
            reason = "The data may have no curved structure, or too few samples to learn it from"
            if (n := len(samples.distinct)) < FEW_SAMPLES:
                reason = f"{counted(n, 'sample')} are probably too few for a network"
            warnings.warn(
                f"The autoencoder did not clearly beat PCA on {len(errors):,} held-out samples "
                f"(squared error {errors.mean():.3g} against {pca_errors.mean():.3g}). {reason}. "
                f"{'This model is' if self.init == 'pca' else 'Use'} PCA, which needs no training.",
                stacklevel=3,
            )
            if self.init == "pca":
                network, errors = pca_of(samples.distinct), pca_errors
        self.pca_error_ = float(pca_errors.mean())
        self.hidden_layer_sizes_ = tuple(network.sizes[1:-1])
        return with_natural_code(network, samples), errors


def _clearly_lower(errors: Array, rival: Array, units: Units) -> bool:
    """Either the mean gain or the typical one must be sure, since one outlier can blur the mean."""
    gains, rounding = rival - errors, EXACT * np.sum(units.scale**2)
    both = [gains, gains / (rival + errors + rounding)]
    n = len(gains)
    critical = stdtrit(n - 1, CONFIDENCE) / np.sqrt(n)  # Student's one-sided test of a mean.
    sure = any(gain.mean() > critical * gain.std(ddof=1) for gain in both)
    return sure and gains.mean() > max(CLEAR_GAIN * rival.mean(), rounding)
