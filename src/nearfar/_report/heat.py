"""A heat map of signed values, with similar rows and similar columns together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from scipy.cluster import hierarchy

from nearfar._core.types import Array
from nearfar._report.style import BLUE, RED, Plot, new_figure, shortened, styled

#: More names than this along a side would overlap.
NAMED_ROWS, NAMED_COLUMNS = 60, 60
#: The colours end at this quantile of the sizes, so that one extreme value does not pale the rest.
FULL_COLOUR = 0.99


@dataclass(frozen=True)
class HeatWords:
    """The title, what the rows, the columns and the values are, and how to read the map."""

    title: str
    rows: str
    columns: str
    values: str
    caption: str


@styled
def heat_plot(
    matrix: Array, row_names: Sequence[Any], column_names: Sequence[Any], words: HeatWords
) -> Plot:
    """Draw negative values blue and positive ones red, with a blank for NaN.

    Ordering takes cubic time, so pass a few hundred rows and columns at most.
    """
    filled = np.nan_to_num(matrix)
    rows, columns = alike_together(filled), alike_together(filled.T)
    figure, axes = new_figure(2.2 + 0.14 * min(len(rows), NAMED_ROWS), 9)
    limit = np.quantile(np.abs(filled), FULL_COLOUR) or np.abs(filled).max() or 1
    colours = LinearSegmentedColormap.from_list("signed", [BLUE, "white", RED])
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest", "cmap": colours}
    image = axes.imshow(matrix[np.ix_(rows, columns)], vmin=-limit, vmax=limit, **style)
    sides = (
        (axes.yaxis, rows, row_names, NAMED_ROWS, words.rows, 0),
        (axes.xaxis, columns, column_names, NAMED_COLUMNS, words.columns, 90),
    )
    for axis, order, names, most, noun, angle in sides:
        step = -(-len(order) // most)
        labels = [shortened(names[at], 18) for at in order[::step]]
        axis.set_ticks(range(0, len(order), step), labels, fontsize=8, rotation=angle)
        axis.set_label_text(noun if step == 1 else f"{noun} (one in {step} is named)")
    figure.colorbar(image, label=words.values, extend="both", fraction=0.04, pad=0.02)
    return Plot(words.title, figure, words.caption)


def alike_together(rows: Array) -> Array:
    """Order the rows by average linkage of their directions, so that size alone parts no two."""
    if len(rows) < 3:
        return np.arange(len(rows))
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    directions = rows / np.where(lengths > 0, lengths, 1)
    return hierarchy.leaves_list(hierarchy.linkage(directions, "average", optimal_ordering=True))
