"""Each gene's level and spread over a panel, and the patterns that run through most genes.

A batch that nobody recorded looks like that. A pathway does not: it moves a minority of genes.
"""

import numpy as np
from scipy.sparse.linalg import lsqr
from sklearn.utils.extmath import randomized_svd

from nearfar._compute.blocks import column_blocks
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array
from nearfar._networks.conditions import BLOCK_VALUES, Conditions
from nearfar._networks.statistics import CLIP, MAD_TO_SD, centre_and_scale

#: Patterns are sought in these numbers, until some are weak. If all are strong, the batches are
#: so many that a gene's spread over the panel takes them in as noise.
RANKS = (16, 100)
#: A pattern must exceed the largest singular value of noise, √rows + √columns, by this factor.
#: At 1.25 a hub was taken for a batch in 6 of 20 networks with large hubs; at 1.5, in one.
MARGIN = 1.5
#: One that rests on fewer experiments than this may be the work of a master regulator.
FEWEST_EXPERIMENTS = 4
#: With fewer genes, a cascade can easily move most of them.
FEWEST_GENES = 50
#: Each round uncovers weaker patterns. Two or three are usual.
MOST_ROUNDS = 8
HUBER_STEPS = 4


def centre_panel(conditions: Conditions) -> tuple[Array, Array]:
    """Take each gene's centre and the hidden batches out of ``conditions.means``, in place.

    Returns each gene's remaining spread over the panel, and the conditions' orthonormal scores on
    the patterns that were removed. Responsive genes stay as they are, and have no spread.
    """
    means = conditions.means
    centre, scale = _recentre(conditions)
    # The patterns found so far are scores @ loadings, in the units of the data.
    scores, loadings = np.zeros((len(means), 0)), np.zeros((0, means.shape[1]))
    for _ in range(MOST_ROUNDS * (np.count_nonzero(scale) >= FEWEST_GENES)):
        found = _patterns(conditions, scale, scores, loadings)
        if found.shape[1] == scores.shape[1] == 0:
            break
        # Removing only some of too many batches would leave heavy tails, so none are removed.
        settled = found.shape[1] in (0, scores.shape[1])
        means += scores @ loadings
        scores, loadings = found, _robust_loadings(conditions, found)
        means -= scores @ loadings
        scale = _recentre(conditions)[1]
        if settled:
            break
    if len(conditions.layout.wild) and not len(loadings):
        means += (1 - conditions.trust) * centre
    return scale, scores


def unrecorded(patterns: Array, conditions: Conditions) -> int:
    """Count the patterns that are not just the error of a recorded batch's baseline."""
    left = (lsqr(conditions.layout.per_batch, pattern)[3] ** 2 for pattern in patterns.T)
    return round(sum(left))


def _recentre(conditions: Conditions) -> Array:
    """Return the centres that were subtracted, and the spreads of a condition of mean variance."""
    weight = conditions.layout.weight
    evened = np.sqrt(weight * np.mean(1 / weight))[:, None]

    def recentre(columns: slice) -> Array:
        means, own = conditions.means[:, columns], conditions.own(columns)
        own &= ~own.all(axis=0)
        (centre, scale), usual = centre_and_scale(means, own), ~conditions.responsive[columns]
        means -= centre * usual
        if np.ptp(conditions.layout.weights):
            scale = centre_and_scale(means * evened, own)[1]
        return np.array([centre, scale]) * usual

    return np.hstack(thread_map(recentre, column_blocks(conditions.means, BLOCK_VALUES)))


def _patterns(conditions: Conditions, scale: Array, scores: Array, loadings: Array) -> Array:
    """Return orthonormal scores of the experiments on the patterns that are dense and strong."""
    unit = np.where(scale > 0, scale, np.inf)
    # Clipping the residuals hides the large, sparse effects of regulation.
    table = conditions.means / unit
    np.clip(table, -CLIP, CLIP, out=table)
    table[conditions.own()] = 0
    if len(loadings):
        table += scores @ (loadings / unit)
    table = table[:, scale > 0]
    table -= table.mean(axis=0)
    for rank in np.minimum(RANKS, min(table.shape) // 2):
        left, strength, right = randomized_svd(table, int(rank), n_iter=3, random_state=0)
        # The length of each pattern, had all genes the loading of the typical one.
        dense = strength * MAD_TO_SD * np.median(np.abs(right), axis=1) * table.shape[1] ** 0.5
        strong = dense > MARGIN * np.sqrt(table.shape).sum()
        if not strong[-1]:
            return left[:, strong & (1 / np.sum(left**4, axis=0) >= FEWEST_EXPERIMENTS)]
    return left[:, :0]


def _robust_loadings(conditions: Conditions, scores: Array) -> Array:
    """Regress each gene on the scores, by Huber's method of modified residuals."""

    def regress(columns: slice) -> Array:
        own = conditions.own(columns)
        values = np.where(own, 0, conditions.means[:, columns])
        loadings = scores.T @ values
        for _ in range(HUBER_STEPS):
            residuals = values - scores @ loadings
            centre, scale = centre_and_scale(residuals, own)
            clipped = np.clip(residuals - centre, -CLIP * scale, CLIP * scale)
            loadings += scores.T @ np.where(own, 0, clipped)
        return loadings * ~conditions.responsive[columns]

    return np.hstack(thread_map(regress, column_blocks(conditions.means, BLOCK_VALUES)))
