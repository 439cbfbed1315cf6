"""Which way the samples run: what settles it, and what is assumed when nothing does."""

from nearfar._io.names import positions
from nearfar._io.options import Options
from nearfar._io.table import Axis, Table
from nearfar._io.vocabulary import (
    GENE_ANNOTATION,
    GENE_ID,
    LABEL,
    SAMPLE_ID,
    look_like_genes,
    matching,
    says,
)

#: Beside a column such as "length", this many times more rows than columns suggests genes.
GENES_PER_SAMPLE = 100


def find_orientation(
    table: Table, options: Options, by_sheet: str | None
) -> tuple[str, str | None]:
    """Return "rows" or "columns", and a note unless the choice needs none."""
    if options.samples_in or table.samples_in:
        return options.samples_in or table.samples_in or "rows", None
    way, reason = (by_sheet, "the sample sheet shows") if by_sheet else _settled(table, options)
    if way is not None:
        return way, None if way == "rows" else f"Each column is a sample, as {reason}."
    hint = _suggests_genes_in_rows(table)
    if hint is not None:
        return "columns", (
            f"Assumed that each column is a sample, as {hint}. If each row is, use "
            "--samples-in rows."
        )
    return "rows", (
        "Assumed that each row is a sample. If each column is (genes in rows), use "
        "--samples-in columns."
    )


def _settled(table: Table, options: Options) -> tuple[str | None, str]:
    in_columns, in_rows = (
        len(options.model_features.keys() & axis.names) if axis.named else 0
        for axis in (table.columns, table.rows)
    )
    if in_columns or in_rows:
        return "rows" if in_columns >= in_rows else "columns", "the rows are the model's features"
    for name in (*options.wanted, *filter(None, [table.y_name])):
        if _describes(name, table.rows, table.columns):
            return "rows", ""
        if _describes(name, table.columns, table.rows):
            return "columns", f"{name} has a value for each of them"
    return None, ""


def _describes(name: str, samples: Axis, features: Axis) -> bool:
    return bool(positions(name, samples.annotations) or positions(name, features.names))


def _label_names(samples: Axis, features: Axis) -> list[str]:
    """Return the names that suggest a label: of an annotation, or of a feature at either end."""
    names = [*samples.annotations, *features.names[:2], *features.names[-2:]]
    return [name for name in names if says(LABEL, name) and len(name) > 1]


def _suggests_genes_in_rows(table: Table) -> str | None:
    rows, columns = table.rows, table.columns
    if says(GENE_ID, rows.title):
        return f"the rows are headed {rows.title!r}"
    if says(SAMPLE_ID, columns.title):
        return f"the columns are named by {columns.title!r}"
    if says(GENE_ID, columns.title) or (columns.named and look_like_genes(columns.names)):
        return None
    if rows.named and look_like_genes(rows.names):
        return "the row names look like genes"
    if any(says(GENE_ID, name) for name in columns.annotations):
        return "the rows are headed as genes"
    labels = _label_names(columns, rows)
    if labels and not _label_names(rows, columns):
        return f"{labels[0]!r} has a value for each of them"
    long = len(rows) > GENES_PER_SAMPLE * len(columns) and not says(SAMPLE_ID, rows.title)
    if long and rows.named and len(matching([GENE_ANNOTATION], columns.names)) == 1:
        return "one column looks like an annotation of genes"
    return None
