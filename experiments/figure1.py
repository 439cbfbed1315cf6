"""Fig. 1 of Kabán (2011): the limit of the relative variance for y uniform on [0, b]."""

import numpy as np
from _figures import new_figure, save
from scipy import stats

from nearfar import theory
from nearfar.datasets import make_factor_data

RATIOS = np.linspace(0, 10, 101)
SIMULATED_RATIOS = (0.5, 2, 5, 9)


def simulated(factor, ratio: float, pairs: bool) -> float:
    X, _ = make_factor_data(4000, np.ones(500), factor=factor, noise_scale=np.sqrt(ratio))
    squares = np.sum((np.diff(X, axis=0) if pairs else X) ** 2, axis=1)
    return squares.var() / squares.mean() ** 2


def main() -> None:
    figure, panels = new_figure(columns=2)
    for panel, pairs in zip(panels, (False, True), strict=True):
        gaps = []
        for b in (10, 5, 2, 1):
            options = {"factor": stats.uniform(0, b), "pairs": pairs}
            (line,) = panel.plot(RATIOS, theory.leading_term(RATIOS, **options), label=f"b = {b}")
            dots = [simulated(ratio=ratio, **options) for ratio in SIMULATED_RATIOS]
            panel.plot(SIMULATED_RATIOS, dots, "o", color=line.get_color())
            gaps.append(dots - theory.leading_term(SIMULATED_RATIOS, **options))
        title = "Distances between pairs" if pairs else "Norms, as in the paper"
        panel.set(title=title, xlabel="noise to signal, E[δ²]/A", ylabel="limit of the RV")
        print(f"Fig. 1, {title}: simulation is within {np.abs(gaps).max():.3f} of the limit")
    panels[1].legend()
    save(figure, "figure1")


if __name__ == "__main__":
    main()
