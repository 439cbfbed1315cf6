"""The evidence on the neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearfar._report.panels import Curves
from nearfar._report.style import BLUE, GREY, ORANGE, Plot, new_figure, shortened

if TYPE_CHECKING:
    from nearfar._diagnose.results import ContrastCurve, Histogram, Hubs


def distances(histogram: Histogram, metric: str) -> Plot:
    figure, axes = new_figure()
    axes.stairs(histogram.observed, histogram.edges, fill=True, color=BLUE, label="your data")
    caption = "The wider the blue hill, for its distance from zero, the more near and far differ."
    if histogram.shuffled is not None:
        label = "each feature shuffled"
        axes.stairs(histogram.shuffled, histogram.edges, color=ORANGE, linewidth=2, label=label)
        caption += (
            " Shuffling each feature destroys all structure; if the two outlines match, the "
            "features do not act together in the distances."
        )
        figure.legend(loc="outside upper center", ncols=2)
    name = "Distance" if metric == "precomputed" else f"{metric.capitalize()} distance"
    axes.set(xlabel=f"{name} between two samples", ylabel="Share of pairs")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return Plot("Distances between samples", figure, caption)


def hubs(found: Hubs) -> Plot:
    figure, axes = new_figure()
    width = max(1, len(found.histogram) // 50)
    counts = np.add.reduceat(found.histogram, np.arange(0, len(found.histogram), width))
    axes.stairs(counts, np.arange(len(counts) + 1) * width - 0.5, fill=True, color=BLUE)
    axes.axvline(found.n_neighbors, color=GREY, linestyle="--")
    for place, (name, count) in enumerate(zip(found.names[:3], found.occurrences, strict=False)):
        axes.annotate(
            shortened(name, 18),
            (count, counts[count // width]),
            xytext=(count, counts.max() * (1.34 - 0.12 * place)),
            horizontalalignment="right",
            arrowprops={"arrowstyle": "-", "color": GREY, "relpos": (1, 0), "shrinkA": 0},
            fontsize=9,
        )
    axes.set_ylim(0, 1.45 * counts.max())
    axes.set(xlabel=f"Times among another sample's {found.n_neighbors} nearest", ylabel="Samples")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    caption = (
        "If all samples were neighbours equally often, they would stand at the dashed line. A long "
        "tail to the right means hubs: samples that are near everything, and so say little."
    )
    return Plot("Hubs", figure, caption)


def contrast(curve: ContrastCurve) -> Curves:
    return Curves(
        "Contrast as features are added",
        "At 1, the nearest sample is no nearer than any other. Noise sinks toward that line as "
        f"features are added; structure levels off above it. From {curve.n_samples:,} samples.",
        curve.n_features,
        {"your data": curve.observed, "each feature shuffled": curve.shuffled},
        {"xlabel": "Features used, picked at random", "ylabel": "Typical over nearest distance"},
        level=1,
    )
