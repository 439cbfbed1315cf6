"""How some columns differ from the usual ones, in their names and in their values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from nearfar._core.types import Array
from nearfar._data.outcome import MOST_CODES
from nearfar._io.names import family
from nearfar._io.table import FEWEST_IN_ORDER, is_whole, spread

#: Libraries of one study differ up to about so much in depth, as albumin does from other proteins.
OTHER_SCALE = 30
#: What the names of one assay's features have in common, and how many names it takes to show it.
TRAITS = [
    (family, 8),
    (lambda name: name[-3:], 8),
    (str.islower, 30),
    (lambda name: bool(re.search(r"[ _]", name)), 30),
]


@dataclass(frozen=True)
class Differences:
    """Each has an entry for each column that was compared."""

    #: How many times larger than the largest usual column it is, and smaller than the smallest.
    above: Array
    below: Array
    #: Whether four fifths of its values lie beyond all of theirs.
    outside: Array
    #: Whether it has codes or whole numbers among fractions, or the reverse.
    form: Array
    #: Whether it is negative where none is, or fails to follow what all the others follow.
    contrary: Array
    #: Whether the usual columns have a size or a course in common, and it shares that.
    typical: Array

    @property
    def unlike(self) -> Array:
        scale = np.maximum(self.above, self.below)
        return self.form | self.contrary | (scale > np.where(self.typical, 8, 2))


def compare_values(values: Array, doubted: Array, usual: Array) -> Differences:
    size, n = sizes(values), len(doubted)
    least, most = size[usual].min(), size[usual].max()
    some = values[:, np.r_[doubted, spread(usual, 100)]]
    whole, signed = is_whole(some), (some < 0).mean(axis=0)
    ordered = np.sort(some, axis=0)
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    form = np.where(whole[:n], whole[n:].mean() < 0.5, whole[n:].all())
    form |= distinct[:n] <= min(MOST_CODES, distinct[n:].min() // 3)
    form |= (distinct[n:].max() <= 3) & (distinct[:n] > 3 * 3)
    follows = agreement(some, np.arange(n, len(whole)))
    apart = follows[n:].min() > 0.6 and len(values) >= 3 * FEWEST_IN_ORDER
    contrary = (apart & (follows[:n] < follows[n:].min() / 2)) | (
        signed[:n] > 0.2 + 2 * signed[n:].max()
    )
    typical = (2 * distinct[:n] > np.median(distinct[n:])) & (np.median(distinct[n:]) > 3)
    above, below = size[doubted] / most, least / size[doubted]
    low, high = (f.reduce(values[:, usual], axis=None) for f in (np.fmin, np.fmax))
    outside = ((some[:, :n] < low) | (some[:, :n] > high)).mean(axis=0) > 0.8
    typical &= (most < 3 * least) & (above < 2) & (below < 2)
    typical |= apart & (follows[:n] > follows[n:].min() - 0.1)
    return Differences(above, below, outside, form & (distinct[:n] > 1), contrary, typical)


def compare_names(names: list[str], doubted: Array) -> tuple[Array, Array]:
    """Tell which names are lone, in no numbered series; and which lack what all others have."""
    own = [names[at] for at in doubted]
    others = [names[at] for at in spread(np.delete(np.arange(len(names)), doubted), 500)]
    families, odd = Counter(map(family, own + others)), np.zeros(len(own), dtype=bool)
    for trait, fewest in TRAITS:
        if len(others) >= fewest and len(usual := set(map(trait, others))) == 1:
            lacking = np.array([trait(name) not in usual for name in own], dtype=bool)
            odd |= lacking & (lacking.sum() <= len(others) / 2)
    return np.array([families[family(name)] == 1 for name in own], dtype=bool), odd


def sizes(values: Array) -> Array:
    """Return each column's mean absolute value, which is never quite zero."""
    known = np.isfinite(values)
    total = np.abs(values if known.all() else np.where(known, values, 0)).sum(axis=0)
    return np.clip(total / np.maximum(known.sum(axis=0), 1), 1e-150, 1e150)


def agreement(values: Array, usual: Array) -> Array:
    """Return each column's rank correlation with the sum of the usual ones other than itself."""
    ranks = rankdata(values, axis=0, nan_policy="omit") / (np.sum(values == values, axis=0) + 1)
    ranks = np.nan_to_num(ranks - 0.5)
    common = ranks[:, usual].sum(axis=1)[:, None] - ranks * np.isin(range(ranks.shape[1]), usual)
    lengths = np.linalg.norm(common, axis=0) * np.linalg.norm(ranks, axis=0)
    return (common * ranks).sum(axis=0) / (lengths + 1e-150)


def are_chances(values: Array) -> Array:
    """Tell which columns are fractions from 0 to 1, as p-values are."""
    return ~((values < 0) | (values > 1)).any(axis=0) & ~is_whole(values)


def ends(count: int, depth: int = 10) -> Array:
    """Annotations stand at either end of a table, and seldom more than ten at one."""
    return np.flatnonzero(np.minimum(np.arange(count), np.arange(count)[::-1]) < depth)
