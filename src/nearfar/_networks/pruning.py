"""Which effects a path through other perturbed genes explains, and which are surely direct."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from nearfar._compute.blocks import row_blocks
from nearfar._core.types import Array
from nearfar._networks.effects import CLEAR, Effects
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
    """The pairs whose p-value could matter; ``rows`` index the perturbations."""

    rows: Array
    targets: Array
    #: Whether the perturbation moves the target at all, by any path.
    moved: Array
    #: The part of the shift that no path explains, in standard errors, and its p-value.
    t: Array
    p_values: Array
    #: Whether the shift is left only because the paths that would explain it explain each other.
    circular: Array


def any_moved(effects: Effects, n_tests: int, rate: float) -> bool:
    """Tell whether any shift is significant before pruning."""
    q = q_values(effects.p_values(*_large(effects, rate)), n_tests)
    return bool(np.any(q <= max(rate, PATH_RATE)))


def _large(effects: Effects, rate: float) -> tuple[Array, ...]:
    """Return the rows and targets of the shifts whose p-value could matter."""
    least, blocks = stats.norm.isf(max(rate, PATH_RATE) / 2), row_blocks(effects.shifts)
    large = [np.abs(effects.shifts[block]) / effects.errors[block] > least for block in blocks]
    return np.nonzero(np.vstack(large))


def prune(effects: Effects, responsive: Array, rate: float) -> Pairs:
    """Test each shift against what two-step paths predict.

    Perturbing g moves k by some share of k's own perturbation, and so should move k's targets by
    that share of their response to k. Responses saturate, so the prediction is an upper bound:
    the null hypothesis is the whole interval from zero to it. A combination is also expected
    to do what its parts do alone.
    """
    rows, targets = _large(effects, rate)
    shifts, errors = effects.shifts[rows, targets], effects.errors[rows, targets]
    n_tests, dof = effects.n_tests(), effects.dof[rows]
    t = shifts / errors
    p_values = two_sided(t, dof)
    moved = direct = q_values(p_values, n_tests) <= PATH_RATE
    # How far each perturbation moves each perturbed gene, in units of the latter's own shift.
    steps = moved & np.isin(targets, effects.perturbed)
    mediators = np.searchsorted(effects.perturbed, targets[steps])
    own = np.maximum(abs(effects.own_shift[mediators]), abs(shifts[steps]) / MOST_EXTRAPOLATION)
    share = shifts[steps] / (own * effects.direction[mediators])
    shares = sparse.csr_array((share, (rows[steps], mediators)), (len(effects.perturbed),) * 2)
    parts = effects.sources.parts[effects.perturbed][:, effects.perturbed]
    for _ in range(ROUNDS + 1):
        earlier = t, p_values.copy(), direct
        at = rows[direct], targets[direct]
        edges = sparse.csr_array((shifts[direct], at), effects.shifts.shape)
        # A pathway's genes move with or without a path, and so cannot show what paths give.
        gain = _gain(effects, shares, edges @ sparse.diags_array(1.0 * ~responsive))
        low, high = _path_bounds(gain * shares + parts, edges, rows, targets)
        before, t = t, (shifts - np.clip(shifts, low, high)) / errors
        changed = t != before
        p_values[changed] = two_sided(t[changed], dof[changed])
        direct = q_values(p_values, n_tests) <= PATH_RATE
    # The members of a complex, which lower each other, would each explain the others' edges away.
    # Those that move the target furthest keep it, though nothing shows which of them is direct.
    circular, furthest = direct & ~earlier[2], np.zeros(effects.shifts.shape[1])
    np.maximum.at(furthest, targets[circular], (np.abs(shifts) - CLEAR * errors)[circular])
    circular &= np.abs(shifts) + errors >= furthest[targets]
    t, p_values = earlier[0], np.where(circular, p_values, earlier[1])
    return Pairs(rows, targets, moved, t, p_values, circular)


def are_direct(effects: Effects, pairs: Pairs, candidates: Array) -> Array:
    """Mark the pairs that no measured gene could have passed on.

    Any other candidate regulator that moved could have, unless its own targets are known. A drug
    and a combination act through something else in any case.
    """
    sources, unknown = effects.sources, candidates.copy()
    unknown[effects.perturbed[np.abs(effects.own_t) > CLEAR]] = False
    between = pairs.moved & unknown[pairs.targets]
    n_between = np.bincount(pairs.rows[between], minlength=len(effects.perturbed))
    single = (~sources.treatments & (sources.parts.sum(axis=1) == 0))[effects.perturbed]
    return (n_between[pairs.rows] == between) & single[pairs.rows] & ~pairs.circular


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
