"""The report of ``analyze``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nearfar._report import charts, words
from nearfar._report.page import render
from nearfar._report.panels import Curves, Predictions, Scatter, Table
from nearfar._report.scatter import scatter
from nearfar._report.style import Plot, styled

if TYPE_CHECKING:
    from nearfar._goals.analysis import Analysis


def page(result: Analysis) -> str:
    diagnosis, panels = result.diagnosis, result._goal.panels(result, result.data).values()
    verdict, _, grounds = diagnosis.explanation.partition(". ")
    return render(
        "analysis.html",
        result=result,
        diagnosis=diagnosis,
        data=result.data,
        run=result._run,
        form=result._goal.form,
        metric=words.metric_in_words(diagnosis.metric),
        verdict=verdict,
        grounds=grounds,
        evidence=words.evidence_rows(diagnosis),
        sampling=words.sampling_note(diagnosis),
        plots=plots(result),
        tables=[panel for panel in panels if isinstance(panel, Table)],
    )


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
    return drawn
