"""Whether the features, and the neighbours, follow the labels or the target."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import stats

from nearfar._compute.blocks import spans
from nearfar._compute.slabs import each_slab
from nearfar._compute.threads import thread_map
from nearfar._compute.votes import count_votes
from nearfar._core.errors import InputError
from nearfar._core.types import Array, Matrix
from nearfar._data.outcome import as_target, encode_labels, is_numeric_target
from nearfar._diagnose.dependence import centred_ranks
from nearfar._diagnose.results import Signal

N_PERMUTATIONS = 999
#: Neighbours that predict a sample.
N_VOTERS = 5


@dataclass(frozen=True)
class Outcome:
    """Class codes of shape (n,), or numeric targets of shape (n, targets)."""

    values: Array

    @classmethod
    def of(cls, y: Any, n_samples: int, numeric: bool | None) -> "Outcome":
        if not (is_numeric_target(y) if numeric is None else numeric):
            return cls(encode_labels(y, n_samples)[1])
        targets = as_target(y, n_samples).reshape(n_samples, -1)
        if not np.ptp(targets, axis=0).all():
            raise InputError("The target has the same value in every sample. It must vary.")
        return cls(targets)

    @property
    def numeric(self) -> bool:
        return self.values.ndim == 2

    def take(self, rows: Array) -> "Outcome":
        return Outcome(self.values[rows])

    def predict(self, neighbors: Array) -> Array:
        """Predict each query from its (queries, k) neighbours, nearest first."""
        voters = self.values[neighbors[:, : min(N_VOTERS, max(1, len(self.values) // 8))]]
        if self.numeric:
            return voters.mean(axis=1)
        return count_votes(voters, self.values.max() + 1).argmax(axis=1)

    def score(self, queries: Array, predicted: Array) -> float:
        """Return the accuracy, or the mean R² of the targets."""
        truth = self.values[queries]
        if not self.numeric:
            return float(np.mean(truth == predicted))
        errors, spread = np.mean((truth - predicted) ** 2, axis=0), self.values.var(axis=0)
        return float(1 - np.mean(errors[spread > 0] / spread[spread > 0])) if spread.any() else 0.0

    def signal(self, p_value: float, queries: Array, predicted: Array) -> Signal:
        chance = 0.0 if self.numeric else np.bincount(self.values).max() / len(self.values)
        measure, score = "R²" if self.numeric else "accuracy", self.score(queries, predicted)
        return Signal(p_value, measure, score, float(chance), self._z(queries, predicted))

    def _z(self, queries: Array, predicted: Array) -> float:
        """Correlate the predictions with the truth, in standard errors under no association."""
        truth = self.values[queries]
        if not self.numeric:
            classes = np.unique(truth)
            truth, predicted = truth[:, None] == classes, predicted[:, None] == classes
        a, b = _unit_columns(truth), _unit_columns(predicted)
        variance = np.sum((a.T @ a) * (b.T @ b)) / (len(a) - 1)
        return float(np.sum(a * b) / np.sqrt(variance)) if variance > 0 else 0.0

    def basis(self) -> Array:
        """Return columns whose squared products with a centred unit feature sum to its score."""
        if self.numeric:
            return _unit_columns(centred_ranks(self.values))
        members = self.values[:, None] == np.unique(self.values)
        return (
            _unit_columns(members[:, :1])
            if members.shape[1] == 2
            else (members / np.sqrt(members.sum(axis=0)))
        )


def permutation_p_value(ranks: Matrix, outcome: Outcome, rng: np.random.Generator) -> float:
    """Test the features' screening scores against their values under permuted labels.

    The best score finds a signal in a few features, the sum of scores one spread over many, and
    the sum of squared scores those between. The best place among the three is the statistic, and
    it is found the same way for every permutation, so the test is exact.
    """
    n, basis = ranks.shape[0], outcome.basis().astype(np.float32)
    orders = np.vstack(
        [np.arange(n), rng.permuted(np.tile(np.arange(n), (N_PERMUTATIONS, 1)), axis=1)]
    )
    slabs = each_slab(lambda own, *_: _statistics(own, basis, orders), ranks, by_columns=True)
    found = reduce(lambda a, b: np.c_[np.maximum(a[:, 0], b[:, 0]), a[:, 1:] + b[:, 1:]], slabs)
    # Rounding lets permutations that give the same labels tie, and ties count against a signal.
    places = stats.rankdata(-np.log(found + 1e-30).round(4), method="max", axis=0)
    standing = places.min(axis=1) + places.mean(axis=1) / (len(places) + 1)
    return float(np.mean(standing <= standing[0]))


def _statistics(ranks: Array, basis: Array, orders: Array) -> Array:
    """Return the best score, the sum of scores and that of their squares, for each order."""
    lengths = np.sqrt(np.einsum("ij,ij->j", ranks, ranks, dtype=np.float64)).astype(np.float32)
    features = ranks / np.where(lengths > 0, lengths, 1)

    def of_batch(batch: slice) -> Array:
        weights = basis[orders[batch]].transpose(0, 2, 1).reshape(-1, len(ranks))
        found = np.zeros((len(orders[batch]), 3))
        for block in spans(ranks.shape[1], 4096):
            products = (weights @ features[:, block]).reshape(len(found), basis.shape[1], -1)
            scores = np.einsum("pkj,pkj->pj", products, products)
            found[:, 0] = np.maximum(found[:, 0], scores.max(axis=1))
            found[:, 1] += scores.sum(axis=1)
            found[:, 2] += np.einsum("pj,pj->p", scores, scores)
        return found

    return np.vstack(thread_map(of_batch, spans(len(orders), max(1, 256 // basis.shape[1]))))


def _unit_columns(values: Array) -> Array:
    centred = values - values.mean(axis=0, dtype=np.float64)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1)
