"""What perturbing each gene does to every other, directly or not."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearfar._core.types import Array
from nearfar._networks.conditions import Conditions
from nearfar._networks.noise import Noise

#: A perturbed gene's own transcript has clearly risen or fallen beyond this many standard errors.
CLEAR = 3.0
#: No shift counts that is this small beside the gene's largest. It matters in noise-free
#: simulations, where cascades reach every gene.
RESOLUTION = 1e-3


@dataclass(frozen=True)
class Effects:
    """One row for each perturbed gene, one column for each gene."""

    genes: Array
    #: The shift at the strongest perturbation, and its standard error (infinite if untestable).
    shifts: Array
    errors: Array
    dof: Array
    #: The shift of the perturbed gene itself, and that in standard errors.
    own_shift: Array
    own_t: Array

    @property
    def direction(self) -> Array:
        """Return -1 for a loss of the gene, and 1 where its transcript clearly rose."""
        return np.where(self.own_t > CLEAR, 1, -1)


def combine_strengths(conditions: Conditions, noise: Noise, varies: Array) -> Effects:
    """Regress each gene's shifts on the dose, which is read from the perturbed gene itself."""
    genes, row = np.unique(conditions.gene, return_inverse=True)
    every = np.arange(len(row))
    change = conditions.means[every, conditions.gene]
    # A gene's strongest condition comes first.
    strongest = change[np.searchsorted(conditions.gene, genes)][row]
    dose = np.divide(change, strongest, out=np.ones(len(row)), where=strongest != 0).clip(-1, 1)
    weight = conditions.size * dose
    weight /= np.bincount(row, weight * dose)[row]
    weights = sparse.csr_array((weight, (row, every)))
    shifts, errors = weights @ conditions.means, weights.power(2) @ noise.variances
    np.sqrt(errors, out=errors)
    finest = RESOLUTION * np.maximum(shifts.max(axis=0), -shifts.min(axis=0))
    np.maximum(errors, finest, out=errors, where=errors > 0)
    own = np.arange(len(genes)), genes
    own_shift = shifts[own]
    own_t = own_shift / np.maximum(errors[own], np.abs(own_shift) * 1e-9 + 1e-300)
    errors[errors == 0] = errors[own] = np.inf
    errors[:, ~varies] = errors[~varies[genes]] = np.inf
    dof = np.bincount(row, noise.dof * weight * dose)
    return Effects(genes, shifts, errors, dof, own_shift, own_t)
