"""Figs. 2 to 5 of Kabán (2011): Fisher's discriminant against random projections.

Two classes of 100 train each model, and 2,000 new samples test it.
"""

import numpy as np
import pandas as pd
from _figures import leading_terms, loadings, new_figure, save
from scipy import stats

from nearfar import FisherLDA, RandomProjection
from nearfar.datasets import make_factor_data

TRAINING, TEST, PROJECTIONS = 200, 2000, 50


def measure(a: np.ndarray, sizes: tuple[int, ...], projections: int = PROJECTIONS) -> pd.DataFrame:
    """Return each method's leading term and test error; a row for each random projection."""
    X, y = make_factor_data(TRAINING, a, random_state=0)
    new, new_y = make_factor_data(TEST, a, random_state=1)

    def row(method: str, reduced: np.ndarray, labels: np.ndarray, error: float = np.nan) -> dict:
        return {"method": method, "term": leading_terms(reduced, labels)[0], "error": 100 * error}

    classical, shrunk = FisherLDA(shrinkage=0).fit(X, y), FisherLDA().fit(X, y)
    rows = [
        row("all features", X, y),
        row("plain LDA, training samples", classical.transform(X), y),
        row("plain LDA", classical.transform(new), new_y, 1 - classical.score(new, new_y)),
        row("shrunk LDA", shrunk.transform(new), new_y, 1 - shrunk.score(new, new_y)),
    ]
    for k in sizes:
        for seed in range(projections):
            projection = RandomProjection(k, random_state=seed).fit(X)
            reduced = projection.transform(X)
            accuracy = (
                FisherLDA(shrinkage=0).fit(reduced, y).score(projection.transform(new), new_y)
            )
            rows.append(row(f"random, k = {k}", reduced, y, 1 - accuracy))
    return pd.DataFrame(rows).assign(best=100 * stats.norm.sf(np.linalg.norm(a)))


def draw(panel, table: pd.DataFrame, column: str) -> None:
    for colour, (method, rows) in enumerate(table.groupby("method", sort=False)):
        means = rows.groupby("x")[column].mean().dropna()
        if len(means):
            style = ":" if "training" in method else "-"
            panel.plot(means.index, means, style, color=f"C{colour}", label=method)
        if len(rows) > len(means) > 0:
            panel.plot(rows.x, rows[column], ".", color=f"C{colour}", markersize=2, alpha=0.3)


def experiment(settings: dict, sizes: tuple[int, ...], axis: str, numbers: tuple[int, int]) -> None:
    table = pd.concat(measure(a, sizes).assign(x=x) for x, a in settings.items())
    figure, (terms, errors) = new_figure(columns=2)
    draw(terms, table, "term")
    draw(errors, table, "error")
    errors.plot(table.groupby("x").best.first(), "k--", linewidth=1, label="best possible")
    terms.set(title=f"Fig. {numbers[0]}", xlabel=axis, ylabel="leading term of the RV, given y")
    errors.set(title=f"Fig. {numbers[1]}", xlabel=axis, ylabel="test error, %")
    lines = {line.get_label(): line for line in (*terms.lines, *errors.lines)}
    shown = [line for label, line in lines.items() if not label.startswith("_")]
    figure.legend(handles=shown, loc="outside lower center", ncols=4, frameon=False)
    for column in ("term", "error"):
        print(
            f"{column} by {axis}\n{table.pivot_table(column, 'method', 'x').round(3).to_string()}"
        )
    save(figure, "figures{}and{}".format(*numbers))


def main() -> None:
    growing = {m: loadings(2, m) for m in (5, 10, 20, 35, 50, 75, 100, 125, 150, 175, 190)}
    experiment(growing, (1, 5), "features, of which 2 are relevant", (2, 4))
    fading = {n: loadings(200 - n, 200) for n in (0, 25, 50, 75, 100, 125, 150, 175, 190, 196, 200)}
    experiment(fading, (1, 20), "noise features among 200", (3, 5))


if __name__ == "__main__":
    main()
