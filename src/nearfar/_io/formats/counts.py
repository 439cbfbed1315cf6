"""Read counts from featureCounts and htseq-count."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearfar._compute.progress import track
from nearfar._core.errors import InputError, counted, examples
from nearfar._io.names import without_file_parts
from nearfar._io.options import Options
from nearfar._io.source import ending, read_text
from nearfar._io.table import Axis, Table
from nearfar._io.text.grid import split_text
from nearfar._io.text.layout import table_from_grid

#: htseq-count's closing lines, which count the reads of no gene. Before 0.5.4 they had no "__".
UNASSIGNED = frozenset(
    prefix + name
    for name in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
    for prefix in ("__", "")
)
FEATURE_COUNTS_COLUMNS = ("Chr", "Start", "End", "Strand", "Length")
COUNT_LINE = re.compile(r"^[^\t,\n]+[\t,](.*[\t,])?\d+(\.\d+)?$", re.MULTILINE)
NOT_COUNTS = (".summary", ".md", ".html", ".json", ".log", ".pdf", ".png", ".xlsx", ".nearfar")


def recognised(table: Table, path: Path) -> Table:
    """Apply what a counting program's layout settles, if the table has one."""
    if table.rows.title == "Geneid" and "Length" in table.columns.names:
        return _feature_counts(table)
    closing = range(max(len(table.rows) - 5, 0), len(table.rows))
    unassigned = [row for row in closing if table.rows.names[row] in UNASSIGNED]
    if len(unassigned) < 2:
        return table
    names = examples(table.rows.names[row] for row in unassigned)
    notes = [note for note in table.notes if "--header" not in note]
    notes.append(f"Left out htseq-count's summary lines: {names}.")
    table = replace(table.without_rows(unassigned), samples_in="columns", notes=tuple(notes))
    if len(table.columns) > 1:
        return table
    return replace(table, columns=Axis([without_file_parts(path.name)])).noted(
        "This file is one sample. To compare samples, put their files in a folder and give that."
    )


def read_count_folder(folder: Path, options: Options) -> Table:
    """Join one file a sample, by gene name."""
    files = [file for file in sorted(folder.iterdir()) if _may_hold_counts(file, options)]
    columns, genes, skipped = {}, None, []
    for file in track(files, "Reading counts", len(files)):
        table = _read_counts(file, options)
        if table is None:
            skipped.append(file.name)
            continue
        genes = genes or (file, table.rows.names)
        columns[file.name] = _in_order(table, file, *genes)
    if genes is None:
        raise InputError(
            f"The folder {folder} holds no count files, 10x matrix or Zarr store. Give the path "
            "of a file, or of a folder with one htseq-count file for each sample."
        )
    notes = [f"Joined {counted(len(columns), 'file')} by gene name, without their summary lines."]
    notes += [f"Skipped, as not counts: {examples(skipped)}."] if skipped else []
    samples = Axis([without_file_parts(name) for name in columns])
    return Table(
        np.array([*columns.values()]).T, Axis(genes[1]), samples, "columns", None, (*notes,)
    )


def _feature_counts(table: Table) -> Table:
    positions = [
        at for at, name in enumerate(table.columns.names) if name in FEATURE_COUNTS_COLUMNS
    ]
    described = [name for name in FEATURE_COUNTS_COLUMNS if name in table.columns.names]
    table = table.without_columns(positions)
    left_out = [*table.rows.annotations, *described]
    table = replace(table, rows=replace(table.rows, annotations={}), samples_in="columns")
    table = table.noted(f"Left out featureCounts' annotation columns: {examples(left_out, 10)}.")
    files = table.columns.names
    short = [without_file_parts(name) for name in files]
    if short == files or len(set(short)) < len(short):
        return table
    return replace(table, columns=replace(table.columns, names=short)).noted(
        f"Samples are named after their files: {examples(short, 3)}."
    )


def _may_hold_counts(file: Path, options: Options) -> bool:
    sheet = options.labels_from
    is_sheet = sheet is not None and Path(sheet).exists() and file.samefile(sheet)
    hidden = file.name.startswith(".")
    return file.is_file() and not (hidden or is_sheet or ending(file) in NOT_COUNTS)


def _read_counts(file: Path, options: Options) -> Table | None:
    text, _ = read_text(file, options.encoding)
    if not text.strip():
        raise InputError(f"{file} is empty. Count that sample again, or take the file out.")
    lines = text[:10_000].strip().split("\n")
    if 2 * len(COUNT_LINE.findall("\n".join(lines))) < len(lines):
        return None
    table = recognised(table_from_grid(split_text(text, file), Options()), file)
    if len(table.columns) != 1 or not table.rows.named:
        raise InputError(
            f"{file} has {counted(len(table.columns), 'column')} of numbers, but each file in a "
            "folder must have gene names and one column of counts. Take it out of the folder, or "
            "give its own path."
        )
    if table.unread is not None and any(table.unread.flat):
        word = next(filter(None, table.unread.flat))
        raise InputError(f"{file} has {word!r} where a count must be. Count that sample again.")
    return table


def _in_order(table: Table, file: Path, first_file: Path, genes: list[str]) -> np.ndarray:
    own = table.rows.names
    if own == genes:
        return table.values[:, 0].copy()
    if sorted(own) != sorted(genes) or len(set(own)) < len(own):
        raise InputError(
            f"{file} lists {counted(len(own), 'gene')} and {first_file} lists {len(genes):,}, and "
            f"they differ in {examples(sorted(set(own) ^ set(genes))) or 'their repeats'}. One "
            "may be cut off, or counted against another annotation, or not be a count file."
        )
    row = {gene: at for at, gene in enumerate(own)}
    return table.values[[row[gene] for gene in genes], 0]
