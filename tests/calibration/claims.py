"""What a claim is, and how it is tried."""

import sys
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import numpy as np

import nearfar

#: The least evidence for a claim: runs in all, and in each family.
RUNS, FAMILY_RUNS = 400, 100
#: How often a claim at the level of 5% may be wrong in all families together, and in any one.
OVERALL, IN_A_FAMILY = 0.07, 0.12
#: How often a 95% interval may miss, in all families together.
MISSES = 0.10


@dataclass(frozen=True)
class Claim:
    """Something that nearfar prints. An ``interval`` is wrong when it misses the truth."""

    text: str
    interval: bool = False


class Miss(float):
    """1 if an interval missed. Stretched by ``reach`` about its estimate, it would just not."""

    @classmethod
    def of(cls, estimate, interval, truth):
        miss = cls(not interval[0] <= truth <= interval[1])
        miss.reach = abs(truth - estimate) / max(
            abs(interval[int(truth > estimate)] - estimate), 1e-9
        )
        return miss


@dataclass(frozen=True)
class Experiment:
    """One call of nearfar, on many studies, which tries several claims at once.

    ``judge(study)`` says for each claim whether it was wrong: it fired where there is nothing, or
    its interval missed. That may be a share, such as of false discoveries; a claim that the run
    did not make is left out. ``families`` make the studies, from a generator. ``find(rng)`` runs
    on real signal, which ``signal`` describes, and says how much of it each claim found.
    """

    name: str
    judge: Callable
    families: dict[str, Callable]
    find: Callable | None = None
    signal: str = ""
    #: Runs of each family in the quick test, which together should take a few seconds.
    quick: int = 5
    #: Runs of each family in full, with a few to spare for refusals.
    runs: int = field(default=FAMILY_RUNS + 5, kw_only=True)

    def run(self, family, seed):
        """Return one run's results, by claim. The family None is that of real signal."""
        rng = np.random.default_rng([zlib.crc32(f"{self.name} {family}".encode()), seed])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                return self.find(rng) if family is None else self.judge(self.families[family](rng))
            except nearfar.InputError as refusal:  # It claims nothing, and is not counted.
                print(f"{self.name}, {family}, {seed}: refused. {refusal}", file=sys.stderr)
                return {}


def experiments():
    """Return the experiments of every ``of_*.py`` here."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("of_*.py"))
    return [one for name in names for one in import_module(f"calibration.{name}").EXPERIMENTS]


def by_claim(runs):
    """Turn (family, results) pairs into ``values[claim][family]``, a list."""
    values = defaultdict(lambda: defaultdict(list))
    for family, results in runs:
        for claim, value in results.items():
            values[claim][family].append(value if isinstance(value, Miss) else float(value))
    return values
