"""The share of their true neighbours that queries find among coded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from nearfar._compute.metrics import Metric
from nearfar._compute.neighbors.exact import nearest
from nearfar._compute.pairs import listed_keys
from nearfar._compute.stored import gathered, in_memory, transformed
from nearfar._core.types import Array, InMemory, Matrix
from nearfar._data.design import Design
from nearfar._goals.recall import recall_interval
from nearfar._methods.codes.code import Code, by_blocks
from nearfar._methods.codes.model import encoded
from nearfar._methods.fitting import through_steps
from nearfar._prove.intervals import Interval, mean_and_error

#: So many times k of each query's nearest are known. A good code confuses few beyond those.
KNOWN = 3
#: Nested subsets are halved this often, while they have so many times k rows.
HALVINGS, SMALLEST_SUBSET = 3, 6


class Queries(NamedTuple):
    Q: InMemory
    #: Each one's row in the collection, or in the user's own queries.
    rows: Array
    #: The group of the collection that each must not find; -1 for none.
    barred: Array
    design: Design

    def take(self, which: slice) -> "Queries":
        return Queries(self.Q[which], self.rows[which], self.barred[which], self.design.take(which))


class Recall(NamedTuple):
    mean: float
    error: float
    interval: Interval
    each: Array


class Outcome(NamedTuple):
    plain: Recall
    reranked: Recall


@dataclass(frozen=True)
class Trial:
    """Stored rows, and the true neighbours of some queries among them."""

    X: Matrix
    groups: Array
    queries: Queries
    metric: Metric
    k: int
    #: Each query's nearest rows outside its group, and their keys.
    known: Array
    keys: Array
    #: The rows of the collection, of which ``X`` may be a part.
    size: int

    @classmethod
    def of(cls, X: Matrix, groups: Array, queries: Queries, metric: Metric, k: int) -> "Trial":
        n, wanted = X.shape[0], KNOWN * k
        extra = min(4 * k, np.bincount(groups).max()) if queries.barred.max() >= 0 else 0
        while True:
            keys, found = nearest(X, queries.Q, min(n, wanted + extra), metric)
            own = groups[found] == queries.barred[:, None]
            if own.sum(axis=1).max() <= extra or found.shape[1] == n:
                break
            extra *= 8
        order = np.argsort(own, axis=1, kind="stable")[:, :wanted]
        known = np.take_along_axis(np.where(own, -2, found), order, 1)
        keys = np.take_along_axis(np.where(own, np.inf, keys), order, 1)
        return cls(X, groups, queries, metric, k, known, keys, n)

    def pooled(self, most: int, rng: np.random.Generator) -> "Trial":
        """Return a stand-in in memory: every known neighbour, and other rows up to ``most``."""
        if self.size <= most:
            return replace(self, X=in_memory(self.X))
        needed = np.unique(self.known[self.known >= 0])
        others = rng.permutation(np.delete(np.arange(self.size), needed))
        rows = np.union1d(needed, others[: max(0, most - len(needed))])
        known = np.where(self.known < 0, -2, np.searchsorted(rows, self.known))
        return replace(self, X=in_memory(self.X[rows]), groups=self.groups[rows], known=known)

    def recalls(self, found: Array) -> tuple[Array, Array]:
        """Return each query's share of true neighbours in its first k, and in all that it found.

        One that ties with the k-th counts as true. In a stand-in, a row that is not among the
        query's known ones takes up the places of all the rows that it stands for.
        """
        last = self.keys[:, self.k - 1 : self.k]
        reach, keys = last + 1e-8 * np.abs(last), np.full(found.shape, np.inf)
        for rows, own in zip(self.known.T, self.keys.T, strict=True):
            np.copyto(keys, own[:, None], where=found == rows[:, None])
        n_known, true = self.known.shape[1], keys <= reach
        if len(tied := np.flatnonzero(self.keys[:, -1] <= reach[:, 0])):
            listed = found[tied].clip(0)
            true[tied] = (
                listed_keys(self.X, self.queries.Q[tied], listed, self.metric) <= reach[tied]
            )
        true &= found >= 0
        stands_for = max(1, self.size - n_known) / max(1, self.X.shape[0] - n_known)
        places = np.where(true | np.isfinite(keys), 1, stands_for).cumsum(axis=1)
        plain, reranked = ((true & (places <= n)).sum(axis=1) for n in (self.k, found.shape[1]))
        return plain / self.k, np.minimum(reranked, self.k) / self.k


@dataclass(frozen=True)
class Examiner:
    """Measures codes on a collection; or, for a ``planned`` size, on nested subsets of it."""

    trials: Sequence[Trial]
    depth: int
    planned: int | None
    #: Each trial's rows and the queries, as the code gets them after the ``pending`` steps.
    inputs: Sequence[Matrix]
    Q: InMemory
    pending: Sequence[Any] = ()

    @classmethod
    def of(cls, trials: Sequence[Trial], depth: int, planned: int | None) -> "Examiner":
        return cls(trials, depth, planned, [trial.X for trial in trials], trials[0].queries.Q)

    def after(self, steps: Sequence[Any]) -> "Examiner":
        """Return it behind fitted steps, which then run whenever rows are encoded."""
        return replace(self, Q=in_memory(through_steps(steps, self.Q)), pending=steps)

    def through(self, steps: Sequence[Any]) -> "Examiner":
        """The same, with the steps run once, for the many codes that follow them."""
        work = partial(through_steps, steps)
        inputs = [by_blocks(work, X) for X in self.inputs] if steps else self.inputs
        return replace(self.after(steps), inputs=inputs, pending=())

    def encode(self, code: Code) -> list[Matrix]:
        """Return each trial's codes. Those of much data on disk are made as they are read."""
        one = partial(encoded, [*self.pending, code]) if self.pending else code._encoded
        return [gathered(transformed(partial(by_blocks, one), X)) for X in self.inputs]

    def measure(self, code: Code, codes: Sequence[Matrix] | None = None) -> Outcome:
        each = []
        for trial, own in zip(self.trials, codes or self.encode(code), strict=True):
            found = code._nearest(own, self.Q, self.depth, (trial.queries.barred, trial.groups))[1]
            each.append(trial.recalls(found))
        return Outcome(*map(self._summed, zip(*each, strict=True)))

    def perfect(self) -> Outcome:
        everything = Recall(1.0, 0.0, (1.0, 1.0), np.ones(self.Q.shape[0]))
        return Outcome(everything, everything)

    def _summed(self, recalls: Sequence[Array]) -> Recall:
        """For a planned size, the log-odds of the recall go on falling as they do with log size.

        They are never taken to rise. The interval runs from half of that fall to twice, and is
        wider by what the queries leave unsure of the slope.
        """
        design, k = self.trials[0].queries.design, self.trials[0].k
        mean, error = mean_and_error(recalls[0], design)
        low, high = recall_interval(recalls[0], design, k)
        if self.planned is None:
            return Recall(mean, error, (low, high), recalls[0])
        logs, table = np.log([trial.size for trial in self.trials]), np.array(recalls)
        shares = (k * table.sum(axis=1) + 0.5) / (k * table.shape[1] + 1)  # Never 0 or 1.
        ahead = (logs - logs.mean()) / np.var(logs) / len(logs) * (np.log(self.planned) - logs[0])
        fall = float(ahead @ special.logit(shares))
        doubt = 2 * mean_and_error(ahead / (shares * (1 - shares)) @ table, design)[1]

        def lowered(recall: float, by: float) -> float:
            return float(special.expit(special.logit(recall) + min(by, 0)))

        ends = lowered(low, 2 * min(fall, 0) - doubt), lowered(high, fall / 2 + doubt)
        estimate = mean + lowered(shares[0], fall) - shares[0]
        return Recall(float(np.clip(estimate, *ends)), error, ends, recalls[0])


def nested_subsets(design: Design, rows: Array, k: int, rng: np.random.Generator) -> list[Array]:
    """Return ``rows``, a half of them, a quarter and an eighth; each group whole."""
    subsets = [rows]
    while len(subsets) <= HALVINGS and len(last := subsets[-1]) >= 2 * SMALLEST_SUBSET * k:
        if (part := design.take(last)).n_groups < 4:
            break
        subsets.append(np.sort(last[part.parts([len(last) // 2], rng)[0]]))
    return subsets
