"""What a method finds, and the network that the user gets."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nearfar._compute.memory import require_memory
from nearfar._compute.validation import read_only
from nearfar._core.files import PathLike, require_writable, staged_folder
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array
from nearfar._io.writing import write_table
from nearfar._networks.experiment import Experiment, Genes
from nearfar._networks.gold import Recovery, score_recovery

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTPUTS = "report.html", "edges.csv", "network.graphml"


@dataclass(frozen=True, kw_only=True)
class Inference:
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
    q_values: Array | None = None
    notes: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Network(Record):
    """An inferred gene network.

    Attributes
    ----------
    edges : DataFrame, best first
        ``regulator`` and ``target`` (names, or column indices where the data has none), ``sign``
        (1 activates, -1 represses), ``score``, ``directed``, and ``q_value`` where there is one.
    genes, scores, hubs : the genes; (genes, genes) scores; a DataFrame of each gene's links
    design, notes : how the experiment was understood, and what limits the result
    method, fdr : as asked for

    Examples
    --------
    >>> from nearfar import datasets, infer_network
    >>> data = datasets.make_gene_network(30)
    >>> list(infer_network(data.X, data.perturbed).figures(data.network))
    ['network', 'hubs', 'precision_recall']
    """

    method: str
    fdr: float
    design: str
    genes: list[Any]
    edges: pd.DataFrame = field(metadata=BULKY)
    notes: tuple[str, ...]
    _found: Inference = field(metadata=BULKY, repr=False)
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

        ``gold`` is a genes × genes matrix that is nonzero at ``[regulator, target]``, or a list,
        table or file of (regulator, target) pairs, where a third column of 0 marks no edge.
        The pairs judged are all those from a candidate regulator to another gene. An undirected
        link is right if either direction is known.
        """
        if isinstance(gold, Recovery):
            return gold
        return score_recovery(self._found, self._genes, self._candidates, gold)

    def figures(self, gold: Any = None) -> "dict[str, Figure]":
        """Return the report's plots by name, as new matplotlib figures."""
        from nearfar._report.network import plots

        recovery = None if gold is None else self.evaluate(gold)
        return {name: plot.figure for name, plot in plots(self, recovery).items()}

    def save(
        self, folder: PathLike, gold: Any = None, *, title: str = "", command: str = ""
    ) -> None:
        """Write report.html, edges.csv (for Cytoscape) and network.graphml: all, or none.

        The report scores the network against ``gold``, which ``evaluate`` takes or has returned,
        and quotes the ``title`` of the data and the ``command`` that repeats the run.
        """
        from nearfar._report.network import edge_table, network_report, write_graphml

        inputs = [gold] if isinstance(gold, str | os.PathLike) else []
        require_writable([Path(folder, name) for name in OUTPUTS], inputs)
        page = network_report(self, None if gold is None else self.evaluate(gold), title, command)
        with staged_folder(folder) as scratch:
            report, edges, graph = (scratch / name for name in OUTPUTS)
            report.write_text(page, encoding="utf-8")
            write_table(edges, edge_table(self))
            write_graphml(graph, self)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"edges": self.edges.to_dict("records")}


def as_network(found: Inference, experiment: Experiment, method: str, fdr: float) -> Network:
    labels = experiment.genes.labels()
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
    notes, genes, candidates = list(found.notes), experiment.genes, experiment.candidates
    if not experiment.varies.all():
        notes.append(f"Constant genes get no edges: {experiment.named(~experiment.varies)}.")
    if genes.names and (renamed := labels != np.array(genes.names, dtype=object)).any():
        notes.append(f"Repeated gene names were numbered: {experiment.named(renamed)}.")
    return Network(
        method, fdr, found.design, labels.tolist(), edges, tuple(notes), found, genes, candidates
    )
