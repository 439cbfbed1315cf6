"""Whether there is a gap between clusters, which stability alone cannot tell.

k-means cuts a single stretched cloud at the same place every time. But along the line between two
of its centres such a cloud is densest in the middle, whereas true clusters leave a valley.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from nearfar._core.types import Array

#: Half the width of the windows at both centres and between them, as a share of their distance.
WINDOW = 0.2
#: Samples count if they are no farther from the line than this share of the two clusters' own.
NEAR_THE_LINE = 0.9


@dataclass(frozen=True)
class Valleys:
    """Held-out counts midway between each centre and its nearest, and at the emptier of the two."""

    middle: Array
    sides: Array

    def p_value(self, weight: float) -> float:
        """For the deepest valley, against there being none; corrected for the number looked at.

        The test is binomial, with each sample worth ``weight`` independent ones.
        """
        sides = np.maximum(weight * self.sides, 1e-9)
        chance = special.betainc(sides, weight * self.middle + 1, 0.5)
        return float(min(1.0, len(chance) * chance.min()))

    @property
    def shallowest(self) -> float:
        """The least separated pair's density in the middle over that at its sides."""
        return float(np.max((self.middle + 1) / (self.sides + 1)))


def valleys(centres: Array, held: Array) -> Valleys:
    """Count held-out samples around the lines that join neighbouring centres.

    Samples are taken from a cylinder around the line. A convex part of a log-concave cloud is
    log-concave, so it has no valley; the k-means cells of the pair could cut one into it.
    """
    between = cdist(centres, centres)
    np.fill_diagonal(between, np.inf)
    pairs = {tuple(sorted(pair)) for pair in enumerate(between.argmin(axis=1))}
    labels = cdist(held, centres).argmin(axis=1)
    counts = [_counts(centres, held, labels, *pair) for pair in sorted(pairs)]
    return Valleys(*np.transpose(counts))


def _counts(centres: Array, held: Array, labels: Array, i: int, j: int) -> tuple[int, int]:
    line, offsets = centres[j] - centres[i], held - centres[i]
    if not line.any() or not (labels == i).any() or not (labels == j).any():
        return 0, 0
    along = offsets @ line / (line @ line)
    across = np.linalg.norm(offsets - np.outer(along, line), axis=1)
    radius = np.quantile(across[(labels == i) | (labels == j)], NEAR_THE_LINE)
    # With many features, centres overshoot toward their own samples, so held-out ones mark them.
    start, end = np.median(along[labels == i]), np.median(along[labels == j])
    inside = across <= radius * (1 + 1e-9) + 1e-9 * np.linalg.norm(line)
    places = (along[inside] - start) / (end - start)
    first, middle, last = (int(np.sum(np.abs(places - at) <= WINDOW)) for at in (0, 0.5, 1))
    return middle, min(first, last)
