"""Missing values in a model's new samples, and how much of its weight rests on them."""

from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from nearfar._compute.slabs import per_row
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array, Matrix, is_sparse
from nearfar._data.meaning import Meaning
from nearfar._io.values import without_codes
from nearfar._methods.combined import opened
from nearfar._methods.steps import MatchFeatures, OffDataCheck
from nearfar.preprocessing import Impute

#: A sample gets no result if more than this share of the model's weight rests on imputed values.
MOST_IMPUTED = 0.5


def fills_gaps(steps: list[Any]) -> bool:
    return any(isinstance(step, Impute) for step in steps)


def guard(steps: list[Any]) -> None:
    """Have a command's model know its codes for gaps, and predict nothing that rests on gaps."""
    if isinstance(first := steps[0], MatchFeatures):
        predicts = fills_gaps(steps) and hasattr(steps[-1], "predict")
        shares = feature_shares(steps) if predicts else None
        first.admit_ = partial(_admitted, first.meaning_ or Meaning(), shares)


def with_gaps_of(trained: Meaning, given: Meaning, X: Matrix) -> Matrix:
    """Make the training data's codes missing, unless the new data was read with "none"."""
    codes = [code for code in trained.missing_value if code not in given.missing_value]
    return X if "none" in given.missing_value else without_codes(X, codes)


def _admitted(trained: Meaning, shares: Array | None, X: Matrix, given: Meaning) -> Matrix:
    X = with_gaps_of(trained, given, X)
    if shares is not None and len(rows := np.flatnonzero(imputed_share(X, shares) > MOST_IMPUTED)):
        raise InputError(
            f"Most of the model's weight would rest on missing values for "
            f"{counted(len(rows), 'sample')} (row {examples(rows)}, counted from 0). Leave those "
            "out, or use nearfar.apply(model, X), which lists them with no result and predicts "
            "the others."
        )
    return X


def feature_shares(steps: list[Any]) -> Array:
    """Return the share of a model's weight that rests on each of its input features.

    A linear predictor, also after a projection, weighs a feature by its coefficient times its
    spread, and a projection by the variance that it keeps of it. To any other method, the features
    that reach it count by variance.
    """
    count, steps = steps[0].n_features_in_, opened(steps)
    columns, spread = np.arange(count), np.ones(count)
    for step, then in zip_longest(steps, steps[1:]):
        if isinstance(step, OffDataCheck):
            spread = np.sqrt(step.variances())
        elif (kept := kept_by(step)) is not None:
            columns, spread = columns[kept], spread[kept]
        elif hasattr(step, "coef_"):
            weights = np.linalg.norm(np.atleast_2d(dense(step.coef_)), axis=0) * spread
            break
        elif hasattr(step, "components_") and hasattr(then, "coef_"):
            units = np.sqrt(step.explained_variance_) if getattr(step, "whiten", False) else 1
            coef = np.atleast_2d(dense(then.coef_)) / units @ step.components_
            weights = np.linalg.norm(coef, axis=0) * spread
            break
        elif hasattr(step, "explained_variance_"):
            weights = step.explained_variance_ @ step.components_**2
            break
        elif hasattr(step, "components_"):
            weights = sparse.csr_array(step.components_).power(2).sum(axis=0) * spread**2
            break
        elif not _keeps_features(step):
            weights = spread**2
            break
    else:
        weights = spread**2
    weights = weights if weights.any() else np.ones(len(columns))
    return np.bincount(columns, weights / weights.sum(), count)


def imputed_share(X: Matrix, shares: Array) -> Array:
    """Return, for each row, the sum of the shares of the features that it lacks."""

    def lacking(values: Matrix, _: slice, columns: slice) -> Array:
        if is_sparse(values):
            gaps = ~np.isfinite(values.data), values.indices, values.indptr
            return sparse.csr_array(gaps, shape=values.shape) @ shares[columns]
        return np.einsum("ij,j->i", ~np.isfinite(values), shares[columns])

    return per_row(lacking, X).clip(0, 1).round(6)


def kept_by(step: Any) -> Array | None:
    if hasattr(step, "get_support"):
        return step.get_support(indices=True)
    return getattr(step, "kept_", None)


def _keeps_features(step: Any) -> bool:
    return isinstance(step, OneToOneFeatureMixin) and not hasattr(step, "predict")
