"""Class labels and numeric targets."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.names import key

#: Up to so many whole numbers are class codes, unless they lie far apart and seldom recur.
MOST_CODES = 20
#: In alleles, as in Aa and AaBb, the case is the meaning.
ALLELES = re.compile(r"((\w)[/|]?\2)+", re.IGNORECASE)
#: What statistics packages and PLINK write for a missing number.
NINES = re.compile(r"-9+|99+|-666|-?(777+|888+)|-999\.\d+")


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


def is_numeric_target(y: Any, unclear: bool | None = False) -> bool:
    """Tell a measured quantity from class labels, by rules that more samples do not change.

    Where whole numbers could be either, the answer is ``unclear``; None refuses them.
    """
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    values = _typed(np.asarray(y))
    if values.dtype.kind not in "fiu":
        return False
    if values.ndim == 2 and values.shape[1] > 1:
        return True
    distinct, sizes = np.unique(values[np.isfinite(values)].astype(np.float64), return_counts=True)
    if len(distinct) <= 2 or np.any(distinct != np.round(distinct)):
        return len(distinct) > 2
    span, recur = np.ptp(distinct) + 1, np.median(sizes) > 1
    if len(distinct) <= MOST_CODES:
        return bool(span > MOST_CODES and 2 * len(distinct) > len(values) and len(distinct) > 5)
    # Codes count from 0 or 1, or have equal shares. A quantity's counts rise and fall smoothly.
    equal, counting = recur and np.ptp(sizes) == 0, span < 1.1 * len(distinct)
    low, middle, high = (third.mean() for third in np.array_split(sizes, 3))
    like_codes = recur and counting and distinct[0] in (0, 1) and middle < 1.5 * max(low, high)
    if like_codes == equal:
        return not equal
    if unclear is None:
        raise InputError(
            f"The outcome has {len(distinct)} whole numbers from {distinct[0]:.0f} to "
            f"{distinct[-1]:.0f}, which could be classes or a quantity. Name it with --label or "
            "--target; in Python, state the goal, or pass classes as text."
        )
    return unclear


def missing_codes(values: Array, name: str) -> list[float]:
    """Return the codes such as -9 and 999 that lie apart from the other numbers of an outcome."""
    distinct, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    coded = np.array([bool(NINES.fullmatch(f"{value:g}")) for value in distinct], dtype=bool)
    rest = distinct[~coded]
    if len(rest) < 2:
        return []
    gaps = np.maximum(rest[0] - distinct, distinct - rest[-1]) / np.ptp(rest)
    apart = (gaps > 3) | ((gaps > 0.5) & (sizes > 1) & (len(rest) > 5))
    apart |= (distinct < 0) & (rest[0] >= 0)
    lone = distinct[0] < 0 <= distinct[1] and distinct[1] - distinct[0] > np.ptp(distinct[1:]) / 4
    if lone and not coded[0] and len(rest) > MOST_CODES and sizes[0] > 2:
        raise InputError(
            f"{name} is {distinct[0]:g} for {counted(sizes[0], 'sample')}, and otherwise at "
            f"least {distinct[1]:g}. If that means missing, give --missing-label "
            f"{distinct[0]:g}; if not, --missing-label none."
        )
    return distinct[coded & apart].tolist()


def one_spelling(labels: Array) -> tuple[Array, list[str]]:
    """Give labels that differ only in case or spacing their commonest spelling, with a note."""
    spellings: dict[str, list[str]] = {}
    sizes = Counter(label for label in labels.tolist() if isinstance(label, str))
    for label, _ in sizes.most_common():
        signed = re.sub(r"(?<=[\s_])-(?=\d)", "minus", label.strip())
        bare = re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])|\.$", " ", signed).strip()
        letter = len(bare) == 1 and (bare.lower() not in "mfyn" or len(sizes) > 6)
        cased = letter or ALLELES.fullmatch(bare)
        spellings.setdefault(bare if cased else key(bare), []).append(label)
    merged = [group for group in spellings.values() if len(group) > 1]
    if not merged or len(spellings) < 2:
        return labels, []
    usual = {label: group[0].strip() for group in merged for label in group}
    note = f"Counted as one class: {'; '.join(' and '.join(map(repr, g)) for g in merged[:5])}."
    return np.array([usual.get(label, label) for label in labels.tolist()], labels.dtype), [note]


def encode_labels(y: Any, n_samples: int, *, min_per_class: int = 1) -> tuple[Array, Array]:
    """Return the sorted classes, and each sample's position among them."""
    values = _typed(column_or_1d(_given(y, n_samples), warn=True))
    if values.dtype.kind in "OU":
        values, notes = one_spelling(values)
        for note in notes:
            warnings.warn(note, stacklevel=3)
    elif values.dtype.kind == "f" and _cannot_be_codes(values) and is_numeric_target(y):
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


def _cannot_be_codes(values: Array) -> bool:
    return bool((values % 1).any()) or len(values) < 4 * len(np.unique(values))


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
