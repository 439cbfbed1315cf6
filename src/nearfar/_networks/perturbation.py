"""Effects and edges from knockouts, knockdowns, overexpression and treatments."""

import numpy as np

from nearfar._compute.memory import require_memory
from nearfar._core.types import Array
from nearfar._networks import notes
from nearfar._networks.conditions import Layout, summarize
from nearfar._networks.controls import Comparison, compare, steady_responsive
from nearfar._networks.effects import Effects, EffectTable, combine_strengths
from nearfar._networks.experiment import Experiment
from nearfar._networks.guides import guide_table, without_inactive_guides
from nearfar._networks.inference import Inference
from nearfar._networks.noise import estimate_noise
from nearfar._networks.permutation import widened_by_shuffling
from nearfar._networks.pruning import Pairs, any_moved, are_direct, prune
from nearfar._networks.ranking import rank_pairs
from nearfar._networks.statistics import q_values, two_sided

#: Tables of perturbations × genes that are held at once, at the peak.
TABLES = 10


def from_perturbations(experiment: Experiment, rate: float, rng: np.random.Generator) -> Inference:
    n_perturbed = len(np.unique(experiment.perturbed[~experiment.wild]))
    require_memory(
        8 * TABLES * n_perturbed * experiment.genes.count,
        f"A network from {n_perturbed:,} perturbations of {experiment.genes.count:,} genes",
        "Leave out the genes that are hardly expressed",
    )
    experiment = without_inactive_guides(experiment)
    layout = Layout.of(experiment)
    experiment, comparison = compare(experiment, layout)
    unsure = _unsure(comparison, experiment, rate)
    responsive = universal = np.zeros(experiment.genes.count, dtype=bool)
    variances, n_seen = np.zeros((len(layout.size), 0)), 0
    if comparison:
        responsive, universal = comparison.responsive, comparison.universal
        variances, n_seen = comparison.variances, comparison.n_batches
    del comparison

    conditions = summarize(experiment, layout, responsive)
    steady_responsive(conditions, variances)
    noise = estimate_noise(conditions)
    noise.variances[:, responsive] = variances
    effects = combine_strengths(conditions, noise, experiment)
    allowed = experiment.candidates[effects.perturbed]
    n_tests = effects.n_tests(allowed)
    # Shuffling only takes claims away, so it can be spared where there are none.
    if noise.inflated or any_moved(effects, n_tests, rate):
        del effects
        noise = widened_by_shuffling(noise, conditions, experiment, rng)
        effects = combine_strengths(conditions, noise, experiment)
    said = notes.on_noise(experiment, conditions, noise, n_seen)
    said += notes.on_transcripts(experiment, effects)
    del noise

    pairs = prune(effects, responsive, rate)
    wanted = np.flatnonzero(allowed[pairs.rows])
    q = q_values(pairs.p_values[wanted], n_tests)
    kept, moved = wanted[q <= rate], _moved(effects, pairs, wanted, n_tests, rate)
    rows, targets = pairs.rows[kept], pairs.targets[kept]
    table = EffectTable(
        effects,
        rows=np.flatnonzero(allowed),
        replicated=conditions.replicated,
        log2=experiment.log2,
        counts=_counts(experiment),
        unsure=tuple(column[~moved[unsure[:2]]] for column in unsure),
        suspect=np.nonzero(moved & universal),
        crossed=layout.crossed,
    )
    guides = None if experiment.guides is None else guide_table(experiment.guides, table, moved)
    said += notes.on_doubts(experiment, table) + notes.on_guides(guides)
    said += notes.on_untested(experiment)
    direct = are_direct(effects, pairs, experiment.candidates & experiment.live)[kept]
    # A chance edge has no go-between, so beside a large pathway most "direct" ones would be chance.
    direct[direct] = q_values(pairs.p_values[kept[direct]], n_tests) <= rate
    scores = rank_pairs(conditions, effects, pairs)
    columns = {"q_value": q[q <= rate]} if conditions.replicated else {}
    return Inference(
        design=notes.design(experiment, conditions),
        regulators=effects.perturbed[allowed],
        scores=scores if allowed.all() else scores[allowed],
        sources=effects.perturbed[rows],
        targets=targets,
        signs=np.sign(effects.shifts[rows, targets]) * effects.direction[rows],
        directed=np.ones(len(rows), dtype=bool),
        columns=columns
        | {
            "direct": direct,
            "effect": table.in_units(effects.shifts[rows, targets], rows, targets),
            "maybe_batch": universal[targets] & ~table.crossed[rows],
        },
        effects=table,
        guides=guides,
        notes=said,
    )


def _counts(experiment: Experiment) -> tuple[Array, float, Array] | None:
    if not experiment.added:
        return None
    weights, mutants = experiment.weights, ~experiment.wild
    rows = np.unique(experiment.perturbed[mutants], return_inverse=True)[1]
    cells = experiment.n_cells * np.bincount(rows, weights[mutants]) / weights.sum()
    return experiment.mean_counts, experiment.added, 0.5 / cells


def _moved(effects: Effects, pairs: Pairs, wanted: Array, n_tests: int, rate: float) -> Array:
    """Mark the effects (perturbations, genes) that are significant before pruning."""
    at, moved = (pairs.rows[wanted], pairs.targets[wanted]), np.zeros(effects.shifts.shape, bool)
    moved[at] = q_values(effects.p_values(*at), n_tests) <= rate
    return moved


def _unsure(
    comparison: Comparison | None, experiment: Experiment, rate: float
) -> tuple[Array, ...]:
    """Return the effects that replicates agree on, where a batch cannot be ruled out."""
    if comparison is None or not comparison.doubtful.any():
        return (*np.zeros((2, 0), dtype=np.intp), *np.zeros((3, 0)))
    effects = combine_strengths(comparison.conditions, comparison.noise, experiment)
    rows = np.flatnonzero(
        np.isin(effects.perturbed, comparison.conditions.source[comparison.doubtful])
    )
    p_values = two_sided(effects.shifts[rows] / effects.errors[rows], effects.dof[rows, None])
    small = np.nonzero(p_values <= rate)
    q = q_values(p_values[small], effects.n_tests())
    at = rows[small[0][q <= rate]], small[1][q <= rate]
    return *at, effects.shifts[at], effects.errors[at], q[q <= rate]
