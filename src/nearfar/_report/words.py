"""Results as sentences and table rows, for the terminal and the page alike."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from nearfar._core.errors import p_in_words

if TYPE_CHECKING:
    from nearfar._diagnose.results import Diagnosis
    from nearfar._goals.analysis import Analysis
    from nearfar._prove.contest import CandidateScore


class Row(NamedTuple):
    name: str
    value: str
    meaning: str


def number(value: float | None, form: str = ".3g") -> str:
    """Format a figure, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    text = format(value, form)
    return text if text.strip("-0.%") else text.lstrip("-")


def metric_in_words(metric: str) -> str:
    return metric if metric in ("cosine", "correlation", "precomputed") else metric.capitalize()


def leading_candidates(result: Analysis, most: int) -> list[CandidateScore]:
    """Return the best, with the winner and doing nothing wherever they stand."""
    scored = [c for c in result.candidates if c.score is not None and c.status != "dropped"]
    ranked = sorted(scored, key=lambda candidate: -(candidate.score or 0))
    return [c for at, c in enumerate(ranked) if at < most or c.unreduced or c.status == "chosen"]


def verdict_parts(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return the explanation's first sentence, and its grounds."""
    first, _, grounds = diagnosis.explanation.partition(". ")
    return f"{first}.", grounds


def sampling_note(d: Diagnosis) -> str:
    """Say which figures come from a sample of the data, if any do."""
    notes = {
        f"Estimated from {d.n_queries:,} sampled queries, with 95% intervals in brackets.": (
            d.intervals
        ),
        f"The dependence test, the dimension, the plots and the metrics are from a random "
        f"{d.n_features_sampled or 0:,} of the features.": d.n_features_sampled,
    }
    return " ".join(note for note, applies in notes.items() if applies)


def evidence_rows(d: Diagnosis) -> list[Row]:
    def figure(name: str, value: float, form: str) -> str:
        ends = " to ".join(number(end, form) for end in d.intervals.get(name, ()))
        return number(value, form) + (f" ({ends})" if ends else "")

    hubs, unstable, dimension = d.hubs, d.instability, d.intrinsic_dimension
    shuffled = number(d.shuffled_relative_variance, ".2g")
    return [
        Row(
            "Neighbour agreement",
            figure("neighbor_agreement", d.neighbor_agreement, ".2f"),
            "Between two halves of the features; noise gives 0, and the best is 1.",
        ),
        Row(
            "Relative contrast",
            figure("relative_contrast", d.relative_contrast, ".2f"),
            "Mean distance over mean nearest distance; 1 is none.",
        ),
        Row(
            "Relative variance",
            figure("relative_variance", d.relative_variance, ".2g"),
            "Var(d²)/E[d²]² over all pairs"
            + ("." if shuffled == "–" else f"; {shuffled} with each feature shuffled."),
        ),
        Row(
            "Unstable queries",
            figure("unstable_share", unstable.share, ".0%"),
            f"Their farthest sample is within {unstable.epsilon:.0%} of their nearest. Chebyshev's "
            f"lower bound is {unstable.chebyshev_bound:.0%}.",
        ),
        Row(
            "Hubness",
            figure("hubness", d.hubness, ".2f"),
            f"Skewness of neighbour counts among {hubs.n_samples:,} samples; Robin Hood index "
            f"{hubs.robin_hood:.2f}, antihubs {hubs.antihub_share:.0%}. Top: "
            + ", ".join(
                f"{n} ({c})" for n, c in zip(hubs.names[:3], hubs.occurrences, strict=False)
            )
            + ".",
        ),
        Row(
            "Intrinsic dimension",
            f"{'≥ ' if dimension.lower_bound else ''}{dimension.dimension:.0f}",
            "In how many independent ways the samples vary.",
        ),
        *_test_rows(
            d, figure("neighbor_score", d.signal.neighbor_score, ".2f") if d.signal else ""
        ),
    ]


def _test_rows(d: Diagnosis, neighbor_score: str) -> list[Row]:
    rows = []
    if d.dependence:
        meaning = "A small p means that features move together."
        rows.append(Row("Dependence", p_in_words(d.dependence.p_value), meaning))
    if d.signal and math.isfinite(d.signal.p_value):
        meaning = "A small p means that some features follow the outcome (permutation test)."
        rows.append(Row("Signal", p_in_words(d.signal.p_value), meaning))
    if d.signal:
        meaning = f"Each sample predicted by its nearest; guessing gives {d.signal.chance:.2f}."
        rows.append(Row(f"Neighbours' {d.signal.measure}", neighbor_score, meaning))
    return rows
