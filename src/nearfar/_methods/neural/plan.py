"""The size of the network, the length of its training, the rate of each step, and when to stop."""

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

#: The rate rises to its full value over this many steps, or a twentieth of a shorter run.
WARM_UP = 50

#: The held-out error is checked each epoch, but within these numbers of steps.
CHECK_SOONEST, CHECK_LATEST = 5, 250

#: Progress has stalled after this many checks, and half the steps that led to the last gain,
#: without a gain of this share of the error.
PATIENCE = 10
GAIN = 0.002

#: An error that stays this close to its best is no sign of overfitting. Networks often rest at
#: PCA's error before they find a curve, so such a plateau is given a fifth of all the steps.
LEVEL = 1.01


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
    job = f"Training a network of {weights:,} weights"
    remedy = "Use smaller layers, reduce the features with PCA first"
    require_memory(BYTES_PER_WEIGHT * weights, job, remedy)
    batch_size = _power_of_two(len(samples.training) / 100, SMALLEST_BATCH, LARGEST_BATCH)
    per_epoch = samples.steps_per_epoch(batch_size)
    if max_epochs is None:
        affordable = MOST_OPERATIONS / (6 * weights * batch_size)
        wanted = min(max(EPOCHS * per_epoch, FEWEST_STEPS), MOST_STEPS, affordable)
        max_epochs = max(1, int(wanted / per_epoch))
    steps = per_epoch * require_count("max_epochs", max_epochs)
    return Plan(batch_size, per_epoch, steps, learning_rate)


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(np.clip(2.0 ** np.round(np.log2(value)), least, most))


class Schedule:
    """Warm up, hold the rate until progress stalls or half the steps are spent, then cool to zero.

    Cooling takes as long as the progress did. After a stall it starts from the best weights, since
    the later ones have begun to learn the training rows by heart.
    """

    def __init__(self, steps: int, steps_per_epoch: int, error: float) -> None:
        self.step = self.last_gain = 0
        self.end, self.cooling_from = steps, steps // 2
        self.warm_up = max(1, min(WARM_UP, steps // 20))
        self.interval = min(max(steps_per_epoch, CHECK_SOONEST), CHECK_LATEST)
        self.best = self.latest = self.at_last_gain = error

    def advance(self) -> float:
        """Count a step, and return its share of the full learning rate."""
        self.step += 1
        cooling = (self.end - self.step + 1) / (self.end - self.cooling_from)
        return min(self.step / self.warm_up, cooling, 1.0)

    @property
    def finished(self) -> bool:
        return self.step >= self.end

    @property
    def check_is_due(self) -> bool:
        return self.step % self.interval == 0 or self.finished

    def improves(self, error: float) -> bool:
        """Note a held-out error, and return whether it is the best so far."""
        if error < (1 - GAIN) * self.at_last_gain:
            self.last_gain, self.at_last_gain = self.step, error
        improved = error < self.best
        self.best, self.latest = min(error, self.best), error
        return improved

    def turns_back(self) -> bool:
        """Begin to cool early if progress has stalled, and return whether that happened now."""
        patience = max(PATIENCE * self.interval, self.last_gain // 2)
        wait = max(patience, self.end // 5) if self.latest < LEVEL * self.best else patience
        if self.step >= self.cooling_from or self.step - self.last_gain < wait:
            return False
        self.cooling_from, self.end = self.step, self.step + max(self.last_gain, patience)
        return True
