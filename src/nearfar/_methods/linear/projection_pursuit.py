"""Projection pursuit by kurtosis, kept from overfitting by held-out samples."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from nearfar._compute.blocks import centred_product
from nearfar._compute.moments import column_moments
from nearfar._compute.principal_axes import leading_signs, principal_axes
from nearfar._compute.progress import track
from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import as_matrix
from nearfar._core.errors import InputError, counted, require_choice, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, Matrix, MatrixLike, Seed
from nearfar._data.design import Design
from nearfar._methods.estimator import design_of
from nearfar._methods.linear.kurtosis_search import Index, pursue
from nearfar._methods.linear.pca import NULL_SPREAD, PCA
from nearfar._methods.linear.projection import Projection

OBJECTIVES = ("max-kurtosis", "min-kurtosis", "noisy")

#: "auto" tries no more axes than this, nor more than one for every ten samples. Among p axes one
#: sample alone gives a kurtosis of about p²/N.
MOST_AXES, SAMPLES_PER_AXIS = 128, 10
#: A fifth of the samples chooses the axes and another scores; a kurtosis needs four in each.
FEWEST_TO_VALIDATE = 20
#: Small data is split up to this often, until about this many rows have been drawn in all.
MOST_SPLITS, ROWS_TO_DRAW = 10, 10_000


class ProjectionPursuit(Projection):
    """Find uncorrelated directions along which the data is least like a bell curve.

    With as many features as samples, some direction isolates any one sample, and means nothing.
    So the search runs among the first principal axes only, and held-out samples decide how many.
    It costs up to a dozen PCAs, and O(N·axes) for each step. Source: Kabán (2011), section 3.4.

    Parameters
    ----------
    n_components : int
    objective : "max-kurtosis", "min-kurtosis" or "noisy"
        Maximal kurtosis (Corollary 3.7) finds heavy tails and small outlying groups. Minimal
        kurtosis finds two clusters of like size. "noisy" is Eq. 27, (kurt(y) + 2)·ρ² for a
        projection with the share ρ of its variance due to y. Under Gaussian noise that equals the
        projection's own kurtosis plus 2ρ², so it prefers directions that stand above the noise.
    n_axes : int or "auto"
        How many principal axes to search among.
    noise_variance : float, optional
        For "noisy": the noise in each feature. By default, the mean variance beyond the first
        ``n_components`` principal axes.
    random_state : int, generator or None

    Attributes
    ----------
    components_ : array (n_components, m)
        ``transform`` gives ``(X - mean_) @ components_.T``, with unit variances.
    kurtosis_ : array (n_components,)
        Excess kurtosis on the training data, which flatters the result.
    held_out_kurtosis_ : array (n_components,)
        The same for samples that neither the search nor the choice of axes saw: near 0 means that
        nothing was found. NaN with under 20 distinct samples.
    mean_ : array (m,)
    n_axes_, n_duplicates_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((400, 5))
    >>> X[:200, 3] += 8
    >>> model = ProjectionPursuit(1, objective="min-kurtosis").fit(X)
    >>> int(abs(model.components_).argmax()), bool(model.held_out_kurtosis_[0] < -1.5)
    (3, True)
    """

    _saved = (
        "components_",
        "mean_",
        "kurtosis_",
        "held_out_kurtosis_",
        "n_axes_",
        "n_duplicates_",
        "subspace_",
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        objective: str = "max-kurtosis",
        n_axes: int | str = "auto",
        noise_variance: float | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.n_axes = n_axes
        self.noise_variance = noise_variance
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, groups: Any = None) -> Self:
        """Find the directions in ``X``, of shape (N, m); whole ``groups`` are held out."""
        require_choice("objective", self.objective, OBJECTIVES)
        require_count("n_components", self.n_components)
        if self.n_axes != "auto":
            require_count('n_axes, unless "auto",', self.n_axes, least=self.n_components)
        noise = self.noise_variance
        if noise is not None and self.objective != "noisy":
            raise InputError('noise_variance applies to objective="noisy" only.')
        if noise is not None and not (isinstance(noise, Real) and 0 <= noise < math.inf):
            raise InputError(f"noise_variance must be a number, at least 0; got {noise!r}.")
        given, X, rng = X, self._distinct_input(X), generator(self.random_state)
        design = design_of(given, as_matrix(given), None, groups)
        design = design.take(design.originals())
        usual = max(self.n_components, min(MOST_AXES, design.n_groups // SAMPLES_PER_AXIS))
        with serial_blas():
            search = self._search_on(X, usual if self.n_axes == "auto" else int(self.n_axes))
            sizes = self._sizes(search)
            self.n_axes_, self.held_out_kurtosis_ = self._validate(X, design, sizes, rng)
            weights = search.weights(self.n_axes_, self.n_components, rng)
        self.mean_, self.components_ = search.mean, weights * leading_signs(weights)[:, None]
        self.kurtosis_ = np.mean(centred_product(X, self.mean_, weights.T) ** 4, axis=0) - 3
        self.subspace_ = PCA(self.n_axes_).fit(X)
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Return the projections, of shape (n, n_components)."""
        X = self._new_input(X)
        return centred_product(X, self.mean_, self.components_.T)

    def _search_on(self, X: Matrix, n_axes: int) -> "_Search":
        moments = column_moments(X)
        singular_values, axes = principal_axes(X, moments.mean, min(n_axes, *X.shape))
        real = singular_values > NULL_SPREAD * singular_values[0]
        variances = singular_values[real] ** 2 / X.shape[0]
        whitening = axes[real] / np.sqrt(variances)[:, None]
        noise = self.noise_variance
        if self.objective != "noisy":
            noise = math.inf  # No direction has any signal, and kurtosis alone counts.
        elif noise is None:
            # The mean variance of the axes after the strong ones, or that of the last.
            varying = max(1, int(np.count_nonzero(moments.squares)))
            strong = variances[: min(self.n_components, varying - 1)]
            noise = max(0.0, moments.variance().sum() - strong.sum()) / (varying - len(strong))
        sign = -1.0 if self.objective == "min-kurtosis" else 1.0
        signal = np.diag(np.clip(1 - noise / variances, 0, 1))
        index = Index(centred_product(X, moments.mean, whitening.T), sign, signal)
        return _Search(moments.mean, whitening, index, noise)

    def _sizes(self, search: "_Search") -> list[int]:
        """Return the numbers of axes to try, doubling from ``n_components``."""
        most, least = len(search.whitening), self.n_components
        name, needed = ("n_components", least) if self.n_axes == "auto" else ("n_axes", self.n_axes)
        if most < int(needed):
            raise InputError(
                f"{name}={needed} is too many: these {counted(len(search.index.Z), 'sample')} with "
                f"{len(search.mean):,} feature(s) vary in {counted(most, 'direction')} only. "
                "Ask for fewer."
            )
        doublings = range(math.ceil(math.log2(most / least)) if self.n_axes == "auto" else 0)
        return [*(least * 2**i for i in doublings), most]

    def _validate(
        self, X: Matrix, design: Design, sizes: list[int], rng: np.random.Generator
    ) -> tuple[int, Array]:
        """Return the number of axes to use, and the held-out kurtosis of each component."""
        n = design.n_groups
        count = (
            min(MOST_SPLITS, max(1, ROWS_TO_DRAW // len(design))) if n >= FEWEST_TO_VALIDATE else 0
        )
        trials = (
            self._trial(X, design, sizes, rng) for _ in track(range(count), "Validating", count)
        )
        done = [trial for trial in trials if trial is not None]
        if not done:
            return sizes[0], np.full(self.n_components, np.nan)
        values, kurtoses = map(np.array, zip(*done, strict=True))
        # The standard error of the summed kurtoses of normal data.
        margin = math.sqrt(24 * self.n_components / min(n, 2 * (n // 5) * len(done)))
        scored = kurtoses[np.arange(len(done)), _fewest_as_good(values[..., 0], margin), 1]
        return sizes[_fewest_as_good(values.mean(axis=(0, 2)), margin)], scored.mean(axis=0)

    def _trial(
        self, X: Matrix, design: Design, sizes: list[int], rng: np.random.Generator
    ) -> tuple[Array, Array] | None:
        """Return two held-out parts' objective (sizes, 2) and kurtosis (sizes, 2, components)."""
        *parts, training = design.parts([len(design) // 5] * 2, rng)
        search, held_out = self._search_on(X[training], sizes[-1]), [X[rows] for rows in parts]
        if len(search.whitening) < self.n_components:
            return None
        found = [search.weights(size, self.n_components, rng) for size in sizes]
        scores = np.array([[search.score(part, weights) for part in held_out] for weights in found])
        return scores[:, :, 0].sum(axis=-1), scores[:, :, 1]


@dataclass(frozen=True)
class _Search:
    """The pursuit's view of one training set; ``whitening`` is (axes, m)."""

    mean: Array
    whitening: Array
    index: Index
    noise: float

    def weights(self, n_axes: int, count: int, rng: np.random.Generator) -> Array:
        leading = np.eye(len(self.whitening))[:, :n_axes]
        return pursue(self.index.within(leading), count, rng).T @ self.whitening[:n_axes]

    def score(self, X: Matrix, weights: Array) -> tuple[Array, Array]:
        """Return each direction's objective and kurtosis on other samples."""
        n = X.shape[0]
        squares = np.maximum(centred_product(X, self.mean, weights.T) ** 2, NULL_SPREAD**2)
        variance = squares.mean(axis=0)
        # About a known centre, n normal values have a mean fourth moment of 3n/(n + 2).
        kurtosis = np.mean(squares**2, axis=0) / variance**2 * (n + 2) / n - 3
        share = np.clip(1 - self.noise * np.sum(weights**2, axis=1) / variance, 0, 1)
        return self.index.sign * kurtosis + 2 * share**2, kurtosis


def _fewest_as_good(values: Array, margin: float) -> Any:
    """Return the first position along the last axis that is within ``margin`` of the best."""
    return np.argmax(values >= values.max(axis=-1, keepdims=True) - margin, axis=-1)
