"""What the neighbours follow: the outcome, each column of the sample table, depth, run order."""

from collections.abc import Iterator

import numpy as np

from nearfar._core.records import Finding
from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._data.following import Following, Variable
from nearfar._diagnose.results import Influence

DEPTH, ORDER = "depth (a sample's mean)", "run order (the rows' order)"
#: A column is pointed out at this level of both tests, if the neighbours follow it this far.
LEVEL, NOTABLE = 0.01, 0.2


def strength(columns: Array, queries: Array, neighbors: Array) -> float:
    """Return 1 if neighbours are alike in (rows, columns) values, and 0 if strangers are as alike.

    This is 1 less Geary's C. For categories it is Cohen's kappa.
    """
    apart = np.mean(np.sum((columns[queries, None] - columns[neighbors]) ** 2, axis=-1))
    spread = 2 * columns.var(axis=0, ddof=1).sum()
    return float(1 - apart / spread) if spread > 0 else 0.0


def influences(
    variables: list[Variable], tests: Following, tested: Array, queries: Array, neighbors: Array
) -> Iterator[Influence]:
    """``tests`` is of the rows ``tested``. Its p-values are multiplied by the number of columns."""
    for variable in variables:
        own, count = variable.take(tested), len(variables)
        tie, tie_p = tests.tie(own) if tests.design.outcome else (np.nan, np.nan)
        # Depth is made of the data, so no test can say whether they follow it.
        p = np.nan if variable.name == DEPTH else tests.beyond(own)
        found = strength(variable.columns, queries, neighbors)
        yield Influence(
            variable.name, found, *np.minimum([p * count, tie, tie_p * count], 1).tolist()
        )


def confounders(found: tuple[Influence, ...], design: Design, known: set[str]) -> Iterator[Finding]:
    """Point out what was not taken as the batch, though it could pass for the outcome."""
    names = [
        one.name
        for one in found
        if one.tie_p_value <= LEVEL and not one.p_value > LEVEL and one.strength >= NOTABLE
        if one.name not in known and one.name not in design.batch_title.split(" and ")
    ]
    if names:
        yield Finding(
            "confounder",
            f"The neighbours also follow what goes with the outcome: {'; '.join(names[:5])}.",
            "If that is part of the outcome, or comes of it, nothing is wrong. If it is technical, "
            "or known beforehand, give it as --batch or --covariates.",
            len(names),
            tuple(names[:20]),
        )
