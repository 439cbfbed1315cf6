"""What batches and covariates explain, which must count for no feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._methods.survival.likelihood import null_residuals

#: What is left of a column is rounding below this share of its length.
ROUNDING = 1e-6


def orthonormal(columns: Array, lengths: Array) -> Array:
    """Return axes for what is left of some columns, whose ``lengths`` they had before."""
    axes, sizes, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, np.inf), False)
    return axes[:, sizes > ROUNDING]


def lengths_of(columns: Array) -> Array:
    steps = columns - columns[0]
    return np.linalg.norm(steps - steps.mean(axis=0), axis=0)


@dataclass(frozen=True)
class Nuisance:
    """The batches and the covariates of a design, as a linear model."""

    design: Design

    @cached_property
    def batches(self) -> Array:
        """Each row's batch, numbered from 0 with none missing."""
        return pd.factorize(self.design.strata)[0]

    @cached_property
    def axes(self) -> Array:
        """Orthonormal columns for what the covariates do within the batches."""
        if (known := self.design.covariates) is None:
            return np.empty((len(self.design), 0))
        return orthonormal(self.design.within(known), lengths_of(known))

    @property
    def dof(self) -> int:
        """How many terms it has beside the mean."""
        return int(self.batches.max()) + self.axes.shape[1]

    def removed(self, columns: Array) -> Array:
        """Return the residuals of (rows, columns); zeros where a column is wholly explained."""
        rest = self.design.within(columns)
        rest -= self.axes @ (self.axes.T @ rest)
        return rest * (np.linalg.norm(rest, axis=0) > ROUNDING * lengths_of(columns))


def outcome_columns(design: Design) -> Array:
    """Return the outcome's columns. Censored times allow for the design as Cox's model does."""
    outcome = design.labelled
    if not outcome.censored or (design.batches is None and design.covariates is None):
        return outcome.columns
    return null_residuals(outcome.time, outcome.event, design.batches, design.covariates)[:, None]
