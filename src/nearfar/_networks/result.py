"""What a method finds, the network that the user gets, and its scores against a gold standard."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nearfar._compute.blocks import row_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.validation import read_only
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import PathLike, claim, require_writable, staged_folder
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, is_sparse
from nearfar._io.writing import write_table, write_text
from nearfar._networks.experiment import UNKNOWN, Experiment, Genes
from nearfar._networks.files import read_known_edges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTPUTS = "report.html", "edges.csv", "network.graphml"

NO_EDGE = ("0", "0.0", "false", "no", "na", "n/a", "<na>")


@dataclass(frozen=True, kw_only=True)
class Inference:
    """A method's answer, in column indices."""

    design: str
    #: Whether no perturbation was known, so that the links come from co-variation.
    by_covariation: bool = False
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
        found, genes, candidates = self._found, self._genes, self._candidates
        pairs, n_genes, notes = _listed_pairs(gold, genes), genes.count, []
        known = genes.find(pairs.ravel().tolist()).reshape(-1, 2)
        measured = (known != UNKNOWN).all(axis=1)
        if strange := dict.fromkeys(map(str, pairs[known == UNKNOWN])):
            if not measured.any():
                raise InputError(
                    f"No edge of the gold standard joins two genes of the data. It names "
                    f"{examples(strange)}. {genes.describe()} Spell them alike."
                )
            lost = counted(int(np.sum(~measured)), "known edge")
            notes.append(f"Left out {lost} of genes that are not in the data: {examples(strange)}.")
        known = np.unique(known[measured], axis=0)
        known = known[candidates[known[:, 0]] & (known[:, 0] != known[:, 1])]
        n_pairs = int(candidates.sum()) * (n_genes - 1)
        if not 0 < len(known) < n_pairs:
            raise InputError(
                f"The gold standard has {counted(len(known), 'edge')} among the {n_pairs:,} pairs "
                "from a candidate regulator to another gene. It needs both edges and pairs that "
                "are none."
            )
        keys, forward = known @ [n_genes, 1], found.sources * n_genes + found.targets
        backward = np.where(found.directed, forward, found.targets * n_genes + found.sources)
        right = np.isin(forward, keys) | np.isin(backward, keys)
        tested = np.isin(known[:, 0], found.regulators)
        if not tested.all():
            notes.append(
                f"The sensitivity cannot exceed {tested.mean():.2f}, since the other known edges "
                "start at genes that could not be tested as regulators."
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

        The report scores the network against ``gold``, which ``evaluate`` takes or has returned,
        and quotes the ``title`` of the data and the ``command`` that repeats the run.
        The files replace what an earlier call wrote there; any others only with ``overwrite``.
        """
        from nearfar._report.network import edge_table, network_report, write_graphml

        inputs = [gold] if isinstance(gold, str | os.PathLike) else []
        require_writable([Path(folder, name) for name in OUTPUTS], inputs)
        folder = claim(folder, OUTPUTS, "Network.save", (), overwrite)
        page = network_report(self, None if gold is None else self.evaluate(gold), title, command)
        with staged_folder(folder) as scratch:
            report, edges, graph = (scratch / name for name in OUTPUTS)
            write_text(report, page)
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
    notes = [*found.notes, *experiment.notes]
    genes, candidates = experiment.genes, experiment.candidates
    if not experiment.varies.all():
        notes.append(f"Constant genes get no edges: {experiment.named(~experiment.varies)}.")
    if genes.names and (renamed := labels != np.array(genes.names, dtype=object)).any():
        notes.append(f"Repeated gene names were numbered: {experiment.named(renamed)}.")
    return Network(
        method, fdr, found.design, labels.tolist(), edges, tuple(notes), found, genes, candidates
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
