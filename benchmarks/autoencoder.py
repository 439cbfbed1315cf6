"""Reconstruction error, time and memory of the autoencoders, each beside PCA.

    python benchmarks/autoencoder.py [fashion] [starts] [small] [memory] [--picture FILE]

Models are fitted on training samples alone. NEARFAR_DATA names the folder with the Frey faces.
"""

import argparse
import gzip
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import FASHION_MNIST, fashion_mnist, peak_memory, report
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold

import nearfar
from nearfar import PCA, Autoencoder, LogisticPCA

CODE = 30
PUBLISHED_LAYERS = (1000, 500, 250)

#: Pretraining costs about as much as the extra epochs that the other starts get.
PRETRAINED_EPOCHS, OTHER_EPOCHS = 8, 12


def images():
    """Return the training and the test images, with grey levels from 0 to 1."""
    train = fashion_mnist()[0]
    test = gzip.decompress((FASHION_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes())
    return train / 255, np.frombuffer(test, np.uint8, offset=16).reshape(-1, 784) / 255


def rebuilt(model, X):
    return model.inverse_transform(model.transform(X))


def error(X, reconstruction):
    return np.sum((X - reconstruction) ** 2, axis=1).mean()


def measure(name, model, train, test, pca_error=None):
    """Fit, print a row, and return the reconstructions and the CPU seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    model.fit(train)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    reconstruction = rebuilt(model, test)
    own = error(test, reconstruction)
    print(
        f"| {name} | error {own:.2f} | {own / (pca_error or own):.3f} of PCA's | "
        f"{getattr(model, 'n_epochs_', 0):.0f} epochs | {cpu:.0f} s CPU, {wall:.0f} s elapsed | "
        f"{model.off_data(test).mean():.2%} flagged |",
        flush=True,
    )
    return reconstruction, cpu


def fashion(picture=None):
    train, test = images()
    linear, _ = measure("PCA", PCA(CODE), train, test)
    pca_error = error(test, linear)
    print(f"| PCA, cut off at black and white | error {error(test, linear.clip(0, 1)):.2f} |")
    logistic, _ = measure("LogisticPCA", LogisticPCA(CODE), train, test, pca_error)
    model = Autoencoder(CODE)
    deep, cpu = measure("Autoencoder", model, train, test, pca_error)
    ratio = error(test, deep) / pca_error
    report("error against PCA's", f"{ratio:.3f}", "0.60", ratio <= 0.6)
    report("CPU time", f"{cpu / 60:.1f} min", "15 min", cpu <= 900)
    shuffled = np.random.default_rng(0).permuted(test, axis=1)
    for name, strange in {"shuffled pixels": shuffled, "inverted": 1 - test}.items():
        print(f"| {name} | {model.off_data(strange).mean():.2%} flagged |")
    if picture:
        rows = {"original": test, "autoencoder": deep, "logistic PCA": logistic, "PCA": linear}
        draw(rows, picture)


def draw(rows, path):
    """Show the first test image of each class, and its reconstructions."""
    labels = gzip.decompress((FASHION_MNIST / "t10k-labels-idx1-ubyte.gz").read_bytes())
    first = np.unique(np.frombuffer(labels, np.uint8, offset=8), return_index=True)[1]
    figure = Figure(figsize=(8.2, 3), layout="constrained")
    for axes, (name, X) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
        strip = np.hstack(X[first].reshape(-1, 28, 28))
        axes.imshow(strip, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    figure.savefig(path, dpi=100, bbox_inches="tight")


def starts():
    """Compare the starts on the published layers, at equal time."""
    train, test = images()
    pca_error = error(test, rebuilt(PCA(CODE).fit(train), test))
    net = partial(Autoencoder, CODE, hidden_layer_sizes=PUBLISHED_LAYERS, max_epochs=OTHER_EPOCHS)
    models = {
        "pretrained, logistic units": net(init="rbm", max_epochs=PRETRAINED_EPOCHS),
        "random, logistic units": net(init="random", activation="logistic"),
        "random, SiLU units": net(init="random"),
        "PCA start, SiLU units": net(),
    }
    for name, model in models.items():
        measure(name, model, train, test, pca_error)


def small():
    """Five-fold cross-validation with a code of 8."""
    sets = {"digits": load_digits().data}
    faces = Path(os.environ.get("NEARFAR_DATA", "")) / "frey_faces.csv.gz"
    if faces.exists():
        sets["Frey faces"] = nearfar.read(faces).X
    else:
        print("Frey faces: skipped, since NEARFAR_DATA has no frey_faces.csv.gz")
    for name, X in sets.items():
        start = time.process_time()
        folds = KFold(5, shuffle=True, random_state=1).split(X)
        ratios, flagged = np.transpose([_fold(X[train], X[test]) for train, test in folds])
        measured = (
            f"{ratios.mean():.2f} of PCA's ({ratios.min():.2f} to {ratios.max():.2f}), "
            f"{(time.process_time() - start) / 5:.0f} s CPU a fit, {flagged.mean():.2%} flagged"
        )
        report(name, measured, "below 1", ratios.max() < 1)


def _fold(train, test):
    model, pca = Autoencoder(8).fit(train), PCA(8).fit(train)
    ratio = error(test, rebuilt(model, test)) / error(test, rebuilt(pca, test))
    return ratio, model.off_data(test).mean()


def memory():
    """What one epoch adds to the data and the libraries, as the data grows."""
    added = {n: peak_memory(partial(_one_epoch, n))[1] for n in (20_000, 60_000)}
    measured = ", ".join(
        f"{mb:.0f} MB beside {n * 784 * 4 / 1e6:.0f} MB of data" for n, mb in added.items()
    )
    growth = (added[60_000] - added[20_000]) / (40_000 * 784 * 4 / 1e6)
    report("memory added by fit", measured, "no copy of the data", growth < 0.25)


def _one_epoch(n_images):
    X = fashion_mnist(n_images)[0]
    Autoencoder(2, max_epochs=10).fit(X[:1000])  # Loads PyTorch and the kernels.
    return lambda: Autoencoder(CODE, max_epochs=1).fit(X)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="fashion, starts, small, memory; all by default")
    parser.add_argument("--picture", help="where fashion draws its reconstructions")
    options = parser.parse_args()
    parts = {
        "fashion": partial(fashion, options.picture),
        "starts": starts,
        "small": small,
        "memory": memory,
    }
    for part in options.parts or parts:
        parts[part]()
