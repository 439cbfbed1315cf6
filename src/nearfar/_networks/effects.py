"""What perturbing each gene does to every other, which effects are direct, and their ranking."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats

from nearfar._compute.blocks import row_blocks, spans
from nearfar._compute.threads import thread_map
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

#: Without replicates the tails of the noise are unknown, and are taken as Student's t with 4 dof.
UNREPLICATED_DOF = 4.0
#: Weights of the log of the regulator's other targets, and of the partial correlation, from a
#: logistic regression on ten networks of benchmarks/hill_networks.py.
HUB_WEIGHT = 2.0
CORRELATION_WEIGHT = 6.0
#: Each target's best regulators get a partial correlation, given the very best.
SCREENED = 30
HELD_FIXED = 5
RIDGE = 0.1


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


def any_moved(effects: Effects, n_tests: int, rate: float) -> bool:
    """Tell whether any shift is significant before pruning."""
    rows, targets = _large(effects, rate)
    t = effects.shifts[rows, targets] / effects.errors[rows, targets]
    return bool(np.any(q_values(two_sided(t, effects.dof[rows]), n_tests) <= max(rate, PATH_RATE)))


def _large(effects: Effects, rate: float) -> tuple[Array, ...]:
    """Return the rows and targets of the shifts whose p-value could matter."""
    least, blocks = stats.norm.isf(max(rate, PATH_RATE) / 2), row_blocks(effects.shifts)
    large = [np.abs(effects.shifts[block]) / effects.errors[block] > least for block in blocks]
    return np.nonzero(np.vstack(large))


def prune(effects: Effects, rate: float) -> Pairs:
    """Test each shift against what two-step paths predict.

    Perturbing g moves k by some share of k's own perturbation, and so should move k's targets by
    that share of their response to k. Responses saturate, so the prediction is an upper bound:
    the null hypothesis is the whole interval from zero to it.
    """
    rows, targets = _large(effects, rate)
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


def rank_pairs(conditions: Conditions, effects: Effects, pairs: Pairs) -> Array:
    """Return scores (perturbed genes, genes): log(1 + odds), and 0 where nothing was tested."""
    odds = effects.shifts / effects.errors
    odds[pairs.rows, pairs.targets] = pairs.t
    dof = effects.dof if conditions.replicated else np.full(len(odds), UNREPLICATED_DOF)
    # The more pairs there are, the larger a shift must be before it counts as a target.
    threshold = max(CLEAR**2, 2 * np.log(odds.shape[1]))
    # Replicates give a true count of targets. Without them, a hub's weaker targets go uncounted.
    hub_weight, blocks = 1 if conditions.replicated else HUB_WEIGHT, row_blocks(odds)
    for rows in blocks:
        t_squared, own_dof = odds[rows] ** 2, dof[rows, None]
        surprise = (own_dof + 1) / 2 * np.log1p(t_squared / own_dof)
        likely = special.expit((t_squared - threshold) / 2)
        other_targets = likely.sum(axis=1, keepdims=True) - likely
        odds[rows] = surprise + hub_weight * np.log((other_targets + 0.5) / odds.shape[1])
    odds[np.isinf(effects.errors)] = -np.inf

    def add_correlations(targets: slice) -> None:
        """Reward a target that follows its regulator in other experiments too, in that sense."""
        best = np.argsort(-odds[:, targets].T, axis=1, kind="stable")[:, :SCREENED]
        for target, rows in enumerate(best, start=targets.start):
            rows = rows[np.isfinite(odds[rows, target])]
            values = profiles[np.r_[target, effects.genes[rows]]]
            values[:, conditions.gene == target] = 0
            sign = np.sign(effects.shifts[rows, target]) * effects.direction[rows]
            odds[rows, target] += CORRELATION_WEIGHT * sign * partial_correlations(values)

    if conditions.panel:
        profiles = np.ascontiguousarray(conditions.means.T)
        thread_map(add_correlations, spans(odds.shape[1], 64))
    for rows in blocks:
        odds[rows] = np.logaddexp(0, odds[rows])
    return odds


def partial_correlations(values: Array, held: int = HELD_FIXED, ridge: float = RIDGE) -> Array:
    """Correlate row 0 with each later row, given the other rows among the first ``held`` after it.

    The rows are taken as centred. The ``ridge`` is added to the diagonal of their correlations.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    lengths[lengths == 0] = 1
    top = values[: held + 1] @ values.T / np.outer(lengths[: held + 1], lengths)
    np.fill_diagonal(top, 1 + ridge)
    precision = np.linalg.inv(top[:, : held + 1])
    among_held = -precision[0, 1:] / np.sqrt(precision[0, 0] * np.diag(precision)[1:])
    rest = top[:, held + 1 :]
    fitted = np.linalg.solve(top[1:, 1 : held + 1], rest[1:])
    variances = 1 + ridge - np.sum(rest[1:] * fitted, axis=0)
    covariances = rest[0] - top[0, 1 : held + 1] @ fitted
    return np.r_[among_held, covariances * np.sqrt(precision[0, 0] / variances)]
