"""Fig. 7 of Kabán (2011): a factor with heavier tails keeps distances further apart."""

import numpy as np
from _figures import loadings, new_figure, save

from nearfar import relative_variance, theory
from nearfar.datasets import make_factor_data

#: The RV under a Laplace factor is a fourth moment, and scatters by 10% from draw to draw.
SAMPLES, DRAWS = 4000, 10
SIZES = (1, 2, 5, 10, 20, 30, 50, 100, 200, 500)


def measured(X: np.ndarray, pairs: bool) -> float:
    squares = np.sum(X**2, axis=1)
    return relative_variance(X) if pairs else squares.var() / squares.mean() ** 2


def draw(panel, relevant: int, pairs: bool) -> None:
    a = loadings(relevant, max(SIZES))
    for colour, factor in enumerate(("laplace", "gaussian", "uniform")):
        draws = (make_factor_data(SAMPLES, a, factor=factor, random_state=s) for s in range(DRAWS))
        options = {"factor": factor, "pairs": pairs}
        dots = np.mean([[measured(X[:, :m], pairs) for m in SIZES] for X, _ in draws], axis=0)
        exact = [theory.relative_variance(a[:m], **options) for m in SIZES]
        limit = theory.leading_term(1 if a.all() else np.inf, **options)
        panel.plot(SIZES, exact, color=f"C{colour}", label=factor.capitalize())
        panel.plot(SIZES, dots, "o", color=f"C{colour}", markersize=4)
        panel.axhline(limit, color=f"C{colour}", linestyle=":")
        print(
            f"Fig. 7, {'pairs' if pairs else 'norms'}, {relevant} of {len(a)} relevant, {factor}: "
            f"measured {dots[-1]:.4f}, Eq. 3 {exact[-1]:.4f}, limit {limit:.3f}"
        )
    what = "Pairs" if pairs else "Norms"
    title = f"{what}, {'all features' if a.all() else f'{relevant} features'} relevant"
    panel.set(title=title, xscale="log", xlabel="features", ylabel="relative variance")


def main() -> None:
    figure, panels = new_figure(rows=2, columns=2)
    for (left, right), pairs in zip(panels, (False, True), strict=True):
        draw(left, max(SIZES), pairs)
        draw(right, 20, pairs)
    panels[0, 1].legend()
    save(figure, "figure7")


if __name__ == "__main__":
    main()
