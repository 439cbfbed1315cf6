"""The generative model: hidden factors behind noisy features."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearfar._compute.blocks import radii
from nearfar._compute.moments import column_moments
from nearfar._compute.principal_axes import leading_signs
from nearfar._compute.stored import in_memory
from nearfar._compute.threads import serial_blas
from nearfar._core.errors import InputError, counted, require_choice, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, Matrix, MatrixLike, Seed
from nearfar._methods.linear.factor_fitting import (
    PRIORS,
    Data,
    FactorModel,
    Posterior,
    fit_gaussian,
    infer,
    refit,
)
from nearfar._methods.linear.pca import PCA
from nearfar._methods.linear.projection import Projection
from nearfar._methods.selection.association import ratio

#: Passes over several factors when placing a row. It is fixed, so that the batch does not matter.
SWEEPS = 30
#: "auto" leaves the Gaussian prior only for this much log-likelihood: a Bayes factor of 20, which
#: Kass and Raftery (1995) call strong evidence.
STRONG_EVIDENCE = 3.0


class LatentFactor(Projection):
    """Fit x = μ + a·y + δ, with a hidden factor y and Gaussian noise δ of its own in each feature.

    This is the model of Kabán (2011), section 3.4.1, fitted by maximum likelihood. Each step costs
    two passes over the data. The posterior is exact for one factor, and for the Gaussian prior;
    otherwise it treats the factors as independent given a row (mean field).

    Parameters
    ----------
    n_components : int
        The number of independent factors.
    prior : "auto", "laplace", "gaussian" or "uniform"
        The factors' distribution, with mean 0 and variance 1. "auto" takes the Gaussian unless
        another is clearly more likely.
    max_iter : int
    random_state : int, generator or None
        Matters for several factors only.

    Attributes
    ----------
    components_ : array (n_components, m)
        The loadings, strongest factor first.
    noise_variance_, mean_ : arrays (m,)
    prior_ : str
    signal_share_ : float
        ρ, the factors' share of the variance.
    leading_term_ : float
        Eq. 31 for distances between pairs: (kurt(y)/2 + 2)·ρ² with one factor. It is the relative
        variance that remains however many such features are added.
    n_iter_, n_duplicates_ : int

    Examples
    --------
    >>> from nearfar.datasets import make_factor_data
    >>> X, y = make_factor_data(2000, np.ones(30), factor="laplace")
    >>> model = LatentFactor().fit(X)
    >>> model.prior_, round(model.signal_share_, 1)
    ('laplace', 0.5)
    """

    _saved = (
        "components_",
        "noise_variance_",
        "mean_",
        "prior_",
        "signal_share_",
        "leading_term_",
        "n_iter_",
        "n_duplicates_",
        "subspace_",
    )

    def __init__(
        self,
        n_components: int = 1,
        *,
        prior: str = "auto",
        max_iter: int = 500,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.prior = prior
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit the model to ``X``, of shape (N, m)."""
        require_choice("prior", self.prior, ("auto", *PRIORS))
        require_count("max_iter", self.max_iter)
        X = in_memory(self._distinct_input(X))
        moments, n_samples = column_moments(X), X.shape[0]
        data = Data(X, moments.mean, moments.variance())
        varying = int(np.count_nonzero(data.variance))
        if require_count("n_components", self.n_components) > (most := min(n_samples - 1, varying)):
            raise InputError(
                f"n_components={self.n_components} is too many: "
                f"{counted(n_samples, 'distinct sample')} that vary in {varying:,} feature(s) "
                f"allow at most {counted(most, 'factor')}. Ask for fewer."
            )
        fits, evidence, rng = {}, {}, generator(self.random_state)
        with serial_blas():
            gaussian = fit_gaussian(data, self.n_components, self.max_iter)
            for name in PRIORS if self.prior == "auto" else [self.prior]:
                plain = name == "gaussian"
                fit = gaussian if plain else refit(data, gaussian.model, name, self.max_iter, rng)
                fits[name] = fit
                evidence[name] = fit.log_likelihood * n_samples + plain * STRONG_EVIDENCE
        self.prior_ = max(evidence, key=evidence.__getitem__)
        if not (fit := fits[self.prior_]).converged:
            warnings.warn(
                f"The fit was still improving after {self.max_iter} steps, as happens when the "
                "data has fewer clear factors than asked for. Ask for fewer, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        model = fit.model
        A = model.loadings[:, np.argsort(-model.precision.diagonal(), kind="stable")].T
        self.components_ = A * leading_signs(A * np.sqrt(ratio(1, data.variance)))[:, None]
        self.noise_variance_ = model.noise
        self.mean_ = data.mean - model.loadings @ model.centre
        shares = A @ A.T / (np.sum(A**2) + model.noise.sum())
        self.signal_share_ = float(shares.trace())
        of_kurtosis = PRIORS[self.prior_].kurtosis / 2 * np.sum(shares.diagonal() ** 2)
        self.leading_term_ = float(of_kurtosis + 2 * np.sum(shares**2))
        self.n_iter_ = fit.n_iter
        self.subspace_ = PCA(self.n_components).fit(data.X)
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Return the factors' posterior means, of shape (n, n_components)."""
        return self._posterior(self._new_input(X)).mean

    def posterior(self, X: MatrixLike) -> tuple[Array, Array]:
        """Return the factors' posterior means and variances, each (n, n_components)."""
        posterior = self._posterior(self._new_input(X))
        return posterior.mean, posterior.variance

    def score_samples(self, X: MatrixLike) -> Array:
        """Return each row's log-likelihood; a lower bound where the posterior is not exact.

        Features that were constant in training are left out.
        """
        X = self._new_input(X)
        misfit = radii(X, self.mean_, np.sqrt(ratio(1, self.noise_variance_))) ** 2
        return self._model().log_normaliser() - misfit / 2 + self._posterior(X).log_evidence

    def score(self, X: MatrixLike, y: Any = None) -> float:
        """Return the mean log-likelihood, with which to compare models on held-out rows."""
        return float(self.score_samples(X).mean())

    def _model(self) -> FactorModel:
        return FactorModel(
            self.components_.T, self.noise_variance_, np.zeros(len(self.components_))
        )

    def _posterior(self, X: Matrix) -> Posterior:
        model, prior = self._model(), PRIORS[self.prior_]
        coupled = len(self.components_) > 1 and self.prior_ != "gaussian"
        with serial_blas():
            pull = model.pull(X, self.mean_)
            posterior = infer(prior, pull, model.precision)
            for _ in range(SWEEPS if coupled else 0):
                posterior = infer(prior, pull, model.precision, posterior.mean)
        return posterior
