"""Class labels and numeric targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array

#: Whole numbers are a quantity (an age, a count), not class codes, when they take more values
#: than this and the values have fewer samples than this each, on average.
MOST_CODES = 20
FEWEST_PER_CODE = 4


@dataclass(frozen=True)
class Outcome:
    """Checked labels or targets, with none missing."""

    #: Labels in their own type, or floats of shape (samples,) or (samples, targets).
    y: Array
    #: The sorted classes, and each sample's position among them; None and zeros for a target.
    classes: Array | None
    codes: Array

    @classmethod
    def of(cls, y: Any, n_samples: int, numeric: bool | None = None, least: int = 1) -> "Outcome":
        """``least`` is the fewest samples that a class may have."""
        if not (is_numeric_target(y) if numeric is None else numeric):
            classes, codes = encode_labels(y, n_samples, min_per_class=least)
            return cls(classes[codes], classes, codes)
        targets = as_target(y, n_samples)
        if not np.ptp(targets, axis=0).any():
            raise InputError("The target is the same for every sample, so nothing can predict it.")
        return cls(targets, None, np.zeros(n_samples, dtype=np.intp))

    @property
    def numeric(self) -> bool:
        return self.classes is None

    @property
    def columns(self) -> Array:
        """The targets, or an indicator of each class, as (samples, columns)."""
        if self.classes is None:
            return self.y.reshape(len(self.y), -1)
        return (self.codes[:, None] == np.arange(len(self.classes))).astype(np.float64)

    @property
    def levels(self) -> Array:
        """A number for each sample, the same where the outcome is exactly the same."""
        if self.numeric:
            return np.unique(self.columns, axis=0, return_inverse=True)[1].ravel()
        return self.codes

    def take(self, rows: Array | slice) -> "Outcome":
        return Outcome(self.y[rows], self.classes, self.codes[rows])


def is_numeric_target(y: Any) -> bool:
    """Tell a measured quantity from class labels."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    values = _typed(np.asarray(y))
    if values.dtype.kind not in "fiu":
        return False
    if values.ndim == 2 and values.shape[1] > 1:
        return True
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) > 2 and np.any(distinct != np.round(distinct)):
        return True
    return len(distinct) > MOST_CODES and len(values) < FEWEST_PER_CODE * len(distinct)


def encode_labels(y: Any, n_samples: int, *, min_per_class: int = 1) -> tuple[Array, Array]:
    """Return the sorted classes, and each sample's position among them."""
    values = _typed(column_or_1d(_given(y, n_samples), warn=True))
    if values.dtype.kind == "f" and is_numeric_target(y):
        raise InputError(
            f"Unknown label type: the labels are continuous numbers ({examples(values, 3)}), not "
            "classes. Give them as a numeric target (--target), or group them into classes."
        )
    try:
        classes, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    except TypeError as error:
        raise InputError("The labels mix text and numbers. Make them all text.") from error
    if len(classes) < 2:
        raise InputError(
            f"The labels have only one class ({examples(classes)}), and at least 2 are needed."
        )
    if sizes.min() < min_per_class:
        raise InputError(
            f"Each class needs at least {min_per_class} samples, but the smallest has only "
            f"{counted(int(sizes.min()), 'sample')}. Too small: "
            f"{examples(classes[sizes < min_per_class])}. Leave these out, or merge classes."
        )
    return classes, codes


def as_target(y: Any, n_samples: int) -> Array:
    """Return a numeric target as float64, of shape (n,) or (n, targets)."""
    given = _given(y, n_samples)
    try:
        return given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The target must be numbers, but holds {examples(pd.unique(given.ravel()), 3)}. "
            "Give classes as labels (--label)."
        ) from error


def _given(y: Any, n_samples: int) -> Array:
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if values.ndim == 0 or len(values) != n_samples:
        raise InputError(
            f"There are {counted(n_samples, 'sample')} but {len(np.atleast_1d(values)):,} labels "
            "or target values. Give one for each row."
        )
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: the labels or targets must be real.")
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        raise InputError(
            f"The labels or targets have {counted(int(missing.sum()), 'missing value')} (NaN or "
            f"infinity), the first in row index {np.argwhere(missing)[0, 0]}. Leave those rows out."
        )
    return values


def _typed(values: Array) -> Array:
    """Give numbers that are held as Python objects a numeric type."""
    if values.dtype != object:
        return values
    inferred = pd.Series(values.ravel(), dtype=object).infer_objects().to_numpy()
    return inferred.reshape(values.shape)
