"""Fig. 6 of Kabán (2011): each feature's own leading term tells signal from noise."""

import numpy as np
from _figures import leading_terms, loadings, new_figure, save

from nearfar import Screening
from nearfar.datasets import make_factor_data

SAMPLES = 200
SIZES = (3, 5, 10, 20, 35, 50, 100, 150, 200)


def growing_noise(panel, factor: str) -> None:
    X, y = make_factor_data(SAMPLES, loadings(2, max(SIZES)), factor=factor)
    together, alone = zip(*(leading_terms(X[:, :m], y) for m in SIZES), strict=True)
    best = np.array([np.sort(terms)[::-1][:3] for terms in alone])
    panel.plot(SIZES, best, label=["first feature", "second", "third"])
    panel.plot(SIZES, together, "k--", label="all features")
    panel.set(xlabel="features, of which 2 are relevant", ylabel="leading term of the RV, given y")
    same = np.array_equal(np.argsort(Screening().fit(X, y).scores_), np.argsort(alone[-1]))
    print(f"Fig. 6, {factor} y: best three of 200 {best[-1].round(3)}; order as Screening: {same}")


def fading_signal(panel, factor: str) -> None:
    terms, relevant = [], np.array([loadings(200 - n, 200) for n in range(0, 201, 5)])
    for seed, a in enumerate(relevant):
        terms.append(
            leading_terms(*make_factor_data(SAMPLES, a, factor=factor, random_state=seed))[1]
        )
    image = panel.imshow(terms, origin="lower", extent=(0, 200, 0, 200), aspect="auto")
    panel.figure.colorbar(image, label="each feature's leading term")
    panel.set(xlabel="feature", ylabel="noise features among 200")
    least, most = np.array(terms)[relevant == 1].min(), np.array(terms)[relevant == 0].max()
    print(
        f"Fig. 6, {factor} y: relevant features reach down to {least:.3f}, noise up to {most:.3f}"
    )


def main() -> None:
    figure, panels = new_figure(rows=2, columns=2)
    titles = {"binary": "Two classes: Fisher's ratio", "gaussian": "Normal target: SIS"}
    for (left, right), (factor, title) in zip(panels, titles.items(), strict=True):
        growing_noise(left, factor)
        fading_signal(right, factor)
        left.set_title(title)
    panels[0, 0].legend(loc="center right")
    save(figure, "figure6")


if __name__ == "__main__":
    main()
