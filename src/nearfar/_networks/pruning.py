"""Which effects are direct: more than any path through other genes would give."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from nearfar._compute.blocks import row_blocks
from nearfar._core.types import Array
from nearfar._networks.effects import Effects
from nearfar._networks.statistics import q_values, two_sided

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
    rows, targets = _promising(effects, max(rate, PATH_RATE))
    shifts, errors = effects.shifts[rows, targets], effects.errors[rows, targets]
    n_tests, dof = int(np.isfinite(effects.errors).sum()), effects.dof[rows]
    t = shifts / errors
    p_values = two_sided(t, dof)
    moved = direct = q_values(p_values, n_tests) <= PATH_RATE
    shares = _shares(effects, rows[moved], targets[moved], shifts[moved])
    for _ in range(ROUNDS):
        at = rows[direct], targets[direct]
        edges = sparse.csr_array((shifts[direct], at), effects.shifts.shape)
        low, high = _reach(_gain(effects, shares, edges) * shares, edges, rows, targets)
        before, t = t, (shifts - np.clip(shifts, low, high)) / errors
        changed = t != before
        p_values[changed] = two_sided(t[changed], dof[changed])
        direct = q_values(p_values, n_tests) <= PATH_RATE
    return Pairs(rows, targets, moved, t, p_values)


def _promising(effects: Effects, rate: float) -> tuple[Array, Array]:
    least = stats.norm.isf(rate / 2)
    marked = np.empty(effects.shifts.shape, dtype=bool)
    for rows in row_blocks(marked):
        marked[rows] = np.abs(effects.shifts[rows]) / effects.errors[rows] > least
    rows_found, targets = np.nonzero(marked)
    return rows_found, targets


def _shares(effects: Effects, rows: Array, targets: Array, shifts: Array) -> sparse.csr_array:
    """Return how far each perturbation moves each perturbed gene, in units of the latter's own."""
    mediates = np.isin(targets, effects.genes)
    mediators, shifts = np.searchsorted(effects.genes, targets[mediates]), shifts[mediates]
    own = np.maximum(np.abs(effects.own_shift[mediators]), np.abs(shifts) / MOST_EXTRAPOLATION)
    shares = shifts / (own * effects.direction[mediators])
    return sparse.csr_array((shares, (rows[mediates], mediators)), (len(effects.genes),) * 2)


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


def _reach(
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
