"""A factor that all genes of a sample share, such as sequencing depth or an array's brightness."""

from dataclasses import replace

import numpy as np

from nearfar._compute.validation import dense
from nearfar._core.types import Array, is_sparse
from nearfar._networks.experiment import Experiment
from nearfar._networks.statistics import normal_scores
from nearfar.preprocessing import Log, MedianOfRatios

#: With fewer genes, one regulator may well move them all.
FEWEST_GENES = 20
#: A factor is the sample's own if this share of the genes rise with the others. A regulator that
#: activates a third of all genes gives 2/3.
MOST_GENES = 0.75
#: Depth is read from about so many genes.
GAUGED_GENES = 500
#: Whole numbers that start above this are rounded intensities.
LEAST_COUNT = 100
#: A gene counts for the factor as if at least this share of its variance were its own.
LEAST_OWN = 0.02
OVERRULE = "To keep it, give --keep-depth (keep_depth=True)."
LEVELLED = f"Nearly all genes follow each sample's overall level, which was taken out. {OVERRULE}"


def sample_factor(profiles: Array) -> Array | None:
    """Return the unit vector that nearly all of the unit rows (genes, samples) follow, if any."""
    profiles = profiles[profiles.any(axis=1)]
    total = profiles.sum(axis=0)
    if len(profiles) < FEWEST_GENES or np.mean(profiles @ total > 1) < MOST_GENES:
        return None
    return total / np.linalg.norm(total)


def without_factor(profiles: Array, factor: Array) -> int:
    """Take the factor out of unit rows in place, and return the degrees of freedom that it cost.

    The factor is itself a sum of the genes, so regressing on it would tie them together. They are
    whitened instead, which leaves as much of it as independent genes would have.
    """
    for _ in range(2):
        loadings = profiles @ factor
        own = np.maximum(1 - loadings**2, LEAST_OWN)
        factor = (loadings / own) @ profiles
        factor /= np.linalg.norm(factor)
    loadings = profiles @ factor
    strength = np.sum(loadings**2 / np.maximum(1 - loadings**2, LEAST_OWN))
    # Low counts follow depth along a curve.
    basis = np.linalg.qr(np.vander(factor, 3, increasing=True))[0][:, 1:]
    parts = profiles @ basis
    parts[:, 0] *= 1 - 1 / np.sqrt(max(strength, 1))
    profiles -= parts @ basis.T
    return basis.shape[1]


def at_equal_depth(experiment: Experiment) -> Experiment:
    """Normalise and log raw counts; of other data, even out the samples' levels if they differ."""
    X, varying = experiment.X, np.flatnonzero(experiment.varies)
    if len(varying) < FEWEST_GENES:
        return experiment
    some = dense(X[:, varying[:: -(-len(varying) // GAUGED_GENES)]])
    if 0 <= X.min() < LEAST_COUNT and not (some % 1).any():
        X = Log(offset=1).fit_transform(MedianOfRatios().fit_transform(X))
        note = f"These are raw counts, so depth was taken out (median of ratios, log). {OVERRULE}"
        X = X.tocsc() if is_sparse(X) else X
        return replace(experiment, X=X, notes=[*experiment.notes, note])
    if sample_factor(normal_scores(some, experiment.batches)) is None:
        return experiment
    shifts, factors = _row_effects(some), np.ones(len(some))
    positive = some[:, (some > 0).all(axis=0)]
    if positive.shape[1] >= FEWEST_GENES:
        ratios = np.exp(_row_effects(np.log(positive)))
        if _spread(some / ratios[:, None]) < _spread(some - shifts[:, None]):
            shifts, factors = np.zeros(len(some)), ratios
    return replace(experiment, shifts=shifts, factors=factors, notes=[*experiment.notes, LEVELLED])


def _row_effects(values: Array) -> Array:
    """Return each row's level, by Tukey's median polish."""
    effects = np.zeros(len(values))
    for _ in range(3):
        effects = np.median(values - np.median(values - effects[:, None], axis=0), axis=1)
    return effects - np.median(effects)


def _spread(values: Array) -> float:
    return float(np.log(values.std(axis=0) + np.finfo(float).tiny).mean())
