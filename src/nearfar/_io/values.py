"""What the options change in a table: its rows and columns, its gaps, and values below a limit."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfar._compute.stored import rewritten
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array, Matrix
from nearfar._data.names import match
from nearfar._io.names import positions
from nearfar._io.options import Options
from nearfar._io.table import Table
from nearfar._io.text.numbers import BELOW_LIMIT, NUMBER, interpret

#: The share of its limit that a value below it is given.
SHARES = {"half": 0.5, "limit": 1.0, "zero": 0.0, "missing": np.nan}


def without_ignored(table: Table, options: Options, *, pairwise: bool) -> Table:
    """Leave out the features or samples that ``ignore`` names."""
    for name in options.ignore:
        columns = positions(name, table.columns.names)
        rows = positions(name, table.rows.names) if table.rows.named and not columns else []
        annotations = [*table.rows.annotations, *table.columns.annotations, table.rows.title]
        annotations += [*table.rows.set_aside, *table.columns.set_aside]
        if not (columns or rows or positions(name, annotations)):
            raise InputError(
                f"There is no column or row {name!r} to ignore. The features are "
                f"{examples(table.columns.names)}."
            )
        table = table.without_columns(columns).without_rows(columns if pairwise else rows)
    note = f"Left out as asked: {examples(options.ignore, 10)}."
    return table.noted(note) if options.ignore else table


def feature_range(text: str | None, names: list[str]) -> range | None:
    """Return the columns of "FIRST:LAST". Names may hold colons, as genomic positions do."""
    for colon in re.finditer(":", text or ""):
        before, after = colon.string[: colon.start()], colon.string[colon.end() :]
        first = positions(before, names) if before else [0]
        last = positions(after, names) if after else [len(names) - 1]
        if first and last and first[0] <= last[-1]:
            return range(first[0], last[-1] + 1)
    return None


def within_range(table: Table, features: str | None) -> Table:
    if features in (None, "all") or not (names := table.columns.names):
        return table
    if (kept := feature_range(features, names)) is None:
        raise InputError(
            f"--features must be 'all', or the first and last feature, such as "
            f"{names[0]}:{names[-1]}; got {features!r}."
        )
    outside = [at for at in range(len(names)) if at not in kept]
    return table.set_aside(outside, "Left out as not among --features: {}.")


def with_gaps(table: Table, options: Options) -> Table:
    """Make codes missing: those given, or else -9 or -999 where nothing else is negative."""
    codes = options.missing_value
    if not codes and isinstance(table.values, np.ndarray) and table.values.size:
        least = float(np.fmin.reduce(table.values, axis=None))
        if (
            re.fullmatch(r"-9+\.0", str(least))
            and ((table.values < 0) == (table.values == least)).all()
        ):
            codes = (f"{least:.0f}",)
            table = table.noted(f"Took {least:.0f} for missing. To keep it: --missing-value none.")
    if table.unread is not None and codes:
        named = np.isin(table.unread, np.array(codes, dtype=object))
        table = replace(table, unread=np.where(named, None, table.unread))  # type: ignore[call-overload]
    table = replace(table, values=without_codes(table.values, codes))
    return table.meaning_also(missing_value=codes)


def without_codes(X: Matrix, codes: Sequence[str]) -> Matrix:
    if not (numbers := [value for value, kind in map(interpret, codes) if kind == NUMBER]):
        return X
    return rewritten(lambda part: np.where(np.isin(dense(part), numbers), np.nan, dense(part)), X)


def with_limits(table: Table, options: Options) -> Table:
    """Fill cells such as "<0.01" and "BDL". An unstated limit is the feature's least value.

    For a model it is the training data's, so that no new sample's result depends on the others.
    """
    treatment, names = options.below_limit, table.columns.names
    table = table.meaning_also(below_limit=treatment)
    if treatment is None or not isinstance(table.values, np.ndarray) or not table.values.size:
        return table
    least: Array = np.fmin.reduce(np.where(table.values > 0, table.values, np.nan))
    least = np.where(np.isnan(least), np.fmin.reduce(least), least)
    at = match(names, list(options.limits)).at
    least[at >= 0] = np.fromiter(options.limits.values(), float)[at[at >= 0]]
    table = table.meaning_also(limits=dict(zip(names, least.tolist(), strict=True)))
    if table.unread is None:
        return table
    values, unread, count = table.values.copy(), table.unread.copy(), 0
    for row, column in np.argwhere(unread.astype(bool)):
        if below := BELOW_LIMIT.fullmatch(unread[row, column]):
            limit = float(below["limit"].replace(",", ".")) if below["limit"] else least[column]
            values[row, column], unread[row, column] = SHARES[treatment] * limit, None
            count += 1
    note = f"Read {counted(count, 'value')} below the limit of detection as: {treatment}."
    return replace(table, values=values, unread=unread).noted(*[note] * bool(count))
