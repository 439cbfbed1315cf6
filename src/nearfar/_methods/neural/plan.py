"""The size of the network and the length of its training, chosen from the shape of the data."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nearfar._compute.memory import require_memory
from nearfar._core.errors import require_count
from nearfar._methods.neural.samples import Samples

#: The first hidden layer has about this many times √N units, as a power of two between the limits.
WIDTH_PER_ROOT = 6
NARROWEST, WIDEST = 64, 512
#: Few features need few units, and with very many the first layer is held to this many weights.
WIDTH_PER_FEATURE = 32
MOST_WEIGHTS = 2**22

#: A batch is about a hundredth of the training rows, as a power of two between these limits.
SMALLEST_BATCH, LARGEST_BATCH = 32, 512

#: The automatic length: this many epochs, but within the limits on steps and on arithmetic.
EPOCHS = 30
FEWEST_STEPS, MOST_STEPS = 4000, 40_000
MOST_OPERATIONS = 3e13

#: Bytes for each weight: the start and result in float64, and in float32 the weight, its best
#: value, Adam's two moments and the gradients of a batch's parts.
BYTES_PER_WEIGHT = 56


@dataclass(frozen=True)
class Plan:
    batch_size: int
    steps_per_epoch: int
    steps: int
    learning_rate: float


def hidden_sizes(n_samples: int, n_features: int, n_components: int) -> tuple[int, ...]:
    """Return two hidden layers, the second half as wide as the first and wider than the code."""
    wanted = min(
        WIDTH_PER_ROOT * n_samples**0.5, WIDTH_PER_FEATURE * n_features, MOST_WEIGHTS / n_features
    )
    width = max(_power_of_two(wanted, NARROWEST, WIDEST), 4 * n_components)
    return width, width // 2


def plan_training(
    samples: Samples, sizes: list[int], max_epochs: Any, learning_rate: float
) -> Plan:
    """Plan for an encoder of ``sizes`` and its mirror image, or refuse one that is too large."""
    weights = 2 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    require_memory(
        BYTES_PER_WEIGHT * weights,
        f"Training a network of {weights:,} weights",
        "Use smaller layers, reduce the features with PCA first",
    )
    batch_size = _power_of_two(len(samples.training) / 100, SMALLEST_BATCH, LARGEST_BATCH)
    per_epoch = samples.steps_per_epoch(batch_size)
    if max_epochs is None:
        affordable = MOST_OPERATIONS / (6 * weights * batch_size)
        steps = min(max(EPOCHS * per_epoch, FEWEST_STEPS), MOST_STEPS, affordable)
        max_epochs = max(1, int(steps / per_epoch))
    return Plan(
        batch_size, per_epoch, per_epoch * require_count("max_epochs", max_epochs), learning_rate
    )


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(np.clip(2.0 ** np.round(np.log2(value)), least, most))
