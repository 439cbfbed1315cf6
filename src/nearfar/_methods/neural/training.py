"""Minibatch training with PyTorch, the same on any number of threads, stopped by held-out rows.

PyTorch's own threads split sums differently as their number changes, and training magnifies the
last digit. So it is held to one, and each batch is cut into fixed parts that our threads share.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nearfar._compute.device import room_on, torch_device
from nearfar._compute.progress import track
from nearfar._compute.threads import serial_blas, thread_map
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix
from nearfar._methods.neural.network import Layer, Network, Stack, Units
from nearfar._methods.neural.plan import Plan, Schedule
from nearfar._methods.neural.samples import Samples

Part = TypeVar("Part")

#: Rows in a part of a batch. Products of fewer rows leave much of a core idle.
PART_ROWS = 128

#: PyTorch's thread count belongs to the process, so fits take turns at setting it.
_turn = threading.RLock()

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": torch.nn.functional.silu,
    "logistic": torch.sigmoid,
}

#: The spread of a hidden unit's drive, and of its output, once it is in use. Logistic units are
#: flatter: on validation images a drive of 3 gave a sixth less error than 1, and 6 no less than 3.
DRIVE = {"silu": 1.0, "logistic": 3.0}
OUTPUT = {"silu": 1.0, "logistic": 0.25}
#: Rows on which each layer's inputs are measured before training.
PROBE_ROWS = 256

#: Biases move at this share of the learning rate.
BIAS_PACE = 0.1
BETAS = (0.9, 0.99)
#: At the PCA start the encoder's gradient is rounding error, which Adam's usual 1e-8 would turn
#: into full steps, so that data differing in its last digit would give another model.
EPSILON = 1e-3

#: Weight decay forgets a weight over this many epochs, so it is strong only where data are few.
MEMORY_EPOCHS = 8
SHORTEST_MEMORY = 200
#: It fades as the held-out error falls below this share of the variance: a clean curve needs none.
NOISY = 0.1

#: Inputs have a spread of 1, and so have sound outputs; log-odds reach tens or hundreds.
DIVERGED_SPREAD = {False: 1e3, True: 1e5}
#: At this rate a step is as large as a weight.
RECKLESS_RATE = 1.0


@dataclass(frozen=True)
class Feed:
    """Moves rows of ``X`` to the device, a batch at a time, as the network's inputs."""

    X: Matrix
    units: Units
    device: torch.device

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.float32, order="C")).to(self.device)

    def inputs(self, rows: Array) -> Tensor:
        return self.tensor(self.units.inputs(dense(self.X[rows])))

    def parts(self, rows: Array) -> list[Array]:
        count = -(-len(rows) // PART_ROWS) if self.device.type == "cpu" else 1
        return np.array_split(rows, count)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((gpu for gpu, found in gpus.items() if found), "cpu"))
    return torch_device(name)


@contextmanager
def serial_torch(device: torch.device) -> Iterator[None]:
    """Hold PyTorch to one thread; undo a caller's no_grad, inference_mode and autocast."""
    casts = torch.amp.is_autocast_available(device.type)
    uncast = torch.autocast(device.type, enabled=False) if casts else nullcontext()
    with _turn, serial_blas(), torch.inference_mode(False), torch.enable_grad(), uncast:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with room_on(device):
                yield
        finally:
            torch.set_num_threads(threads)


def descend(
    optimiser: torch.optim.Optimizer,
    parameters: Sequence[Tensor],
    gradients: Callable[[Part], Sequence[Tensor]],
    parts: list[Part],
) -> None:
    """Take one step along the sum of the parts' gradients."""
    for parameter, first, *others in zip(parameters, *thread_map(gradients, parts), strict=True):
        parameter.grad = sum(others, first)
    optimiser.step()


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)


class TrainedLayer:
    """A layer as tensors, in the coordinates in which one learning rate suits every layer.

    Its inputs are centred on those of ``probe``. Its weights are held in units that give an output
    of ``reach`` for an input of typical length, whose spread is at least ``least``.
    """

    def __init__(self, layer: Layer, probe: Tensor, feed: Feed, reach: float, least: float) -> None:
        weights, biases = layer
        self.centre = probe.mean(dim=0)
        spread = max(float((probe - self.centre).square().mean().sqrt()), least)
        self.alpha, self.beta = reach / (spread * math.sqrt(len(weights))), reach * BIAS_PACE
        centred_biases = biases + as_array(self.centre) @ weights
        self.weights = feed.tensor(weights / self.alpha).requires_grad_()
        self.biases = feed.tensor(centred_biases / self.beta).requires_grad_()

    def __call__(self, inputs: Tensor) -> Tensor:
        centred = inputs - self.centre
        return torch.addmm(self.biases, centred, self.weights, alpha=self.alpha, beta=self.beta)

    def result(self) -> Layer:
        weights = as_array(self.weights) * self.alpha
        return weights, as_array(self.biases) * self.beta - as_array(self.centre) @ weights


class TrainedStack:
    """A ``Stack`` as tensors. ``reach`` is the size of the last layer's task.

    The shortcut stays fixed.
    """

    def __init__(self, stack: Stack, probe: Tensor, feed: Feed, reach: float) -> None:
        self.start, self.activation = stack, ACTIVATIONS[stack.activation]
        self.shortcut = None if stack.shortcut is None else feed.tensor(stack.shortcut)
        self.layers, least = [], 1.0
        for layer in stack.layers[:-1]:
            self.layers.append(TrainedLayer(layer, probe, feed, DRIVE[stack.activation], least))
            probe = self.activation(self.layers[-1](probe).detach())
            least = OUTPUT[stack.activation]
        self.layers.append(TrainedLayer(stack.layers[-1], probe, feed, reach, least))

    def __call__(self, inputs: Tensor) -> Tensor:
        values = inputs
        for layer in self.layers[:-1]:
            values = self.activation(layer(values))
        values = self.layers[-1](values)
        return values if self.shortcut is None else torch.addmm(values, inputs, self.shortcut)

    def result(self) -> Stack:
        return replace(self.start, layers=[layer.result() for layer in self.layers])


class Trainer:
    """A network as tensors, with its optimiser and the best weights that it has had."""

    def __init__(self, start: Network, feed: Feed, rows: Array, reach: float) -> None:
        self.feed = feed
        probe = feed.inputs(rows)
        self.encoder = TrainedStack(start.encoder, probe, feed, reach)
        self.decoder = TrainedStack(start.decoder, self.encoder(probe).detach(), feed, reach)
        self.low, self.high = (
            feed.tensor(feed.units.inputs(limit)) for limit in (feed.units.low, feed.units.high)
        )
        layers = self.encoder.layers + self.decoder.layers
        weights, biases = [layer.weights for layer in layers], [layer.biases for layer in layers]
        self.parameters = weights + biases
        self.kept = [parameter.detach().clone() for parameter in self.parameters]
        groups = [{"params": weights}, {"params": biases}]
        self.optimiser = torch.optim.AdamW(
            groups, betas=BETAS, eps=EPSILON * reach**2, weight_decay=0, fused=True
        )

    def step(self, rows: Array, learning_rate: float, decay: float) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate
        self.optimiser.param_groups[0]["weight_decay"] = decay
        descend(self.optimiser, self.parameters, self._gradients, self.feed.parts(rows))

    def error(self, rows: Array) -> float:
        """Return the mean squared error of a row, in the inputs' units."""

        @torch.no_grad()
        def sums(part: Array) -> list[float]:
            return [float(values.square().sum()) for values in self._forward(part)]

        squares, errors = np.sum(thread_map(sums, self.feed.parts(rows)), axis=0) / len(rows)
        if not squares < DIVERGED_SPREAD[self.feed.units.logistic] ** 2 * len(self.low):
            raise _diverged("the network's outputs grew without limit")
        return float(errors)

    def keep(self) -> None:
        for kept, parameter in zip(self.kept, self.parameters, strict=True):
            kept.copy_(parameter.detach())

    def restore(self) -> None:
        for kept, parameter in zip(self.kept, self.parameters, strict=True):
            parameter.detach().copy_(kept)

    def _gradients(self, rows: Array) -> Sequence[Tensor]:
        outputs, residuals = self._forward(rows)
        return torch.autograd.grad(outputs, self.parameters, residuals)

    def _forward(self, rows: Array) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the residuals, which are their gradient: of the cross-entropy for
        log-odds, else of a squared error that forgives overshooting a limit that the sample is on.
        """
        inputs = self.feed.inputs(rows)
        outputs = self.decoder(self.encoder(inputs))
        if self.feed.units.logistic:
            return outputs, torch.lerp(self.low, self.high, outputs.detach().sigmoid()) - inputs
        return outputs, outputs.detach().clamp(self.low, self.high) - inputs


def train(
    start: Network, samples: Samples, plan: Plan, device: torch.device, rng: np.random.Generator
) -> tuple[Network, float]:
    """Return the network that did best on the held-out rows, and the epochs that were run."""
    feed, reach = Feed(samples.X, start.units, device), 1.0
    if start.decoder.shortcut is not None:
        # Layers beside PCA have only its residual to learn, which for spectra is a thousandth.
        residual = math.sqrt(samples.held_out_errors(start).mean() / np.sum(start.units.scale**2))
        reach = float(np.clip(2 * residual, 1e-6, 1.0))
    # Decay would make a linear network miss its optimum, and undo a logistic one's pretraining.
    decays = len(start.encoder.layers) > 1 and start.encoder.activation != "logistic"
    memory = plan.learning_rate * max(MEMORY_EPOCHS * plan.steps_per_epoch, SHORTEST_MEMORY)
    trainer = Trainer(start, feed, samples.training[:PROBE_ROWS], reach)
    schedule = Schedule(plan.steps, plan.steps_per_epoch, trainer.error(samples.held_out))
    batches = samples.batches(plan.batch_size, rng)
    for _ in track(range(plan.steps), "Training steps", plan.steps):
        decay = min(schedule.best / (NOISY * samples.X.shape[1]), 1.0) / memory if decays else 0.0
        trainer.step(next(batches), plan.learning_rate * schedule.advance(), decay)
        if schedule.check_is_due and schedule.improves(trainer.error(samples.held_out)):
            trainer.keep()
        if schedule.turns_back():
            trainer.restore()
        if schedule.finished:
            break
    # Logistic units cannot blow up, but they saturate. Guessing the mean errs 1 for each input.
    if plan.learning_rate > RECKLESS_RATE and schedule.best > samples.X.shape[1]:
        raise _diverged("its error stayed above that of guessing the mean")
    trainer.restore()
    network = Network(start.units, trainer.encoder.result(), trainer.decoder.result())
    return network, schedule.step / plan.steps_per_epoch


def _diverged(sign: str) -> InputError:
    return InputError(
        f"Training diverged: {sign}, so there is no model. Lower learning_rate (try a tenth of "
        "it), or use PCA."
    )
