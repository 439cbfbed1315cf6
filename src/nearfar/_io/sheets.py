"""Sample sheets: files that say something about each sample."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._io.formats import require_exists
from nearfar._io.formats.arrays import load_npy, read_vecs
from nearfar._io.formats.frames import COLUMNAR, read_frame
from nearfar._io.formats.gct import read_cls
from nearfar._io.formats.geo import is_series_matrix, sample_annotations
from nearfar._io.formats.typed import with_index_as_columns
from nearfar._io.formats.workbook import WORKBOOKS, sheet_grids
from nearfar._io.names import made_unique
from nearfar._io.options import Options
from nearfar._io.source import ending, library_errors, read_text
from nearfar._io.table import as_names, as_texts
from nearfar._io.text.grid import Grid, split_text
from nearfar._io.text.layout import without_comments
from nearfar._io.text.numbers import NUMBER
from nearfar._io.vocabulary import is_id_name


@dataclass(frozen=True)
class Sheet:
    """Columns of text. ``header`` may turn out to be the first sample, if it ``may_be_data``."""

    path: Path
    header: list[str]
    columns: list[Array]
    may_be_data: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path, columns: dict[str, Array], notes: tuple[str, ...] = ()) -> "Sheet":
        return cls(path, list(columns), list(columns.values()), notes=notes)

    def __len__(self) -> int:
        return len(self.columns[0])

    def headless(self) -> "Sheet":
        """Return the sheet with its header as the first row, and its columns numbered."""
        first = as_texts(self.header)
        columns = [np.r_[first[at : at + 1], column] for at, column in enumerate(self.columns)]
        names = [str(number + 1) for number in range(len(columns))]
        return Sheet(self.path, names, columns, notes=self.notes)

    def turned(self) -> "Sheet":
        """Return the sheet that has a sample in each row, if this has one in each column."""
        first, *samples = self.headless().columns
        return replace(self, header=as_names(first), columns=list(np.column_stack(samples)))

    def by_name(self) -> dict[str, Array]:
        return dict(zip(made_unique(self.header), self.columns, strict=True))


def read_sheets(path: Path, options: Options) -> list[Sheet]:
    """Return the file's sheet; a workbook has several, of which one will fit."""
    require_exists(path)
    with library_errors(path, "a sample sheet"):
        sheets = [sheet for sheet in _sheets(path, options) if sheet and sheet.columns]
    if not sheets:
        raise InputError(f"{path} holds no labels. Check that it was saved in full.")
    return sheets


def _sheets(path: Path, options: Options) -> list[Sheet | None]:
    if ending(path) in (".npy", ".ivecs"):
        array = load_npy(path) if ending(path) == ".npy" else read_vecs(path, options).values
        return [_from_array(np.atleast_1d(array.squeeze()), path)]
    if ending(path) in COLUMNAR:
        frame = with_index_as_columns(read_frame(path))
        return [Sheet(path, as_names(frame.columns), [as_texts(c) for _, c in frame.items()])]
    if ending(path) in WORKBOOKS:
        grids = [grid for *_, grid in sheet_grids(path)]
        # The measurements may be in the same workbook, and name the samples just as well.
        grids.sort(key=lambda grid: np.count_nonzero(grid.kinds == NUMBER))
        return [sheet_from_grid(grid, ()) for grid in grids]
    text, notes = read_text(path, options.encoding)
    if ending(path) == ".cls":
        return [Sheet.of(path, *read_cls(text, path))]
    if is_series_matrix(text):
        return [Sheet.of(path, sample_annotations(text))]
    # A sheet has too few numbers for a doubtful one to be worth a refusal.
    grid = split_text(text, path, "", options.decimal, sure=False)
    if grid.separator == " " and not _starts_with_names(grid):
        grid = split_text(text, path, "\t", options.decimal, sure=False)
    return [sheet_from_grid(grid, notes)]


def _starts_with_names(grid: Grid) -> bool:
    """In a list of labels such as "B cell", the spaces separate nothing, and first words recur."""
    firsts = grid.texts(without_comments(grid, grid.filled_rows())[0], 0)
    return len(set(firsts)) == len(firsts)


def _from_array(array: Array, path: Path) -> Sheet:
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        note = f"{path.name} is one-hot: each label is the position of the 1, from 0."
        return Sheet.of(path, {"label": as_texts(array.argmax(axis=1))}, (note,))
    if array.ndim == 1:
        return Sheet.of(path, {"label": as_texts(array)})
    columns = array.reshape(len(array), -1).T
    return Sheet.of(path, {str(at + 1): as_texts(column) for at, column in enumerate(columns)})


def sheet_from_grid(grid: Grid, notes: tuple[str, ...]) -> Sheet | None:
    rows, comments = without_comments(grid, grid.filled_rows())
    if not len(rows):
        return None
    columns = np.flatnonzero(grid.kinds[rows].any(axis=0))
    if len(rows) == 1 and not any(map(is_id_name, grid.texts(rows[0], columns))):
        return Sheet.of(grid.path, {"label": as_texts(grid.plain_texts(rows[0], columns))}, notes)
    if len(columns) == 1:  # An empty line in a list is a sample with no label.
        rows = np.setdiff1d(np.arange(rows[0], rows[-1] + 1), comments)
    if len(rows) == 1:
        return None
    header, body = _split_header(grid, rows)
    names = grid.plain_texts(header, columns)
    if grid.widths[header] == grid.widths[body].max() - 1 and columns[-1] == grid.widths[header]:
        names = ["", *names[:-1]]
    texts = [as_texts(grid.plain_texts(body, column)) for column in columns.tolist()]
    return Sheet(grid.path, names, texts, may_be_data=True, notes=notes)


def _split_header(grid: Grid, rows: Array) -> tuple[int, Array]:
    """Pass over titles, which fill fewer cells than the row after them and than most rows."""
    filled = np.count_nonzero(grid.kinds[rows], axis=1)
    usual = np.median(filled[len(filled) // 2 :])
    at = 0
    while at + 2 < len(rows) and filled[at] < usual:
        heads_next = rows[at + 1] == rows[at] + 1 and filled[at] >= max(usual - 1, 1)
        unnamed_ids = not grid.kinds[rows[at], 0] or grid.widths[rows[at]] < grid.widths[rows[-1]]
        if heads_next and unnamed_ids:
            break
        at += 1
    return rows[at], rows[at + 1 :]
