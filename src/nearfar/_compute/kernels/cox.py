"""Cox's partial likelihood with Efron's ties, its penalised maxima, and concordant pairs.

``sets`` is a ``RiskSets``. A design ``D`` has a row for each term and a column for each sample;
samples that are in no risk set get a risk, and have no say in the fit.
"""

from typing import Any

import numpy as np

from nearfar._compute.kernels.jit import kernel, summing_kernel
from nearfar._compute.kernels.lasso import dot
from nearfar._core.types import Array

#: A risk counts as at most this far below the highest, so that 1 / exp(risk)² stays finite.
WIDEST = 300.0
MOST_STEPS, MOST_HALVINGS, MOST_SWEEPS = 200, 30, 100


@kernel
def _add(total: Array, factor: float, values: Array) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@kernel
def _risks(D: Array, coef: Array) -> Array:
    risk = np.zeros(D.shape[1])
    for j in range(len(D)):
        if coef[j]:
            _add(risk, coef[j], D[j])
    return risk


@kernel
def _gather(values: Array, sets: Any) -> Array:
    """Return each time's sums of ``values`` over those at risk, and over its events."""
    sums, at_risk = np.zeros((len(sets.opens), 2)), 0.0
    for t in range(len(sums) - 1, -1, -1):
        for at in range(sets.starts[t], sets.starts[t + 1]):
            row = sets.order[at]
            at_risk += values[row]
            sums[t, 1] += values[row] * sets.event[row]
        sums[t, 0] = at_risk
        at_risk *= not sets.opens[t]
    return sums


@kernel
def _spread(terms: Array, hazards: Array, sets: Any) -> Array:
    """Sum each sample's first terms up to its time; an event is spared its time's second."""
    result, total = np.zeros(len(hazards)), 0.0
    for t in range(len(terms)):
        total = total * (not sets.opens[t]) + terms[t, 0]
        for at in range(sets.starts[t], sets.starts[t + 1]):
            row = sets.order[at]
            result[row] = hazards[row] * (total - sets.event[row] * terms[t, 1])
    return result


@kernel
def efron(risk: Array, sets: Any) -> tuple[float, Array, Array, Array]:
    """Return the log likelihood, each sample's expected events, and what the curvature needs.

    The gradient in the risks is the events less the expected events.
    """
    hazards, total, top = np.zeros(len(risk)), 0.0, -np.inf
    for row in sets.order:
        top = max(top, risk[row])
    for row in sets.order:
        level = max(risk[row] - top, -WIDEST)
        hazards[row] = np.exp(level)
        total += level * sets.event[row]
    sums = _gather(hazards, sets)
    first, second = np.zeros((len(sums), 2)), np.zeros((len(sums), 3))
    for t in range(len(sums)):
        for tie in range(sets.n_events[t]):
            share = tie / sets.n_events[t]
            inverse = 1 / (sums[t, 0] - share * sums[t, 1])
            total += np.log(inverse)
            first[t, 0] += inverse
            first[t, 1] += inverse * share
            second[t, 0] += inverse * inverse
            second[t, 1] += inverse * inverse * share
            second[t, 2] += inverse * inverse * share * share
    return total, _spread(first, hazards, sets), hazards, second


@kernel
def _curvature(change: Array, expected: Array, hazards: Array, second: Array, sets: Any) -> Array:
    """Multiply a change in the risks by the information matrix, without forming that."""
    sums = _gather(hazards * change, sets)
    for t in range(len(sums)):
        at_risk, tied = sums[t, 0], sums[t, 1]
        sums[t, 0] = at_risk * second[t, 0] - tied * second[t, 1]
        sums[t, 1] = at_risk * second[t, 1] - tied * second[t, 2]
    return expected * change - _spread(sums, hazards, sets)


@kernel
def _newton_step(D: Array, l2: Array, coef: Array, state: Any, sets: Any, small: float) -> Array:
    """Solve for the step by conjugate gradients, which need few rounds on orthogonal terms."""
    _, expected, hazards, second = state
    residuals, left, scale = sets.event - expected, np.empty(len(D)), np.empty(len(D))
    for j in range(len(D)):
        left[j] = dot(D[j], residuals) - l2[j] * coef[j]
        scale[j] = 1 / (_weighted_square(D[j], expected) + l2[j])
    step, direction = np.zeros(len(D)), left * scale
    size = dot(left, direction)
    enough = max(1e-3 * size, 1e-3 * small)
    for _ in range(MOST_SWEEPS):
        if size <= enough:
            break
        bent, pull = _curvature(_risks(D, direction), expected, hazards, second, sets), l2.copy()
        for j in range(len(D)):
            pull[j] = dot(D[j], bent) + l2[j] * direction[j]
        bend = dot(direction, pull)
        if bend <= 0:
            break
        _add(step, size / bend, direction)
        _add(left, -size / bend, pull)
        before, scaled = size, left * scale
        size = dot(left, scaled)
        _add(scaled, size / before, direction)
        direction = scaled
    return step


@summing_kernel
def _weighted_square(values: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i] * weights[i]
    return total


@kernel
def _descent_step(
    D: Array, l1: Array, l2: Array, coef: Array, expected: Array, sets: Any, small: float
) -> Array:
    """Minimise a weighted least-squares bound, with a free level, a coordinate at a time."""
    (k, n), new, total = D.shape, coef.copy(), max(expected.sum(), 1e-300)
    residuals, weighted, bends = sets.event - expected, np.empty((k, n)), np.empty(k)
    for j in range(k):
        mean = dot(D[j], expected) / total
        for i in range(n):
            weighted[j, i] = expected[i] * (D[j, i] - mean)
        bends[j] = max(dot(weighted[j], D[j]), 0.0)
    for sweep in range(MOST_SWEEPS):
        gain = 0.0
        for j in range(k):
            pull = dot(D[j], residuals) + bends[j] * new[j]
            change = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (bends[j] + l2[j]) - new[j]
            if change:
                new[j] += change
                _add(residuals, -change, weighted[j])
                gain += (bends[j] + l2[j]) * change * change
        if not sweep:
            small = max(small, 1e-2 * gain)
        if gain <= small:
            break
    return new - coef


@kernel
def _penalty(coef: Array, l1: Array, l2: Array) -> float:
    total = 0.0
    for j in range(len(coef)):
        total += l1[j] * abs(coef[j]) + l2[j] * coef[j] * coef[j] / 2
    return total


@kernel
def maximise(
    D: Array, l1: Array, l2: Array, coef: Array, sets: Any, small: float
) -> tuple[Array, Array, Array, float]:
    """Maximise the log likelihood less ``Σ l1·|coef| + l2·coef²/2``, until a step gains ``small``.

    Return the coefficients, the risks, the martingale residuals and the log likelihood.
    """
    risk = _risks(D, coef)
    state = efron(risk, sets)
    reached = state[0] - _penalty(coef, l1, l2)
    for _ in range(MOST_STEPS):
        if l1.any():
            step = _descent_step(D, l1, l2, coef, state[1], sets, small)
        else:
            step = _newton_step(D, l2, coef, state, sets, small)
        gain = 0.0
        for halving in range(MOST_HALVINGS):
            tried = coef.copy()
            _add(tried, 0.5**halving, step)
            new_risk = _risks(D, tried)
            new_state = efron(new_risk, sets)
            value = new_state[0] - _penalty(tried, l1, l2)
            if value >= reached - 1e-13 * abs(reached):
                coef, risk, state, gain, reached = (
                    tried,
                    new_risk,
                    new_state,
                    value - reached,
                    value,
                )
                break
        if gain <= small:
            break
    return coef, risk, sets.event - state[1], state[0]


@kernel
def weight_below(ranks: Array, weights: Array, seen: Array, bounds: Array) -> Array:
    """For each query, sum the weights of the first ``seen`` items with ranks under each bound.

    ``seen`` must not fall. The sums are kept in Fenwick's tree.
    """
    tree, sums, done = np.zeros(bounds.max() + 1), np.zeros(bounds.shape), 0
    for query in range(len(seen)):
        for item in range(done, seen[query]):
            node = ranks[item] + 1
            while node < len(tree):
                tree[node] += weights[item]
                node += node & -node
        done = seen[query]
        for column in range(bounds.shape[1]):
            node = bounds[query, column]
            while node:
                sums[query, column] += tree[node]
                node -= node & -node
    return sums
