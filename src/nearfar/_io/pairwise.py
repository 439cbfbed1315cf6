"""Square tables of distances or similarities between the samples."""

from dataclasses import replace

import numpy as np

from nearfar._compute.blocks import row_blocks
from nearfar._compute.memory import require_memory
from nearfar._compute.stored import Stored
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._data.names import match
from nearfar._io.options import Options
from nearfar._io.table import Table

#: The two triangles, and the diagonal and zero, may differ by this share of the largest value.
ROUNDING = 1e-4
#: So many rows and columns of a table on disk show whether it is symmetric.
CORNER = 200


def as_pairwise(table: Table) -> tuple[Table, str | None]:
    """Return the table, completed and in one order if it is pairwise, and its kind or None."""
    size = len(table.rows)
    if size == len(table.columns) and isinstance(table.values, Stored):
        _refuse_distances(table.values)
    if size < 3 or size != len(table.columns) or not isinstance(table.values, np.ndarray):
        return table, None
    order = _column_order(table)
    if order is None or (table.unread is not None and table.unread.astype(bool).any()):
        return table, None
    in_order = (np.diff(order) == 1).all()
    values, mirrored = _mirrored(table.values if in_order else table.values[:, order])
    kind = _kind(values)
    if kind is None:
        return table, None
    rows = table.rows if table.rows.named or not table.columns.named else table.columns
    rows = replace(rows, annotations=table.rows.annotations)
    table = replace(table, values=values, rows=rows, columns=replace(rows, annotations={}))
    table = replace(table, samples_in="rows", free_form=False, unread=None)
    return table.noted("Filled in the empty triangle from the other.") if mirrored else table, kind


def as_distances(table: Table, kind: str | None, options: Options) -> tuple[Table, str | None]:
    """Note what a square table is, and turn similarities into distances if asked."""
    convert = options.similarities
    if convert and kind is None and options.diagonal is not None:  # New samples, for a model.
        distances = np.sqrt(np.maximum(2 * (options.diagonal - dense(table.values)), 0))
        return replace(table, values=distances).meaning_also(similarities=True), None
    if convert and kind != "similarities":
        raise InputError(
            "--similarities needs a square, symmetric table whose diagonal is the largest value "
            "of each row, with the same names along both sides. Leave the option out."
        )
    if kind == "distances":
        return table.noted("This is a table of distances, for --metric precomputed."), kind
    if kind == "similarities" and not convert:
        note = "This is a table of similarities. To turn them into distances, add --similarities."
        return table.noted(note), kind
    if kind is None:
        return table.noted(*_nearly_pairwise(table)), None
    values = dense(table.values)
    own = np.diag(values)
    distances = np.sqrt(np.maximum(own[:, None] + own - (values + values.T), 0))
    diagonal = float(own.mean()) if np.allclose(own, own[0], atol=0) else None
    table = replace(table, values=distances).meaning_also(similarities=True, diagonal=diagonal)
    return table.noted(
        "Turned the similarities s into distances √(s_ii + s_jj - 2 s_ij), for --metric "
        "precomputed."
        + " New samples for a saved model must be given as such distances."
        * (diagonal is None)
    ), "distances"


def _nearly_pairwise(table: Table) -> list[str]:
    rows, columns = table.rows, table.columns
    if not (rows.named and columns.named) or abs(len(rows) - len(columns)) > 2:
        return []
    shared = {name for name in {*rows.names} & {*columns.names} if not name.isdigit()}
    note = (
        "Read the columns as features, though they are named like the rows. A table of distances "
        "must be symmetric and complete, with a zero diagonal and the same names along both sides."
    )
    return [note] if len(shared) > max(2, len(rows) / 2) else []


def _refuse_distances(values: Stored) -> None:
    """A table that is too large to load must not pass for features."""
    if _kind(dense(values[:CORNER, :CORNER])):
        job = f"A table of the distances or similarities of {len(values):,} samples"
        require_memory(values.nbytes, job, "Use a part of it")


def _column_order(table: Table) -> Array | None:
    """Return the columns in the order of the rows, or None if they name other things."""
    rows, columns = table.rows, table.columns
    if not (rows.named and columns.named) or rows.names == columns.names:
        return np.arange(len(rows))
    order = match(rows.names, columns.names, files=True).at
    return order if np.array_equal(np.sort(order), np.arange(len(rows))) else None


def _mirrored(values: Array) -> tuple[Array, bool]:
    if not (np.isnan(values[0, -1]) or np.isnan(values[-1, 0])):
        return values, False
    missing = np.isnan(values)
    apart = ~np.eye(len(values), dtype=bool)
    if not (missing != missing.T)[apart].all():
        return values, False
    values = np.where(missing, values.T, values)
    if np.isnan(np.diag(values)).all():
        np.fill_diagonal(values, 0)
    return values, True


def _kind(values: Array) -> str | None:
    least, most = float(values.min()), float(values.max())
    if not -np.inf < least < most < np.inf:
        return None
    tolerance = ROUNDING * max(-least, most)
    for rows in row_blocks(values):
        if np.abs(dense(values[rows]) - dense(values[:, rows]).T).max() > tolerance:
            return None
    own = dense(np.diag(values))
    if np.abs(own).max() <= tolerance and least >= -tolerance:
        return "distances"
    return "similarities" if (own >= values.max(axis=1) - tolerance).all() else None
