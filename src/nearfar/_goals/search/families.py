"""The families of codes, and the search for the best size within one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from nearfar._goals.search.trials import Outcome
from nearfar._methods.codes.code import Code
from nearfar._prove.contest import Candidate

#: A family's curve starts this many halvings below its largest size.
HALVINGS = 5
#: How near the size found is to the least that is enough: without re-ranking, and with it.
PRECISION, RERANK_PRECISION = 0.01, 0.04


@dataclass(frozen=True, eq=False)
class Family(Candidate):
    """Codes that differ in size alone. Its ``steps`` reduce the rows, and end in the code."""

    #: What ``codes=`` calls it: its reduction, if it has one, and its number format.
    key: str = ""
    #: The sizes to choose from, ascending: dimensions, or bytes for a codebook.
    sizes: Sequence[int] = ()
    #: The bytes that a unit of size takes.
    bytes_each: float = 1.0

    @property
    def code(self) -> Any:
        return self.steps[-1]

    @property
    def reduction(self) -> tuple[Any, ...]:
        return self.steps[:-1]

    @property
    def family(self) -> tuple[object, ...]:
        return tuple(map(id, self.reduction)) or (type(self.steps[0]) if self.steps else None,)


class Setting(NamedTuple):
    """One fitted code of a family, and how the choosing queries did with it."""

    family: Family
    size: int
    code: Code
    n_bytes: int
    codebook_bytes: int
    outcome: Outcome

    @property
    def recall(self) -> float:
        return self.outcome.plain.mean

    @property
    def rerank_recall(self) -> float:
        return self.outcome.reranked.mean

    @property
    def sure_rerank_recall(self) -> float:
        """That advice is given without an interval, so the whole interval must be enough."""
        return self.outcome.reranked.interval[0]


class Standing(NamedTuple):
    """A family's settings by size; and its best without re-ranking and with it, if any serves."""

    tried: list[Setting]
    best: Setting | None
    reranked: Setting | None


@dataclass
class Curve:
    """A family's settings, each tried at most once."""

    sizes: Sequence[int]
    attempt: Callable[[int], Setting]
    tried: dict[int, Setting] = field(default_factory=dict)

    @property
    def settings(self) -> list[Setting]:
        return [self.tried[place] for place in sorted(self.tried)]

    def fewest_bytes(self, recall: float) -> Standing:
        self.climb(lambda setting: setting.recall >= recall)
        best = self.least(attrgetter("recall"), recall, PRECISION)
        reranked = self.least(attrgetter("sure_rerank_recall"), recall, RERANK_PRECISION)
        return Standing(self.settings, best, reranked)

    def within(self, n_bytes: int) -> Standing:
        """The largest is not always the best: weak axes only disturb a Hamming distance."""
        self.climb(lambda _: False)
        small = [setting for setting in self.settings if setting.n_bytes <= n_bytes]
        best = (max(small, key=attrgetter(n), default=None) for n in ("recall", "rerank_recall"))
        return Standing(self.settings, *best)

    def at(self, place: int) -> Setting:
        if place not in self.tried:
            self.tried[place] = self.attempt(self.sizes[place])
        return self.tried[place]

    def climb(self, enough: Callable[[Setting], bool]) -> None:
        """Double the size, until it is enough or the largest."""
        for halvings in range(HALVINGS, -1, -1):
            if enough(self.at(int(np.searchsorted(self.sizes, self.sizes[-1] / 2**halvings)))):
                return

    def least(
        self, merit: Callable[[Setting], float], target: float, precision: float
    ) -> Setting | None:
        """Return the smallest setting that reaches the target, if one of those tried does.

        The log-odds of a recall are nearly linear in the log of the size, which gives each guess.
        Guesses that stay on one side only creep, so those give way to halving.
        """
        if not (enough := [at for at, own in self.tried.items() if merit(own) >= target]):
            return None
        high = min(enough)
        low = max((at for at in self.tried if at < high), default=-1)
        moves: list[bool] = []
        while high - low > 1 and self.sizes[low + 1] < self.sizes[high] * (1 - precision):
            guess = (low + high) // 2
            if low >= 0 and moves[-3:] not in ([True] * 3, [False] * 3):
                merits = np.clip([merit(self.at(low)), target, merit(self.at(high))], 1e-3, 0.999)
                below, wanted, above = special.logit(merits)
                share = (wanted - below) / (above - below) if above > below else 0.5
                size = self.sizes[low] * (self.sizes[high] / self.sizes[low]) ** share
                guess = int(np.searchsorted(self.sizes, size))
                step = max(1, int(precision * guess))
                guess = max(low + 1, min(max(guess, low + step), high - step))
            moves.append(merit(self.at(guess)) >= target)
            low, high = (low, guess) if moves[-1] else (guess, high)
        return self.at(high)
