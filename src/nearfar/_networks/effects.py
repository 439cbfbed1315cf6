"""What each perturbation does to each gene, by any path."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats

from nearfar._compute.blocks import row_blocks
from nearfar._core.types import Array
from nearfar._networks.conditions import Conditions
from nearfar._networks.experiment import Experiment
from nearfar._networks.genes import Sources
from nearfar._networks.noise import Noise
from nearfar._networks.statistics import q_values, two_sided

#: A perturbed gene's own transcript has clearly risen or fallen beyond this many standard errors.
CLEAR = 3.0
#: Without q-values, a shift is drawn from this many standard errors on.
STRIKING = 4.5
#: No shift counts that is this small beside the gene's largest. It matters in noise-free
#: simulations, where cascades reach every gene.
RESOLUTION = 1e-3


@dataclass(frozen=True)
class Effects:
    """One row for each of the ``perturbed`` sources, one column for each gene."""

    sources: Sources
    perturbed: Array
    #: The shift at the strongest perturbation, and its standard error (infinite if untestable).
    shifts: Array
    errors: Array
    dof: Array
    #: The rows and columns of the genes that were themselves perturbed, and their errors.
    own: tuple[Array, ...]
    own_errors: Array
    #: The shift of a single perturbed gene itself, and that in standard errors; else 0.
    own_shift: Array
    own_t: Array

    def n_tests(self, rows: Array | slice = slice(None)) -> int:
        return int(np.isfinite(self.errors).sum(axis=1)[rows].sum())

    def p_values(self, rows: Array, targets: Array) -> Array:
        return two_sided(self.shifts[rows, targets] / self.errors[rows, targets], self.dof[rows])

    @property
    def direction(self) -> Array:
        """Return -1 for a loss of the gene; 1 for a treatment, and where its transcript rose.

        A gene that was not measured is taken to have gone the way of most others.
        """
        rose, fell = self.own_t > CLEAR, self.own_t < -CLEAR
        unseen = (self.perturbed >= self.sources.genes.count) & (rose.sum() > fell.sum())
        return np.where(rose | unseen | self.sources.treatments[self.perturbed], 1, -1)


def combine_strengths(conditions: Conditions, noise: Noise, experiment: Experiment) -> Effects:
    """Regress each gene's shifts on the dose, which is read from the perturbed gene itself."""
    source, n_genes = conditions.source, experiment.genes.count
    perturbed, row = np.unique(source, return_inverse=True)
    every = np.arange(len(row))
    change = np.where(source < n_genes, conditions.means[every, source.clip(max=n_genes - 1)], 0)
    # A gene's strongest condition comes first.
    strongest = change[np.searchsorted(source, perturbed)][row]
    dose = np.divide(change, strongest, out=np.ones(len(row)), where=strongest != 0).clip(-1, 1)
    weight = conditions.size * dose
    weight /= np.bincount(row, weight * dose)[row]
    weights = sparse.csr_array((weight, (row, every)))
    shifts, errors = weights @ conditions.means, weights.power(2) @ noise.variances
    np.sqrt(errors, out=errors)
    finest = RESOLUTION * np.maximum(shifts.max(axis=0), -shifts.min(axis=0))
    np.maximum(errors, finest, out=errors, where=errors > 0)
    own = np.nonzero(experiment.sources.own(perturbed))
    own_errors = np.maximum(errors[own], np.abs(shifts[own]) * 1e-9 + 1e-300)
    (own_shift, own_t), single = np.zeros((2, len(perturbed))), perturbed[own[0]] == own[1]
    own_shift[own[0][single]] = shifts[own][single]
    own_t[own[0][single]] = (shifts[own] / own_errors)[single]
    errors[errors == 0] = errors[own] = np.inf
    errors[:, ~experiment.varies] = errors[~experiment.live[perturbed]] = np.inf
    dof = np.bincount(row, noise.dof * weight * dose)
    return Effects(
        experiment.sources, perturbed, shifts, errors, dof, own, own_errors, own_shift, own_t
    )


@dataclass(frozen=True)
class EffectTable:
    """What the table of effects is made from, when it is asked for."""

    effects: Effects
    #: The rows of candidate regulators, and whether replicates allow q-values.
    rows: Array
    replicated: bool
    log2: bool
    #: For pools of counts: a wild-type cell's mean counts, what was added before logs were taken,
    #: and what half a read is in each perturbation's cells.
    counts: tuple[Array, float, Array] | None
    #: The rows, targets, shifts, errors and q-values of effects that a batch could also explain,
    #: and that ``effects`` has therefore lost.
    unsure: tuple[Array, ...]
    #: The rows and targets of those that it has kept.
    suspect: tuple[Array, ...]
    #: Whether each row has replicates in several batches with wild types, and so is no batch.
    crossed: Array

    @property
    def size(self) -> int:
        return len(self.rows) * self.effects.shifts.shape[1]

    def in_units(self, shifts: Array, rows: Array, targets: Array) -> Array:
        """Return shifts as they are reported: for pools of counts, as log2 fold changes."""
        if self.counts is None:
            return shifts
        before, added, least = self.counts[0][targets], self.counts[1], self.counts[2][rows]
        after = np.maximum((before + added) * 2**shifts - added, 0)
        return np.log2((after + least) / (before + least))

    def entries(self, largest_p: float = 1) -> pd.DataFrame:
        """Return the pairs, by number. q-values up to ``largest_p`` are exact, and none is lost."""
        effects, n_genes = self.effects, self.effects.shifts.shape[1]
        least, shown = stats.norm.isf(largest_p / 2), np.zeros(effects.shifts.shape, dtype=bool)
        for block in row_blocks(shown):
            shown[block] = np.abs(effects.shifts[block]) / effects.errors[block] >= least
        shown[effects.own] = shown[self.unsure[:2]] = True
        shown[~(allowed := np.isin(np.arange(len(shown)), self.rows))] = False
        keys = np.flatnonzero(shown)
        rows, targets = np.divmod(keys, n_genes)
        shifts, errors = effects.shifts[shown], effects.errors[shown]

        def places(pairs: tuple[Array, ...]) -> Array:
            return np.searchsorted(keys, (pairs[0] * n_genes + pairs[1])[allowed[pairs[0]]])

        q, tested = np.ones(len(keys)), np.isfinite(errors)
        q[tested] = q_values(effects.p_values(rows, targets)[tested], effects.n_tests(allowed))
        # That a knockout lowers its own gene is no discovery, and must not ease the others' test.
        own = places(effects.own)
        errors[own] = effects.own_errors[allowed[effects.own[0]]]
        q[own] = q_values(two_sided(shifts[own] / errors[own], effects.dof[rows[own]]), len(own))
        for column, values in zip((shifts, errors, q), self.unsure[2:], strict=True):
            column[places(self.unsure)] = values[allowed[self.unsure[0]]]
        marked = np.isin(keys, self.suspect[0] * n_genes + self.suspect[1])
        marked[places(self.unsure)] = True
        table = pd.DataFrame({"source": rows, "target": targets})
        table["effect"] = self.in_units(shifts, rows, targets)
        if self.log2:
            table["fold_change"] = 2**table.effect
        return table.assign(
            t=shifts / errors,
            q_value=q if self.replicated else np.nan,
            maybe_batch=marked & ~self.crossed[rows],
        )

    def strongest(self, rate: float, n_sources: int, n_genes: int) -> pd.DataFrame:
        """Return the perturbations with most effects against their clearest genes, by name."""
        found = self.entries(rate)
        found = found[~self.effects.sources.own(self.effects.perturbed)[found.source, found.target]]
        hits = found[found.q_value <= rate if self.replicated else found.t.abs() > STRIKING]
        rows = hits.source.value_counts(sort=False).nlargest(n_sources).index.to_numpy()
        hits = hits[hits.source.isin(rows)].assign(size=lambda table: -table.t.abs())
        # Each perturbation's best gene comes before any one's second best.
        places = hits.groupby("source")["size"].rank(method="first")
        genes = places.groupby(hits.target).min().nsmallest(n_genes).index.to_numpy()
        values = self.in_units(self.effects.shifts[np.ix_(rows, genes)], rows[:, None], genes)
        table = pd.DataFrame(values, rows, genes)
        table.update(hits.pivot(index="source", columns="target", values="effect"))
        labels = self.effects.sources.labels()
        return pd.DataFrame(table.to_numpy(), labels[self.effects.perturbed[rows]], labels[genes])

    def named(self, entries: pd.DataFrame) -> pd.DataFrame:
        sources = self.effects.sources
        names = sources.labels()[self.effects.perturbed[entries.source]]
        return entries.assign(source=names, target=sources.genes.labels()[entries.target])
