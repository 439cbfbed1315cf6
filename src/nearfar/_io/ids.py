"""Names for the rows of a table that has no column to hold them."""

from dataclasses import replace
from pathlib import Path

from nearfar._core.errors import InputError, counted, examples
from nearfar._io.formats.arrays import load_npy
from nearfar._io.source import read_text
from nearfar._io.table import Table, as_names


def with_ids(table: Table, ids: str, path: Path) -> Table:
    """Name the rows by one of the file's own vectors, or by a list in another file."""
    rows, listed = table.rows, Path(ids).expanduser()
    if ids in rows.annotations:
        names = as_names(rows.annotations[ids])
    elif rows.named and rows.title == ids:
        return table
    elif not listed.is_file():
        others = f", or one of {examples(rows.annotations)}" * bool(rows.annotations)
        raise InputError(
            f"{path} has no column {ids!r} for --ids, and there is no such file. Give a .npy file "
            f"or a text file with one id a line{others}."
        )
    elif listed.suffix.lower() == ".npy":
        names = as_names(load_npy(listed).ravel())
    else:
        names = [line.strip() for line in read_text(listed, None)[0].strip().splitlines()]
        names = names[len(names) == len(rows) + 1 :]  # A heading.
    if len(names) != len(rows):
        raise InputError(
            f"{ids} has {counted(len(names), 'id')}, and {path} has {counted(len(rows), 'row')}. "
            "Give one id for each row, in the same order."
        )
    return replace(table, rows=replace(rows, names=names, named=True, title="id"))
