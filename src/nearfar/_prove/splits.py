"""Random splits that keep the classes in proportion and each group on one side."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.memory import require_memory
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array

#: A spread within a class cannot be estimated from fewer training samples.
LEAST_IN_TRAINING = 2
#: Splits that leave a class too few training samples are drawn again, up to this many times.
MOST_DRAWS = 200


@dataclass(frozen=True)
class Design:
    """Each sample's class code (all zero for a numeric target) and group code."""

    codes: Array
    groups: Array
    test_size: Any

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def test_sets(self, n_splits: int, rng: np.random.Generator) -> Array:
        """Return (splits, samples), True where a sample is held out."""
        size = n_splits * len(self.codes)
        require_memory(3 * size, f"{n_splits:,} splits of this data", "Ask for fewer splits")
        members = np.zeros((self.n_groups, self.codes.max() + 1))
        np.add.at(members, (self.groups, self.codes), 1)
        # A group counts with the rarest class that it holds.
        strata = np.argmin(np.where(members > 0, members.sum(axis=0), np.inf), axis=1)
        count = _test_count(self.test_size, self.n_groups)
        chosen, pending = np.zeros((n_splits, self.n_groups), dtype=bool), np.arange(n_splits)
        for _ in range(MOST_DRAWS):
            chosen[pending] = _draw(strata, count, len(pending), rng)
            left = [~chosen[pending] @ column for column in members.T]
            pending = pending[np.min(left, axis=0) < LEAST_IN_TRAINING]
            if not len(pending):
                return chosen[:, self.groups]
        raise InputError(
            f"The splits leave fewer than {LEAST_IN_TRAINING} samples, or samples of a class, to "
            "train on. Hold out a smaller share (test size), or leave out the smallest class."
        )

    def shuffled(self, y: Array, rng: np.random.Generator) -> Array:
        """Return an order of the samples under which ``y`` has nothing to do with the data.

        Groups that have one label swap labels as wholes. Other groups shuffle theirs inside.
        """
        first = np.unique(self.groups, return_index=True)[1]
        differs = (y != y[first[self.groups]]).reshape(len(y), -1).any(axis=1)
        uniform = np.bincount(self.groups, differs) == 0
        first[uniform] = rng.permutation(first[uniform])
        inside = np.empty(len(y), dtype=np.intp)
        inside[np.argsort(self.groups)] = np.lexsort((rng.random(len(y)), self.groups))
        return np.where(uniform[self.groups], first[self.groups], inside)


def group_codes(groups: Any, kept: Array) -> Array:
    """Number the groups of the ``kept`` samples; with no groups each sample is its own."""
    if groups is None:
        return np.arange(np.count_nonzero(kept))
    values = np.asarray(groups, dtype=object)
    if values.shape != kept.shape:
        raise InputError(
            f"There are {counted(len(kept), 'sample')} but {values.size:,} group names. "
            "Give one for each row."
        )
    codes = pd.factorize(values[kept])[0]
    if (missing := np.flatnonzero(kept)[codes < 0]).size:
        raise InputError(
            f"No group is given for {counted(missing.size, 'sample')} (row index "
            f"{examples(missing)}). Give every sample a group, if need be one of its own."
        )
    if codes.max() == 0:
        raise InputError("All samples are in one group, so none can be held out.")
    return codes


def require_shared_classes(classes: Array, codes: Array, groups: Array) -> None:
    """Refuse a class that lies in one group: it could be learnt or tested, but never both."""
    alone = pd.Series(groups).groupby(codes).nunique().to_numpy() < 2
    if alone.any():
        raise InputError(
            f"Each class must occur in at least 2 groups, but these occur in one: "
            f"{examples(classes[alone])}. Leave them out, or check the column of groups."
        )


def _test_count(test_size: Any, total: int) -> int:
    count = test_size if isinstance(test_size, Integral) else 0
    if isinstance(test_size, Real) and 0 < float(test_size) < 1:
        count = min(math.ceil(float(test_size) * total - 1e-9), total - 1)
    if not 0 < int(count) < total:
        raise InputError(
            f"test_size must be a share between 0 and 1, or a count below {total:,}; "
            f"got {test_size!r}."
        )
    return int(count)


def _draw(strata: Array, count: int, n_splits: int, rng: np.random.Generator) -> Array:
    """Line the groups up by stratum, and take ``count`` at even steps from a random start.

    Every group has the same chance, and each stratum gets its share to within one group.
    """
    total = len(strata)
    first = np.unique(strata, return_index=True)[1]
    members = [np.flatnonzero(strata == stratum) for stratum in strata[np.sort(first)]]
    chosen = np.zeros((n_splits, total), dtype=bool)
    step = max(1, 2**20 // total)
    for part in (chosen[start : start + step] for start in range(0, n_splits, step)):
        lines = np.hstack([rng.permuted(np.tile(own, (len(part), 1)), axis=1) for own in members])
        places = (np.arange(count) * total + rng.integers(total, size=(len(part), 1))) // count
        np.put_along_axis(part, np.take_along_axis(lines, places, axis=1), True, axis=1)
    return chosen
