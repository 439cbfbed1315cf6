"""The distinct rows, and the distances that every estimate of their dimension reads."""

from dataclasses import dataclass

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.distinct import distinct_rows
from nearfar._compute.metrics import pairwise_distances
from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.threads import thread_map
from nearfar._compute.validation import require_variation
from nearfar._core.errors import InputError, counted
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix

#: Two neighbours are the fewest that give a ratio of distances.
FEWEST_ROWS = 3
#: The neighbours' radius shrinks only as N^(-1/d), so further rows cost much and tell little.
MOST_ROWS = 20_000
#: Rows whose distance to every other row is taken, for the scales beyond the nearest neighbours.
CENTRES = 200
TILE_ROWS = 256

#: A neighbour is a near copy if closer than this share of the distance to the last one searched.
#: Even on a line, where close pairs are commonest, chance does that to 0.2% of the rows.
SEARCHED = 20
NEAR_COPY = 1e-4

#: Distances are floored here, so that their logarithms are finite.
TINY = 1e-150


@dataclass(frozen=True)
class Cloud:
    """``nearest`` (N, k) and ``reach`` (centres, N) are sorted distances, the row itself first in
    ``reach``. ``order`` (centres, N) holds the rows that ``reach`` leads to.
    """

    X: Matrix
    nearest: Array
    reach: Array
    order: Array
    notes: tuple[str, ...]

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @classmethod
    def of(cls, X: Matrix, rng: np.random.Generator) -> "Cloud":
        distinct = distinct_rows(X)
        _require_enough(len(distinct.first))
        kept = distinct.first[sample_indices(len(distinct.first), MOST_ROWS, rng)]
        rows, nearest = _without_near_copies(X if len(kept) == X.shape[0] else X[kept])
        notes = []
        if copies := distinct.n_copies + len(kept) - rows.shape[0]:
            notes.append(f"Left out {counted(copies, 'copy', 'copies')} of other samples.")
        if len(kept) < len(distinct.first):
            notes.append(f"Used {len(kept):,} of the {len(distinct.first):,} samples, at random.")
        table = _distances_from(rows[sample_indices(rows.shape[0], CENTRES, rng)], rows)
        order = np.argsort(table, axis=1, kind="stable")
        reach = np.take_along_axis(table, order, axis=1)
        return cls(rows, np.maximum(nearest, TINY), np.maximum(reach, TINY), order, tuple(notes))


def _require_enough(n_distinct: int) -> None:
    require_variation(n_distinct > 1)
    if n_distinct < FEWEST_ROWS:
        raise InputError(
            f"The data has {n_distinct} distinct samples, and at least {FEWEST_ROWS} are needed."
        )


def _without_near_copies(X: Matrix) -> tuple[Matrix, Array]:
    """Drop rows that all but equal an earlier one: one such pair reads as dimension zero."""
    n = X.shape[0]
    distances, indices = kneighbors(X, min(SEARCHED, n - 1))
    copies = (distances <= NEAR_COPY * distances[:, -1:]) & (indices < np.arange(n)[:, None])
    kept = np.flatnonzero(~copies.any(axis=1))
    if len(kept) == n or len(kept) < FEWEST_ROWS:
        return X, distances
    return X[kept], kneighbors(X[kept], min(SEARCHED, len(kept) - 1))[0]


def _distances_from(centres: Matrix, X: Matrix) -> Array:
    tiles = spans(X.shape[0], TILE_ROWS)
    return np.hstack(thread_map(lambda rows: pairwise_distances(centres, X[rows]), tiles))
