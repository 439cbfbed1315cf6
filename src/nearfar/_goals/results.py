"""What a goal's contest gives."""

from dataclasses import dataclass, field
from typing import Any

from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, Matrix


@dataclass(frozen=True, repr=False, eq=False)
class Candidate(Record):
    """One way to reduce the data, and how it did on held-out samples.

    These scores made the choice, so the best of them is too high; ``Analysis.score`` is not.
    """

    name: str
    #: "chosen", "compared", "dropped" (after a first, smaller trial), "skipped" or "failed".
    status: str
    score: float | None = None
    standard_error: float | None = field(default=None, repr=False)
    n_dimensions: int | None = None
    reason: str = field(default="", repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class View(Record):
    """A picture of some samples, in one to three coordinates."""

    title: str
    rows: Array
    coordinates: Array
    #: How to read it.
    caption: str
    #: Samples that the picture misplaces.
    marked: Array | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Record):
    """The winner of a contest, fitted on all samples, and its worth."""

    chosen: str
    #: On samples that took no part in fitting or choosing.
    score: float
    measure: str
    #: 95%, for the chance in which samples there are.
    interval: tuple[float, float]
    #: What guessing or noise scores, and what the data scores unreduced.
    baseline: float
    unreduced_score: float | None
    recommendation: str = field(repr=False)
    worth: str = field(repr=False)
    warnings: tuple[str, ...] = field(repr=False)
    methods: str = field(repr=False)
    candidates: tuple[Candidate, ...] = field(repr=False)
    #: A record of what is particular to the goal; docs/analyze.md lists the fields.
    details: Any = field(repr=False)
    model: Any = field(metadata=BULKY, repr=False)
    embedding: Matrix = field(metadata=BULKY)
    _views: tuple[View, ...] = field(metadata=BULKY, repr=False)
