"""Numbers that are not measurements: unnamed labels, ids, totals and gene annotations.

Each function takes a table whose rows are the samples, and notes what it leaves out.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nearfar._compute.slabs import per_column
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, examples
from nearfar._core.types import Array, Matrix
from nearfar._io import vocabulary as words
from nearfar._io.names import positions
from nearfar._io.options import Options
from nearfar._io.table import Table

#: Annotations stand at either end of a table, and there are seldom more than this at one end.
EDGE = 10
#: Names that must share a pattern before one that lacks it counts as odd.
FEWEST_ALIKE = 8
#: With more features than this, "age" is an annotation of an assay and not part of a small table.
MOST_CLINICAL = 50
#: Whole numbers with at most this many values, among fractions, look like class codes.
MOST_CODES = 12
#: Totals and means are printed with few digits.
SUMMARY_TOLERANCE = 0.01
#: A total is checked on the first rows, up to so many values.
SUMMED_VALUES = 10**7

PATTERNS: list[Callable[[str], str]] = [
    lambda name: re.sub(r"[\d.]+", "#", name),
    lambda name: name[-3:],
]


def without_ignored(table: Table, options: Options, *, pairwise: bool) -> Table:
    """Leave out the features or samples that ``ignore`` names."""
    for name in options.ignore:
        columns = positions(name, table.columns.names)
        rows = positions(name, table.rows.names) if table.rows.named and not columns else []
        annotations = [*table.rows.annotations, *table.columns.annotations, table.rows.title]
        if not (columns or rows or positions(name, annotations)):
            raise InputError(
                f"There is no column or row {name!r} to ignore. The features are "
                f"{examples(table.columns.names)}."
            )
        table = table.without_columns(columns).without_rows(columns if pairwise else rows)
    note = f"Left out as asked: {examples(options.ignore, 10)}."
    return table.noted(note) if options.ignore else table


def within_range(table: Table, features: str | None) -> Table:
    if features is None or features == "all" or not len(table.columns):
        return table
    first, last = _feature_range(features, table.columns.names)
    outside = [*range(first), *range(last + 1, len(table.columns))]
    return leave_out(table, outside, "Left out as not among --features: {}.")


def gene_annotations(table: Table, listed: Array | None) -> list[int]:
    """Of a table that had genes in rows, return the former columns, such as "length", that are
    no samples. Those that a sample sheet has ``listed`` are samples whatever they are called."""
    names = table.rows.names
    patterns = [words.GENE_ANNOTATION, words.GENE_ID, words.ANY_ID]
    named = words.matching(patterns, names) if table.rows.named else []
    found = sorted({*named, *np.flatnonzero(_no_values(table.turned())).tolist()})
    if listed is not None:
        found = [at for at in sorted({*found, *_unnumbered(names, listed)}) if not listed[at]]
    return found if len(found) < len(names) else []


def _unnumbered(names: list[str], listed: Array) -> list[int]:
    """Where every sample that is listed has a number in its name, a name with none is no sample."""
    numbered = np.array([any(map(str.isdigit, name)) for name in names])
    return np.flatnonzero(~numbered).tolist() if numbered[listed].all() else []


def without_summaries(table: Table) -> Table:
    """Leave out a last row or column that is called, and is, a total or a mean."""
    for _ in ("columns", "rows"):
        while len(table.columns) > 2 and _ends_in_summary(table):
            table = leave_out(table, [len(table.columns) - 1], "Left out the summary {}.")
        table = table.turned()
    return table


def without_annotations(table: Table, options: Options) -> Table:
    """Leave out, or warn of, features that seem to be labels, targets or ids."""
    if options.features is not None or options.model_features:
        return table
    table = leave_out(table, list(np.flatnonzero(_no_values(table))), "Left out, as empty: {}.")
    remedy = "Name one with --label or --target, or keep them with --features all."
    note = "Left out, as labels or ids rather than measurements: {}. " + remedy
    table = leave_out(table, _named_as_annotations(table), note)
    odd = _oddly_named(table.columns.names) if table.columns.named else []
    apart = _lying_apart(table, odd)
    suspects = sorted({*odd, *_like_codes(table)} - {*apart})
    warning = (
        f"Read as features, though unlike the others: {_listed(table, suspects)}. If these are "
        "labels, targets or ids, name them with --label, --target or --ignore."
    )
    note = "Left out, as unlike the features in both name and size: {}. " + remedy
    table = leave_out(table, apart, note)
    return table.noted(warning) if suspects else table


def leave_out(table: Table, columns: list[int], note: str) -> Table:
    if not columns:
        return table
    few = columns if len(columns) <= 4 * EDGE else []  # More are features that are not wanted.
    known = {table.columns.names[at]: dense(table.values[:, [at]]).ravel() for at in few}
    rows = replace(table.rows, set_aside=table.rows.set_aside | known)
    note = note.format(_listed(table, columns))
    return replace(table, rows=rows).without_columns(columns).noted(note)


def _listed(table: Table, columns: list[int]) -> str:
    names = (table.columns.names[at] for at in columns)
    if table.columns.named:
        return examples((name or "an unnamed column" for name in names), 2 * EDGE)
    return examples((f"column {name}" for name in names), 2 * EDGE)


def _feature_range(text: str, names: list[str]) -> tuple[int, int]:
    """Names may hold colons themselves, as genomic positions do."""
    for colon in (found.start() for found in re.finditer(":", text)):
        first = positions(text[:colon], names) if text[:colon] else [0]
        last = positions(text[colon + 1 :], names) if text[colon + 1 :] else [len(names) - 1]
        if first and last and first[0] <= last[-1]:
            return first[0], last[-1]
    raise InputError(
        f"--features must be 'all', or the first and last feature, such as "
        f"{names[0]}:{names[-1]}; got {text!r}."
    )


def _no_values(table: Table) -> Array:
    if sparse.issparse(table.values) or not all(table.values.shape):
        return np.zeros(len(table.columns), dtype=bool)
    empty = np.isnan(dense(table.values[:1])[0])
    if empty.any():
        empty[empty] = np.isnan(_extreme(np.fmax, table.values[:, empty]))
    return empty if table.unread is None else empty & ~table.unread.astype(bool).any(axis=0)


def _extreme(of_two: np.ufunc, values: Matrix) -> Array:
    return per_column(lambda slab, *_: of_two.reduce(slab), values, of_two)


def _ends_in_summary(table: Table) -> bool:
    if not words.says(words.SUMMARY, table.columns.names[-1]):
        return False
    parts = [
        at for at, name in enumerate(table.columns.names[-3:]) if words.says(words.SUMMARY, name)
    ]
    values = dense(table.values[: max(SUMMED_VALUES // len(table.columns), 2)])
    others, last = values[:, : -len(parts)], values[:, -1]
    with np.errstate(invalid="ignore"):
        totals = np.nansum(others, axis=1)
        means = totals / np.maximum(np.isfinite(others).sum(axis=1), 1)
    close = [np.isclose(last, one, SUMMARY_TOLERANCE, SUMMARY_TOLERANCE) for one in (totals, means)]
    return bool(2 * np.sum(close[0] | close[1]) > np.isfinite(last).sum())


def _named_as_annotations(table: Table) -> list[int]:
    names = table.columns.names
    if not table.columns.named:
        return []
    patterns = [words.LABEL, words.DESIGN, *[words.COVARIATE] * (len(names) > MOST_CLINICAL)]
    found = words.matching(patterns, names)
    if positions("x", names):  # Then "y" is a coordinate.
        found = [at for at in found if names[at].lower() != "y"]
    ids = words.matching([words.SAMPLE_ID, words.ANY_ID], names)[: 2 * EDGE]
    found = sorted({*found, *(at for at in ids if _holds_ids(table, at))})
    # Many such names are a family of features, as the words of a vocabulary are.
    return found if len(found) < min(len(names), 2 * EDGE) else []


def _holds_ids(table: Table, column: int) -> bool:
    """A column with no name holds ids only if it counts the rows: genes lack names too."""
    values = dense(table.values[:, [column]])
    counts_rows = len(values) > 2 and (np.diff(values[:, 0]) == 1).all()
    return bool(_is_whole(values).all() and (table.columns.names[column] or counts_rows))


def _is_whole(values: Array) -> Array:
    """Return whether each column holds only whole numbers, where it is not missing."""
    return np.all((values == np.round(values)) | np.isnan(values), axis=0)


def _edges(count: int) -> list[int]:
    edge = min(EDGE, (count - FEWEST_ALIKE) // 2)
    return [*range(edge), *range(count - edge, count)] if edge > 0 else []


def _oddly_named(names: list[str]) -> list[int]:
    """Return the names at either end that lack a pattern which all the others share."""
    edges = _edges(len(names))
    inner = names[len(edges) // 2 : len(names) - len(edges) // 2]
    for pattern in PATTERNS if edges else ():
        usual = pattern(inner[0])
        if all(pattern(name) == usual for name in inner[:: max(1, len(inner) // 1000)]):
            return [at for at in edges if pattern(names[at]) != usual]
    return []


def _lying_apart(table: Table, columns: list[int]) -> list[int]:
    """Return the columns whose values all lie outside the range of the other features."""
    if not columns or sparse.issparse(table.values):
        return []
    low, high = _extreme(np.fmin, table.values), _extreme(np.fmax, table.values)
    least, most = np.fmin.reduce(np.delete(low, columns)), np.fmax.reduce(np.delete(high, columns))
    enough = len(table.rows) >= FEWEST_ALIKE
    return [at for at in columns if enough and (low[at] > most or high[at] < least)]


def _like_codes(table: Table) -> list[int]:
    """Return the columns at either end that hold class codes or ids, among fractions."""
    count = len(table.columns)
    edges = _edges(count) or [0, count - 1]
    if count < 3 or len(table.rows) < 4:
        return []
    if 2 * _is_whole(dense(table.values[:100])).sum() >= count:
        return []
    columns = dense(table.values[:, edges])
    levels = [len(np.unique(column)) for column in columns.T]
    return [
        at
        for at, whole, distinct in zip(edges, _is_whole(columns), levels, strict=True)
        if whole and (2 <= distinct <= MOST_CODES or distinct == len(table.rows))
    ]
