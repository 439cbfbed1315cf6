"""Studies with no outcome, each with further samples of its population, which tell the truth.

A source makes independent rows in the image of a public set. A trait then alters the study and the
fresh rows alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

import nearfar
from calibration import studies


@dataclass(frozen=True)
class Draw:
    """A study, and ``fresh`` rows, among which those of one subject are adjacent."""

    X: np.ndarray
    fresh: np.ndarray
    groups: np.ndarray | None = None


def _template(rng, features):
    return studies.real_matrix(rng, (30, 300), studies.between(rng, *features))


def _along_axes(X, scores):
    """Give independent scores of unit variance the mean and covariance of ``X``."""
    _, spreads, axes = linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return X.mean(axis=0) + scores(len(spreads)) * (spreads / np.sqrt(len(X))) @ axes


def gaussian(rng, n, features):
    """One Gaussian cloud with a real covariance."""
    return _along_axes(_template(rng, features), lambda d: rng.normal(size=(n, d)))


def skewed(rng, n, features):
    """One cloud with a real covariance, lognormal along each of its axes."""
    s = rng.uniform(0.4, 1)
    mean, spread = np.exp(s**2 / 2), np.sqrt(np.expm1(s**2) * np.exp(s**2))
    return _along_axes(
        _template(rng, features), lambda d: (rng.lognormal(0, s, (n, d)) - mean) / spread
    )


def margins(rng, n, features):
    """Independent columns, each with the quantiles of a real one."""
    columns = np.sort(_template(rng, features), axis=0).T
    places = np.linspace(0, 1, columns.shape[1])
    return np.column_stack([np.interp(rng.random(n), places, column) for column in columns])


def real(rng, n, features):
    """Real rows. A set with too few gives all that it has."""
    large = [X for X in studies.matrices().values() if len(X) >= min(n // 10, 300)]
    X = large[rng.integers(len(large))]
    X = X[rng.permutation(len(X))[:n]]
    varying = rng.permutation(np.flatnonzero(np.ptp(X, axis=0)))
    return X[:, np.sort(varying[: studies.between(rng, *features)])].astype(float)


CLOUDS = (gaussian, skewed, margins)


def plain(rng, X):
    return X, None


def depth(rng, X):
    return studies.depth(rng, X, True).X, None


def outliers(rng, X):
    """Three samples in a hundred lie 3 to 20 times as far out."""
    centre, factors = np.median(X, axis=0), rng.uniform(3, 20, (len(X), 1))
    return np.where(rng.random((len(X), 1)) < 0.03, centre + (X - centre) * factors, X), None


def replicates(rng, X):
    """Each subject is measured one to four times, with a tenth to half of the spread as noise."""
    subjects = np.repeat(np.arange(len(X)), rng.integers(1, 5, len(X)))
    noise = rng.normal(size=(len(subjects), X.shape[1])) * X.std(axis=0) * rng.uniform(0.1, 0.5)
    return X[subjects] + noise, subjects


def unless_too_few(judge):
    """Copies and close rows count as one, so a small study may be refused. It claims nothing."""

    def judged(draw):
        try:
            return judge(draw)
        except nearfar.InputError as error:
            if "distinct samples" not in str(error):
                raise
            return {}

    return judged


def family(sources, trait, samples, features, fresh=10):
    """Return a maker of studies of so many subjects, with up to ``fresh`` times as many more."""

    def make(rng):
        n = studies.between(rng, *samples)
        rows = rng.choice(sources)(rng, n * (1 + fresh), features)
        n = min(n, len(rows) // 2) if fresh else n
        X, subjects = trait(rng, rows)
        if subjects is None:
            return Draw(X[:n], X[n:])
        return Draw(X[subjects < n], X[subjects >= n], subjects[subjects < n])

    return make
