"""What a method finds, and the network that the user gets."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.memory import require_memory
from nearfar._compute.validation import read_only
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array
from nearfar._networks.experiment import Experiment, Genes
from nearfar._networks.gold import Recovery, read_gold, score_recovery


@dataclass(frozen=True, kw_only=True)
class Found:
    """A method's answer, in column indices."""

    design: str
    #: The sorted genes that were tested as regulators, and their scores (regulators, genes).
    regulators: Array
    scores: Array
    #: One entry for each edge.
    sources: Array
    targets: Array
    signs: Array
    directed: Array
    q_values: Array | None
    notes: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Network(Record):
    """An inferred gene network.

    ``edges`` is a DataFrame, best first: ``regulator`` and ``target`` (names, or column indices
    where the data has none), ``sign`` (1 activates, -1 represses), ``score``, ``directed``, and
    ``q_value`` where the design supports one. ``design`` says how the experiment was understood,
    and ``notes`` what limits the result.
    """

    method: str
    design: str
    genes: list[Any]
    edges: pd.DataFrame = field(metadata=BULKY)
    notes: tuple[str, ...]
    _found: Found = field(metadata=BULKY, repr=False)
    _genes: Genes = field(metadata=BULKY, repr=False)
    _candidates: Array = field(metadata=BULKY, repr=False)

    @cached_property
    def scores(self) -> Array:
        """``scores[regulator, target]`` ranks all pairs: higher is likelier, 0 is no evidence."""
        found, n_genes = self._found, len(self.genes)
        if len(found.regulators) == n_genes:
            return read_only(found.scores)
        require_memory(8 * n_genes**2, f"A score for all pairs of {n_genes:,} genes", "Use .edges")
        scores = np.zeros((n_genes, n_genes))
        scores[found.regulators] = found.scores
        return read_only(scores)

    @property
    def hubs(self) -> pd.DataFrame:
        """Each gene's number of ``links``, ``activating`` and ``repressing``, most first.

        A directed edge counts for its regulator, and an undirected link for both of its genes.
        """
        both_ways = self.edges[~self.edges.directed]
        genes = pd.concat([self.edges.regulator, both_ways.target], ignore_index=True)
        up = pd.concat([self.edges.sign, both_ways.sign], ignore_index=True) > 0
        counts = pd.DataFrame({"gene": genes, "links": 1, "activating": up, "repressing": ~up})
        totals = counts.groupby("gene", sort=False, as_index=False).sum()
        return totals.sort_values("links", ascending=False, kind="stable", ignore_index=True)

    def evaluate(self, gold: Any) -> Recovery:
        """Score the network against known edges.

        ``gold`` is a genes × genes matrix that is nonzero at ``[regulator, target]``, or a list or
        table of (regulator, target) pairs, where a third column of 0 marks a pair as no edge.
        The pairs judged are all those from a candidate regulator to another gene. An undirected
        link is right if either direction is known.
        """
        known, notes = read_gold(gold, self._genes)
        return score_recovery(self._found, self._candidates, known, notes)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"edges": self.edges.to_dict("records")}


def as_network(found: Found, design: Experiment, method: str) -> Network:
    labels = design.genes.labels()
    edges = pd.DataFrame(
        {
            "regulator": labels[found.sources],
            "target": labels[found.targets],
            "sign": found.signs.astype(int),
            "score": found.scores[np.searchsorted(found.regulators, found.sources), found.targets],
            "directed": found.directed,
        }
    )
    if found.q_values is not None:
        edges["q_value"] = found.q_values
    edges = edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    notes = (*found.notes, *_gene_notes(design))
    return Network(
        method, found.design, labels.tolist(), edges, notes, found, design.genes, design.candidates
    )


def _gene_notes(design: Experiment) -> list[str]:
    notes = []
    if not design.varies.all():
        notes.append(f"Constant genes get no edges: {design.named(~design.varies)}.")
    if design.genes.names is not None:
        renamed = design.genes.labels() != np.array(design.genes.names, dtype=object)
        if renamed.any():
            notes.append(f"Repeated gene names were numbered: {design.named(renamed)}.")
    return notes
