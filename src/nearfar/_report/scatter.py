"""Samples as points, coloured by what is known of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfar._core.types import Array
from nearfar._report.panels import Scatter
from nearfar._report.style import BLACK, BLUE, GREY, MARKERS, PALETTE, Plot, new_figure, shortened

#: Up to this many points have names on hover and are drawn as vectors.
MOST_NAMED = 500
#: Smaller classes beyond this many share one grey.
MOST_CLASSES = 12


def scatter(view: Scatter, y: Array | None, y_name: str, names: Sequence[str]) -> Plot:
    """Draw a view. ``y`` holds objects for labels, and floats for a target."""
    y = y if view.colours is None else view.colours
    y = None if y is None else y.reshape(len(y), -1)[view.rows, 0]
    points, labelled = view.coordinates, y is not None and y.dtype.kind != "f"
    figure, axes = new_figure(7.2 if points.shape[1] == 3 else 4.2 if points.shape[1] == 2 else 3.3)
    if points.shape[1] == 1:
        points = _strip(axes, points[:, 0], y, y_name)
        _points(axes, points, y if labelled else None, view.marked)
    else:
        if points.shape[1] > 2:
            axes.remove()
            figure.subplots(2)
        for second, panel in enumerate(figure.axes, start=1):
            drawn = _points(panel, points[:, [0, second]], y, view.marked)
            panel.set(xlabel="Dimension 1", ylabel=f"Dimension {second + 1}", xticks=[], yticks=[])
            panel.set_aspect("equal", adjustable="datalim")
        _key(figure, drawn, y_name)
    hover: tuple[tuple[float, float, str], ...] = ()
    if len(points) <= MOST_NAMED:
        texts = [names[row] for row in view.rows]
        texts = texts if y is None else [f"{t}: {v}" for t, v in zip(texts, y, strict=True)]
        hover = tuple(zip(points[:, 0], points[:, 1], texts, strict=True))
    caption = view.caption + (" Point at a sample for its name." if hover else "")
    return Plot(view.title, figure, caption, hover)


def point_style(count: int) -> dict[str, Any]:
    size = float(np.clip(6000 / count, 3, 30))
    return {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": count > MOST_NAMED}


def _classes(y: Array) -> dict[str, Array]:
    """Return which samples each class has, by name; the rest and the unlabelled come last."""
    largest = pd.Series(y).value_counts().index[:MOST_CLASSES]
    order = sorted(largest, key=lambda label: (len(str(label)) * str(label).isdigit(), str(label)))
    classes = {str(label): pd.Series(y).eq(label).to_numpy() for label in order}
    rest = ~np.any([np.zeros(len(y), dtype=bool), *classes.values()], axis=0)
    return classes | ({"(other or none)": rest} if rest.any() else {})


def _points(axes: Axes, points: Array, y: Array | None, marked: Array | None) -> dict[str, Any]:
    """Return the artists by class name; for a target, the one artist under ""."""
    style, drawn = point_style(len(points)), {}
    if y is None:
        axes.scatter(*points.T, color=BLUE, **style)
    elif y.dtype.kind == "f":
        axes.scatter(*points[np.isnan(y)].T, color=GREY, **style)
        drawn[""] = axes.scatter(points[:, 0], points[:, 1], c=y, cmap="viridis", **style)
    else:
        for at, (name, members) in enumerate(_classes(y).items()):
            color = GREY if name == "(other or none)" else PALETTE[at % len(PALETTE)]
            marker = MARKERS[at % len(MARKERS)]
            drawn[name] = axes.scatter(*points[members].T, color=color, marker=marker, **style)
    if marked is not None and marked.any():
        ring = style | {"s": 2.5 * style["s"] + 6, "linewidths": 0.4 + style["s"] / 60}
        axes.scatter(*points[marked].T, facecolors="none", edgecolors=BLACK, **ring)
    return drawn


def _key(figure: Figure, drawn: dict[str, Any], y_name: str) -> None:
    if list(drawn) == [""]:
        figure.colorbar(drawn[""], ax=figure.axes, label=shortened(y_name), shrink=0.8)
    elif drawn:
        texts = [f" {shortened(name)}" for name in drawn]  # A leading "_" would hide the entry.
        columns = max(1, min(5, 52 // (5 + max(map(len, texts)))))
        spacing = {"columnspacing": 0.8, "handletextpad": 0}
        legend = figure.legend(
            drawn.values(), texts, loc="outside lower center", ncols=columns, **spacing
        )
        for handle in filter(None, legend.legend_handles):
            handle.set(sizes=[36], alpha=1)


def _strip(axes: Axes, x: Array, y: Array | None, y_name: str) -> Array:
    """Give one dimension a second: the target, or a jittered row for each class."""
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(x))
    axes.set(xlabel="The reduced dimension", xticks=[])
    if y is not None and y.dtype.kind == "f":
        axes.set_ylabel(shortened(y_name))
        return np.column_stack([x, y])
    classes = {} if y is None else _classes(y)
    axes.set_yticks(range(len(classes)), [shortened(name, 16) for name in classes])
    return np.column_stack([x, jitter + sum(at * rows for at, rows in enumerate(classes.values()))])
