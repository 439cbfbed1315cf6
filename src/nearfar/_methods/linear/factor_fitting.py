"""Maximum likelihood for x = μ + A·y + δ by EM, under priors on y with mean 0 and variance 1."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, optimize, sparse, special

from nearfar._compute.blocks import centred_cross_product, centred_product
from nearfar._compute.moments import column_moments
from nearfar._compute.principal_axes import principal_axes
from nearfar._compute.progress import track
from nearfar._core.types import Array, InMemory, Matrix, is_sparse
from nearfar._methods.linear.kurtosis_search import Index, pursue
from nearfar._methods.selection.association import ratio

#: A posterior is integrated until its logarithm has fallen this far, which leaves out 1e-11.
#: The closed forms cancel all their digits where the signal is very weak or very strong.
DEPTH = 25.0
NODES, NODE_WEIGHTS = special.roots_legendre(32)

#: A feature keeps at least this share of its variance as noise, or the likelihood has no maximum.
LEAST_NOISE = 1e-6
#: A factor that reaches no feature still needs a precision to divide by.
LEAST_PRECISION = 1e-12
#: Fitting stops when a step adds less than this to a sample's log-likelihood.
TOLERANCE = 1e-4
#: EM steps between two searches for the factors' scale and centre.
STEPS_PER_ROUND = 5


@dataclass(frozen=True)
class Posterior:
    """For each row: its factors' part of the log-likelihood, and their moments, (n,) or (n, k)."""

    log_evidence: Array
    mean: Array
    variance: Array


@dataclass(frozen=True)
class Piece:
    """The log density ``level + slope·y - precision·y²/2``, from ``low`` to ``high``."""

    low: float
    high: float
    level: float
    slope: float = 0.0
    precision: float = 0.0

    def posterior(self, pull: Array, precision: float) -> Posterior:
        pull, precision = pull + self.slope, precision + self.precision
        peak = np.clip(pull / precision, self.low, self.high)
        tilt = pull - precision * peak
        reach = 2 * DEPTH / (np.abs(tilt) + np.sqrt(tilt**2 + 2 * DEPTH * precision))
        left, right = np.maximum(self.low - peak, -reach), np.minimum(self.high - peak, reach)
        half = (right - left) / 2
        offsets = (left + half)[:, None] + half[:, None] * NODES
        mass = np.exp(offsets * (tilt[:, None] - precision / 2 * offsets)) * NODE_WEIGHTS
        total = mass.sum(axis=1)
        shift = np.einsum("ij,ij->i", mass, offsets) / total
        variance = np.einsum("ij,ij,ij->i", mass, offsets, offsets) / total - shift**2
        at_peak = self.level + peak * (pull - precision / 2 * peak)
        return Posterior(at_peak + np.log(total * half), peak + shift, variance)


@dataclass(frozen=True)
class Prior:
    kurtosis: float
    pieces: tuple[Piece, ...]

    def posterior(self, pull: Array, precision: float) -> Posterior:
        """Combine with the likelihood exp(pull·y - precision·y²/2), for each ``pull`` (n,)."""
        parts = [piece.posterior(pull, precision) for piece in self.pieces]
        logs = np.array([part.log_evidence for part in parts])
        shares = np.exp(logs - logs.max(axis=0))
        total = shares.sum(axis=0)
        mean = np.sum(shares * [part.mean for part in parts], axis=0) / total
        spreads = [part.variance + (part.mean - mean) ** 2 for part in parts]
        variance = np.sum(shares * spreads, axis=0) / total
        return Posterior(logs.max(axis=0) + np.log(total), mean, variance)


_ROOT_2, _ROOT_3 = math.sqrt(2), math.sqrt(3)

PRIORS = {
    "gaussian": Prior(0.0, (Piece(-math.inf, math.inf, -math.log(2 * math.pi) / 2, precision=1),)),
    "laplace": Prior(
        3.0,
        (
            Piece(-math.inf, 0, -math.log(_ROOT_2), slope=_ROOT_2),
            Piece(0, math.inf, -math.log(_ROOT_2), slope=-_ROOT_2),
        ),
    ),
    "uniform": Prior(-1.2, (Piece(-_ROOT_3, _ROOT_3, -math.log(2 * _ROOT_3)),)),
}


@dataclass(frozen=True)
class Data:
    X: InMemory
    mean: Array
    variance: Array


@dataclass(frozen=True)
class FactorModel:
    """Loadings (m, k) and noise variances (m,). The data's mean lies at y = ``centre`` (k,)."""

    loadings: Array
    noise: Array
    centre: Array

    @cached_property
    def weights(self) -> Array:
        """Ψ⁻¹A, with 0 for a constant feature, which then plays no part."""
        return self.loadings * ratio(1, self.noise)[:, None]

    @cached_property
    def precision(self) -> Array:
        return self.loadings.T @ self.weights + LEAST_PRECISION * np.eye(self.loadings.shape[1])

    def pull(self, X: Matrix, mean: Array) -> Array:
        """Return AᵀΨ⁻¹(x - μ), which is all that a row says about its factors."""
        return centred_product(X, mean, self.weights) + self.centre @ self.precision

    def log_normaliser(self) -> float:
        return -float(np.log(2 * np.pi * self.noise[self.noise > 0]).sum()) / 2

    def log_likelihood_without_factors(self, data: Data) -> float:
        misfit = data.variance @ ratio(1, self.noise) + self.centre @ self.precision @ self.centre
        return self.log_normaliser() - misfit / 2


@dataclass(frozen=True)
class Fit:
    model: FactorModel
    log_likelihood: float
    n_iter: int
    converged: bool


def infer(prior: Prior, pull: Array, precision: Array, start: Array | None = None) -> Posterior:
    """Update each factor once, given the others' means (mean field); exact for one factor."""
    own = precision.diagonal()
    between = precision - np.diag(own)
    mean = pull @ np.linalg.inv(precision + np.eye(len(own))) if start is None else start.copy()
    variance, evidence = np.empty_like(mean), np.zeros(len(mean))
    for j in range(len(own)):
        explained = mean @ between[j]
        posterior = prior.posterior(pull[:, j] - explained, own[j])
        mean[:, j], variance[:, j] = posterior.mean, posterior.variance
        evidence += posterior.log_evidence + explained * posterior.mean
    return Posterior(evidence - np.sum(mean * (mean @ between), axis=1) / 2, mean, variance)


def fit_gaussian(data: Data, count: int, max_iter: int) -> Fit:
    """Fit classical factor analysis, with the factors' posteriors made independent."""
    model, history = _from_principal_axes(data, count), [-math.inf]
    for n_iter in track(range(1, max_iter + 1), "Fitting the factors", max_iter):
        pull, posterior_precision = model.pull(data.X, data.mean), model.precision + np.eye(count)
        covariance = np.linalg.inv(posterior_precision)
        mean = pull @ covariance
        evidence = np.sum(pull * mean) / len(mean) - np.linalg.slogdet(posterior_precision)[1]
        history.append(model.log_likelihood_without_factors(data) + evidence / 2)
        converged = history[-1] - history[-2] < TOLERANCE
        if converged or n_iter == max_iter:
            break
        model, spread = _regress(data, mean, covariance)
        # Giving the factors unit variance at once (Liu, Rubin and Wu 1998) saves many steps.
        model = replace(model, loadings=model.loadings @ np.linalg.cholesky(spread))
    rotation = np.linalg.eigh(model.precision)[1][:, ::-1]
    model = FactorModel(model.loadings @ rotation, model.noise, np.zeros(count))
    return Fit(model, history[-1], n_iter, converged)


def refit(
    data: Data, start: FactorModel, name: str, max_iter: int, rng: np.random.Generator
) -> Fit:
    """Fit under another prior, starting from the Gaussian model."""
    prior = PRIORS[name]
    # Turn the factors toward the prior's kurtosis, which EM does slowly if the noise is weak.
    scores, count = start.pull(data.X, data.mean), start.loadings.shape[1]
    white = linalg.polar(scores / np.maximum(scores.std(axis=0), LEAST_PRECISION))[0]
    sign = math.copysign(1, prior.kurtosis)
    index = Index(white * math.sqrt(len(white)), sign, np.zeros((count, count)))
    model = replace(start, loadings=start.loadings @ pursue(index, count, rng))
    mean, history = None, [-math.inf]
    for n_iter in track(range(1, max_iter + 1), "Fitting the factors", max_iter):
        pull = model.pull(data.X, data.mean)
        posterior = infer(prior, pull, model.precision, mean)
        history.append(model.log_likelihood_without_factors(data) + posterior.log_evidence.mean())
        mean = posterior.mean
        rescaling = n_iter % STEPS_PER_ROUND == 1
        just_rescaled = n_iter % STEPS_PER_ROUND == 2
        converged = just_rescaled and history[-1] - history[-3] < 2 * TOLERANCE
        if converged or n_iter == max_iter:
            break
        if rescaling:
            model, mean = _rescaled(model, prior, pull, mean)
        else:
            model, _ = _regress(data, mean, np.diag(posterior.variance.mean(axis=0)))
    return Fit(model, history[-1], n_iter, converged)


def _from_principal_axes(data: Data, count: int) -> FactorModel:
    """Start from the standardised data's axes, so that the features' units do not matter."""
    units = np.sqrt(data.variance)
    if is_sparse(data.X):
        scaled = sparse.csr_array(data.X @ sparse.diags_array(ratio(1, units)))
    else:
        scaled = data.X * ratio(1, units)
    singular_values, axes = principal_axes(scaled, column_moments(scaled).mean, count)
    loadings = units[:, None] * axes.T * singular_values / math.sqrt(data.X.shape[0])
    # Leaves every feature some noise, from which EM can move either way.
    noise = data.variance - 0.9 * np.sum(loadings**2, axis=1)
    return FactorModel(math.sqrt(0.9) * loadings, noise, np.zeros(count))


def _regress(data: Data, mean: Array, covariance: Array) -> tuple[FactorModel, Array]:
    """Return the regression of the features on the factors, and the factors' covariance."""
    centre = mean.mean(axis=0)
    spread = (mean - centre).T @ (mean - centre) / len(mean) + covariance
    products = centred_cross_product(data.X, data.mean, mean - centre).T / len(mean)
    loadings = products @ np.linalg.inv(spread) * (data.variance > 0)[:, None]
    noise = data.variance - np.sum(loadings * products, axis=1)
    return FactorModel(loadings, np.maximum(noise, LEAST_NOISE * data.variance), centre), spread


def _rescaled(
    model: FactorModel, prior: Prior, pull: Array, mean: Array
) -> tuple[FactorModel, Array]:
    """Set each factor's scale and centre to their best; EM hardly moves them in weak noise."""
    own, mean = model.precision.diagonal(), mean.copy()
    between = model.precision - np.diag(own)
    scales, shifts = np.ones(len(own)), np.zeros(len(own))
    for j in range(len(own)):
        estimates = (pull[:, j] - mean @ between[j]) / own[j]
        scales[j], shifts[j], mean[:, j] = _best_scale_and_shift(prior, estimates, own[j])
    centre = (model.centre - shifts) / scales
    return FactorModel(model.loadings * scales, model.noise, centre), (mean - shifts) / scales


def _best_scale_and_shift(
    prior: Prior, estimates: Array, precision: float
) -> tuple[float, float, Array]:
    """Fit estimates = shift + scale·y + error; also return the posterior means of the signal."""

    def signal(scale: float, shift: float) -> tuple[Array, Array, Array]:
        y = prior.posterior(scale * precision * (estimates - shift), scale**2 * precision)
        return y.log_evidence, shift + scale * y.mean, scale**2 * y.variance

    def cost(point: Array) -> tuple[float, Array]:
        scale, shift = math.exp(point[0]), point[1]
        evidence, mean, variance = signal(scale, shift)
        error = estimates - mean
        slope = [np.mean(error * (mean - shift) - variance), error.mean()]
        value = np.mean(precision * (estimates - shift) ** 2 / 2 - evidence)
        return value, -precision * np.array(slope)

    bounds = [(-1.0, 1.0), (-1.0, 1.0)]
    best = optimize.minimize(cost, np.zeros(2), jac=True, bounds=bounds, method="L-BFGS-B").x
    return math.exp(best[0]), best[1], signal(math.exp(best[0]), best[1])[1]
