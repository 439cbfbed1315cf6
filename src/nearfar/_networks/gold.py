"""Scores of a network against a gold standard."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nearfar._compute.blocks import row_blocks
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, is_sparse
from nearfar._networks.experiment import UNKNOWN, Genes
from nearfar._networks.files import read_known_edges

if TYPE_CHECKING:
    from nearfar._networks.result import Inference

NO_EDGE = ("0", "0.0", "false", "no", "na", "n/a", "<na>")


@dataclass(frozen=True, repr=False, eq=False)
class Recovery(Record):
    """How well a network matches known edges.

    Attributes
    ----------
    sensitivity, false_positive_rate, precision : of the edges; precision is 0 if there are none
    aupr, auroc : of the scores of all pairs; ``chance`` is the AUPR (average precision) of guessing
    n_known, notes : how many known edges were judged, and what was left out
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
    notes: tuple[str, ...]
    curve: Array = field(metadata=BULKY, repr=False)


def score_recovery(found: "Inference", genes: Genes, candidates: Array, gold: Any) -> Recovery:
    pairs, n_genes, notes = _listed_pairs(gold, genes), genes.count, []
    known = genes.find(pairs.ravel().tolist()).reshape(-1, 2)
    measured = (known != UNKNOWN).all(axis=1)
    if strange := dict.fromkeys(map(str, pairs[known == UNKNOWN])):
        if not measured.any():
            raise InputError(
                f"No edge of the gold standard joins two genes of the data. It names "
                f"{examples(strange)}. {genes.describe()} Spell them alike."
            )
        left_out = counted(int(np.sum(~measured)), "known edge")
        notes.append(f"Left out {left_out} of genes that are not in the data: {examples(strange)}.")
    known = np.unique(known[measured], axis=0)
    known = known[candidates[known[:, 0]] & (known[:, 0] != known[:, 1])]
    n_pairs = int(candidates.sum()) * (n_genes - 1)
    if not 0 < len(known) < n_pairs:
        raise InputError(
            f"The gold standard has {counted(len(known), 'edge')} among the {n_pairs:,} pairs from "
            "a candidate regulator to another gene. It needs both edges and pairs that are none."
        )
    keys, forward = known @ [n_genes, 1], found.sources * n_genes + found.targets
    backward = np.where(found.directed, forward, found.targets * n_genes + found.sources)
    right = np.isin(forward, keys) | np.isin(backward, keys)
    tested = np.isin(known[:, 0], found.regulators)
    if not tested.all():
        notes.append(
            f"The sensitivity cannot exceed {tested.mean():.2f}, since the other known edges start "
            "at genes that could not be tested as regulators."
        )
    scores = np.zeros(len(known))
    rows = np.searchsorted(found.regulators, known[tested, 0])
    scores[tested] = found.scores[rows, known[tested, 1]]
    aupr, auroc, curve = _ranking_scores(found.scores, scores, n_pairs)
    return Recovery(
        sensitivity=float(np.isin(keys, np.r_[forward, backward]).mean()),
        false_positive_rate=float(np.sum(~right) / (n_pairs - len(known))),
        precision=float(right.sum() / max(len(right), 1)),
        aupr=aupr,
        auroc=auroc,
        chance=len(known) / n_pairs,
        n_known=len(known),
        notes=tuple(notes),
        curve=curve,
    )


def _ranking_scores(scores: Array, of_known: Array, n_pairs: int) -> tuple[float, float, Array]:
    """Count the pairs above each known edge, so that pairs never tested need no memory."""
    levels, hits = np.unique(of_known, return_counts=True)
    above, at_least = np.zeros((2, len(levels)))
    for rows in row_blocks(scores):
        ordered = np.sort(scores[rows], axis=None)
        above += len(ordered) - np.searchsorted(ordered, levels, side="right")
        at_least += len(ordered) - np.searchsorted(ordered, levels, side="left")
    at_least[levels == 0] = n_pairs
    true_at_least = np.cumsum(hits[::-1])[::-1]
    precision, recall = true_at_least / at_least, true_at_least / len(of_known)
    false_above = (above - (true_at_least - hits) + at_least - true_at_least) / 2
    auroc = 1 - np.average(false_above, weights=hits) / (n_pairs - len(of_known))
    return float(np.average(precision, weights=hits)), float(auroc), np.c_[recall, precision][::-1]


def _listed_pairs(gold: Any, genes: Genes) -> Array:
    """Return the regulator and target of each edge as the user named them."""
    labels = genes.labels()
    if isinstance(gold, str | os.PathLike):
        gold = read_known_edges(Path(gold), list(map(str, labels)))
    if is_sparse(gold) and gold.shape == (genes.count,) * 2:
        return labels[np.column_stack(gold.nonzero())]
    listed = not hasattr(gold, "shape") and hasattr(gold, "__iter__")
    table = pd.DataFrame(list(gold) if listed else gold if np.ndim(gold) == 2 else None)
    square = table.shape[0] == table.shape[1] and set(table.index) == set(table.columns)
    numeric = table.select_dtypes(["number", "bool"]).shape == table.shape
    # With two or three genes, a list of tuples has the shape of a matrix.
    tuples = listed and genes.count <= 3 and all(isinstance(row, tuple) for row in gold)
    unnamed = isinstance(table.columns, pd.RangeIndex)
    if square and numeric and not tuples and (len(table) == genes.count or not unnamed):
        rows, columns = np.nonzero(table.fillna(0).to_numpy())
        if unnamed:
            return labels[np.c_[table.index[rows], columns]]
        return np.c_[table.index[rows], table.columns[columns]]
    if table.shape[1] < 2 or (unnamed and table.shape[1] > 3):
        raise InputError(
            f"The gold standard must be a {genes.count:,} × {genes.count:,} matrix, or a list of "
            f"(regulator, target) pairs; got {' × '.join(map(str, table.shape))} values."
        )
    if table.shape[1] > 2:
        table = table[~table.iloc[:, 2].map(lambda flag: str(flag).strip().lower()).isin(NO_EDGE)]
    return table.iloc[:, :2].to_numpy(dtype=object)
