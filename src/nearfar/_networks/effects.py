"""What perturbing each gene does to every other, and which of those effects are direct."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from nearfar._compute.blocks import row_blocks
from nearfar._core.types import Array
from nearfar._networks.conditions import Conditions
from nearfar._networks.noise import Noise
from nearfar._networks.statistics import q_values, two_sided

#: A perturbed gene's own transcript has clearly risen or fallen beyond this many standard errors.
CLEAR = 3.0
#: No shift counts that is this small beside the gene's largest. It matters in noise-free
#: simulations, where cascades reach every gene.
RESOLUTION = 1e-3

#: The false discovery rate at which a step of a path is believed. It is fixed, so that scores and
#: q-values do not depend on the rate that the user asks for.
PATH_RATE = 0.05
#: A mediator's effect is not extrapolated beyond twice its own perturbation.
MOST_EXTRAPOLATION = 2.0
ROUNDS = 3
#: On a log scale a knockout's own fall is huge, and paths give several times their prediction. So
#: the bound is held this far above the median of the clearest quarter, given enough of those.
HEADROOM = 1.5
CLEAREST = 0.75
FEWEST_PATHS = 10
GAUGED_ROWS = 1000


@dataclass(frozen=True)
class Effects:
    """One row for each perturbed gene, one column for each gene."""

    genes: Array
    #: The shift at the strongest perturbation, and its standard error (infinite if untestable).
    shifts: Array
    errors: Array
    dof: Array
    #: The shift of the perturbed gene itself, and that in standard errors.
    own_shift: Array
    own_t: Array

    @property
    def direction(self) -> Array:
        """Return -1 for a loss of the gene, and 1 where its transcript clearly rose."""
        return np.where(self.own_t > CLEAR, 1, -1)


def combine_strengths(conditions: Conditions, noise: Noise, varies: Array) -> Effects:
    """Regress each gene's shifts on the dose, which is read from the perturbed gene itself."""
    genes, row = np.unique(conditions.gene, return_inverse=True)
    every = np.arange(len(row))
    change = conditions.means[every, conditions.gene]
    # A gene's strongest condition comes first.
    strongest = change[np.searchsorted(conditions.gene, genes)][row]
    dose = np.divide(change, strongest, out=np.ones(len(row)), where=strongest != 0).clip(-1, 1)
    weight = conditions.size * dose
    weight /= np.bincount(row, weight * dose)[row]
    weights = sparse.csr_array((weight, (row, every)))
    shifts, errors = weights @ conditions.means, weights.power(2) @ noise.variances
    np.sqrt(errors, out=errors)
    finest = RESOLUTION * np.maximum(shifts.max(axis=0), -shifts.min(axis=0))
    np.maximum(errors, finest, out=errors, where=errors > 0)
    own = np.arange(len(genes)), genes
    own_shift = shifts[own]
    own_t = own_shift / np.maximum(errors[own], np.abs(own_shift) * 1e-9 + 1e-300)
    errors[errors == 0] = errors[own] = np.inf
    errors[:, ~varies] = errors[~varies[genes]] = np.inf
    dof = np.bincount(row, noise.dof * weight * dose)
    return Effects(genes, shifts, errors, dof, own_shift, own_t)


@dataclass(frozen=True)
class Pairs:
    """The pairs whose p-value could matter; ``rows`` index the perturbed genes."""

    rows: Array
    targets: Array
    #: Whether the perturbation moves the target at all, by any path.
    moved: Array
    #: The part of the shift that no path explains, in standard errors, and its p-value.
    t: Array
    p_values: Array


def prune(effects: Effects, rate: float) -> Pairs:
    """Test each shift against what two-step paths predict.

    Perturbing g moves k by some share of k's own perturbation, and so should move k's targets by
    that share of their response to k. Responses saturate, so the prediction is an upper bound:
    the null hypothesis is the whole interval from zero to it.
    """
    least = stats.norm.isf(max(rate, PATH_RATE) / 2)
    blocks = row_blocks(effects.shifts)
    large = [np.abs(effects.shifts[block]) / effects.errors[block] > least for block in blocks]
    rows, targets = np.nonzero(np.vstack(large))
    shifts, errors = effects.shifts[rows, targets], effects.errors[rows, targets]
    n_tests, dof = int(np.isfinite(effects.errors).sum()), effects.dof[rows]
    t = shifts / errors
    p_values = two_sided(t, dof)
    moved = direct = q_values(p_values, n_tests) <= PATH_RATE
    # How far each perturbation moves each perturbed gene, in units of the latter's own shift.
    steps = moved & np.isin(targets, effects.genes)
    mediators = np.searchsorted(effects.genes, targets[steps])
    own = np.maximum(abs(effects.own_shift[mediators]), abs(shifts[steps]) / MOST_EXTRAPOLATION)
    share = shifts[steps] / (own * effects.direction[mediators])
    shares = sparse.csr_array((share, (rows[steps], mediators)), (len(effects.genes),) * 2)
    for _ in range(ROUNDS):
        at = rows[direct], targets[direct]
        edges = sparse.csr_array((shifts[direct], at), effects.shifts.shape)
        low, high = _path_bounds(_gain(effects, shares, edges) * shares, edges, rows, targets)
        before, t = t, (shifts - np.clip(shifts, low, high)) / errors
        changed = t != before
        p_values[changed] = two_sided(t[changed], dof[changed])
        direct = q_values(p_values, n_tests) <= PATH_RATE
    return Pairs(rows, targets, moved, t, p_values)


def _gain(effects: Effects, shares: sparse.csr_array, edges: sparse.csr_array) -> float:
    """Return the factor that lifts the predictions above what the clearest paths really give."""
    some = np.arange(shares.shape[0])[:: -(-shares.shape[0] // GAUGED_ROWS)]
    paths = (shares[some] @ edges).tocoo()
    at = some[paths.row], paths.col
    clarity = np.abs(paths.data) / effects.errors[at]
    clear = clarity > np.quantile(clarity, CLEAREST) if len(clarity) else clarity > 0
    if clear.sum() < FEWEST_PATHS:
        return 1.0
    return max(1.0, HEADROOM * float(np.median(effects.shifts[at][clear] / paths.data[clear])))


def _path_bounds(
    shares: sparse.csr_array, edges: sparse.csr_array, rows: Array, targets: Array
) -> tuple[Array, Array]:
    """Return the sums of the paths that lower, and of those that raise, each pair's target."""
    net, gross = np.zeros((2, len(rows)))
    sizes = abs(edges)
    for block in row_blocks(edges):
        pairs = slice(*np.searchsorted(rows, [block.start, block.stop]))
        at = rows[pairs] - block.start, targets[pairs]
        net[pairs] = (shares[block] @ edges).toarray()[at]
        gross[pairs] = (abs(shares[block]) @ sizes).toarray()[at]
    return (net - gross) / 2, (net + gross) / 2
