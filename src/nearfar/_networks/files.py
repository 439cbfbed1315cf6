"""Lists of genes and edges in, and networks out for Cytoscape and networkx."""

import csv
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from nearfar._core.errors import InputError
from nearfar._io.source import ending, read_text
from nearfar._networks.result import Network

#: XML has no way to write these characters.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_gene_list(path: Path) -> list[str]:
    """Read one gene a line."""
    return [name for line in read_text(path, None)[0].splitlines() if (name := line.strip())]


def read_known_edges(path: Path, genes: list[str]) -> list[tuple[str, ...]]:
    """Read rows of regulator, target and perhaps 0 or 1, from CSV or tab-separated text."""
    lines = [line for line in read_text(path, None)[0].splitlines() if line.strip()]
    cells = csv.reader(lines, delimiter="," if ending(path) == ".csv" else "\t")
    rows = [tuple(cell.strip() for cell in row[:3]) for row in cells]
    if not rows or min(map(len, rows)) < 2:
        raise InputError(
            f"{path} must hold a regulator and a target on each line, separated by a tab (in a "
            ".csv file, a comma). A third column may say 1 for an edge and 0 for none."
        )
    has_header = len(rows) > 1 and not set(rows[0][:2]) & set(genes)
    return rows[has_header:]


def edge_table(network: Network) -> pd.DataFrame:
    """Return the edges under the headings that Cytoscape assigns without being told."""
    edges = network.edges.rename(columns={"regulator": "source"})
    up = edges.sign > 0
    verbs = np.where(up, "activates", "represses")
    ties = np.where(up, "correlates", "anticorrelates")
    edges.insert(2, "interaction", np.where(edges.directed, verbs, ties))
    for column in edges.columns.intersection(["score", "q_value"]):
        edges[column] = np.array([float(f"{value:.5g}") for value in edges[column]])
    return edges


def write_graphml(path: Path, network: Network) -> None:
    """Write every gene and edge. The graph is undirected if no edge has a known direction."""
    edges = edge_table(network)
    undirected = len(edges) and not edges.directed.any()
    graph = nx.Graph() if undirected else nx.DiGraph()
    ids = {gene: NOT_IN_XML.sub(lambda c: repr(c[0])[1:-1], str(gene)) for gene in network.genes}
    links = network.hubs.set_index("gene").links.to_dict()
    for gene, name in ids.items():
        graph.add_node(name, name=name, links=links.get(gene, 0))
    for edge in edges.rename(columns={"directed": "direction_known"}).to_dict("records"):
        graph.add_edge(ids[edge.pop("source")], ids[edge.pop("target")], **edge)
    nx.write_graphml(graph, path, named_key_ids=True)
