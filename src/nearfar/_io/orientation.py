"""Which way the samples run: what settles it, what the names suggest, and what the values say."""

import re
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._data.names import match
from nearfar._io import vocabulary as words
from nearfar._io.names import positions
from nearfar._io.options import Options
from nearfar._io.profiles import OTHER_SCALE, sizes
from nearfar._io.table import Axis, Table, as_names, in_order, is_whole, some_rows, spread
from nearfar._io.text.numbers import numbers_in
from nearfar._io.vocabulary import GENE_ID, LABEL, SAMPLE_ID, look_like_genes, matching, says
from nearfar._io.where import names_in

#: Beside a column such as "length", this many times more rows than columns suggests genes.
GENES_PER_SAMPLE = 100
#: Features are in rows if a typical column strays from the rows' medians by less than this share
#: of their variance, in ranks. Twelve public sets of genes give 0.01 to 0.75 that way round, nine
#: of them under a half; with their samples in rows, none passes for features.
STRAY = 0.5
FEWEST_ROWS = 50
DAY = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")


def find_orientation(table: Table, options: Options, by_sheet: str | None) -> tuple[str, list[str]]:
    """Return "rows" or "columns", and a note unless the choice needs none."""
    way, reason = (by_sheet, "the sample sheet shows") if by_sheet else settled(table, options)
    if way is not None:
        quiet = way == "rows" or options.samples_in or table.samples_in
        return way, [] if quiet else [f"Each column is a sample, as {reason}."]
    if hint := suggests_features_in_rows(table):
        return "columns", [
            f"Assumed that each column is a sample, as {hint}. If each row is, use "
            "--samples-in rows."
        ]
    # Features have names, or samples numbers; a row of "DAX, SMI, CAC" has neither.
    numbered = any(map(str.isdigit, "".join(table.columns.names[:20])))
    if (numbered or _has_words(table.rows)) and rows_have_levels(table):
        raise InputError(
            f"Each of the {len(table.rows):,} rows has its own level, in which all "
            f"{len(table.columns):,} columns agree. That is how genes, proteins or wavelengths "
            "look, but the names do not confirm it. If each column is a sample, give --samples-in "
            "columns; if each row is, --samples-in rows."
        )
    return "rows", [
        "Assumed that each row is a sample. If each column is (genes in rows), use "
        "--samples-in columns."
    ]


def settled(table: Table, options: Options) -> tuple[str | None, str]:
    """Return the way that the options, the format, known features or the labels give, and why."""
    if options.samples_in or table.samples_in:
        return options.samples_in or table.samples_in, ""
    if known := [*options.model_features, *options.known_features][:1000]:
        in_columns, in_rows = (
            (match(known, axis.names).at >= 0).sum() if axis.named else 0
            for axis in (table.columns, table.rows)
        )
        if in_columns or in_rows:
            return "rows" if in_columns >= in_rows else "columns", "the rows are known features"
    for name in (*options.wanted, *filter(None, [table.y_name]), *names_in(options.where)):
        perturbed = says(GENE_ID, name) and positions(name, [table.rows.title])
        if perturbed or _describes(name, table.rows, table.columns):
            return "rows", ""
        if _describes(name, table.columns, table.rows):
            return "columns", f"{name} has a value for each of them"
    return None, ""


def named_by_axis(table: Table, options: Options, *, turned: bool = False) -> Table:
    """Name the rows by a first column that only rises or falls, if they are features."""
    if table.rows.named or len(table.columns) < 2 or options.features == "all":
        return table
    title = table.columns.names[0] if table.columns.named else ""
    if not in_order(some_rows(table.values[:, :1], spaced=False).T).all():
        return table
    names = as_names(dense(table.values[:, :1]).ravel())
    named = replace(table, rows=replace(table.rows, names=names, named=True, title=title))
    named = named.without_columns([0])
    way = "columns" if turned else settled(named, options)[0]
    by_itself = way is None and suggests_features_in_rows(named)
    return named if way == "columns" or by_itself else table


def rows_have_levels(table: Table) -> bool:
    """Tell whether the values look like features in rows, and no name says that they are not."""
    (n, m), rows, columns = table.values.shape, table.rows, table.columns
    axis = _is_axis(rows)
    if n < max(FEWEST_ROWS, 0 if axis else m) or m < (3 if axis or _has_words(rows) else 4):
        return False
    if _suggests_samples_in_rows(rows, columns):
        return False
    values = some_rows(table.values, 200 * m)[:, spread(np.arange(m), 200)]
    values = np.where(np.isfinite(values) & (values != 0), values, np.nan)  # Zeros may be gaps.
    values = values[np.isfinite(values).sum(axis=1) >= 3]
    # With no names at all, rows are samples by custom, so they must look like amounts too.
    if len(values) < FEWEST_ROWS / 2 or (
        not rows.named and (n < 4 * FEWEST_ROWS or (values < 0).mean() > 0.1)
    ):
        return False
    ranks = rankdata(values, nan_policy="omit").reshape(values.shape)
    level, middles = np.nanmedian(ranks, axis=1), np.sort(np.nanmedian(values, axis=1))
    stray = np.median(sizes((ranks.T - level).T ** 2))
    # Neighbouring wavelengths or pixels agree far better than distant ones; samples do not.
    smooth = np.median(sizes(np.diff(ranks, axis=1) ** 2)) < stray / 4
    # Classes of samples may differ in level too, but leave gaps between the levels.
    middles = middles[len(middles) // 10 : -len(middles) // 10]
    middles = np.log(middles) if middles[0] > 0 else middles
    fifths = np.diff(np.searchsorted(middles, np.linspace(middles[0], middles[-1], 6), "right"))
    curve = axis or np.median(np.abs(np.diff(level))) < np.ptp(level) / 50
    gapped = len({*level}) < 20 or (3 * fifths.min() <= fifths[[0, -1]].min() and not curve)
    return bool(0 < stray < STRAY * np.var(level) and not smooth and not gapped)


def suggests_features_in_rows(table: Table) -> str | None:
    rows, columns = table.rows, table.columns
    axis = says(words.AXIS, rows.title) and _is_axis(rows)
    if axis and 1 < len(columns) < 10 and not any(says(words.AXIS, n) for n in columns.names):
        size = sizes(some_rows(table.values))  # "energy" may be one of a few mixed features.
        axis = size.max() < OTHER_SCALE * size.min()
    if says(GENE_ID, rows.title) or axis:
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
    about = matching([words.GENE_ANNOTATION, words.STATISTIC], columns.names) if long else []
    if len(about) == 1 and _has_words(rows):
        return "one column looks like an annotation of genes"
    reported = 2 * sum(says(words.QUANTITY, name) for name in columns.names[:100]) > len(columns)
    # Ids are in order too, and so are the times at which several sensors were read.
    axis = _is_axis(rows) and np.abs(np.diff(numbers_in(rows.names[:3]))).tolist() != [1, 1]
    if (reported or (axis and not says(words.TIME, rows.title))) and rows_have_levels(table):
        return "both the names and the values suggest"
    return None


def _suggests_samples_in_rows(rows: Axis, columns: Axis) -> bool:
    row, column = (
        axis.names[-1].rstrip("0123456789") if axis.named else "?" for axis in (rows, columns)
    )
    # Proteins and lipids have types and classes too.
    labels = [name for name in _label_names(rows, columns) if not says(words.KIND, name)]
    by_rows = says(SAMPLE_ID, rows.title) or says(SAMPLE_ID, row) or labels
    dated = rows.named and DAY.match(rows.names[0])
    ids = len(columns) < FEWEST_ROWS and {*np.diff(numbers_in(columns.names))} == {1}
    axis = _is_axis(columns) and not ids
    by_columns = says(GENE_ID, column) or axis or look_like_genes(columns.names)
    return bool(by_rows or dated or by_columns or row in ("s", "S") or column in ("x", "g", "f"))


def _has_words(axis: Axis) -> bool:
    return not all(map(str.isdigit, axis.names[:20]))


def _is_axis(axis: Axis) -> bool:
    """Wavelengths are numbers in order, which do not merely count the rows."""
    numbers = numbers_in(list(axis.names[:1000]))
    counts = not len(numbers) or (numbers[0] in (0, 1) and is_whole(numbers))
    return bool(axis.named and not counts and in_order(numbers[None]).all())


def _describes(name: str, samples: Axis, features: Axis) -> bool:
    return bool(positions(name, samples.annotations) or positions(name, features.names))


def _label_names(samples: Axis, features: Axis) -> list[str]:
    """Return the names that suggest a label: of an annotation, or of a feature at either end."""
    names = [*samples.annotations, *features.names[:2], *features.names[-2:]]
    return [name for name in names if says(LABEL, name) and len(name) > 1]
