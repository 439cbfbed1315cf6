"""Accuracy and speed of intrinsic_dimension.

`own` is the set on which its thresholds were chosen. `peer` is scikit-dimension's benchmark, which
had no part in that.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import fashion_mnist, report, run_jobs, timed

from nearfar import intrinsic_dimension

METHODS = ("auto", "levina-bickel", "twonn", "correlation", "gap")
#: These are, in effect, the two shapes that the bias correction is derived from.
LIKE_THE_REFERENCES = ["M1_Sphere", "M12_Norm"]


def densities(n: int, d: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    normal = rng.standard_normal((n, d))
    yield normal / np.linalg.norm(normal, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / d)
    yield rng.dirichlet(np.ones(d + 1), n)[:, :d]
    yield rng.triangular(0, 0.3, 1, (n, d))
    yield rng.logistic(size=(n, d))
    yield rng.gamma(2, size=(n, d))
    yield normal + 2 * rng.standard_normal((4, d))[rng.integers(4, size=n)]


def embeddings(Z: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    Z = (Z - Z.mean(axis=0)) / Z.std()
    n, d = Z.shape
    m = 4 * d + 6
    rotation = np.linalg.qr(rng.standard_normal((m, d)))[0].T
    mixed = Z @ rng.standard_normal((d, m)) / np.sqrt(d)
    return {
        "flat": Z @ rotation,
        "stretched": (Z * np.geomspace(1, 0.25, d)) @ rotation,
        "noisy": Z @ rotation + 0.03 * rng.standard_normal((n, m)),
        "bent": np.tanh(mixed + 0.5 * rng.standard_normal(m)),
        "graph": np.column_stack([Z, np.sin(2 * mixed[:, : max(1, d // 3)])]),
        "wavy": np.cos(1.5 * mixed + rng.uniform(0, 2 * np.pi, m)),
    }


def scored(X: np.ndarray, truth: int, method: str = "auto") -> dict[str, float]:
    result = intrinsic_dimension(X, method=method)
    low, high = result.interval
    error = 100 * abs(result.dimension / truth - 1)
    return {"estimate": result.dimension, "error": error, "covered": low <= truth <= high}


def own() -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"d": d, "embedding": name, **scored(X, d)}
        for d in (1, 2, 3, 5, 8, 13, 21, 40)
        for Z in densities(1500, d, rng)
        for name, X in embeddings(Z, rng).items()
    )
    print(table.pivot_table("error", "embedding", "d").round(0))
    print(f"The interval held the truth in {table.covered.mean():.0%} of {len(table)} sets.\n")


def peer() -> None:
    from skdim.datasets import BenchmarkManifolds

    rows = []
    for seed in range(3):
        benchmark = BenchmarkManifolds(random_state=seed)
        for name, X in benchmark.generate(n=2500).items():
            d = benchmark.truth.loc[name, "Intrinsic Dimension"]
            rows += [{"set": name, "d": d, "method": m, **scored(X, d, m)} for m in METHODS]
    table = pd.DataFrame(rows)
    print(table.pivot_table("estimate", ["set", "d"], "method").round(1))
    print(table.groupby("method")[["error", "covered"]].mean().round(2))
    auto = table[table.method == "auto"]
    unlike = auto[~auto.set.isin(LIKE_THE_REFERENCES)]
    error = auto.error.mean()
    measured = f"mean error {error:.1f}% ({unlike.error.mean():.1f}% without sphere and Gaussian)"
    report("dimension of the benchmark manifolds", measured, "6%", error <= 6)


def speed() -> None:
    from skdim.id import MLE

    X = fashion_mnist(2000)[0]
    ours, result = timed(lambda: intrinsic_dimension(X))
    theirs, _ = timed(lambda: MLE().fit(X))
    measured = f"{ours:.2f} s; scikit-dimension's MLE {theirs:.2f} s"
    report("dimension, Fashion-MNIST 2,000 × 784", measured, "0.3 s", ours < 0.3)
    print(result)


if __name__ == "__main__":
    run_jobs({job.__name__: job for job in (own, peer, speed)})
