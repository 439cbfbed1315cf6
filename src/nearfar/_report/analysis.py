"""The report of ``analyze``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nearfar._report import charts, words
from nearfar._report.page import render
from nearfar._report.panels import Curves, Lines, Predictions, Scatter, Table
from nearfar._report.scatter import scatter
from nearfar._report.style import Plot, styled

if TYPE_CHECKING:
    from nearfar._goals.analysis import Analysis


def page(result: Analysis) -> str:
    panels = result._goal.panels(result, result.data).values()
    tables = [panel for panel in panels if isinstance(panel, Table) and panel.rows]
    return render("analysis.html", result=result, plots=plots(result), tables=tables, words=words)


@styled
def plots(result: Analysis) -> dict[str, Plot]:
    diagnosis, data = result.diagnosis, result.data
    drawn = {
        "distances": charts.distances(diagnosis.histogram, diagnosis.metric),
        "hubs": charts.hubs(diagnosis.hubs),
        "candidates": charts.candidates(result),
    }
    panels = result._goal.panels(result, data)
    if diagnosis.contrast_curve is not None and len(diagnosis.contrast_curve.n_features) > 1:
        panels["contrast"] = charts.contrast(diagnosis.contrast_curve)
    for name, panel in panels.items():
        if isinstance(panel, Scatter):
            drawn[name] = scatter(panel, data.y, next(iter(data.y_names), ""), data.sample_names)
        elif isinstance(panel, Predictions):
            drawn[name] = charts.predictions(panel, data.sample_names)
        elif isinstance(panel, Curves):
            drawn[name] = charts.curves(panel)
        elif isinstance(panel, Lines):
            drawn[name] = charts.lines(panel)
    return drawn
