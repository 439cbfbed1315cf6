"""How well the guides of one gene agree."""

import numpy as np
import pandas as pd
from scipy import special

from nearfar._core.types import Array
from nearfar._networks.effects import EffectTable
from nearfar._networks.experiment import Guides

#: Guides disagree if their agreement is below this, and noise cannot explain it at this level.
POOR, LEVEL = 0.5, 0.01


def guide_table(guides: Guides, table: EffectTable, moved: Array) -> pd.DataFrame:
    """Compare each guide's shifts a with those b of its gene's other guides, in standard errors.

    The agreement is 2a·b / (a·a + b·b) over the genes that ``moved`` (perturbations, genes), which
    is 1 for equal effects, 0 if either has none, and -1 for opposite ones.
    """
    effects = table.effects
    rows, n_guides = np.searchsorted(effects.perturbed, guides.sources), len(guides.names)
    agreement, own_effect = np.full((2, n_guides), np.nan)
    differs, n_genes = np.zeros(n_guides, dtype=bool), effects.shifts.shape[1]
    for at, (row, share) in enumerate(zip(rows, guides.shares, strict=True)):
        if (gene := guides.sources[at]) < n_genes:
            own_effect[at] = table.in_units(guides.shifts[at, gene], row, gene)
        others = np.flatnonzero((rows == row) & (np.arange(n_guides) != at))
        if not len(others) or not len(genes := np.flatnonzero(moved[row])):
            continue
        a = guides.shifts[at, genes] / effects.errors[row, genes]
        b = np.average(guides.shifts[np.ix_(others, genes)], 0, guides.shares[others])
        b /= effects.errors[row, genes]
        agreement[at] = 2 * (a @ b) / (a @ a + b @ b)
        unlike = np.sum((a - b) ** 2) * share * (1 - share)
        differs[at] = special.chdtrc(len(genes), unlike) < LEVEL / n_guides
    return pd.DataFrame(
        {
            "source": effects.sources.labels()[guides.sources],
            "guide": guides.names,
            "samples": guides.counts,
            "own_effect": own_effect,
            "targets": moved.sum(axis=1)[rows],
            "agreement": agreement,
            "disagrees": differs & (agreement < POOR),
        }
    )
