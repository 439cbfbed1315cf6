"""How much of sequencing depth MedianOfRatios leaves, beside scaling by the total count."""

import numpy as np
from scipy import optimize

from nearfar.preprocessing import MedianOfRatios

ZEROS = (0.1, 0.5, 0.8, 0.91, 0.98)
DISPERSION = 0.3


def cells(zeros: float, folds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    depth = rng.lognormal(0, 0.5, 150)
    means = depth[:, None] * folds[np.arange(150) % 3]

    def excess(level: float) -> float:
        return ((1 + DISPERSION * np.exp(level) * means) ** (-1 / DISPERSION)).mean() - zeros

    means *= np.exp(optimize.brentq(excess, -20, 20))
    return rng.negative_binomial(1 / DISPERSION, 1 / (1 + DISPERSION * means)), depth


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    levels, tenth = np.sort(rng.lognormal(0, 1.8, 2000)), rng.random((3, 2000)) < 0.1
    first = np.arange(3)[:, None] == 0
    cases = {
        "a tenth of the genes go up or down": np.exp(tenth * rng.normal(0, 1.5, tenth.shape)),
        "a tenth go up 8-fold in one": np.where(first & tenth, 8, 1),
        "the top five go up 1,000-fold in one": np.where(first & (levels >= levels[-5]), 1000, 1),
    }
    print("| between types | factor |", " | ".join(f"{z:.0%} zeros" for z in ZEROS), "|")
    print("|---" * (2 + len(ZEROS)) + "|")
    for name, folds in cases.items():
        errors = []
        for zeros in ZEROS:
            X, depth = cells(zeros, levels * folds, rng)
            totals = X.sum(axis=1)
            factors = totals / MedianOfRatios().fit_transform(X).sum(axis=1)
            errors.append([f"{np.log(found / depth).std():.2f}" for found in (factors, totals)])
        for title, row in zip(
            (f"{name} | ours", "| total count"), np.transpose(errors), strict=True
        ):
            print(f"| {title} |", " | ".join(row), "|")
