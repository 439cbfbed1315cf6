"""Read counts from featureCounts, htseq-count, STAR, Salmon, kallisto and RSEM."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearfar._compute.progress import track
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import legible
from nearfar._data.names import without_file_parts
from nearfar._io.formats.containers import choose_layer
from nearfar._io.options import Options
from nearfar._io.source import ending, read_text, require_room
from nearfar._io.table import Axis, Table
from nearfar._io.text.grid import split_text
from nearfar._io.text.layout import table_from_grid
from nearfar._io.vocabulary import UNASSIGNED, says

FEATURE_COUNTS_COLUMNS = ("Chr", "Start", "End", "Strand", "Length")
#: The files in which programs give one sample's counts, and how they head the counts.
RESULTS = re.compile(r"(ReadsPerGene\.out\.tab|quant\.sf|abundance\.tsv|\.genes\.results)(\.gz)?$")
QUANTITIES = ("NumReads", "est_counts", "expected_count", "TPM", "tpm", "FPKM")
STRANDS = ["unstranded", "forward", "reverse"]
#: A stranded library has over 90% of its reads on one strand, and another about half.
ONE_STRAND = 0.8
COUNT_LINE = re.compile(r"^[^\t,\n]+[\t,](.*[\t,])?\d+(\.\d+)?$", re.MULTILINE)
NOT_COUNTS = (".summary", ".md", ".html", ".json", ".log", ".pdf", ".png", ".xlsx", ".nearfar")


def recognised(table: Table, path: Path, layer: str | None) -> Table:
    """Apply what a counting program's layout settles, if the table has one."""
    table, quantities = _counted(table)
    note = "This file is one sample. To compare samples, put their files in a folder and give that."
    return _joined({path: table}, path, layer).noted(note) if quantities else table


def read_count_folder(folder: Path, options: Options) -> Table:
    """Join one file a sample, by gene name."""
    files = count_files(folder, options)
    tables, skipped = dict[Path, Table](), []
    for file in track(files, "Reading counts", len(files)):
        text, _ = read_text(file, options.encoding)
        if not text.strip():
            raise InputError(f"{file} is empty. Count that sample again, or take the file out.")
        lines = text[:10_000].strip().split("\n")
        if 2 * len(COUNT_LINE.findall("\n".join(lines))) < len(lines):
            skipped.append(file.name)
            continue
        table, quantities = _counted(table_from_grid(split_text(text, file), Options()))
        one_sample = quantities or len(table.columns) == 1
        if not (one_sample and table.rows.named) or table.unread is not None:
            raise InputError(
                f"Each file in a folder must have gene names and one sample's counts, and {file} "
                "has not. Take it out of the folder, or give its own path."
            )
        require_room(len(files) * table.values.nbytes, folder)
        tables[file] = _in_order(table, file, *next(iter(tables.items()), (file, table)))
    if not tables:
        raise InputError(
            f"The folder {folder} holds no count files, 10x matrix, Parquet files or Zarr store. "
            "Give the path of a file, or of a folder with the counts of each sample."
        )
    notes = [f"Joined {counted(len(tables), 'file')} by gene name."]
    notes += [f"Skipped, as not counts: {examples(skipped)}."] if skipped else []
    return _joined(tables, folder, options.layer).noted(*notes)


def count_files(folder: Path, options: Options) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if RESULTS.search(file.name))
    return files or [file for file in sorted(folder.iterdir()) if _may_hold_counts(file, options)]


def _counted(table: Table) -> tuple[Table, bool]:
    """Return the genes and their counts, and whether the columns are quantities of one sample."""
    names = table.columns.names
    if table.rows.title == "Geneid" and "Length" in names:
        described = [at for at, name in enumerate(names) if name in FEATURE_COUNTS_COLUMNS]
        table = table.set_aside(described, "Left out featureCounts' annotation columns: {}.")
        short = [without_file_parts(name) for name in table.columns.names]
        if short != table.columns.names and len(set(short)) == len(short):
            table = replace(table, columns=replace(table.columns, names=short))
            table = table.noted(f"Samples are named after their files: {examples(short, 3)}.")
        return replace(table, samples_in="columns"), False
    if "TPM" in map(str.upper, names[:10]) and {*names} & {*QUANTITIES[:3]}:
        at = np.array([names.index(name) for name in QUANTITIES if name in names])
        return replace(table, values=table.values[:, at], columns=table.columns.take(at)), True
    ends = {*range(len(table.rows))[:5], *range(len(table.rows))[-5:]}
    unassigned = [at for at in sorted(ends) if says(UNASSIGNED, table.rows.names[at])]
    if len(unassigned) < 2:
        return table, False
    notes = tuple(note for note in table.notes if "--header" not in note)
    table = replace(table, samples_in="columns", notes=notes).turned()
    table = table.set_aside(unassigned, "Left out the reads of no gene: {}.").turned()
    # STAR's three columns begin with the same number of unmapped reads.
    first = next(iter(table.columns.set_aside.values()))
    if not table.columns.named and len(first) == 3 and len(set(first)) == 1:
        return replace(table, columns=Axis(STRANDS)), True
    return table, len(table.columns) == 1


def _joined(tables: dict[Path, Table], folder: Path, layer: str | None) -> Table:
    """Take one quantity of each sample: the counts, on the strand that has the reads."""
    first, totals = (
        next(iter(tables.values())),
        np.sum([t.values.sum(0) for t in tables.values()], 0),
    )
    quantities = {name: at for at, name in enumerate(first.columns.names)}
    if first.columns.names == STRANDS and max(totals[1:]) > ONE_STRAND * sum(totals[1:]):
        quantities = {STRANDS[at]: at for at in (1 + totals[1:].argmax(), 0, 1, 2)}
    at, notes = choose_layer(quantities, folder, layer)
    names = [without_file_parts(RESULTS.sub("", file.name).rstrip("._-")) for file in tables]
    if len({*names}) < len(names) or not all(names):
        names = [file.absolute().parent.name for file in tables]
    values = np.column_stack([table.values[:, at] for table in tables.values()])
    notes += [note for note in first.notes if "no gene" in note]
    return Table(
        values,
        Axis(first.rows.names),
        Axis([*map(legible, names)]),
        "columns",
        notes=(*notes,),
        layered=True,
    )


def _may_hold_counts(file: Path, options: Options) -> bool:
    sheet = options.labels_from
    is_sheet = sheet is not None and Path(sheet).exists() and file.samefile(sheet)
    hidden = file.name.startswith(".")
    return file.is_file() and not (hidden or is_sheet or ending(file) in NOT_COUNTS)


def _in_order(table: Table, file: Path, first_file: Path, first: Table) -> Table:
    """Return only the values, in the order of the first file, whose names all the files share."""
    own, genes = table.rows.names, first.rows.names
    differ = own != genes and (sorted(own) != sorted(genes) or len(set(own)) < len(own))
    if differ or len(table.columns) != len(first.columns):
        raise InputError(
            f"{file} lists {counted(len(own), 'gene')} and {first_file} lists {len(genes):,}, and "
            f"they differ in {examples(sorted(set(own) ^ set(genes))) or 'their layout'}. One "
            "may be cut off, or counted against another annotation, or not be a count file."
        )
    row = {gene: at for at, gene in enumerate(own)}
    order = slice(None) if own == genes else [row[gene] for gene in genes]
    return replace(first, values=table.values[order])
