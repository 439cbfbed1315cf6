"""Table 3 of Kabán (2011): a network of 500 genes, recovered from knockouts.

Prints our figures beside the paper's, and fails if any of the 18 is outside the tolerance.
"""

import numpy as np

from nearfar import infer_network
from nearfar.datasets import make_gene_network

#: Replicates and the noise's standard deviation.
SETTINGS = ((6, 0.01), (6, 0.02), (6, 0.05), (10, 0.02), (10, 0.05), (10, 0.1))
METHODS = {
    "SIS + CS, N/log N": {"method": "sis-cs"},
    "SIS + CS, N-1": {"method": "sis-cs", "n_features": "n-1"},
    "CS, all genes": {"method": "cs"},
    "SIS + noise-aware CS, N/log N": {"method": "sis-cs", "noise_aware": True},
    "auto": {},
}
#: Sensitivity and false-positive rate in each setting.
PAPER = {
    "SIS + CS, N/log N": (
        (0.997, 0.951, 0.647, 0.981, 0.797, 0.471),
        (0.007, 0.007, 0.008, 0.011, 0.012, 0.013),
    ),
    "SIS + CS, N-1": (
        (0.998, 0.971, 0.717, 0.987, 0.854, 0.610),
        (0.019, 0.019, 0.020, 0.035, 0.036, 0.036),
    ),
    "CS, all genes": (
        (0.951, 0.901, 0.635, 0.950, 0.770, 0.475),
        (0.019, 0.020, 0.020, 0.035, 0.036, 0.037),
    ),
}
TOLERANCES = (0.07, 0.002)
#: Figures are means over this many networks; for CS on all genes, which is slow, of one.
NETWORKS = 20


def recovery(replicates: int, noise: float, options: dict) -> np.ndarray:
    """Return the mean sensitivity, false-positive rate and precision."""
    figures = []
    for seed in range(1 if options.get("method") == "cs" else NETWORKS):
        data = make_gene_network(500, replicates=replicates, noise=noise, random_state=seed)
        ours = infer_network(data.X, data.perturbed, **options).evaluate(data.network)
        figures.append((ours.sensitivity, ours.false_positive_rate, ours.precision))
    return np.mean(figures, axis=0)


def main() -> None:
    print("| method | R | σ | sensitivity | paper | false-positive rate | paper | precision |")
    print("|---|---|---|---|---|---|---|---|")
    gaps = []
    for name, options in METHODS.items():
        for at, (replicates, noise) in enumerate(SETTINGS):
            found, false, precision = recovery(replicates, noise, options)
            printed = ["", ""]
            if name in PAPER:
                sensitivity, rate = (row[at] for row in PAPER[name])
                gaps.append((found - sensitivity, false - rate))
                printed = [f"{sensitivity:.3f}", f"{rate:.3f}"]
            print(
                f"| {name} | {replicates} | {noise} | {found:.3f} | {printed[0]} | "
                f"{false:.4f} | {printed[1]} | {precision:.2f} |",
                flush=True,
            )
    worst = [max(map(abs, column)) for column in zip(*gaps, strict=True)]
    print(f"\nLargest gaps: {worst[0]:.3f} in sensitivity, {worst[1]:.4f} in false-positive rate.")
    if any(gap > allowed for gap, allowed in zip(worst, TOLERANCES, strict=True)):
        raise SystemExit(f"That is outside the tolerances, {TOLERANCES[0]} and {TOLERANCES[1]}.")


if __name__ == "__main__":
    main()
