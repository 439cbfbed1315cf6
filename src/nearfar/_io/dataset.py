"""What reading a file gives."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from nearfar._core.errors import counted, examples
from nearfar._core.numbered import numbered
from nearfar._core.records import BULKY, Record
from nearfar._core.types import Array, Matrix


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Record):
    """A matrix with one sample a row, its names, and notes on how it was read.

    ``y`` holds text for a label (None where missing) and floats for a target (NaN where missing),
    with a column for each of several targets; ``y_name`` lists them.
    Where the file has no names, samples are "0", "1", … and features "x0", "x1", ….
    ``annotations`` holds the further columns that were asked for, as text. ``pairwise`` is
    "distances" or "similarities" for a square table with the same names along both sides.
    """

    X: Matrix = field(metadata=BULKY)
    y: Array | None
    sample_names: list[str]
    feature_names: list[str]
    notes: tuple[str, ...] = ()
    y_name: str | None = None
    annotations: dict[str, Array] = field(default_factory=dict, repr=False)
    pairwise: str | None = field(default=None, repr=False)
    from_array: bool = field(default=False, repr=False)

    @property
    def y_names(self) -> list[str]:
        """A name for each column of ``y``."""
        if self.y is None or self.y.ndim == 1:
            return [] if self.y is None else [self.y_name or "label"]
        names, count = (self.y_name or "").split(", "), self.y.shape[1]
        return names if len(names) == count else [f"target {at + 1}" for at in range(count)]

    def labelled(self) -> "Dataset":
        """Return only the samples that have a label, or a value for every target."""
        if self.y is None or not pd.isna(self.y).any():
            return self
        rows = np.flatnonzero(~pd.isna(self.y).reshape(len(self.y), -1).any(axis=1))
        names = [self.sample_names[row] for row in rows]
        return replace(
            self,
            X=self.X[rows][:, rows] if self.pairwise else self.X[rows],
            y=self.y[rows],
            sample_names=names,
            feature_names=[self.feature_names[row] for row in rows]
            if self.pairwise
            else self.feature_names,
            annotations={name: values[rows] for name, values in self.annotations.items()},
        )

    def summary(self) -> str:
        """Return a line such as "62 samples × 2000 features; label: tumour 40, normal 22"."""
        n_samples, n_features = self.X.shape
        shape = f"{counted(n_samples, 'sample')} × {counted(n_features, 'feature')}"
        described = (f"{name}: {_described(values)}" for name, values in y_columns(self).items())
        return "; ".join([shape.replace(",", ""), *described])


def y_columns(dataset: Dataset) -> dict[str, Array]:
    """Return the label, or each target, by name."""
    if dataset.y is None:
        return {}
    columns = dataset.y.reshape(len(dataset.y), -1).T
    return dict(zip(dataset.y_names, columns, strict=True))


def _described(y: Array) -> str:
    known = y[~pd.isna(y)]
    if known.dtype.kind == "f":
        return f"{known.min():.4g} to {known.max():.4g}"
    return examples((f"{label} {size}" for label, size in Counter(known).most_common()), 10)


def default_sample_names(count: int) -> list[str]:
    return numbered("", range(count))


def default_feature_names(count: int) -> list[str]:
    return numbered("x", range(count))
