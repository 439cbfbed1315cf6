"""What a goal asks to have shown. These hold figures and words; other modules draw them."""

from collections.abc import Sequence
from typing import Any

from nearfar._core.records import Record
from nearfar._core.types import Array


class Panel(Record):
    title: str
    #: How to read it.
    caption: str


class Scatter(Panel):
    """Some samples, in one to three coordinates; by default coloured by their outcome."""

    rows: Array
    coordinates: Array
    #: Samples that the picture misplaces.
    marked: Array | None = None
    colours: Array | None = None


class Predictions(Panel):
    """Some samples' measured and predicted values, as (samples, 2)."""

    rows: Array
    points: Array
    target: str


class Curves(Panel):
    """Lines by name. ``axes`` goes to matplotlib; without ``xticks``, x is logarithmic."""

    #: For all lines, or for each.
    x: Array | dict[str, Array]
    lines: dict[str, Array]
    axes: dict[str, Any]
    #: Where to draw a horizontal and a vertical line.
    level: float | None = None
    mark: float | None = None
    shares: bool = False


class Lines(Panel):
    """Lines by name, each with its own x and y. ``axes`` goes to matplotlib."""

    lines: dict[str, tuple[Array, Array]]
    axes: dict[str, Any]
    #: "line", "points" or "steps".
    style: str
    #: Where to draw a horizontal and a vertical line, and whether to draw the diagonal.
    level: float | None = None
    mark: float | None = None
    diagonal: bool = False
    #: The axes that hold shares: "", "y" or "xy".
    shares: str = ""


class Table(Panel):
    """``columns`` gives each heading its number format, or "" for text."""

    columns: dict[str, str]
    rows: Sequence[tuple[Any, ...]]
