"""Folds that are balanced in the outcome, and keep copies and groups together."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearfar._core.types import Array


def joined_units(copy_of: Array, groups: Array | None) -> Array:
    """Number the sets of rows that must stay together, being copies or of one group."""
    if groups is None:
        return np.unique(copy_of, return_inverse=True)[1]
    first = copy_of.max() + 1
    size = first + groups.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (copy_of, first + groups)), shape=(size, size))
    component = connected_components(links, directed=False)[1][copy_of]
    return np.unique(component, return_inverse=True)[1]


def deal(strata: Array, units: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Return each row's fold. Units are shuffled, sorted by stratum, and dealt like cards."""
    first = np.unique(units, return_index=True)[1]
    order = rng.permutation(len(first))
    order = order[np.argsort(strata[first][order], kind="stable")]
    folds = np.empty(len(first), dtype=np.intp)
    folds[order] = np.arange(len(first)) % n_folds
    return folds[units]


def split_off(units: Array, sizes: list[int], rng: np.random.Generator) -> list[Array]:
    """Return random parts of about these numbers of rows, each unit whole, and then the rest."""
    place = rng.permutation(units.max() + 1)[units]
    order = np.argsort(place, kind="stable")
    cuts: list[int] = []
    for size in sizes:
        last = min((cuts[-1] if cuts else 0) + size, len(order)) - 1
        cuts.append(int(np.searchsorted(place[order], place[order[last]], side="right")))
    return [np.sort(part) for part in np.split(order, cuts)]
