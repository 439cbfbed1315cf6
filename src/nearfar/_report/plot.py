"""A figure with the words that go with it."""

from dataclasses import dataclass

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure
    #: How to read it.
    caption: str
    #: Where to show which sample's name: x, y and text.
    hover: tuple[tuple[float, float, str], ...] = ()
