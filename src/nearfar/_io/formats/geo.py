"""GEO series matrix files: lines of sample annotations, then a table of probes by samples."""

import csv
import re
from collections import defaultdict
from dataclasses import replace
from itertools import count as count_from
from pathlib import Path

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._io.formats.gct import fixed_table
from nearfar._io.names import made_unique
from nearfar._io.table import Table, as_texts
from nearfar._io.text.grid import split_text

BEGIN, END = "!series_matrix_table_begin", "!series_matrix_table_end"
SAMPLE_LINE = re.compile(r'^"?!Sample_.*', re.MULTILINE)


def is_series_matrix(text: str) -> bool:
    return text.lstrip('"\n').startswith(("!Series_", "!Sample_", BEGIN))


def read_series_matrix(text: str, path: Path) -> Table:
    head, _, rest = text.partition(BEGIN)
    body, end, _ = rest.partition("\n")[2].partition(END)
    if not end:
        raise InputError(f"{path} is cut off: its table does not end. Download it again.")
    # Empty lines stand for the annotations, so that messages give the file's line numbers.
    grid = split_text("\n" * (head.count("\n") + 1) + body.rstrip('"'), path, "\t", ".")
    rows = grid.filled_rows()
    if len(rows) < 2:
        raise InputError(
            f"The table in {path} is empty, as is usual for sequencing studies: GEO keeps their "
            "counts among the supplementary files of the series. Read that file, and give this "
            "one with --labels-from for its sample characteristics."
        )
    table = fixed_table(grid, rows[0], rows[1:], first_sample=1)
    known = sample_annotations(head)
    listed = list(known.get("geo_accession", table.columns.names))
    if listed != table.columns.names or any(len(v) != len(listed) for v in known.values()):
        raise InputError(
            f"The samples that {path} describes are not the columns of its table. If it was "
            "edited, download it again and leave samples out with --ignore."
        )
    return replace(table, columns=replace(table.columns, annotations=known))


def sample_annotations(text: str) -> dict[str, Array]:
    """Return the characteristics by their keys, and then the other "!Sample_" lines."""
    lines = list(csv.reader(SAMPLE_LINE.findall(text), delimiter="\t"))
    count = max((len(line) - 1 for line in lines), default=0)
    characteristics: dict[str, list[str]] = defaultdict(lambda: [""] * count)
    names, others = [], []
    for name, *cells in lines:
        name = name.removeprefix("!Sample_")
        keyed = name.startswith("characteristics") and any(":" in cell for cell in cells)
        for sample, cell in enumerate(cells if keyed else ()):
            for key, value in _pairs(cell):
                key += "_ch2" if name.endswith("ch2") else ""
                repeats = (f"{key}.{number}" if number else key for number in count_from(0))
                free = next(own for own in repeats if not characteristics[own][sample])
                characteristics[free][sample] = value or " "
        if not keyed:
            names.append(name)
            others.append(cells + [""] * (count - len(cells)))
    columns = map(as_texts, [*characteristics.values(), *others])
    return dict(zip(made_unique([*characteristics, *names]), columns, strict=True))


def _pairs(cell: str) -> list[tuple[str, str]]:
    """Each cell has its own key, as a sample that lacks one shifts the rest up a line."""
    parts = [part for part in cell.split(";") if part.strip()]
    parts = parts if all(":" in part for part in parts) else [cell]
    pairs = (part.partition(":") for part in parts)
    return [(key.strip(), value) for key, colon, value in pairs if colon]
