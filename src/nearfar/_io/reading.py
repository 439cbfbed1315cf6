"""From a path to a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError
from nearfar._core.files import PathLike
from nearfar._io.dataset import Dataset, default_feature_names, default_sample_names


def read(
    path: PathLike,
    *,
    label: str | None = None,
    target: str | None = None,
    labels_from: PathLike | None = None,
    annotations: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Read a table whose first column names the samples, or a .npy array."""
    if Path(path).suffix == ".npy":
        X, y = np.load(path), None
        if labels_from is not None:
            array = Path(labels_from).suffix == ".npy"
            y = np.load(labels_from) if array else np.loadtxt(labels_from, dtype=str)
            y = y.astype(float) if target else y.astype(str).astype(object)
        names = default_sample_names(len(X)), default_feature_names(X.shape[1])
        return Dataset(X, y, *names, y_name=target or "label", from_array=True)
    table = pd.read_csv(path, sep="\t" if ".tsv" in Path(path).suffixes else ",", index_col=0)
    name = label or target
    for wanted in filter(None, (name, *annotations)):
        if wanted not in table:
            raise InputError(f"{path} has no column {wanted!r}.")
    y = None if name is None else table.pop(name).astype(float if target else str).to_numpy()
    extra = {column: table.pop(column).astype(str).to_numpy() for column in annotations}
    table = table.select_dtypes("number")
    names = list(map(str, table.index)), list(table.columns)
    return Dataset(np.ascontiguousarray(table, float), y, *names, y_name=name, annotations=extra)
