"""The learning rate of each step, and when to stop."""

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
