"""Excel workbooks. A sheet is laid out as a text table is, so it is read as one."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import replace
from datetime import datetime, time
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from nearfar._compute.kernels.cells import COMMA, POINT, WHOLE
from nearfar._core.errors import InputError, examples
from nearfar._io.names import position
from nearfar._io.options import Options
from nearfar._io.source import read_bytes, require_room
from nearfar._io.table import Table
from nearfar._io.text.grid import Grid, split_text
from nearfar._io.text.layout import table_from_grid
from nearfar._io.text.numbers import interpret

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def read_workbook(path: Path, options: Options) -> Table:
    """Read the sheet that was asked for, or the first that is mostly numbers."""
    book = open_workbook(path)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if options.sheet is not None:
        sheets = [_named_sheet(book.worksheets, options.sheet, path)]
    chosen, grid, mark = _first_table(sheets, path, options.decimal)
    table = table_from_grid(grid, replace(options, decimal=mark))
    others = [sheet.title for sheet in sheets if sheet is not chosen]
    note = f"Read the sheet {chosen.title}. For another, use --sheet: {examples(others, 10)}."
    return table.noted(note) if others else table


def open_workbook(path: Path) -> Any:
    from openpyxl import load_workbook

    content = BytesIO(read_bytes(path))
    require_room(sum(part.file_size for part in ZipFile(content).infolist()), path)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles.
        return load_workbook(content, read_only=True, data_only=True)


def sheet_grid(sheet: Any, path: Path, decimal: str | None) -> tuple[Grid, str]:
    """Return the cells, and the decimal mark that all their numbers are written with."""
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the sheet.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = _trimmed([_trimmed([*map(_cell_value, row)]) for row in sheet.iter_rows()])
    width = max(map(len, rows), default=0)
    require_room(len(rows) * width, path)
    rows = [row + [""] * (width - len(row)) for row in rows]
    _fill_merged(rows, sheet)
    mark = decimal or _decimal_mark(rows)
    text = StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [repr(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return split_text(text.getvalue(), path, "\t"), mark


def _fill_merged(rows: list[list[Any]], sheet: Any) -> None:
    """Give a merged cell's value to all that it spans, unless it is a title, alone in its row."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # A sheet opened read-only does not list its merges.
        spans = MERGED.findall(source.read())
    for left, top, right, bottom in (range_boundaries(span.decode()) for span in spans):
        spanned = rows[top - 1 : bottom]
        if spanned and left <= len(first := spanned[0]) and len(first) - first.count("") > 1:
            for row in spanned:
                row[left - 1 : right] = [first[left - 1]] * len(row[left - 1 : right])


def _decimal_mark(rows: list[list[Any]]) -> str:
    """Numbers pasted from another locale are stored as text."""
    texts = Counter(interpret(c)[1] for row in rows for c in row if isinstance(c, str))
    return "," if texts[COMMA] > texts[POINT] else "."


def _named_sheet(sheets: list[Any], name: str, path: Path) -> Any:
    titles = [sheet.title for sheet in sheets]
    at = position(name, titles)
    if at is None:
        raise InputError(f"{path} has no sheet {name!r}. Its sheets are {examples(titles, 10)}.")
    return sheets[at]


def _first_table(sheets: list[Any], path: Path, decimal: str | None) -> tuple[Any, Grid, str]:
    """Notes and sample sheets often come first; they hold more words than numbers."""
    seen = []
    for sheet in sheets:
        grid, mark = sheet_grid(sheet, path, decimal)
        numbers = np.count_nonzero(grid.kinds >= WHOLE)
        seen.append((numbers, sheet, grid, mark))
        if 2 * numbers > np.count_nonzero(grid.kinds):
            break
    return max(seen, key=lambda entry: entry[0])[1:]


def _cell_value(cell: Any) -> float | str:
    value = cell.value
    if isinstance(value, datetime):
        return _date_text(value, cell.number_format)
    if isinstance(value, float):
        return value
    return "" if value is None else " ".join(str(value).split())


def _date_text(moment: datetime, number_format: str) -> str:
    """Show a gene name that Excel made into a date as Excel shows it: MARCH1 is "1-Mar"."""
    if "y" not in number_format.lower():
        return f"{moment.day}-{MONTHS[moment.month - 1]}"
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ")


def _trimmed(items: list[Any]) -> list[Any]:
    while items and items[-1] in ("", []):
        items.pop()
    return items
