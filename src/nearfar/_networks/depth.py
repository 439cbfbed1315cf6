"""A factor that all genes of a sample share, such as sequencing depth or an array's brightness."""

from dataclasses import replace

import numpy as np

from nearfar._compute.validation import dense
from nearfar._core.types import Array, InMemory, is_sparse
from nearfar._data.design import paired
from nearfar._networks.experiment import Experiment, summing
from nearfar._networks.statistics import rank_profiles
from nearfar.preprocessing import Log, MedianOfRatios

#: With fewer genes, one regulator may well move them all.
FEWEST_GENES = 20
#: A factor is the sample's own if this share of the genes rise with the others. A regulator that
#: activates a third of all genes gives 2/3.
MOST_GENES = 0.75
#: Fewer repeated samples than this may happen to be equally deep.
FEWEST_REPEATS = 8
#: Depth is read from about so many genes.
GAUGED_GENES = 500
GAUGED_VALUES = 10**6
#: Whole numbers that start above this are rounded intensities.
LEAST_COUNT = 100
#: A gene counts for the factor as if at least this share of its variance were its own.
LEAST_OWN = 0.02
OVERRULE = "To keep it, give --keep-depth (keep_depth=True)."
LEVELLED = f"Nearly all genes follow each sample's overall level, which was taken out. {OVERRULE}"
SHARES = (
    "All samples have one total, so genes that fall lift the others. Each sample's level was "
    f"therefore read from its typical gene. {OVERRULE}"
)
#: Totals are fixed if they have less than this share of the variance that their genes would give.
FIXED_TOTAL = 0.01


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
    if len(varying) < FEWEST_GENES or experiment.levelled:
        return experiment
    some = dense(X[:, varying[:: -(-len(varying) // GAUGED_GENES)]])
    if are_counts(X):
        X = Log(offset=1).fit_transform(MedianOfRatios().fit_transform(X))
        note = f"These are raw counts, so depth was taken out (median of ratios, log). {OVERRULE}"
        slopes, notes = 1 - 2.0 ** -np.asarray(X.mean(axis=0)).ravel(), [*experiment.notes, note]
        return replace(experiment, X=X, log2=True, depth_slopes=slopes, notes=notes)
    shared = sample_factor(rank_profiles(_among_replicates(some, experiment), experiment.batches))
    if shared is None and not _are_shares(X):
        return experiment
    shifts, slopes = _row_effects(some), np.ones(X.shape[1])
    note = SHARES if shared is None else LEVELLED
    experiment = replace(experiment, notes=[*experiment.notes, note])
    positive = some[:, (some > 0).all(axis=0)]
    if positive.shape[1] >= FEWEST_GENES:
        ratios = np.exp(_row_effects(np.log(positive)))
        if _spread(some / ratios[:, None]) < _spread(some - shifts[:, None]):
            return replace(experiment, factors=ratios)
    return replace(experiment, offsets=(shifts[:, None], slopes[None]), depth_slopes=slopes)


def _among_replicates(values: Array, experiment: Experiment) -> Array:
    """Depth differs between replicates too. A perturbation that moves most genes does not."""
    groups = paired(experiment.perturbed + 1, experiment.batches)
    sizes = np.bincount(groups)
    if len(groups) - len(sizes) < max(FEWEST_REPEATS, len(sizes) / 2):
        return values
    values = values - values[0]
    return values - (summing(groups, 1 / sizes[groups]) @ values)[groups]


def _are_shares(X: InMemory) -> bool:
    """Tell whether the values, or those that they are logs of, have one total, as CPM do."""
    values = dense(X[:: -(-X.shape[0] * X.shape[1] // GAUGED_VALUES)]).astype(float)
    below = values - values.max()
    return len(values) > 3 and any(
        form.sum(axis=1).var() < FIXED_TOTAL * form.var(axis=0).sum()
        for form in (values, np.exp2(below), np.exp(below))
    )


def are_counts(X: InMemory) -> bool:
    values = X.data if is_sparse(X) else X
    some = values[:: -(-values.size // GAUGED_VALUES)]
    return bool(not (some % 1).any() and 0 <= X.min() < LEAST_COUNT)


def _row_effects(values: Array) -> Array:
    """Return each row's level, by Tukey's median polish."""
    effects = np.zeros(len(values))
    for _ in range(3):
        effects = np.median(values - np.median(values - effects[:, None], axis=0), axis=1)
    return effects - np.median(effects)


def _spread(values: Array) -> float:
    return float(np.log(values.std(axis=0) + np.finfo(float).tiny).mean())
