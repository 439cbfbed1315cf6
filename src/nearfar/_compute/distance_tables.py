"""Checks on square tables that users compute themselves."""

import numpy as np

from nearfar._compute.blocks import row_blocks
from nearfar._core.errors import InputError
from nearfar._core.types import Array

#: Share of the largest entry by which a table may differ from its transpose: float32 rounding.
ASYMMETRY = 1e-5


def require_symmetric(table: Array, what: str) -> None:
    """Refuse a square table of ``what`` that differs from its transpose."""
    tolerance = ASYMMETRY * max(table.max(), -table.min())
    for rows in row_blocks(table):
        differs = np.abs(table[rows] - table[:, rows].T) > tolerance
        if differs.any():
            i, j = np.argwhere(differs)[0] + (rows.start, 0)
            raise InputError(
                f"The table of {what} is not symmetric: it has {table[i, j]:.6g} at row index {i}, "
                f"column index {j}, but {table[j, i]:.6g} the other way round. Check that rows and "
                "columns are in the same order, or average the table with its transpose."
            )
