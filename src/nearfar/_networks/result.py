"""The network that the user gets."""

import os
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nearfar._compute.memory import require_memory
from nearfar._compute.validation import read_only
from nearfar._core.files import PathLike, claim, require_writable, staged_folder
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array
from nearfar._io.writing import write_table, write_text
from nearfar._networks.experiment import Experiment
from nearfar._networks.genes import Sources
from nearfar._networks.gold import Recovery, score
from nearfar._networks.inference import Inference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTPUTS = "report.html", "edges.csv", "network.graphml", "effects.csv", "guides.csv"

#: The file of effects holds every pair up to this many. Of more, those that could be significant.
MOST_WRITTEN = 2_000_000


class Network(Record):
    """An inferred gene network.

    Attributes
    ----------
    edges : DataFrame, best first
        ``regulator`` and ``target`` (names, or column indices where the data has none), ``sign``
        (1 activates, -1 represses), ``score``, ``directed``, and ``q_value`` where there is one.
        With perturbations also ``direct`` (or possibly not), ``effect`` and ``maybe_batch``.
    effects, guides : DataFrames of every effect before pruning, and of each guide's agreement
    genes, sources : the measured genes; those, and then any other perturbations
    scores, hubs : (sources, genes) scores; a DataFrame of each gene's links
    design, notes : how the experiment was understood, and what limits the result
    method, fdr : as asked for

    Examples
    --------
    >>> from nearfar import datasets, infer_network
    >>> data = datasets.make_gene_network(30)
    >>> list(infer_network(data.X, data.perturbed).figures(data.network))
    ['network', 'effects', 'hubs', 'precision_recall']
    """

    method: str
    fdr: float
    design: str
    genes: list[Any]
    edges: pd.DataFrame = field(metadata=BULKY)
    notes: tuple[str, ...]
    _found: Inference = field(metadata=BULKY, repr=False)
    _sources: Sources = field(metadata=BULKY, repr=False)
    _candidates: Array = field(metadata=BULKY, repr=False)

    @property
    def sources(self) -> list[Any]:
        return self._sources.labels().tolist()

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Each perturbation's effect on each gene, its own included, whether direct or not.

        The columns are ``source``, ``target``, ``effect``, ``t`` (the effect in standard errors),
        ``q_value`` (NaN without replicates) and ``maybe_batch``. The effect is a difference in the
        data's units. For raw counts, and after ``Log``, it is the log2 of a ``fold_change``.
        The table is empty without perturbations, and for the paper's methods.
        """
        if (table := self._found.effects) is None:
            return pd.DataFrame(
                columns=["source", "target", "effect", "t", "q_value", "maybe_batch"]
            )
        job = f"A table of {table.size:,} effects"
        require_memory(150 * table.size, job, "Use .save, which writes the significant ones")
        return table.named(table.entries())

    @property
    def guides(self) -> pd.DataFrame | None:
        """Each guide's ``own_effect`` on its gene, and its ``agreement`` with the gene's others.

        That is 1 for equal effects on the gene's ``targets``, and 0 if either side has none. It
        ``disagrees`` if that is under a half, beyond noise, and is ``left_out`` if it is inactive.
        The table is None unless some gene has several guides.
        """
        return self._found.guides

    @cached_property
    def scores(self) -> Array:
        """``scores[regulator, target]`` ranks all pairs: higher is likelier, 0 is no evidence."""
        found, n_genes = self._found, len(self.genes)
        if len(found.regulators) == self._sources.count:
            return read_only(found.scores)
        require_memory(8 * n_genes**2, f"A score for all pairs of {n_genes:,} genes", "Use .edges")
        scores = np.zeros((self._sources.count, n_genes))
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

    def evaluate(self, gold: Any, *, complete: bool = False) -> Recovery:
        """Score the network against known edges, on the pairs that they cover.

        ``gold`` is a matrix that is nonzero at ``[regulator, target]`` and NaN where unknown, or a
        list, table or file of (regulator, target) pairs, where a third column of 0 marks no edge.
        A list that marks non-edges covers its own pairs. A list of edges covers, as in DREAM5, the
        pairs from its regulators to any gene that it names. If it is ``complete``, all pairs that
        it leaves out are no edges. Only pairs from a candidate regulator to another gene count.
        An undirected link is right if either direction is known.
        """
        if isinstance(gold, Recovery):
            return gold
        return score(self._found, self._sources, self._candidates, gold, complete)

    def figures(self, gold: Any = None) -> "dict[str, Figure]":
        """Return the report's plots by name, as new matplotlib figures."""
        from nearfar._report.network import plots

        recovery = None if gold is None else self.evaluate(gold)
        return {name: plot.figure for name, plot in plots(self, recovery).items()}

    def save(
        self,
        folder: PathLike,
        gold: Any = None,
        *,
        title: str = "",
        command: str = "",
        overwrite: bool = False,
    ) -> None:
        """Write report.html, edges.csv (for Cytoscape) and network.graphml: all, or none.

        Perturbations add effects.csv, and guides add guides.csv.
        The report scores the network against ``gold``, which ``evaluate`` takes or has returned,
        and quotes the ``title`` of the data and the ``command`` that repeats the run.
        The files replace what an earlier call wrote there; any others only with ``overwrite``.
        """
        from nearfar._report.network import edge_table, network_report, rounded, write_graphml

        inputs = [gold] if isinstance(gold, str | os.PathLike) else []
        require_writable([Path(folder, name) for name in OUTPUTS], inputs)
        folder = claim(folder, OUTPUTS, "Network.save", (), overwrite)
        page = network_report(self, None if gold is None else self.evaluate(gold), title, command)
        with staged_folder(folder) as scratch:
            report, edges, graph, effects, guides = (scratch / name for name in OUTPUTS)
            write_text(report, page)
            write_table(edges, edge_table(self))
            write_graphml(graph, self)
            if table := self._found.effects:
                largest_p = 1 if table.size <= MOST_WRITTEN else max(self.fdr, 0.05)
                write_table(effects, rounded(table.named(table.entries(largest_p))))
            if self.guides is not None:
                write_table(guides, rounded(self.guides))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"edges": self.edges.to_dict("records")}


def as_network(found: Inference, experiment: Experiment, method: str, fdr: float) -> Network:
    labels = experiment.genes.labels()
    edges = pd.DataFrame(
        {
            "regulator": experiment.sources.labels()[found.sources],
            "target": labels[found.targets],
            "sign": found.signs.astype(int),
            "score": found.scores[np.searchsorted(found.regulators, found.sources), found.targets],
            "directed": found.directed,
        }
        | found.columns
    )
    edges = edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    notes = [*found.notes, *experiment.notes]
    genes, rest = experiment.genes, (found, experiment.sources, experiment.candidates)
    if not experiment.varies.all():
        notes.append(f"Constant genes get no edges: {experiment.named(~experiment.varies)}.")
    if genes.names and (renamed := labels != np.array(genes.names, dtype=object)).any():
        notes.append(f"Repeated gene names were numbered: {experiment.named(renamed)}.")
    return Network(method, fdr, found.design, labels.tolist(), edges, tuple(notes), *rest)
