"""The ranking of the candidates, and the panels that are lines or predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearfar._report.panels import Curves, Predictions
from nearfar._report.scatter import MOST_NAMED, point_style
from nearfar._report.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    Plot,
    new_figure,
    plain_log_axis,
    shortened,
)
from nearfar._report.words import leading_candidates

if TYPE_CHECKING:
    from nearfar._goals.analysis import Analysis

MOST_BARS = 12


def candidates(choice: Analysis) -> Plot:
    shown, goal = leading_candidates(choice, MOST_BARS), choice._goal
    names = [shortened(c.name, 56).replace(" + ", " +\n") for c in shown]
    row_height = 0.36 if any("\n" in name for name in names) else 0.26
    figure, axes = new_figure(max(2.4, 0.9 + row_height * len(shown)))
    for row, entry in enumerate(shown):
        color, marker = (ORANGE, "s") if entry.unreduced else (GREY, "o")
        color, marker = (BLUE, "D") if entry.status == "chosen" else (color, marker)
        axes.errorbar(entry.score or 0, row, xerr=entry.standard_error, color=color, marker=marker)
    axes.axvline(choice.baseline, color=BLACK, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(shown)), names, fontsize=8.5, linespacing=0.95)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"Held-out {choice.measure}")
    axes.grid(axis="y", color="#EEEEEE")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if goal.form.endswith("%"):
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    square = "" if choice._winner.unreduced else ", the orange square is doing nothing"
    caption = (
        f"Further right is better. The blue diamond was chosen{square}, and the dashed line is "
        f"{goal.chance}. Bars are one standard error; {goal.rule} wins."
    )
    return Plot("The candidates", figure, caption)


def predictions(panel: Predictions, names: Sequence[str]) -> Plot:
    (figure, axes), (x, y) = new_figure(4.2), panel.points.T
    axes.axline((x.mean(), x.mean()), slope=1, color=GREY, linewidth=1)
    axes.scatter(x, y, color=BLUE, **point_style(len(x)))
    axes.set(xlabel=f"Measured {shortened(panel.target)}", ylabel="Predicted without that sample")
    named = panel.rows if len(x) <= MOST_NAMED else ()
    hover = tuple((x[at], y[at], names[row]) for at, row in enumerate(named))
    return Plot(panel.title, figure, panel.caption, hover)


def curves(panel: Curves) -> Plot:
    figure, axes = new_figure()
    for (label, y), line, color in zip(
        panel.lines.items(), ("o-", "s--"), (BLUE, ORANGE), strict=True
    ):
        axes.plot(panel.x, y, line, color=color, label=label)
    if panel.mark:
        axes.axvline(panel.mark, color=GREY, linewidth=1)
    if panel.level is not None:
        axes.axhline(panel.level, color=GREY, linewidth=1)
    axes.set(**panel.axes)
    if "xticks" not in panel.axes:
        plain_log_axis(axes, "x")
    if axes.get_ylim()[1] > 8:
        plain_log_axis(axes, "y")
    if panel.shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=2)
    return Plot(panel.title, figure, panel.caption)
