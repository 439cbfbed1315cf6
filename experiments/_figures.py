"""What the figures share. Each script takes an output folder, by default docs/figures."""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from nearfar import theory


def new_figure(rows: int = 1, columns: int = 1):
    figure = Figure(figsize=(5.2 * columns, 3.6 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def save(figure: Figure, name: str) -> None:
    """Write a PNG with a palette, which is a third of the size."""
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    full = io.BytesIO()
    figure.savefig(full, dpi=90)
    image = Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    image.save(folder / f"{name}.png", optimize=True)
    print(f"Wrote {folder / name}.png")


def leading_terms(X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Estimate the leading term for pairs given y: of all columns together, and of each alone."""
    X, y = X - X.mean(axis=0), y - y.mean()
    signal, total = (y @ X) ** 2 / (y @ y), np.sum(X**2, axis=0)
    shares = np.minimum([signal.sum() / total.sum(), *(signal / total)], 1)
    terms = theory.leading_term_from_kurtosis(max(stats.kurtosis(y), -2), shares)
    return terms[0], terms[1:]


def loadings(relevant: int, m: int) -> np.ndarray:
    return (np.arange(m) < relevant).astype(float)
