"""Scoring a network against known edges, on the pairs that those cover."""

import os
from collections.abc import Iterable
from dataclasses import field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.blocks import row_blocks
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, is_sparse
from nearfar._networks.files import read_known_edges
from nearfar._networks.genes import UNKNOWN, Sources
from nearfar._networks.inference import Inference

NO_EDGE = ("0", "0.0", "false", "no")
NOT_KNOWN = ("na", "n/a", "<na>")
#: A list with fewer non-edges than this, for each edge, is a list of edges with a few struck out.
LEAST_NON_EDGES = 0.1


class Recovery(Record):
    """How well a network matches known edges.

    Attributes
    ----------
    sensitivity, false_positive_rate, precision : of the edges; precision is 0 if there are none
    aupr, auroc : of the pairs' scores; ``chance`` is the AUPR (average precision) of guessing
    n_known, n_pairs, notes : how many known edges and pairs were judged, and what was left out
    curve : rows of (recall, precision)

    Examples
    --------
    >>> from nearfar import datasets, infer_network
    >>> data = datasets.make_gene_network(30)
    >>> infer_network(data.X, data.perturbed).evaluate(data.network).aupr > 0.9
    True
    """

    sensitivity: float
    false_positive_rate: float
    precision: float
    aupr: float
    auroc: float
    chance: float
    n_known: int
    n_pairs: int
    notes: tuple[str, ...]
    curve: Array = field(metadata=BULKY, repr=False)


def score(
    found: Inference, sources: Sources, candidates: Array, gold: Any, complete: bool
) -> Recovery:
    """See ``Network.evaluate``. A pair is known by its key, regulator × genes + target."""
    genes, n_genes, notes = sources.genes, sources.genes.count, []
    pairs, is_edge, whole = _listed_pairs(gold, sources)
    listed = np.c_[sources.find(pairs[:, 0].tolist()), genes.find(pairs[:, 1].tolist())]
    measured = (listed != UNKNOWN).all(axis=1)
    if strange := dict.fromkeys(map(str, pairs[is_edge][listed[is_edge] == UNKNOWN])):
        if not measured[is_edge].any():
            raise InputError(
                f"No edge of the gold standard joins two genes of the data. It names "
                f"{examples(strange)}. {genes.describe()} Spell them alike."
            )
        lost = counted(int(np.sum(is_edge & ~measured)), "known edge")
        notes.append(f"Left out {lost} of genes that are not in the data: {examples(strange)}.")
    usable = measured & candidates[listed[:, 0].clip(0)] & (listed[:, 0] != listed[:, 1])
    keys = listed @ [n_genes, 1]
    known, every = np.unique(keys[usable & is_edge]), np.unique(keys[usable])

    # The pairs judged are those listed, or else all from some regulators to some targets.
    complete, possible = complete or whole, candidates.copy()
    possible[n_genes:] &= np.isin(np.arange(n_genes, sources.count), listed[:, 0])
    regulators, targets = possible, np.ones(n_genes, dtype=bool)
    by_list = not complete and np.sum(~is_edge) > max(LEAST_NON_EDGES * np.sum(is_edge), 0)
    if not complete and not by_list:
        regulators = np.isin(np.arange(sources.count), listed[usable, 0])
        named = np.isin(np.arange(n_genes), listed)
        # One regulator's targets name no gene that could be a wrong answer.
        targets = named if _n_pairs(regulators, named) > len(known) else targets
    n_pairs = len(every) if by_list else _n_pairs(regulators, targets)
    if not 0 < len(known) < n_pairs:
        raise InputError(
            f"The gold standard has {counted(len(known), 'edge')} among the {n_pairs:,} pairs "
            "that it covers, from a candidate regulator to another gene. It needs both edges and "
            "pairs that are none."
        )
    if n_pairs < (n_possible := _n_pairs(possible, np.ones(n_genes, dtype=bool))):
        which = "from its regulators" + " to the genes that it names" * (not targets.all())
        notes.append(
            f"The gold standard covers {n_pairs:,} of {n_possible:,} pairs, and only those were "
            f"judged: the pairs {'that it lists' if by_list else which}. "
            "If all others are known to be no edges, give --gold-complete (complete=True)."
        )

    def covered(keys: Array) -> Array:
        return (
            np.isin(keys, every)
            if by_list
            else regulators[keys // n_genes] & targets[keys % n_genes]
        )

    def scores_of(keys: Array) -> Array:
        scores, tested = np.zeros(len(keys)), np.isin(keys // n_genes, found.regulators)
        rows = np.searchsorted(found.regulators, keys[tested] // n_genes)
        scores[tested] = found.scores[rows, keys[tested] % n_genes]
        return scores

    forward = found.sources * n_genes + found.targets
    backward = np.where(found.directed, forward, found.targets * n_genes + found.sources)
    right = (np.isin(forward, known) | np.isin(backward, known))[
        covered(forward) | covered(backward)
    ]
    if (tested := np.isin(known // n_genes, found.regulators).mean()) < 1:
        notes.append(
            f"The sensitivity cannot exceed {tested:.2f}, since the other known edges "
            "start at genes that could not be tested as regulators."
        )
    blocks = (
        found.scores[rows][regulators[found.regulators[rows]]][:, targets]
        for rows in row_blocks(found.scores)
    )
    aupr, auroc, curve = _ranking_scores(
        [scores_of(every)] if by_list else blocks, scores_of(known), n_pairs
    )
    return Recovery(
        sensitivity=float(np.isin(known, np.r_[forward, backward]).mean()),
        false_positive_rate=float(np.sum(~right) / (n_pairs - len(known))),
        precision=float(right.sum() / max(len(right), 1)),
        aupr=aupr,
        auroc=auroc,
        chance=len(known) / n_pairs,
        n_known=len(known),
        n_pairs=n_pairs,
        notes=tuple(notes),
        curve=curve,
    )


def _n_pairs(regulators: Array, targets: Array) -> int:
    return int(regulators.sum() * targets.sum() - np.sum(regulators[: len(targets)] & targets))


def _ranking_scores(
    blocks: Iterable[Array], of_known: Array, n_pairs: int
) -> tuple[float, float, Array]:
    """Count the pairs above each known edge, so that pairs never tested need no memory."""
    levels, hits = np.unique(of_known, return_counts=True)
    above, at_least = np.zeros((2, len(levels)))
    for scores in blocks:
        ordered = np.sort(scores, axis=None)
        above += len(ordered) - np.searchsorted(ordered, levels, side="right")
        at_least += len(ordered) - np.searchsorted(ordered, levels, side="left")
    at_least[levels == 0] = n_pairs
    true_at_least = np.cumsum(hits[::-1])[::-1]
    precision, recall = true_at_least / at_least, true_at_least / len(of_known)
    false_above = (above - (true_at_least - hits) + at_least - true_at_least) / 2
    auroc = 1 - np.average(false_above, weights=hits) / (n_pairs - len(of_known))
    return float(np.average(precision, weights=hits)), float(auroc), np.c_[recall, precision][::-1]


def _listed_pairs(gold: Any, sources: Sources) -> tuple[Array, Array, bool]:
    """Return pairs as the user named them, which are edges, and whether all others are none."""
    genes, labels = sources.genes, sources.genes.labels()
    if isinstance(gold, str | os.PathLike):
        gold = read_known_edges(Path(gold), list(map(str, sources.labels())))
    if is_sparse(gold) and gold.shape == (genes.count,) * 2:
        pairs = labels[np.column_stack(gold.nonzero())]
        return pairs, np.ones(len(pairs), dtype=bool), True
    listed = not hasattr(gold, "shape") and hasattr(gold, "__iter__")
    table = pd.DataFrame(list(gold) if listed else gold if np.ndim(gold) == 2 else None)
    square = table.shape[0] == table.shape[1] and set(table.index) == set(table.columns)
    numeric = table.select_dtypes(["number", "bool"]).shape == table.shape
    # With two or three genes, a list of tuples has the shape of a matrix.
    tuples = listed and genes.count <= 3 and all(isinstance(row, tuple) for row in gold)
    unnamed = isinstance(table.columns, pd.RangeIndex)
    # Regulators down the side and targets along the top: a part of the matrix.
    part = bool(genes.names) and all(
        isinstance(name, str) for name in (*table.index, *table.columns)
    )
    part = part and table.size > 0 and (genes.find(table.columns) != UNKNOWN).any()
    if numeric and (part or (square and not tuples and (len(table) == genes.count or not unnamed))):
        values = table.to_numpy(float, na_value=np.nan)
        gaps = np.isnan(values)
        # A table made from a list of edges has gaps, and no zeros.
        whole = table.shape == (genes.count,) * 2 and gaps.sum() <= genes.count
        rows, columns = np.nonzero(~gaps & (values != 0) if whole else ~gaps)
        pairs = np.c_[
            np.asarray(table.index[rows], object), np.asarray(table.columns[columns], object)
        ]
        return labels[pairs.astype(int)] if unnamed else pairs, values[rows, columns] != 0, whole
    if table.shape[1] < 2 or (unnamed and table.shape[1] > 3):
        raise InputError(
            f"The gold standard must be a {genes.count:,} × {genes.count:,} matrix, or a list of "
            f"(regulator, target) pairs; got {' × '.join(map(str, table.shape))} values."
        )
    flags = pd.Series("1", table.index) if table.shape[1] == 2 else table.iloc[:, 2]
    flags = flags.map(lambda flag: str(flag).strip().lower())
    stated = ~flags.isin(NOT_KNOWN).to_numpy()
    return (
        table.iloc[:, :2].to_numpy(dtype=object)[stated],
        ~flags.isin(NO_EDGE).to_numpy()[stated],
        False,
    )
