"""Scores of held-out predictions, for a batch of splits at once.

``tested`` is (splits, samples), and predictions have these two leading axes. What they hold for
the training samples is ignored.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy import stats

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._data.outcome import Outcome
from nearfar._methods.selection.association import ratio


@dataclass(frozen=True)
class Scores(ABC):
    """The first axis of every field runs over the splits."""

    error: Array
    baseline: Array
    relative_variance: Array

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @abstractmethod
    def loss(self) -> float:
        """Return the figure by which real labels are compared with shuffled ones."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Return the fields of an evaluation that only this kind of response has."""


@dataclass(frozen=True)
class ClassScores(Scores):
    confusion: Array
    auc: Array

    def loss(self) -> float:
        return balanced_error(self.confusion.sum(axis=0))

    def summary(self) -> dict[str, Any]:
        defined = self.auc[~np.isnan(self.auc)]
        area = float(defined.mean()) if len(defined) else None
        return {"balanced_error": self.loss(), "auc": area, "confusion": self.confusion.sum(axis=0)}


@dataclass(frozen=True)
class TargetScores(Scores):
    """Each target's summed squared errors, for the model and for the training mean."""

    squares: Array
    baseline_squares: Array
    #: Each held-out sample's error as a share of its split's, and zero for the others.
    shares: Array

    def loss(self) -> float:
        baseline = self.baseline_squares.sum(axis=0)
        return float(np.mean(self.squares.sum(axis=0)[baseline > 0] / baseline[baseline > 0]))

    def summary(self) -> dict[str, Any]:
        return {"r2": 1 - self.loss()}


def predictions(model: Any, X: Any, outcome: Outcome) -> Array:
    """Return a model's predictions as class codes, or as (samples, targets)."""
    predicted = np.asarray(model.predict(X))
    if outcome.classes is None:
        return _finite(predicted).reshape(len(predicted), -1)
    return np.searchsorted(outcome.classes, predicted.ravel())


def evidence(model: Any, X: Any, predicted: Array, n_classes: int) -> Array:
    """Return what ranks the samples for each class, or for the second of two."""
    if n_classes == 2 and hasattr(model, "decision_function"):
        return _finite(model.decision_function(X)).reshape(-1, 1)
    found = np.eye(n_classes)[predicted]
    if hasattr(model, "predict_proba"):
        found = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        scores = model.decision_function(X)
        found = scores if scores.shape[1] == n_classes else found  # Else it scores pairs of them.
    return _finite(found[:, 1:] if n_classes == 2 else found)


def gains(outcome: Outcome, rows: Array | slice, predicted: Array) -> Array:
    """Return each of some rows' part of the score, whose mean is the accuracy or the mean R²."""
    if not outcome.numeric:
        return (predicted == outcome.codes[rows]).astype(np.float64)
    targets = outcome.columns
    return 1 - ratio((predicted - targets[rows]) ** 2, targets.var(axis=0)).mean(axis=-1)


def confusions(codes: Array, tested: Array, predicted: Array, n_classes: int) -> Array:
    """Return the counts by split, true class and predicted class."""
    n_splits = len(tested)
    cells = (np.arange(n_splits)[:, None] * n_classes + codes) * n_classes + predicted
    counts = np.bincount(cells[tested], minlength=n_splits * n_classes**2)
    return counts.reshape(n_splits, n_classes, n_classes)


def balanced_error(confusion: Array) -> float:
    """Return the mean over the classes of the share of their tests that went wrong."""
    tests = confusion.sum(axis=1)
    return float(1 - np.mean(np.diag(confusion)[tests > 0] / tests[tests > 0]))


def score_classes(codes: Array, tested: Array, predicted: Array, evidence: Array) -> ClassScores:
    """``evidence`` has a last axis of class scores, or of one score for the second of two."""
    truth = np.eye(codes.max() + 1)[codes]
    n_splits, confusion = len(tested), confusions(codes, tested, predicted, truth.shape[1])
    counts, n_tested = confusion.sum(axis=2), tested.sum(axis=1)
    majority = np.argmax(truth.sum(axis=0) - counts, axis=1)
    return ClassScores(
        error=(n_tested - np.trace(confusion, axis1=1, axis2=2)) / n_tested,
        baseline=1 - counts[np.arange(n_splits), majority] / n_tested,
        relative_variance=_class_relative_variance(truth, tested, evidence),
        confusion=confusion,
        auc=auc(truth[:, -evidence.shape[2] :], tested, evidence),
    )


def score_targets(targets: Array, tested: Array, predicted: Array) -> TargetScores:
    """``targets`` is (samples, targets). Errors are roots of mean squares."""
    trained = ~tested / np.sum(~tested, axis=1, keepdims=True)
    squares, baseline = (
        np.einsum("sn,snt->st", tested, (targets - guess) ** 2)
        for guess in (predicted, (targets[0] + trained @ (targets - targets[0]))[:, None])
    )
    error = np.sqrt(squares.mean(axis=1) / tested.sum(axis=1))
    own = np.sqrt(np.mean((targets - predicted) ** 2, axis=-1)) * tested
    return TargetScores(
        error=error,
        shares=ratio(own, error[:, None]).astype(np.float32),
        baseline=np.sqrt(baseline.mean(axis=1) / tested.sum(axis=1)),
        relative_variance=_target_relative_variance(targets, tested, predicted),
        squares=squares,
        baseline_squares=baseline,
    )


def auc(truth: Array, tested: Array, evidence: Array) -> Array:
    """Return the mean AUC of each class against the rest; NaN where no class has both sides."""
    ranks = stats.rankdata(np.where(tested[..., None], evidence, -np.inf), axis=1)
    ranks -= np.sum(~tested, axis=1)[:, None, None]
    inside = tested @ truth
    pairs = inside * (tested.sum(axis=1)[:, None] - inside)
    won = np.einsum("snk,nk->sk", ranks * tested[..., None], truth) - inside * (inside + 1) / 2
    defined = np.count_nonzero(pairs, axis=1)
    return np.where(defined, ratio(ratio(won, pairs).sum(axis=1), defined), np.nan)


def _finite(values: Array) -> Array:
    values = np.asarray(values, dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError("The estimator predicted NaN or infinity. Check it on one split alone.")
    return values


def _class_relative_variance(truth: Array, tested: Array, evidence: Array) -> Array:
    """Return ``Var(d²)`` of the class means over ``E[d²]²`` of the scores.

    For one score this is ``(kurt/2 + 2)·ρ²``, with ρ the classes' share of its variance.
    """
    weights = tested / tested.sum(axis=1, keepdims=True)
    centred = _standardised(evidence, weights, axis=(1, 2))
    shares = weights @ truth
    means = ratio(truth.T @ (weights[..., None] * centred), shares[..., None])
    lengths = np.sum(means**2, axis=2)
    spread = np.sum(shares * lengths**2, axis=1) - np.sum(shares * lengths, axis=1) ** 2
    return spread / 2 + np.sum((means.mT @ (shares[..., None] * means)) ** 2, axis=(1, 2))


def _target_relative_variance(targets: Array, tested: Array, predicted: Array) -> Array:
    weights = tested / tested.sum(axis=1, keepdims=True)
    y, guess = (_standardised(values, weights, axis=1) for values in (targets[None], predicted))
    correlation, fourth_moment = (np.einsum("sn,snt->st", weights, v) for v in (y * guess, y**4))
    return np.mean((fourth_moment + 1) / 2 * correlation**4, axis=1)


def _standardised(values: Array, weights: Array, axis: int | tuple[int, int]) -> Array:
    # Measured from a tested sample, values that are all equal become exactly zero.
    values = values - np.take_along_axis(values, weights.argmax(axis=1)[:, None, None], axis=1)
    centred = values - weights[:, None] @ values
    variance = np.sum(weights[..., None] * centred**2, axis=axis, keepdims=True)
    return ratio(centred, np.sqrt(variance))
