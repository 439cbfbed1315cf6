"""The samples under study: checked once, and then handed out by row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from nearfar._compute.sources import unloaded
from nearfar._compute.stored import gathered, in_memory
from nearfar._compute.validation import as_matrix, names_of, require_finite
from nearfar._core.errors import InputError
from nearfar._core.types import Array, MatrixLike
from nearfar._data.outcome import as_target, encode_labels
from nearfar._methods.estimator import Estimator
from nearfar._prove.splits import (
    LEAST_IN_TRAINING,
    Design,
    group_codes,
    require_shared_classes,
)


@dataclass(frozen=True)
class Study:
    """The labelled samples. ``classes`` is None for a numeric target."""

    X: MatrixLike
    y: Array
    classes: Array | None
    design: Design
    n_unlabelled: int

    @classmethod
    def of(cls, X: MatrixLike, y: Any, numeric: bool, groups: Any, test_size: Any) -> "Study":
        X, kept = gathered(X), _labelled(y, X.shape[0])
        count = int(kept.sum())
        if count < len(kept):
            X, y = rows_of(X, kept), y[kept] if hasattr(y, "iloc") else _as_array(y)[kept]
        members = group_codes(groups, kept)
        if numeric:
            classes, codes, y = None, np.zeros(count, dtype=np.intp), as_target(y, count)
            if not np.ptp(y, axis=0).any():
                raise InputError("The target is the same for every sample: nothing to predict.")
        else:
            classes, codes = encode_labels(y, count, min_per_class=LEAST_IN_TRAINING + 1)
            y = classes[codes]
            require_shared_classes(classes, codes, members)
        return cls(X, y, classes, Design(codes, members, test_size), len(kept) - count)

    def shuffled(self, rng: np.random.Generator) -> "Study":
        order = self.design.shuffled(self.y, rng)
        design = replace(self.design, codes=self.design.codes[order])
        return replace(self, y=self.y[order], design=design)


def as_samples(X: MatrixLike, y: Any, estimator: Any) -> MatrixLike:
    """Check data for our estimators here, where rows still have their own numbers and names.

    Other estimators may want text, missing values or column names, so they get what was given.
    """
    first = estimator[0] if isinstance(estimator, Pipeline) else estimator
    if not isinstance(first, Estimator):
        X = in_memory(unloaded(X))
        return X.tocsr() if sparse.issparse(X) else X if hasattr(X, "iloc") else np.asarray(X)
    matrix = as_matrix(X, finite=False, stored=first._streams)
    kept = _labelled(y, matrix.shape[0])
    if not first.__sklearn_tags__().input_tags.allow_nan:
        samples, features = names_of(X)
        if not kept.all():
            samples = np.array(samples or [f"index {row}" for row in range(len(kept))])[
                kept
            ].tolist()
        require_finite(matrix if kept.all() else rows_of(matrix, kept), samples, features)
    return X if hasattr(X, "iloc") and not all_ours(estimator) else matrix


def all_ours(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return all(all_ours(step) for _, step in estimator.steps)
    return isinstance(estimator, Estimator)


def rows_of(X: MatrixLike, mask: Array) -> MatrixLike:
    return X.iloc[mask] if hasattr(X, "iloc") else X[np.flatnonzero(mask)]


def _labelled(y: Any, n_samples: int) -> Array:
    values = _as_array(y)
    if values.shape[:1] != (n_samples,):
        raise InputError(
            f"There are {n_samples:,} samples but {0 if y is None else len(np.atleast_1d(y)):,} "
            "labels or target values. Give one for each row."
        )
    kept = ~pd.isna(values).any(axis=tuple(range(1, values.ndim)))
    if not kept.any():
        raise InputError("No sample has a label or a target value.")
    return kept


def _as_array(y: Any) -> Array:
    """NumPy would turn a NaN in a list of text into the label "nan"."""
    return np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
