"""Edges from knockouts, knockdowns and overexpression."""

import numpy as np

from nearfar._compute.memory import require_memory
from nearfar._core.errors import counted
from nearfar._networks.conditions import PANEL, Conditions, summarize
from nearfar._networks.effects import (
    CLEAR,
    Effects,
    any_moved,
    combine_strengths,
    prune,
    rank_pairs,
)
from nearfar._networks.experiment import WILD_TYPE, Experiment
from nearfar._networks.noise import NOTABLE, Noise, estimate_noise
from nearfar._networks.permutation import widened_by_shuffling
from nearfar._networks.result import Inference
from nearfar._networks.statistics import q_values

#: Tables of perturbed genes × genes that are held at once, at the peak.
TABLES = 10


def from_perturbations(experiment: Experiment, rate: float, rng: np.random.Generator) -> Inference:
    n_perturbed = len(np.setdiff1d(experiment.perturbed, WILD_TYPE))
    require_memory(
        8 * TABLES * n_perturbed * experiment.genes.count,
        f"A network from {n_perturbed:,} perturbations of {experiment.genes.count:,} genes",
        "Leave out the genes that are hardly expressed",
    )
    conditions = summarize(experiment)
    noise = estimate_noise(conditions)
    effects = combine_strengths(conditions, noise, experiment.varies)
    allowed = experiment.candidates[effects.genes]
    n_tests = int(np.isfinite(effects.errors).sum(axis=1) @ allowed)
    # Shuffling only takes claims away, so it can be spared where there are none.
    if noise.inflated or any_moved(effects, n_tests, rate):
        del effects
        noise = widened_by_shuffling(noise, conditions, experiment, rng)
        effects = combine_strengths(conditions, noise, experiment.varies)
    notes = _notes(experiment, conditions, noise, effects)
    del noise
    pairs = prune(effects, rate)
    wanted = np.flatnonzero(allowed[pairs.rows])
    q = q_values(pairs.p_values[wanted], n_tests)
    rows, targets = pairs.rows[wanted[q <= rate]], pairs.targets[wanted[q <= rate]]
    untested = experiment.candidates & experiment.varies
    untested[effects.genes] = False
    if untested.any():
        # Another moved gene, whose own targets are unknown, could be the go-between.
        unknown = pairs.moved & untested[pairs.targets]
        n_unknown = np.bincount(pairs.rows[unknown], minlength=len(effects.genes))
        doubtful = int(np.sum(n_unknown[rows] > untested[targets]))
        notes.append(
            f"Only perturbed genes can appear as regulators, which leaves out "
            f"{counted(int(untested.sum()), 'gene')}. {doubtful:,} of the "
            f"{counted(len(rows), 'edge')} may be indirect, through one of those that moved too."
        )
    scores = rank_pairs(conditions, effects, pairs)
    low, high = conditions.size.min(), conditions.size.max()
    sizes = str(low) if low == high else f"{low} to {high}"
    parts = [
        f"{n_perturbed:,} of {experiment.genes.count:,} genes perturbed"
        + (" at two strengths" if len(conditions.gene) > n_perturbed else ""),
        f"{sizes} replicates" if conditions.replicated else "no replicates",
        counted(int(np.sum(experiment.perturbed == WILD_TYPE)), "wild type"),
    ]
    if experiment.batch_names:
        parts.append(counted(len(experiment.batch_names), "batch", "batches"))
    return Inference(
        design=", ".join(parts),
        regulators=effects.genes[allowed],
        scores=scores if allowed.all() else scores[allowed],
        sources=effects.genes[rows],
        targets=targets,
        signs=np.sign(effects.shifts[rows, targets]) * effects.direction[rows],
        directed=np.ones(len(rows), dtype=bool),
        q_values=q[q <= rate] if conditions.replicated else None,
        notes=notes,
    )


def _notes(
    experiment: Experiment, conditions: Conditions, noise: Noise, effects: Effects
) -> list[str]:
    notes = []
    if not conditions.replicated:
        notes.append(
            "Most perturbations have no replicates, so an effect cannot be told from a stray "
            "measurement, and there are no q-values. Real data nearly always has strays, which "
            "pass for edges. Take these as candidates, and repeat the best."
        )
    if noise.n_hidden_batches:
        notes.append(
            f"Removed {counted(noise.n_hidden_batches, 'pattern')} that ran through most genes in "
            "many experiments, as batch effects do. If you know the batches, give them (--batch)."
        )
    if noise.unexplained > NOTABLE:
        notes.append(
            f"The typical gene varies {noise.unexplained**0.5:.1f} times as widely between "
            "experiments as its replicates explain, which hides weak edges. If the samples were "
            "processed in batches, give them (--batch)."
        )
    if noise.inflated:
        genes = np.unique(conditions.gene[list(noise.inflated)])
        notes.append(
            f"Most genes moved when {experiment.named(genes)} was perturbed. A batch effect or "
            "sick cells do that too, so only shifts well beyond the typical gene's count there."
        )
    if not conditions.panel and not np.any(experiment.perturbed == WILD_TYPE):
        notes.append(
            f"With no wild types and under {PANEL} perturbed genes, the baseline is the median "
            "sample. It is wrong for any gene that most of the perturbations move."
        )
    risen = effects.genes[effects.own_t > CLEAR]
    unmoved = effects.genes[(np.abs(effects.own_t) <= CLEAR) & experiment.varies[effects.genes]]
    if len(risen):
        notes.append(
            f"The transcript of {counted(len(risen), 'perturbed gene')} rose, which was read as "
            f"overexpression: {experiment.named(risen)}. If any was a knockout, reverse its signs."
        )
    if len(unmoved):
        notes.append(
            f"The transcript of {counted(len(unmoved), 'perturbed gene')} did not clearly fall: "
            f"{experiment.named(unmoved)}. If it is well expressed, check the label. The signs "
            "assume a loss of function."
        )
    return notes
