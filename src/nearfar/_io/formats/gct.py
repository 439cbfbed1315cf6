"""GenePattern's GCT tables (versions 1.2 and 1.3) and CLS label files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array
from nearfar._io.notes import Confidential
from nearfar._io.options import Options
from nearfar._io.table import Axis, Table, as_texts
from nearfar._io.text.grid import Grid, split_text
from nearfar._io.text.layout import describe_words

START = re.compile(r'"?#1\.[23]"?\s*\n\s*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+)[ \t]+(\d+))?')
#: How version 1.3 marks an annotation that is lacking.
NO_VALUE = ["-666", "-666.0"]


def is_gct(text: str) -> bool:
    return START.match(text) is not None


def read_gct(text: str, path: Path, options: Options) -> Table:
    """The second line counts genes and samples, and in 1.3 the annotations of each."""
    start = START.match(text)
    assert start is not None
    n_genes, n_samples = int(start[1]), int(start[2])
    n_gene_notes, n_sample_notes = int(start[3] or 1), int(start[4] or 0)
    grid = split_text(text, path, "\t", options.decimal)
    rows = grid.filled_rows()[2:]
    annotations, body = rows[1 : 1 + n_sample_notes], rows[1 + n_sample_notes :]
    table = fixed_table(grid, rows[0], body, 1 + n_gene_notes) if len(body) else None
    if table is None or table.values.shape != (n_genes, n_samples):
        found = f"{len(body):,} × {len(table.columns):,}" if table else "no table"
        raise InputError(
            f"{path} declares {n_genes:,} genes × {n_samples:,} samples on its second line, but "
            f"has {found}. It may be cut off; if it was edited, correct that line."
        )
    samples = 1 + n_gene_notes + np.arange(n_samples)
    known = {grid.row(row)[0]: as_texts(grid.plain_texts(row, samples)) for row in annotations}
    known = {name: np.where(np.isin(v, NO_VALUE), None, v) for name, v in known.items()}  # type: ignore[call-overload]
    table = replace(table, columns=replace(table.columns, annotations=known))
    beside = path.with_name(path.name.partition(".gct")[0] + ".cls")
    if options.labels_from is None and beside.exists():
        advice = "For the classes, add --labels-from"
        return table.noted(Confidential.of(f"{advice} {beside}", f"{advice} {beside.name}"))
    return table


def fixed_table(grid: Grid, header: int, body: Array, first_sample: int) -> Table:
    """Read genes in rows, named in the first column, where the format fixes the layout."""
    width = int(np.flatnonzero(grid.kinds[header])[-1]) + 1
    odd = (grid.widths[body] < width) | grid.kinds[body, width:].any(axis=1)
    if odd.any():
        row = body[odd.argmax()]
        raise InputError(
            f"Line {grid.line(row)} of {grid.path} has {counted(grid.widths[row], 'field')}, where "
            f"the header has {width:,}. The file may be cut off: copy it again."
        )
    samples = np.arange(first_sample, width)
    words = describe_words(grid, body, samples)
    return Table(
        grid.values[body, first_sample:width],
        Axis(grid.texts(body, 0)),
        Axis(grid.texts(header, samples)),
        samples_in="columns",
        notes=grid.notes,
        unread=None if words is None else words[:, samples],
    )


def read_cls(text: str, path: Path) -> tuple[dict[str, Array], tuple[str, ...]]:
    """Return the labels, or the numeric profiles, by name and in the order of the samples."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if lines and lines[0].lower() == "#numeric":
        profiles = [part.split("\n", 1) for part in "\n".join(lines[1:]).split("#")[1:]]
        return {part[0].strip(): as_texts(part[-1].split()) for part in profiles}, ()
    if len(lines) < 2 or not re.fullmatch(r"\d+\s+\d+\s+1", lines[0]):
        raise InputError(f"{path} does not start as a CLS file does, with a line like '38 2 1'.")
    classes = lines.pop(1).lstrip("#").split() if lines[1].startswith("#") else []
    codes = " ".join(lines[1:]).split()
    if len(codes) != int(lines[0].split()[0]):
        raise InputError(f"{path} declares {lines[0].split()[0]} samples, but has {len(codes)}.")
    names, notes = _class_names(codes, classes, path)
    return {"class": as_texts(names[code] for code in codes)}, notes


def _class_names(
    codes: list[str], classes: list[str], path: Path
) -> tuple[dict[str, str], tuple[str, ...]]:
    """GenePattern takes 0 for the first class named; GSEA takes the first code that it meets."""
    seen = list(dict.fromkeys(codes))
    numbered = {str(number): name for number, name in enumerate(classes)}
    if not classes or (set(seen) <= set(classes) and set(classes) != set(numbered)):
        return {code: code for code in seen}, ()
    if set(seen) <= set(numbered):
        meaning = ", ".join(f"{code} is {name}" for code, name in numbered.items())
        note = f"In {path.name}, {meaning}. GSEA would name the classes in the order met instead."
        return numbered, () if seen == list(numbered)[: len(seen)] else (note,)
    if len(seen) != len(classes):
        raise InputError(f"{path} names {len(classes)} classes, but its labels have {len(seen)}.")
    names = dict(zip(seen, classes, strict=True))
    return names, (f"In {path.name}, {', '.join(f'{c} is {n}' for c, n in names.items())}.",)
