"""What every method returns."""

from dataclasses import dataclass, field

import pandas as pd

from nearfar._core.types import Array
from nearfar._networks.effects import EffectTable


@dataclass(frozen=True, kw_only=True)
class Inference:
    """A method's answer, with genes and other sources by number."""

    design: str
    #: Whether no perturbation was known, so that the links come from co-variation.
    by_covariation: bool = False
    #: The sorted sources that were tested as regulators, and their scores (regulators, genes).
    regulators: Array
    scores: Array
    #: One entry for each edge.
    sources: Array
    targets: Array
    signs: Array
    directed: Array
    columns: dict[str, Array] = field(default_factory=dict)
    effects: EffectTable | None = None
    guides: pd.DataFrame | None = None
    notes: list[str]
