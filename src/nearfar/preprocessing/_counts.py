"""Steps for counts and intensities, which are not negative and span orders of magnitude."""

from copy import copy
from numbers import Real

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from nearfar._compute.blocks import map_merge, row_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.slabs import each_slab, per_column, per_row
from nearfar._compute.stored import rewritten
from nearfar._compute.validation import dense, value_range
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, Matrix
from nearfar.preprocessing._base import Step, divide_rows, rewrite_rows, with_values

#: The standard error of a median of n log ratios is 1.25 σ/√n: under 0.3 σ from 20 genes on.
FEWEST_REFERENCE_FEATURES = 20


class Log(Step):
    """Replace each value x by log2(max(x, floor) + offset).

    The default offset of 1 keeps zeros at zero, so sparse counts stay sparse; use 0 for ratios.
    Negative values are refused unless ``floor`` lifts them. Cost: one pass.

    >>> Log().fit_transform([[0.0, 1.0, 7.0]]).tolist()
    [[0.0, 1.0, 3.0]]
    """

    def __init__(self, *, offset: float = 1.0, floor: float | None = None) -> None:
        self.offset = offset
        self.floor = floor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.floor is None
        return tags

    def _learn(self, X: Matrix) -> None:
        _require_amount("offset", self.offset)
        if self.floor is not None:
            _require_amount("floor", self.floor)
        self._require_loggable(X)

    def _change(self, X: Matrix) -> Matrix:
        self._require_loggable(X)
        return rewritten(copy(self)._logged, X)  # It may be read after the options have changed.

    def _logged(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return rewrite_rows(self._log, X)
        if (self.floor or 0) + self.offset == 1:
            return with_values(X, self._log(dense(X.data)))
        size = 8 * X.shape[0] * X.shape[1]
        require_memory(size, "A log that changes the zeros of sparse data", "Use an offset of 1")
        return rewrite_rows(self._log, X)

    def _log(self, values: Array) -> Array:
        values = values if self.floor is None else np.maximum(values, self.floor)
        if self.offset == 1:  # Adding 1 first would round tiny values away.
            return np.log1p(values) / np.log(2)
        return np.log2(values + self.offset)

    def _require_loggable(self, X: Matrix) -> None:
        if self.floor is None:
            _require_no_negatives(
                X,
                "which have no logarithm. The data may be logged already. If they are background "
                "noise, lift them with --log-floor (in Python, floor=).",
            )
        if self.offset == 0 and not self.floor and value_range(X)[0] <= 0:
            raise InputError("The data has zeros, which have no logarithm. Use an offset above 0.")


class MedianOfRatios(Step):
    """Divide each sample's counts by its size factor, to remove the effect of sequencing depth.

    The factor is the median ratio of the sample's nonzero counts to ``reference_``, each gene's
    geometric mean over the training samples (Anders and Huber 2010, Genome Biology 11:R106).
    Genes with a zero count have reference 0 and take no part. Where that would leave fewer than
    20, as in single cells, every gene's geometric mean is taken over its nonzero counts instead.
    Sparse data stays sparse. Cost: linear in the nonzero counts.

    >>> MedianOfRatios().fit_transform([[1, 2, 3], [4, 8, 12]]).round(9).tolist()
    [[2.0, 4.0, 6.0], [2.0, 4.0, 6.0]]
    """

    _saved = ("reference_",)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _learn(self, X: Matrix) -> None:
        _require_counts(X)
        log_sums, seen = per_column(lambda values, *_: _log_sums(values), X)
        complete = seen == X.shape[0]
        enough = complete.sum() >= min(FEWEST_REFERENCE_FEATURES, X.shape[1] / 2)
        used = complete if enough else seen > 0
        self.reference_ = np.where(used, np.exp(log_sums / np.maximum(seen, 1)), 0.0)

    def _change(self, X: Matrix) -> Matrix:
        _require_counts(X)
        return rewritten(divide_rows, X, rows=per_row(self._size_factors, X, None))

    def _size_factors(self, X: Matrix, *_: slice) -> Array:
        return np.array([self._size_factor(X, row) for row in range(X.shape[0])])

    def _size_factor(self, X: Matrix, row: int) -> float:
        if sparse.issparse(X):
            stored = slice(X.indptr[row], X.indptr[row + 1])
            counts, reference = X.data[stored], self.reference_[X.indices[stored]]
        else:
            counts, reference = X[row], self.reference_
        used = (counts > 0) & (reference > 0)
        ratios = counts[used] / reference[used]
        return float(np.exp(np.median(np.log(ratios)))) if len(ratios) else 1.0


def _log_sums(X: Matrix) -> Array:
    """Return each column's sum of logs over its positive values, and how many it has."""

    def terms(values: Array) -> tuple[Array, Array]:
        return np.log(np.where(values > 0, values, 1.0)), (values > 0).astype(np.float64)

    if sparse.issparse(X):
        return np.array([np.bincount(X.indices, t, X.shape[1]) for t in terms(dense(X.data))])
    return map_merge(lambda rows: np.sum(terms(dense(X[rows])), axis=1), row_blocks(X), np.add)


def _require_counts(X: Matrix) -> None:
    _require_no_negatives(X, "so these are not counts. Median-of-ratios is for raw counts only.")


def _require_no_negatives(X: Matrix, meaning: str) -> None:
    if (least := value_range(X)[0]) < 0:
        found = counted(sum(each_slab(lambda values, *_: int((values < 0).sum()), X)), "value")
        raise InputError(f"Negative values in data: {found}, down to {least:.4g}, {meaning}")


def _require_amount(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The log's {name} must be a number, at least 0; got {value!r}.")
