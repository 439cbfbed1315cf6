"""Fitting and scoring any estimator, a split at a time."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from nearfar._compute.cluster import spread_imap
from nearfar._compute.stored import Stored
from nearfar._compute.threads import thread_imap
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._prove.scoring import Scores, score_classes, score_targets
from nearfar._prove.study import Study, all_ours, rows_of

Result = TypeVar("Result")

#: Each split in progress holds a copy of its rows, so larger data goes one split at a time.
MOST_VALUES_IN_PARALLEL = 2**23


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """Return a copy in which every step that was left unseeded has a seed."""
    copy, seed = clone(estimator), int(rng.integers(2**31 - 1))
    unseeded = (name for name, value in copy.get_params().items() if value is None)
    return copy.set_params(**{name: seed for name in unseeded if name.endswith("random_state")})


def map_splits(
    work: Callable[[Array], Result], estimator: Any, study: Study, test_sets: Any
) -> Iterator[Result]:
    """Only our estimators share the threads: liblinear, for one, has a global generator."""
    if isinstance(study.X, Stored):  # Each fit then spreads its own passes over the data.
        return map(work, test_sets)
    small = np.prod(study.X.shape) <= MOST_VALUES_IN_PARALLEL
    return spread_imap(work, test_sets, thread_imap if small and all_ours(estimator) else map)


def score_split(estimator: Any, study: Study, tested: Array) -> Scores:
    train, test = rows_of(study.X, ~tested), rows_of(study.X, tested)
    if get_tags(estimator).input_tags.pairwise:
        train, test = (rows_of(part.T, ~tested).T for part in (train, test))
    model = clone(estimator).fit(train, study.y[~tested])
    predicted = np.asarray(model.predict(test))
    if study.classes is None:
        targets = study.y.reshape(len(tested), -1)
        return score_targets(targets, tested[None], _spread(_finite(predicted), tested))
    codes = np.searchsorted(study.classes, predicted.ravel())
    evidence = _spread(_evidence(model, test, codes, len(study.classes)), tested)
    return score_classes(study.design.codes, tested[None], _spread(codes, tested)[..., 0], evidence)


def _evidence(model: Any, X: Any, predicted: Array, n_classes: int) -> Array:
    """Return what ranks the samples for each class, or for the second of two."""
    if n_classes == 2 and hasattr(model, "decision_function"):
        return _finite(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        evidence = model.predict_proba(X)
    elif not hasattr(model, "decision_function"):
        evidence = np.eye(n_classes)[predicted]
    elif (evidence := model.decision_function(X)).shape[1] != n_classes:
        evidence = np.eye(n_classes)[predicted]  # It scores pairs of classes.
    return _finite(evidence[:, 1:] if n_classes == 2 else evidence)


def _finite(values: Array) -> Array:
    values = np.asarray(values, dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError("The estimator predicted NaN or infinity. Check it on one split alone.")
    return values


def _spread(values: Array, tested: Array) -> Array:
    """Place the test samples' values in an array of shape (1, samples, outputs)."""
    values = values.reshape(len(values), -1)
    whole = np.zeros((1, len(tested), values.shape[1]), dtype=values.dtype)
    whole[0, tested] = values
    return whole
