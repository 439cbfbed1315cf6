"""Hubness and held-out neighbour accuracy, before and after each remedy.

The public sets are read from the folder that NEARFAR_DATA names.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import fashion_mnist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import nearfar
from nearfar._compute.neighbors.counts import k_occurrences, skewness

K = 5
FILES = {
    "pbmc68k_reduced.h5ad": "bulk_labels",
    **{f"{name}.csv.gz": "label" for name in ("prostate", "srbct", "leukaemia", "breast")},
}
GRAPHS = {
    "plain": KNeighborsTransformer(n_neighbors=K),
    "SharedNeighbors": nearfar.SharedNeighbors(K),
    "MutualProximity": nearfar.MutualProximity(K),
    "LocalScaling": nearfar.LocalScaling(K),
    "LocalScaling, all candidates": nearfar.LocalScaling(K, n_candidates=10**6),
}


def data_sets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    yield "digits", *load_digits(return_X_y=True)
    yield "Fashion-MNIST", *fashion_mnist(3000)
    if "NEARFAR_DATA" in os.environ:
        for file, label in FILES.items():
            data = nearfar.read(Path(os.environ["NEARFAR_DATA"]) / file, label=label)
            yield file.partition(".")[0], data.X, data.y


def measure(graph, X: np.ndarray, y: np.ndarray) -> str:
    others = clone(graph).fit_transform(X).indices.reshape(len(X), -1)[:, 1:]
    model = make_pipeline(graph, KNeighborsClassifier(K, metric="precomputed"))
    folds = RepeatedStratifiedKFold(n_repeats=10 if len(X) < 1000 else 1, random_state=0)
    accuracy = cross_val_score(model, X, y, cv=folds).mean()
    return f"{skewness(k_occurrences(others)):.2f} / {100 * accuracy:.1f}"


if __name__ == "__main__":
    print("| skewness / accuracy in % |", " | ".join(GRAPHS), "|")
    for name, X, y in data_sets():
        cells = " | ".join(measure(graph, X, y) for graph in GRAPHS.values())
        print(f"| {name}, {X.shape[0]:,} × {X.shape[1]:,} | {cells} |", flush=True)
