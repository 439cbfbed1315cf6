"""The report of ``analyze``."""

from dataclasses import replace
from typing import Any

from nearfar._diagnose.results import Diagnosis
from nearfar._goals.cluster import Clustering
from nearfar._goals.regress import Regression
from nearfar._goals.results import Choice
from nearfar._goals.search import Search
from nearfar._io import Dataset
from nearfar._report import choice_plots, diagnosis_plots
from nearfar._report.page import picture, render
from nearfar._report.plot import Plot
from nearfar._report.scatter import scatter
from nearfar._report.style import styled
from nearfar._report.words import evidence_rows, sampling_note, verdict_parts

MOST_TARGETS_DRAWN = 6


def page(choice: Choice, diagnosis: Diagnosis, data: Dataset, run: dict[str, Any]) -> str:
    verdict, grounds = verdict_parts(diagnosis)
    return render(
        "analysis.html",
        result=choice,
        diagnosis=diagnosis,
        data=data,
        run=run,
        verdict=verdict,
        grounds=grounds,
        evidence=evidence_rows(diagnosis),
        sampling=sampling_note(diagnosis),
        plots=plots(choice, diagnosis, data),
        picture=picture,
    )


@styled
def plots(choice: Choice, diagnosis: Diagnosis, data: Dataset) -> dict[str, Plot]:
    drawn = {
        "distances": diagnosis_plots.distances(diagnosis.histogram, diagnosis.metric),
        "hubs": diagnosis_plots.hubs(diagnosis.hubs),
        "candidates": choice_plots.candidates(choice),
        **_goal_plots(choice, data),
    }
    if diagnosis.contrast_curve is not None and len(diagnosis.contrast_curve.n_features) > 1:
        drawn["contrast"] = diagnosis_plots.contrast(diagnosis.contrast_curve)
    return drawn


def _goal_plots(choice: Choice, data: Dataset) -> dict[str, Plot]:
    details, names, targets = choice.details, data.sample_names, _target_names(data)
    drawn = {
        key: scatter(view, data.y, targets[0], names)
        for key, view in zip(("reduced", "tsne"), choice._views, strict=False)
    }
    if isinstance(details, Regression):
        each = enumerate(targets[:MOST_TARGETS_DRAWN])
        return {
            f"predictions{at + 1}": choice_plots.predictions(details, names, at, label)
            for at, label in each
        }
    if isinstance(details, Search) and len(details.curve_dimensions):
        return {"recall": choice_plots.recall_curve(details), **drawn}
    if isinstance(details, Clustering):
        if details.labels is not None:
            view = replace(choice._views[0], title="The clusters")
            clusters = {"clusters": scatter(view, details.labels.astype(object), "cluster", names)}
            drawn = clusters if data.y is None else clusters | drawn
        return {"stability": choice_plots.stability_curve(details), **drawn}
    return drawn


def _target_names(data: Dataset) -> list[str]:
    return [""] if data.y is None else data.y_names
