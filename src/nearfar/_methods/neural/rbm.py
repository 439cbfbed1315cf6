"""Pretraining by a stack of restricted Boltzmann machines (Hinton and Salakhutdinov 2006)."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from nearfar._compute.progress import track
from nearfar._core.types import Array
from nearfar._methods.neural.network import Layer, Network, Stack, Units
from nearfar._methods.neural.plan import Plan
from nearfar._methods.neural.samples import Samples
from nearfar._methods.neural.training import Feed, as_array, descend

#: Each machine takes this share of the steps planned for fine-tuning. At equal time an
#: eighth did far worse on validation images, and as many as fine-tuning did no better.
STEP_SHARE = 0.5

#: The spread of the first weights, and the penalty on their squares.
FIRST_WEIGHTS = 0.01
WEIGHT_COST = 2e-4

#: Adam's step is this times learning_rate/√units. Both 1 and 12 left more error.
PACE = 4.0


class Machine:
    """One layer of visible and one of hidden units, each binary or Gaussian with variance 1."""

    def __init__(
        self, weights: Tensor, *, gaussian_visible: bool, gaussian_hidden: bool = False
    ) -> None:
        self.weights = weights
        self.visible_biases, self.hidden_biases = map(weights.new_zeros, weights.shape)
        self.parameters = [self.weights, self.visible_biases, self.hidden_biases]
        self.gaussian_visible, self.gaussian_hidden = gaussian_visible, gaussian_hidden

    def up(self, visible: Tensor) -> Tensor:
        """Return the mean of the hidden units, given the visible ones."""
        drive = torch.addmm(self.hidden_biases, visible, self.weights)
        return drive if self.gaussian_hidden else drive.sigmoid()

    def down(self, hidden: Tensor) -> Tensor:
        drive = torch.addmm(self.visible_biases, hidden, self.weights.T)
        return drive if self.gaussian_visible else drive.sigmoid()

    def contrast(self, visible: Tensor, rng: np.random.Generator) -> list[Tensor]:
        """Return the gradients, summed over rows, of one step of contrastive divergence."""
        hidden = self.up(visible)
        draw = rng.standard_normal if self.gaussian_hidden else rng.random
        noise = torch.from_numpy(draw(tuple(hidden.shape), dtype=np.float32)).to(hidden.device)
        rebuilt = self.down(hidden + noise if self.gaussian_hidden else (noise < hidden).float())
        hidden_again = self.up(rebuilt)
        weights = torch.addmm(
            self.weights, rebuilt.T, hidden_again, beta=WEIGHT_COST * len(visible)
        )
        weights.addmm_(visible.T, hidden, alpha=-1)
        return [weights, (rebuilt - visible).sum(dim=0), (hidden_again - hidden).sum(dim=0)]


def pretrained_start(
    units: Units,
    sizes: list[int],
    samples: Samples,
    plan: Plan,
    device: torch.device,
    rng: np.random.Generator,
) -> Network:
    """Train one machine a layer, each on the hidden units of the last, and unroll them.

    The visible units are Gaussian, or binary where ``units`` are logistic. The code is linear.
    """
    # Binary units must see the zeros and ones themselves.
    seen = Units(np.zeros(sizes[0]), np.ones(sizes[0]), units.low, units.high)
    feed = Feed(samples.X, seen if units.logistic else units, device)
    machines: list[Machine] = []
    steps = max(1, round(STEP_SHARE * plan.steps))

    def gradients(part: tuple[Array, np.random.Generator]) -> list[Tensor]:
        """Return those of the top machine, which is the one in training."""
        rows, draws = part
        visible = feed.inputs(rows)
        for lower in machines[:-1]:
            visible = lower.up(visible)
        return machines[-1].contrast(visible, draws)

    for depth, shape in enumerate(pairwise(sizes), start=1):
        machine = Machine(
            feed.tensor(FIRST_WEIGHTS * rng.standard_normal(shape)),
            gaussian_visible=depth == 1 and not units.logistic,
            gaussian_hidden=depth == len(sizes) - 1,
        )
        machines.append(machine)
        rate = PACE * plan.learning_rate / np.sqrt(max(shape))
        optimiser = torch.optim.Adam(machine.parameters, fused=True)
        batches = samples.batches(plan.batch_size, rng)
        for step in track(range(steps), f"Pretraining layer {depth}", steps):
            optimiser.param_groups[0]["lr"] = rate * min(1.0, 2 * (1 - step / steps))
            parts = feed.parts(next(batches))
            seeded = [(rows, np.random.default_rng(rng.integers(2**63))) for rows in parts]
            descend(optimiser, machine.parameters, gradients, seeded)
    encoder: list[Layer] = [(as_array(m.weights), as_array(m.hidden_biases)) for m in machines]
    decoder = [(as_array(m.weights.T), as_array(m.visible_biases)) for m in reversed(machines)]
    if units.logistic:
        weights, biases = encoder[0]
        encoder[0] = (units.scale[:, None] * weights, biases + units.mean @ weights)
    return Network(units, Stack(encoder, "logistic"), Stack(decoder, "logistic"))
