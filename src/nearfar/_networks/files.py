"""Lists of genes, guides and known edges, read from files as people save them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array
from nearfar._io.formats.workbook import WORKBOOKS, sheet_grids
from nearfar._io.source import ending, library_errors, read_text
from nearfar._io.text.grid import Grid, split_text
from nearfar._io.text.layout import without_comments
from nearfar._io.text.numbers import interpret
from nearfar._io.vocabulary import GENE_ID, REGULATED, REGULATOR, says

#: Libraries list a gene's symbol beside its id.
TARGETED = re.compile(r"(target_?)?(gene|symbol|gene_?(symbol|name))|target")


def read_gene_list(path: Path) -> list[str]:
    """Read one gene a line, one line of genes, or the column of a table that is headed as genes."""
    cells = _read_cells(path, "\t")
    if len(cells) <= 1:
        return [name for name in cells.ravel() if name]
    for at, heading in enumerate(cells[0]):
        if says(GENE_ID, heading) or says(REGULATOR, heading):
            return [name for name in cells[1:, at] if name]
    if cells.shape[1] > 1:
        raise InputError(
            f"{path} has several columns. Head that of the candidate regulators 'gene', or give "
            "one gene on each line."
        )
    return list(cells[:, 0])


def read_known_edges(path: Path, genes: list[str]) -> list[tuple[str, ...]]:
    """Read rows of regulator, target and perhaps 0 or 1: the first two columns that name genes."""
    cells = _read_cells(path, " ")
    known = pd.DataFrame(cells).isin(genes).to_numpy()
    kept = known.any(axis=1) | ((cells != "").sum(axis=1) > 1)  # The others are titles.
    cells, known = cells[kept], known[kept]
    if not len(cells) or cells.shape[1] < 2:
        raise InputError(
            f"{path} must hold a regulator and a target on each line, separated by a tab or a "
            "comma. A third column may say 1 for an edge and 0 for none."
        )
    pair = sorted(np.argsort(~known.any(axis=0), kind="stable")[:2].tolist())
    others = [at for at in range(cells.shape[1]) if at not in pair]
    third = [at for at in others if at > pair[1]][:1] or others[:1]
    if says(REGULATED, cells[0, pair[0]]):
        pair.reverse()
    has_header = len(cells) > 1 and not known[0].any()
    edges = cells[int(has_header) :, pair + third]
    if third:
        zeros = {
            flag: "0" for flag in set(edges[:, 2]) if interpret(flag.replace(",", "."))[0] == 0
        }
        edges[:, 2] = [zeros.get(flag, flag) for flag in edges[:, 2]]
    return list(map(tuple, edges))


def read_guide_table(path: Path, labels: list[str]) -> list[tuple[Any, Any]]:
    return guide_pairs(_read_cells(path, " "), labels, str(path))


def guide_pairs(cells: Array, labels: list[str], title: str) -> list[tuple[Any, Any]]:
    """Return (guide, gene) from the column that holds most ``labels``, and that headed as genes."""
    known = pd.DataFrame(cells).astype(str).isin(labels).to_numpy()
    if cells.size and cells.shape[1] > 1:
        guides = int(np.argmax([len(set(c[k])) for c, k in zip(cells.T, known.T, strict=True)]))
        others = [at for at in range(cells.shape[1]) if at != guides]
        above = cells[: max(known[:, guides].argmax(), 1)]
        headed = [
            at
            for pattern in (TARGETED, GENE_ID, REGULATED)
            for at in others
            if any(says(pattern, str(heading)) for heading in above[:, at])
        ]
        if headed or len(others) == 1:
            return list(zip(cells[:, guides], cells[:, (headed or others)[0]], strict=True))
    raise InputError(
        f"{title} must have a column of guides, such as {examples(labels, 2)}, and a column of "
        "their genes. If there are more than two columns, head that one 'gene'."
    )


def _read_cells(path: Path, last_resort: str) -> Array:
    """Return the text of a table, without comments, row numbers and empty rows and columns."""
    grid = _read_grid(path, last_resort)
    rows = without_comments(grid, grid.filled_rows())[0]
    columns = np.flatnonzero(grid.kinds[rows].any(axis=0))
    cells = np.array([grid.texts(rows, at) for at in columns.tolist()], dtype=object)
    cells = cells.reshape(len(columns), len(rows)).T
    if min(cells.shape) < 2 or not all(map(str.isdigit, cells[1:, 0])):
        return cells
    if cells[0, 0]:
        if cells[0, -1] or cells[0, 0].isdigit():
            return cells
        cells[0] = np.roll(cells[0], 1)  # R gives the row numbers no heading.
    if cells.shape[1] == 2:
        cells[0, 1] = "gene"  # Whatever it says, this line is a header.
    return cells[:, 1:]


def _read_grid(path: Path, last_resort: str) -> Grid:
    """With no numbers to go by, the separator is the first that about every line has."""
    if ending(path) in WORKBOOKS:
        with library_errors(path, "a workbook"):
            return next(sheet_grids(path))[2]
    text = read_text(path, None)[0]
    lines = re.findall(r"^[^#\n].*", text, re.MULTILINE)
    common = (mark for mark in "\t;," if 2 * sum(mark in line for line in lines) > len(lines))
    return split_text(text, path, next(common, last_resort), ".")
