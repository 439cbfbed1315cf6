"""The evidence on the reductions."""

from collections.abc import Sequence

from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearfar._goals.cluster import Clustering
from nearfar._goals.recipes import NOTHING
from nearfar._goals.regress import Regression
from nearfar._goals.results import Choice
from nearfar._goals.search import Search
from nearfar._report.plot import Plot
from nearfar._report.scatter import MOST_NAMED, point_style
from nearfar._report.style import BLACK, BLUE, GREY, ORANGE, new_figure, plain_log_axis, shortened

MOST_BARS = 12


def candidates(choice: Choice) -> Plot:
    scored = [c for c in choice.candidates if c.score is not None and c.status != "dropped"]
    ranked = sorted(scored, key=lambda candidate: -(candidate.score or 0))
    shown = [
        c for at, c in enumerate(ranked) if at < MOST_BARS or c.name in (NOTHING, choice.chosen)
    ]
    names = [shortened(c.name, 56).replace(" + ", " +\n") for c in shown]
    row_height = 0.36 if any("\n" in name for name in names) else 0.26
    figure, axes = new_figure(max(2.4, 0.9 + row_height * len(shown)))
    for row, entry in enumerate(shown):
        color, marker = (BLUE, "D") if entry.name == choice.chosen else (GREY, "o")
        color, marker = (ORANGE, "s") if entry.name == NOTHING != choice.chosen else (color, marker)
        axes.errorbar(entry.score or 0, row, xerr=entry.standard_error, color=color, marker=marker)
    axes.axvline(choice.baseline, color=BLACK, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(shown)), names, fontsize=8.5, linespacing=0.95)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"Held-out {choice.measure}")
    axes.grid(axis="y", color="#EEEEEE")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if choice.measure in ("accuracy", "recall"):
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    chance = "shuffled data" if choice.measure == "stability" else "guessing"
    square = "" if choice.chosen == NOTHING else ", the orange square is doing nothing"
    rule = "among near ties the simpler candidate"
    if isinstance(choice.details, Search):
        rule = "the candidate that reaches the target in the fewest dimensions"
    caption = (
        f"Further right is better. The blue diamond was chosen{square}, and the dashed line is "
        f"{chance}. Bars are one standard error; {rule} wins."
    )
    return Plot("The candidates", figure, caption)


def predictions(found: Regression, names: Sequence[str], target: int, label: str) -> Plot:
    figure, axes = new_figure(4.2)
    x, y = found.observed[:, target], found.predicted[:, target]
    axes.axline((x.mean(), x.mean()), slope=1, color=GREY, linewidth=1)
    axes.scatter(x, y, color=BLUE, **point_style(len(x)))
    axes.set(xlabel=f"Measured {shortened(label)}", ylabel="Predicted without that sample")
    texts = [names[row] for row in found.rows]
    hover = tuple(zip(x, y, texts, strict=True)) if len(x) <= MOST_NAMED else ()
    caption = (
        f"Perfect predictions would lie on the line. R² is {found.r2[target]:.2f}, and the root "
        f"mean squared error {found.rmse[target]:.3g}."
    )
    return Plot(f"Predictions of {label}", figure, caption, hover)


def recall_curve(found: Search) -> Plot:
    figure, axes = new_figure()
    reranked = f"re-ranking {found.rerank_candidates} candidates"
    axes.plot(found.curve_dimensions, found.curve_recall, "o-", color=BLUE, label="plain search")
    axes.plot(
        found.curve_dimensions, found.curve_rerank_recall, "s--", color=ORANGE, label=reranked
    )
    axes.axhline(found.target_recall, color=GREY, linewidth=1)
    axes.set(xlabel="Dimensions kept", ylabel=f"True {found.n_neighbors} neighbours found")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    plain_log_axis(axes, "x")
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "Where a curve crosses the grey line, so many dimensions give the recall you asked for."
    )
    return Plot("Recall by dimension", figure, caption)


def stability_curve(found: Clustering) -> Plot:
    figure, axes = new_figure()
    counts = found.curve_clusters
    axes.plot(counts, found.curve_stability, "o-", color=BLUE, label="your data")
    axes.plot(counts, found.curve_shuffled, "s--", color=ORANGE, label="each feature shuffled")
    if found.n_clusters:
        axes.axvline(found.n_clusters, color=GREY, linewidth=1)
    axes.set(xlabel="Number of clusters", ylabel="Stability", ylim=(-0.05, 1.05), xticks=counts)
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "At 1, two separate halves of the samples give the same clusters. That is not enough: one "
        "stretched cloud is also cut the same way each time, so we also test for gaps between them."
    )
    return Plot("Stability of the clusters", figure, caption)
