"""What a user is told of a perturbation experiment, and of its limits."""

import numpy as np
import pandas as pd

from nearfar._core.errors import counted, examples
from nearfar._networks.conditions import Conditions
from nearfar._networks.effects import CLEAR, Effects, EffectTable
from nearfar._networks.experiment import Experiment
from nearfar._networks.noise import NOTABLE, Noise


def design(experiment: Experiment, conditions: Conditions) -> str:
    perturbed, n_genes = np.unique(conditions.source), experiment.genes.count
    n_others, low, high = (
        int(np.sum(perturbed >= n_genes)),
        conditions.size.min(),
        conditions.size.max(),
    )
    sizes = str(low) if low == high else f"{low} to {high}"
    pooled = " of cells" * bool(experiment.n_cells)
    parts = [
        f"{len(perturbed) - n_others:,} of {n_genes:,} genes perturbed"
        + " at two strengths" * (len(conditions.source) > len(perturbed)),
        n_others and counted(n_others, "other perturbation"),
        experiment.guides and counted(len(experiment.guides.names), "guide"),
        f"{sizes} {'pools' if pooled else 'replicates'}{pooled}"
        if conditions.replicated
        else "no replicates",
        counted(len(conditions.layout.wild), "wild-type pool" if pooled else "wild type"),
        experiment.batch_names and counted(len(experiment.batch_names), "batch", "batches"),
    ]
    return ", ".join(str(part) for part in parts if part)


def on_guides(guides: pd.DataFrame | None) -> list[str]:
    if guides is None:
        return []
    judged, odd = guides.agreement.dropna(), guides.source[guides.disagrees].unique()
    idle = guides.guide[guides.left_out]
    sentences = [
        f"A guide's median agreement with its gene's others is {judged.median():.2f}, of 1."
        if len(judged)
        else "The guides cannot be compared, since no gene with several has any target."
    ]
    if len(odd):
        sentences.append(
            f"The guides disagree for {examples(odd)}: one may be inactive, or hit another gene."
        )
    if len(idle):
        sentences.append(f"Left out {counted(len(idle), 'inactive guide')}: {examples(idle)}.")
    return [" ".join(sentences)]


def on_doubts(experiment: Experiment, table: EffectTable) -> list[str]:
    rows = np.r_[table.unsure[0], table.suspect[0]]
    marked = table.effects.perturbed[rows[np.isin(rows, table.rows) & ~table.crossed[rows]]]
    return [
        f"A batch could also explain {counted(len(marked), 'effect')} of "
        f"{experiment.named(np.unique(marked))}, marked as maybe_batch in the table of effects: "
        "most genes moved with them, all perturbations share them, or one wild type has them too. "
        "Replicates in several batches (--batch), each with wild types, would tell."
    ] * bool(len(marked))


def on_untested(experiment: Experiment) -> list[str]:
    candidates = experiment.candidates & experiment.sources.extended(experiment.varies, False)
    count = len(np.setdiff1d(np.flatnonzero(candidates), experiment.perturbed))
    return [
        f"Only perturbed genes can appear as regulators, which leaves out "
        f"{counted(count, 'gene')}. An edge may be indirect if one of those moved too."
    ] * bool(count)


def on_noise(
    experiment: Experiment, conditions: Conditions, noise: Noise, n_seen: int
) -> list[str]:
    notes, advice = [], " If you know the batches, give them (--batch)."
    advice *= not experiment.batch_names
    if not conditions.replicated:
        notes.append(
            "Most perturbations have no replicates, so an effect cannot be told from a stray "
            "measurement, and there are no q-values. Real data nearly always has strays, which "
            "pass for edges. Take these as candidates, and repeat the best."
        )
    if n_seen:
        notes.append(
            f"Removed {counted(n_seen, 'pattern')} in which the wild types differ from each other, "
            f"as batch effects do.{advice}"
        )
    if noise.n_hidden_batches:
        notes.append(
            f"Removed {counted(noise.n_hidden_batches, 'pattern')} that ran through most genes in "
            f"many experiments, as batch effects do, before choosing the edges.{advice}"
        )
    if noise.unexplained > NOTABLE:
        notes.append(
            f"The typical gene varies {noise.unexplained**0.5:.1f} times as widely between "
            f"experiments as its replicates explain, which hides weak edges.{advice}"
        )
    if noise.inflated:
        genes = np.unique(conditions.source[list(noise.inflated)])
        notes.append(
            f"Most genes moved when {experiment.named(genes)} was perturbed. A batch effect or "
            "sick cells do that too, so only shifts well beyond the typical gene's are edges. "
            "The table of effects has the others."
        )
    if not len(conditions.layout.wild):
        notes.append(
            "With no wild types, the baseline is the median sample. It is wrong for any gene that "
            "many of the perturbations move."
        )
    return notes


def on_transcripts(experiment: Experiment, effects: Effects) -> list[str]:
    notes, measured = [], experiment.sources.extended(experiment.varies, False)[effects.perturbed]
    risen = effects.perturbed[effects.own_t > CLEAR]
    unmoved = effects.perturbed[(np.abs(effects.own_t) <= CLEAR) & measured]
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
