"""The logarithm, for counts and intensities, which span orders of magnitude."""

import math
from copy import copy
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import Tags

from nearfar._compute.memory import require_memory
from nearfar._compute.slabs import each_slab
from nearfar._compute.sources import unloaded
from nearfar._compute.stored import rewritten
from nearfar._compute.validation import dense, value_range
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, Matrix, MatrixLike, is_sparse
from nearfar.preprocessing._base import Step, rewrite_rows, with_values

#: Zeros are gaps if they lie this many standard deviations under their features' other logs,
#: where a normal distribution puts one value in three million.
FAR_BELOW = 5
#: The logarithm of 10¹².
MOST_LOGGED = 40


class Log(Step):
    """Replace each value x by log2(max(x, floor) + offset). Cost: one pass.

    Parameters
    ----------
    offset : "auto" is 1 for counts and wherever 1 is small beside the values. In smaller units it
        is as small as the small values, and the result is log2(1 + x / offset), so that zeros stay
        zero. It refuses data that is logged already, or whose zeros seem to be gaps.
    floor : lower values are lifted to it; without one, negative values are refused

    Attributes
    ----------
    offset_ : the offset that "auto" chose

    Examples
    --------
    >>> Log().fit_transform([[0.0, 1.0, 7.0]]).tolist()
    [[0.0, 1.0, 3.0]]
    """

    _by_feature = True

    def __init__(
        self, *, offset: float | Literal["auto"] = "auto", floor: float | None = None
    ) -> None:
        self.offset = offset
        self.floor = floor

    @property
    def _saved(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("offset_",) * (self.offset == "auto")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.floor is None
        return tags

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn from the training samples ``X``, of shape (samples, features)."""
        self.require_unlogged(X)
        return super().fit(X)

    def require_unlogged(self, X: Any) -> None:
        """Refuse a Dataset or an AnnData that records a log, unless it holds counts."""
        recorded = getattr(X, "logged", False) is True or "log1p" in getattr(X, "uns", ())
        if recorded and self.offset == "auto" and (dense(unloaded(X.X)[:100]) % 1).any():
            raise _logged_already('the file records it (uns["log1p"]); raw counts may be a --layer')

    def formula(self) -> str:
        """Return what the fitted step does to a value x, to be repeated by hand."""
        x = "x" if self.floor is None else f"max(x, {self.floor:g})"
        if self.offset == "auto" and self.offset_ != 1:
            return f"log2(1 + {x} / {self.offset_:.10g})"
        return f"log2({x} + {1 if self.offset == 'auto' else self.offset:g})"

    def _learn(self, X: Matrix) -> None:
        if self.offset != "auto":
            _require_amount("offset", self.offset)
        if self.floor is not None:
            _require_amount("floor", self.floor)
        self._require_loggable(X)
        if self.offset == "auto":
            rows = max(16, 10**6 // X.shape[1])
            some = X[:: max(1, len(X) // rows)] if isinstance(X, np.ndarray) else X[:rows]
            self.offset_ = _fitting_offset(np.maximum(dense(some), self.floor or 0))

    def _change(self, X: Matrix) -> Matrix:
        self._require_loggable(X)
        return rewritten(copy(self)._logged, X)  # It may be read after the options have changed.

    def _logged(self, X: Matrix) -> Matrix:
        if not is_sparse(X):
            return rewrite_rows(self._log, X)
        if (self.floor or 0) + (1 if self.offset == "auto" else self.offset) == 1:
            return with_values(X, self._log(dense(X.data)))
        size = 8 * X.shape[0] * X.shape[1]
        require_memory(size, "A log that changes the zeros of sparse data", "Use an offset of 1")
        return rewrite_rows(self._log, X)

    def _log(self, values: Array) -> Array:
        values = values if self.floor is None else np.maximum(values, self.floor)
        if self.offset in (1, "auto"):  # Adding 1 first would round tiny values away.
            return np.log1p(values if self.offset == 1 else values / self.offset_) / np.log(2)
        return np.log2(values + self.offset)

    def _require_loggable(self, X: Matrix) -> None:
        if self.floor is None:
            require_no_negatives(
                X,
                "which have no logarithm. The data may be logged already. If they are background "
                "noise, lift them with --log-floor (in Python, floor=).",
            )
        if self.offset == 0 and not self.floor and value_range(X)[0] <= 0:
            raise InputError("The data has zeros, which have no logarithm. Use an offset above 0.")


def _fitting_offset(X: Array) -> float:
    """Return 1, or less where 1 would flatten the values; the more zeros, the higher it may be."""
    positive, zeros = X[X > 0], (X == 0).mean()
    if not len(positive) or (positive.min() < 100 and not (positive % 1).any()):
        return 1.0
    if positive.max() < MOST_LOGGED and X.shape[1] >= 100 and (sign := _sign_of_logs(X)):
        raise _logged_already(sign)
    offset = np.quantile(positive, min(zeros, 0.5)) if zeros else positive.min() / 5
    offset = 1.0 if offset > 0.5 else offset
    gaps = X[:, (X == 0).any(axis=0) & ((X > 0).sum(axis=0) > 2)]
    totals = X.sum(axis=1)  # Counts may be normalised, and those of single cells are mostly zeros.
    like_counts = (offset == 1 and positive.min() < 3) or np.ptp(totals) < 1e-3 * totals.max()
    like_counts |= zeros > 0.8
    if gaps.size and not like_counts:
        logs = np.log2(1 + np.where(gaps > 0, gaps, np.nan) / offset)
        depths = np.nanmean(logs, axis=0) / np.maximum(np.nanstd(logs, axis=0), 1)
        depth = np.median(np.repeat(depths, (gaps == 0).sum(axis=0)))
        if depth > FAR_BELOW and (gaps == 0).sum() * depth**2 > X.size:
            raise InputError(
                f"{zeros:.1%} of the values are 0, far under all others, and after a log they "
                "would rule the distances. If they mean 'not measured', give --missing-value 0 and "
                "--missing impute; if they are true zeros, give --log-offset or --log-floor."
            )
    return float(offset)


def _sign_of_logs(X: Array) -> str | None:
    small = X[(X % 1 > 0) & (X < 3)]
    for base in (2.0, math.e, 10.0):
        counts, totals = base**small, (base**X - 1).sum(axis=1)
        if len(small) > 20 and small.min() > 0.3 and np.allclose(counts, counts.round(), 0, 0.01):
            return "undoing a log gives whole counts"
        if totals[0] > 999 and np.ptp(totals) / totals[0] < 1e-3 < np.ptp(X.sum(1)) / X[0].sum():
            return "undoing a log gives each sample the same total"
    # Raw intensities have a long upper tail; their logs lie evenly about a level of 4 to 30.
    low, middle, high = np.quantile(X[X > 0], [0.01, 0.5, 0.99])
    even = middle > 4 and low + 4 < high < 2.5 * middle and X.mean(axis=0).var() > X.var() / 2
    even &= np.diff(X.mean(axis=0)).var() > X.var() / 100  # A spectrum in per cent is smooth.
    return f"nearly all values lie between {low:.3g} and {high:.3g}" if even else None


def _logged_already(reason: str) -> InputError:
    return InputError(
        f"The data seems to be logged already: {reason}. Leave out --log, or insist with "
        "--log-offset 1 (in Python, offset=1)."
    )


def require_no_negatives(X: Matrix, meaning: str) -> None:
    if (least := value_range(X)[0]) < 0:
        found = counted(sum(each_slab(lambda values, *_: int((values < 0).sum()), X)), "value")
        raise InputError(f"Negative values in data: {found}, down to {least:.4g}, {meaning}")


def _require_amount(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The log's {name} must be a number, at least 0; got {value!r}.")
