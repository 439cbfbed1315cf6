"""Held-out samples for the choices that a model makes inside its training data."""

import numpy as np

from nearfar._core.types import Array

#: Each fit sees five sixths of the samples.
FOLDS = 6
#: Further folds are skipped once this many samples have been held out.
ENOUGH_HELD_OUT = 600
#: Larger training sets are tuned on a stratified part of about this size.
MOST_FOR_TUNING = 18_000


def tuning_rows(strata: Array, rng: np.random.Generator) -> Array | slice:
    """Return all rows or a sample of them, in which each stratum has at least two."""
    if len(strata) <= MOST_FOR_TUNING:
        return slice(None)
    order, place, size = _shuffled_by_stratum(strata, rng)
    return np.sort(order[place < np.maximum(size * MOST_FOR_TUNING / len(strata), 2)])


def held_out_masks(strata: Array, rng: np.random.Generator) -> list[Array]:
    """Deal each stratum's rows into folds, and return a mask for each fold that is needed."""
    fold = np.empty(len(strata), dtype=np.intp)
    fold[_shuffled_by_stratum(strata, rng)[0]] = np.arange(len(strata)) % FOLDS
    needed = min(FOLDS, len(strata), -(-ENOUGH_HELD_OUT * FOLDS // len(strata)))
    return [fold == index for index in range(needed)]


def _shuffled_by_stratum(strata: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return an order of the rows, with each one's place in its stratum and the stratum's size.

    Strata follow their first rows, so that renaming the classes changes nothing.
    """
    _, first, codes, sizes = np.unique(strata, True, True, True)
    order = np.lexsort((rng.random(len(strata)), first[codes]))
    keys = first[codes[order]]
    return order, np.arange(len(keys)) - np.searchsorted(keys, keys), sizes[codes[order]]
