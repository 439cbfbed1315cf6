"""How well the guides of one gene agree, and which do nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from nearfar._core.types import Array
from nearfar._data.design import paired
from nearfar._networks.effects import EffectTable
from nearfar._networks.experiment import Experiment, Guides, summing
from nearfar._networks.pooling import guide_shifts
from nearfar._networks.statistics import MAD_EFFICIENCY, MAD_TO_SD, moderate

#: Guides disagree if their agreement is below this, and noise cannot explain it at this level.
POOR, LEVEL = 0.5, 0.01
#: A guide is inactive with less than this share of an effect that its gene's others clearly have:
#: by so many standard errors, on their own gene, or else two of them on so many other genes.
WEAK, CLEARLY, FEWEST_TARGETS = 0.25, 5.0, 3


def without_inactive_guides(experiment: Experiment) -> Experiment:
    """Where rows have guides, find what each does, and leave out those that do nothing.

    Guides are each other's replicates, so one that failed would hide what the others show.
    """
    if experiment.guide is None:
        return experiment
    values, wild = experiment.columns(slice(None)), experiment.wild
    guides = guide_shifts(experiment, values, np.arange(len(wild)), experiment.weights)
    assert guides is not None
    baseline = 1 / (np.count_nonzero(wild) or len(wild))
    errors = np.sqrt(1 / guides.counts + baseline)[:, None] * _spread(experiment, values)
    clear, inactive = np.abs(guides.shifts) > CLEARLY * errors, np.zeros(len(errors), dtype=bool)
    for source in np.unique(guides.sources):
        rows = np.flatnonzero(guides.sources == source)
        own = experiment.sources.own(np.array([source]))[0]
        genes = np.flatnonzero(own & clear[rows].any(axis=0))
        if not len(genes):
            genes = np.flatnonzero(clear[rows].sum(axis=0) > 1)
            genes = genes if len(genes) >= FEWEST_TARGETS else genes[:0]
        t = (guides.shifts[rows] / errors[rows].mean(axis=0))[:, genes]
        best = t[np.argmax(np.sum(t**2, axis=1))]
        # A guide that spares the transcript may still have ruined the protein.
        shared = clear[rows] & (clear[rows].sum(axis=0) > 1) & ~own
        inactive[rows] = (np.abs(t @ best) < WEAK * best @ best) & (shared.sum(axis=1) == 0)
    dropped = pd.MultiIndex.from_arrays([experiment.perturbed, experiment.guide]).isin(
        list(zip(guides.sources[inactive], guides.names[inactive], strict=True))
    )
    # Every batch keeps its rows if it would otherwise have none.
    dropped &= (np.bincount(experiment.batches, ~dropped) > 0)[experiment.batches]
    guides = replace(guides, clear=clear, inactive=inactive)
    return replace(experiment.take(np.flatnonzero(~dropped)), guides=guides)


def _spread(experiment: Experiment, values: Array) -> Array:
    """Return each gene's robust spread among a guide's rows, or else among a perturbation's."""
    groups = paired(experiment.perturbed + 1, pd.factorize(experiment.guide)[0])
    if 2 * groups.max() >= len(groups):
        groups = np.unique(experiment.perturbed, return_inverse=True)[1]
    sizes = np.bincount(groups)[groups]
    residuals = (values - (summing(groups, 1 / sizes) @ values)[groups])[sizes > 1]
    residuals /= np.sqrt(1 - 1 / sizes[sizes > 1, None])
    spread = MAD_TO_SD * np.median(np.abs(residuals), axis=0)
    dof = max(MAD_EFFICIENCY * (len(groups) - groups.max() - 1), 1)
    variances = moderate(spread**2, dof, np.asarray(experiment.X.mean(axis=0)).ravel())[0]
    return np.sqrt(np.where(variances > 0, variances, np.inf))


def guide_table(guides: Guides, table: EffectTable, moved: Array) -> pd.DataFrame:
    """Compare each guide's shifts a with those b of its gene's other guides, in standard errors.

    The agreement is 2a·b / (a·a + b·b) over the genes that ``moved`` (perturbations, genes) or that
    one guide clearly moves. It is 1 for equal effects, 0 if either has none, and -1 for opposite.
    """
    effects = table.effects
    rows, n_guides = np.searchsorted(effects.perturbed, guides.sources), len(guides.names)
    agreement, own_effect = np.full((2, n_guides), np.nan)
    differs, n_genes = np.zeros(n_guides, dtype=bool), effects.shifts.shape[1]
    for at, (row, share) in enumerate(zip(rows, guides.shares, strict=True)):
        if (gene := guides.sources[at]) < n_genes:
            own_effect[at] = table.in_units(guides.shifts[at, gene], row, gene)
        others = np.flatnonzero((rows == row) & (np.arange(n_guides) != at))
        genes = (
            moved[row] if guides.clear is None else moved[row] | guides.clear[rows == row].any(0)
        )
        genes = np.flatnonzero(genes & np.isfinite(effects.errors[row]))
        if not len(others) or not len(genes):
            continue
        a = guides.shifts[at, genes] / effects.errors[row, genes]
        b = np.average(guides.shifts[np.ix_(others, genes)], 0, guides.shares[others])
        b /= effects.errors[row, genes]
        agreement[at] = 2 * (a @ b) / (a @ a + b @ b)
        unlike = np.sum((a - b) ** 2) * share * (1 - share)
        # What one guide alone does inflates the errors, and so needs no further test.
        alone = (
            guides.clear is not None
            and np.sum(guides.clear[at, genes] != guides.clear[np.ix_(others, genes)].any(0))
            >= FEWEST_TARGETS
        )
        differs[at] = alone or special.chdtrc(len(genes), unlike) < LEVEL / n_guides
    return pd.DataFrame(
        {
            "source": effects.sources.labels()[guides.sources],
            "guide": guides.names,
            "samples": guides.counts,
            "own_effect": own_effect,
            "targets": moved.sum(axis=1)[rows],
            "agreement": agreement,
            "disagrees": differs & (agreement < POOR),
            "left_out": guides.inactive,
        }
    )
