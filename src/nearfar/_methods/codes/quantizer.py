"""A code that spends its bytes where they decide the ranking."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from nearfar._compute.blocks import centred_product, radii
from nearfar._compute.memory import memory_budget
from nearfar._compute.metrics import Metric
from nearfar._compute.principal_axes import principal_axes
from nearfar._compute.stored import stacked
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, require_count
from nearfar._core.types import Array, InMemory, Seed, is_sparse
from nearfar._methods.codes import export
from nearfar._methods.codes.code import by_blocks
from nearfar._methods.codes.product import N_QUERIES, CentreCode, Training

MOST_AXES, WIDEST_GROUP = 2048, 32
#: An axis with less than this share of the first one's spread holds float32's rounding alone.
NULL_SPREAD = 1e-6
#: The correction saves 5 to 25% of the bytes, and so repays its own from about this many.
CORRECTED_FROM = 16
#: Its byte holds asinh(correction / spread) in steps of 1/20, with 0 at this level.
ZERO_LEVEL, STEPS = 96, 20
#: Of the queries' second moment beside the rows'. For single words against sentences, 0.15 and 0.5
#: raised a recall of 0.89 by 0.007 and 0.009.
QUERY_WEIGHT = 0.5


class Quantizer(ClassNamePrefixFeaturesOutMixin, CentreCode):
    """Store each vector in ``n_bytes``, so that exact queries still find their neighbours.

    The rows are turned to their principal axes. Each axis is weighed by its variance, and by how
    far queries lie from their neighbours along it. Runs of axes then share a byte, which names one
    of 256 centres; strong axes come in short runs, and the weakest are left out. From 16 bytes on,
    the last byte corrects a row's distances for what its centres miss.

    Fitting costs a PCA and ten rounds of k-means, on at most 20,000 rows. The rows that it saw are
    coded a little better than others. ``analyze(X, goal="search")`` finds the size for a recall.

    Parameters
    ----------
    n_bytes : int
        All that is stored for a vector. No axis gets more than one.
    metric, p : "euclidean", "cosine" or "inner_product"
        "manhattan" and "minkowski" are searched as Euclidean, and re-ranked as themselves.
    n_components : int or None
        How many coordinates ``transform`` gives; by default, those that are coded.
    correction : float, from 0 to 1
        How much of the correction to apply. faiss applies none, and its index saves that byte.
        With 0 the byte goes to one more run, and the codes are faiss's own.
    random_state : int, generator or None

    Attributes
    ----------
    n_bytes_, index_bytes_ : the bytes of a code, and of a vector in the index of ``to_faiss``
    codebook_bytes_ : what is stored once: the axes and the centres
    axes_, mean_ : (at least n_components_, m), the weightiest first; and (m,)
    centres_, group_of_ : (256, coded axes); and the byte that serves each of those axes
    n_components_, n_duplicates_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 40)) * 0.8 ** np.arange(40)
    >>> model = Quantizer(n_bytes=8).fit(X)
    >>> codes = model.encode(X)
    >>> codes.shape, codes.dtype.name, model.search(codes, X[:3], k=1)[1].ravel().tolist()
    ((2000, 8), 'uint8', [0, 1, 2])
    """

    _saved = (*CentreCode._saved, "axes_", "n_components_", "correction_")
    #: Three slopes, then the middle, the bias and the spread of the corrections; or None.
    correction_: Array | None

    def __init__(
        self,
        n_bytes: int = 32,
        *,
        metric: str = "euclidean",
        p: float = 2,
        n_components: int | None = None,
        correction: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.n_bytes = n_bytes
        self.metric = metric
        self.p = p
        self.n_components = n_components
        self.correction = correction
        self.random_state = random_state

    @property
    def n_bytes_(self) -> int:
        return self.index_bytes_ + (self.correction_ is not None)

    @property
    def codebook_bytes_(self) -> int:
        return self.centres_.nbytes + 4 * (len(self.group_of_) + 1) * self.n_features_in_

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _learn(self, training: Training, frame: "Frame | None" = None) -> Self:
        if not isinstance(self.correction, Real) or not 0 <= self.correction <= 1:
            raise InputError(f"correction must be from 0 to 1; got {self.correction!r}.")
        frame = frame or Frame.of(training, self._metric)
        corrected = self.correction > 0 and self.n_bytes >= CORRECTED_FROM
        widths = runs(frame.weights, min(self.n_bytes - corrected, len(frame.weights)))
        self.n_features_in_, self.mean_, self.unit_ = (
            len(training.mean),
            training.mean,
            training.unit,
        )
        Z = frame.coordinates[:, : widths.sum()]
        self._keep(frame, Z.shape[1])
        Y, errors = self._train(training, Z, widths)
        self.correction_ = None
        if corrected:
            terms = _terms(Z, Y, training.lengths / self.unit_)
            self.correction_ = _regression(terms, training.near, errors)
        return self

    def _keep(self, frame: "Frame", n_coded: int) -> None:
        wanted = n_coded if self.n_components is None else self.n_components
        if require_count("n_components", wanted) > self.n_features_in_:
            raise InputError(
                f"n_components is {wanted:,}, but the data has only {self.n_features_in_:,} "
                "features. Ask for no more than that."
            )
        self.n_components_ = min(wanted, len(frame.axes))
        self.axes_ = frame.axes[: max(n_coded, self.n_components_)].copy()

    def _coordinates(self, X: InMemory) -> Array:
        return centred_product(X, self.mean_, self.axes_[: self.n_components_].T.astype(float))

    def _turned(self, X: InMemory) -> Array:
        axes = self.axes_[: len(self.group_of_)].T.astype(float)
        return centred_product(X, self.mean_, axes / self.unit_)

    def _encoded(self, X: InMemory) -> Array:
        X = self._seen(X)
        codes = self._labels(Z := self._turned(X))
        if self.correction_ is None:
            return codes
        slopes, (middle, _, spread) = self.correction_[:3], self.correction_[3:]
        own = _terms(Z, self._centres_of(codes), radii(X, self.mean_) / self.unit_) @ slopes
        level = np.rint(STEPS * np.arcsinh((own - middle) / spread)) + ZERO_LEVEL
        return np.column_stack([codes, level.clip(0, 255).astype(np.uint8)])

    def _decoded(self, codes: Array) -> tuple[Array, Array]:
        Y, offsets = super()._decoded(codes)
        if self.correction_ is not None:
            bias, spread = self.correction_[4:]
            levels = bias + self.correction * spread * np.sinh(
                (np.arange(256) - ZERO_LEVEL) / STEPS
            )
            offsets += levels.astype(np.float32)[codes[:, -1]]
        return Y, offsets

    def _faiss(self, faiss: Any) -> tuple[list[Any], Any]:
        chain, index, places = self._faiss_pq(faiss, np.zeros(1))
        padded = np.zeros((index.d, self.n_features_in_), np.float32)
        padded[places] = self.axes_[: len(places)]
        return chain + export.affine(faiss, self.mean_, padded), index


@dataclass(frozen=True)
class Frame:
    """Principal axes, the weightiest first, and the training rows along them in their unit."""

    axes: Array
    coordinates: Array
    weights: Array

    @classmethod
    def of(cls, training: Training, metric: Metric, most: int = MOST_AXES) -> "Frame":
        """An error r in a row x moves its key for a neighbouring query q by 2 (q - ρx)·r.

        ρ is 1 for distances. For products it is the part of x that its queries share, whose effect
        the correction removes. So an axis weighs its variance times the mean of (q - ρx)² along it.
        Under distances the root of that did better, as faiss cannot correct for what is left out.
        """
        X, mean, (n, m) = training.X, training.mean, training.X.shape
        # All the axes of wide data would span its rows, and so give them away.
        count = min(most, most_axes(n, m), m if n > m else max(1, n // 2))
        by_angle = metric.angular or metric.product
        spanned = _with_queries(training) if by_angle and training.own_queries else X
        axes = principal_axes(spanned, mean, count)[1].astype(np.float32)
        turn = axes.T.astype(float) / training.unit
        Z = by_blocks(lambda rows: centred_product(rows, mean, turn).astype(np.float32), X)
        q = centred_product(training.Q, mean, turn)
        xq, xx = np.zeros((2, len(axes)))
        for column in training.near.T:
            xq += np.mean(Z[column] * q, axis=0) / training.near.shape[1]
            xx += np.mean(np.square(Z[column], dtype=float), axis=0) / training.near.shape[1]
        shared = xq.sum() / xx.sum() if by_angle and xx.any() else 1.0
        apart = np.mean(q * q, axis=0) - 2 * shared * xq + shared**2 * xx
        apart = np.maximum(apart, 0) + NULL_SPREAD**2 * (apart.max() if apart.max() > 0 else 1)
        variance = Z.var(axis=0, dtype=float) + np.finfo(np.float32).tiny
        weights = variance * apart ** (1 if by_angle else 0.5)
        order = np.argsort(-weights, kind="stable")
        order = order[variance[order] >= NULL_SPREAD**2 * variance.max()]
        return cls(axes[order], Z[:, order], weights[order])


def _with_queries(training: Training) -> InMemory:
    """Add the queries to the rows, so that the axes lean their way. A few count for little."""
    X, Q = training.X, training.Q
    weight = QUERY_WEIGHT * min(1, Q.shape[0] / N_QUERIES) ** 2 * np.sum(training.lengths**2)
    Q = Q * np.sqrt(weight / (np.sum(radii(Q, training.mean) ** 2) or 1))
    return stacked([X, csr_array(Q) if is_sparse(X) else dense(Q)], axis=0)


def most_axes(n_rows: int, n_features: int) -> int:
    """Each axis takes 24 bytes a feature to find; half of the memory limit may go so."""
    return max(1, min(n_rows, n_features, MOST_AXES, memory_budget() // (48 * n_features)))


def runs(weights: Array, count: int) -> Array:
    """Cut the leading axes into ``count`` runs, so that the least weighted error is left.

    Eight bits spread over s Gaussian axes by reverse water-filling leave each of them the error
    θ = 2^(-16/s) times their geometric mean, provided that none is under θ. 256 centres leave about
    1 + 1.75/s times that. An axis outside all runs keeps its whole weight. Dynamic programming
    finds the best cuts. Returns the runs' lengths.
    """
    n, sizes = len(weights), np.arange(1, WIDEST_GROUP + 1)
    logs, ends = np.r_[0, np.cumsum(np.log(weights))], np.arange(n + 1)[:, None]
    level = np.exp((logs[ends] - logs[np.maximum(ends - sizes, 0)]) / sizes) * 2 ** (-16 / sizes)
    costs = np.where(level <= weights[ends - 1], (sizes + 1.75) * level, np.inf)
    least, choices = np.r_[0, np.full(n, np.inf)], []
    for _ in range(count):
        before = sliding_window_view(np.r_[np.full(WIDEST_GROUP, np.inf), least[:-1]], WIDEST_GROUP)
        totals = before[:, ::-1] + costs  # By where the run ends, and its length.
        choices.append(totals.argmin(axis=1) + 1)
        least = totals.min(axis=1)
    end, widths = np.argmin(least + np.r_[np.cumsum(weights[::-1])[::-1], 0]), []
    for lengths in reversed(choices):
        widths.append(lengths[end])
        end -= lengths[end]
    return np.array(widths[::-1])


def _terms(Z: Array, Y: Array, lengths: Array) -> Array:
    """Return |r|², y·r and |y|² for each row, where r is all that its decoded y misses."""
    yy, yz = np.einsum("ij,ij->i", Y, Y, dtype=float), np.einsum("ij,ij->i", Y, Z, dtype=float)
    return np.column_stack([lengths**2 - 2 * yz + yy, yz - yy, yy])


def _regression(terms: Array, near: Array, errors: Array) -> Any:
    """Fit the errors of keys to the rows' terms, within each query, where they change a ranking.

    Returns three slopes; the middle of the fitted values, the bias there, and their spread.
    """
    within = (terms[near] - terms[near].mean(axis=1, keepdims=True)).reshape(-1, 3)
    scales = np.sqrt(np.mean(within**2, axis=0)) + np.finfo(np.float32).tiny
    wanted = (errors - errors.mean(axis=1, keepdims=True)).ravel()
    slopes = np.linalg.lstsq(within / scales, wanted, rcond=1e-4)[0] / scales
    middle = np.median(fitted := terms @ slopes)
    spread = np.median(np.abs(fitted - middle)) + np.finfo(np.float32).eps ** 2
    return np.r_[slopes, middle, np.median(errors - fitted[near]) + middle, spread]
