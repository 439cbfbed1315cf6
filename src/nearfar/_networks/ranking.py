"""A score for every pair of a perturbation and a gene: how likely it is to be an edge."""

import numpy as np
from scipy import special

from nearfar._compute.blocks import row_blocks, spans
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array
from nearfar._networks.conditions import Conditions
from nearfar._networks.effects import CLEAR, Effects
from nearfar._networks.pruning import Pairs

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


def rank_pairs(conditions: Conditions, effects: Effects, pairs: Pairs) -> Array:
    """Return scores (perturbations, genes): log(1 + odds), and 0 where nothing was tested."""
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
        best = np.argsort(-odds[:n_measured, targets].T, axis=1, kind="stable")[:, :SCREENED]
        for target, rows in enumerate(best, start=targets.start):
            rows = rows[np.isfinite(odds[rows, target])]
            values = profiles[np.r_[target, effects.perturbed[rows]]]
            values[:, conditions.source == target] = 0
            sign = np.sign(effects.shifts[rows, target]) * effects.direction[rows]
            odds[rows, target] += weight * sign * partial_correlations(values)

    n_measured = np.searchsorted(effects.perturbed, odds.shape[1])
    if n_measured and (weight := CORRELATION_WEIGHT * conditions.trust):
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
