"""From cells, or repeated measurements, to one row for each replicate of each perturbation.

The cells of one replicate share whatever happened to it, so only replicates count as evidence.
Pools are sums of sparse rows, and the cells are never made dense.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.blocks import spans
from nearfar._compute.memory import require_memory
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, InMemory, is_sparse
from nearfar._data.design import paired
from nearfar._io.vocabulary import says
from nearfar._networks.depth import FEWEST_GENES, OVERRULE, are_counts, at_equal_depth
from nearfar._networks.experiment import Experiment, Guides, summing

#: From so many rows for each perturbation on, the rows may be cells; they are if they hold zeros.
FEWEST_CELLS, LEAST_ZEROS = 20, 0.1
#: The columns that name a cell's replicate, likeliest first.
REPLICATE = (
    re.compile(r"(bio(logical)?_?)?rep(licate)?s?(_?(id|no|number))?"),
    re.compile(r"(donor|patient|subject|individual|mouse|animal)(_?id)?"),
    re.compile(r"sample(_?(id|name))?|orig_ident|well|culture"),
)
LANE = re.compile(r"(batch|lane|channel|library|gem_?group)(_?id)?")
#: Where nothing names replicates, a perturbation's cells are dealt into so many pools.
POOLS = 8
#: Beyond this many times the typical number of cells, what a replicate's cells share rules.
SATURATION = 4
#: Logs are taken after adding this many reads to a small pool, or as many as there are replicates.
#: The bias of a log, which differs with a pool's size, then stays under 0.3 standard errors.
ADDED_READS = 10
SHARING = (
    "The rows that share a perturbation and {} count as one replicate. To name the replicates "
    "yourself, give --groups COL, or --groups none."
)
#: Cells are summed so many at a time, which bounds the copies that a product makes.
CELLS_AT_ONCE = 20_000


def pooled(
    experiment: Experiment, blank: Array, keep_depth: bool, rng: np.random.Generator
) -> Experiment:
    """Pool single cells, and the rows of one group. Other data is returned as it is."""
    X, perturbed = experiment.X, experiment.perturbed
    sizes = np.unique(perturbed[~experiment.wild], return_counts=True)[1]
    many = bool(np.median(sizes) >= FEWEST_CELLS)
    if many and (is_sparse(X) or np.mean(X[:: -(-len(X) // 200)] == 0) > LEAST_ZEROS):
        return _from_cells(experiment, blank, keep_depth, rng)
    every = np.arange(len(perturbed))
    if not (found := _replicates(experiment, every, search=many or is_sparse(X))):
        return experiment
    replicate, note = found
    pools = paired(perturbed + 1, replicate)
    if is_sparse(X) and 2 * pools.max() < len(pools):
        return _from_cells(experiment, blank, keep_depth, rng)
    if pools.max() + 1 == len(pools):
        return _within(experiment, replicate)
    # Counts are pooled as counts, but a mean of them would no longer be known as one.
    experiment = experiment if keep_depth else at_equal_depth(experiment)
    values = experiment.columns(slice(None)) + dense(experiment.X[:1])
    experiment = replace(experiment, X=values, factors=None, offsets=None, levelled=True)
    result, first = _merged(experiment, every, pools, np.ones(len(every)))
    return _within(replace(result, notes=[note, *result.notes]), replicate[first])


def _from_cells(
    experiment: Experiment, blank: Array, keep_depth: bool, rng: np.random.Generator
) -> Experiment:
    X, reads, notes = experiment.X, np.ones(len(blank)), []
    # Beside cells with a control guide, one with no guide found is of no known kind.
    kept = ~blank if np.any(experiment.wild & ~blank) else np.ones(len(blank), dtype=bool)
    if counts := not keep_depth and X.shape[1] >= FEWEST_GENES and are_counts(X):
        reads = np.asarray(X.sum(axis=1), dtype=np.float64).ravel()
        reads, kept = reads / (reads[kept].mean() or 1), kept & (reads > 0)
        notes.append(f"These are raw counts, so each pool was divided by its total. {OVERRULE}")
    if not np.any(kept & ~experiment.wild):
        raise InputError("No perturbed cell has any counts. Check the layer that was read.")
    if not kept.all():
        notes.append(f"Left out {counted(int(np.sum(~kept)), 'cell')} with no label or no counts.")
    rows = np.flatnonzero(kept)
    found = _replicates(experiment, rows, search=True) or _lanes(experiment, rows)
    replicate, note = found or _dealt(experiment, rows, rng)
    pools = paired(experiment.perturbed[rows] + 1, replicate)
    result, first = _merged(experiment, rows, pools, reads)
    sizes = np.bincount(pools, reads[rows])
    weights = 1 / (np.median(sizes) / sizes + 1 / SATURATION)
    notes = [f"{counted(len(rows), 'cell')} were pooled. {note}", *notes, *result.notes]
    result = replace(result, notes=notes, n_cells=len(rows), weights=weights / np.median(weights))
    # A mean of logs, most of them of zero, moves far less than the log of the fold change.
    result = replace(result, log2=counts)
    if counts:
        n_replicates = len(sizes) / len(np.unique(result.perturbed))
        added = max(ADDED_READS, n_replicates) / np.quantile(sizes, 0.25)
        result = replace(result, X=np.log2(np.maximum(result.X, 0) + added), added=added)
        before = result.mean_counts
        result = replace(result, levelled=True, depth_slopes=before / (before + added))
        if guides := result.guides:
            shifts = np.log2((np.maximum(before + guides.shifts, 0) + added) / (before + added))
            result = replace(result, guides=replace(guides, shifts=shifts))
    return _within(result, replicate[first]) if found else result


def _merged(
    experiment: Experiment, rows: Array, pools: Array, reads: Array
) -> tuple[Experiment, Array]:
    """Return the experiment with a row for each of the ``rows``' pools, and their first members."""
    first, n_genes = np.unique(pools, return_index=True)[1], experiment.genes.count
    job = f"Pooling {len(first):,} replicates of {n_genes:,} genes"
    require_memory(24 * len(first) * n_genes, job, "Leave out the genes that are hardly expressed")
    used, batches = np.unique(experiment.batches[rows], return_inverse=True)
    names = [experiment.batch_names[at] for at in used] if experiment.batch_names else []
    # A pool that spans batches can only be levelled now.
    spanning = bool(paired(pools, batches).max() > pools.max())
    means = _means(experiment, experiment.X, rows, pools, reads, spanning)
    merged = replace(
        experiment,
        X=means,
        perturbed=experiment.perturbed[rows][first],
        batches=batches[first] * (not spanning),
        batch_names=names * (not spanning),
        weights=np.ones(len(first)),
        guide=None,
        guides=guide_shifts(experiment, experiment.X, rows, reads),
    )
    return merged, first


def guide_shifts(experiment: Experiment, X: InMemory, rows: Array, reads: Array) -> Guides | None:
    """Return each guide's mean over ``rows`` of ``X``, less the baseline."""
    if experiment.guide is None:
        return None
    wild, guide, perturbed = (
        experiment.wild[rows],
        experiment.guide[rows],
        experiment.perturbed[rows],
    )
    pools = paired(perturbed + 1, np.where(wild, 0, pd.factorize(guide, sort=True)[0]))
    means = _means(experiment, X, rows, pools, reads, level=True)
    means -= means[0].copy() if wild.any() else np.median(means, axis=0)
    first, totals = np.unique(pools, return_index=True)[1], np.bincount(pools, reads[rows])
    shares = totals / np.bincount(perturbed[first] + 1, totals)[perturbed[first] + 1]
    parts = guide[first], perturbed[first], np.bincount(pools), shares, means
    return Guides(*(part[int(wild.any()) :] for part in parts))


def _means(
    experiment: Experiment, X: InMemory, rows: Array, pools: Array, reads: Array, level: bool
) -> Array:
    """Return each pool's sum over its ``reads``; with ``level``, as if all batches were alike."""

    def mean(groups: Array, among: Array) -> Array:
        shares = 1 / np.bincount(groups, reads[among])[groups]
        total = sparse.csc_array((shares, (groups, among)), (groups.max() + 1, X.shape[0]))
        return sum(dense(total[:, at].tocsr() @ X[at]) for at in spans(X.shape[0], CELLS_AT_ONCE))  # type: ignore[return-value]

    means, batches = mean(pools, rows), np.unique(experiment.batches[rows], return_inverse=True)[1]
    if level and batches.any():
        wild = experiment.wild[rows]
        # All cells of a batch measure its level better than a few controls do.
        base = (
            wild
            | (np.bincount(batches, wild) < min(FEWEST_CELLS, np.bincount(batches).min() / 10))[
                batches
            ]
        )
        levels = mean(batches[base], rows[base])
        mix = summing(pools, reads[rows]) @ summing(batches, np.ones(len(rows))).T
        means -= mix @ (levels - levels.mean(axis=0)) / mix.sum(axis=1)[:, None]
    return means


def _replicates(experiment: Experiment, rows: Array, search: bool) -> tuple[Array, str] | None:
    """Return the rows' declared groups, or their values in a column that is named like those."""
    if (groups := experiment.data.groups) is not None:
        codes = pd.factorize(groups[rows])[0]
        if codes.min() < 0:
            raise InputError(
                f"The group is missing for {counted(int(np.sum(codes < 0)), 'sample')}, the first "
                f"in row index {rows[codes.argmin()]}. Give every sample a group."
            )
        return codes, "The rows that share a perturbation and a group count as one replicate."
    found = (column for name in REPLICATE * search for column in _columns(experiment, name, rows))
    return next(found, None)


def _lanes(experiment: Experiment, rows: Array) -> tuple[Array, str] | None:
    """With no replicates named, the batches or lanes stand for them, if each holds the screen."""
    batches = [(experiment.batches[rows], SHARING.format("a batch"))]
    for codes, note in [*batches, *_columns(experiment, LANE, rows)]:
        spread = pd.Series(codes).groupby(experiment.perturbed[rows]).nunique().median()
        if spread > 1 and experiment.data.roles.groups is None:
            return codes, note
    return None


def _columns(
    experiment: Experiment, pattern: re.Pattern[str], rows: Array
) -> Iterator[tuple[Array, str]]:
    """Yield the complete columns that are so named and put rows together, each with a note."""
    data, perturbed = experiment.data, experiment.perturbed[rows]
    for name, values in data.samples.items() if data.roles.groups is None else ():
        if says(pattern, str(name)):
            codes = pd.factorize(values)[0][rows]
            if (
                codes.min() >= 0
                and np.ptp(codes)
                and 2 * paired(perturbed + 1, codes).max() < len(rows)
            ):
                yield codes, SHARING.format(f"the column {name!r}")


def _dealt(experiment: Experiment, rows: Array, rng: np.random.Generator) -> tuple[Array, str]:
    """Deal each perturbation's cells into pools, within their batches."""
    perturbed, batches = experiment.perturbed[rows], experiment.batches[rows]
    order = np.lexsort((rng.random(len(rows)), batches, perturbed))
    spread = pd.Series(batches).groupby(perturbed).nunique().median()
    return paired(batches, np.argsort(order) % int(np.ceil(POOLS / spread))), (
        "No replicates are named, so the cells are taken for one pooled culture, and q-values "
        "hold for that culture alone. If they come from several samples, give --groups COL."
    )


def _within(experiment: Experiment, replicate: Array) -> Experiment:
    """Compare within the replicates, as in batches, if each has its own wild types and others."""
    both = paired(experiment.batches, replicate)
    shares = np.bincount(both, experiment.wild) / np.bincount(both)
    if both.max() == experiment.batches.max() or not np.all((shares > 0) & (shares < 1)):
        return experiment
    return replace(experiment, batches=both, batch_names=list(map(str, range(both.max() + 1))))
