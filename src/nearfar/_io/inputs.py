"""From the arguments of a public function to a Dataset, once."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from nearfar._compute.sources import is_anndata
from nearfar._compute.validation import Names, as_frame, as_matrix
from nearfar._core.errors import examples
from nearfar._core.types import MatrixLike
from nearfar._data.dataset import Dataset, is_numbering
from nearfar._data.joining import column_names, row_index, with_roles
from nearfar._io.options import Options
from nearfar._io.reading import read_dataset


def as_dataset(
    X: MatrixLike,
    y: Any = None,
    *,
    numeric: bool | None = None,
    pairwise: bool = False,
    sample_names: Names = None,
    feature_names: Names = None,
    model_features: Mapping[str, int] | None = None,
    **others: Any,
) -> Dataset:
    """Return ``X`` with its names, and with ``y``, ``groups`` and ``batch`` in their roles.

    ``numeric`` says whether ``y`` is a quantity, and ``pairwise`` that ``X`` holds distances.
    """
    X = X if (frame := as_frame(X)) is None else frame
    rows = row_index(X)
    if isinstance(X, Dataset):
        data = replace(X, X=as_matrix(X.X, finite=False, stored=True))
    elif frame is not None:
        named = [name for given in (y, *others.values()) for name in column_names(given, frame)]
        as_it_is = pairwise or feature_names is not None
        data = _from_frame(frame, list(dict.fromkeys(named)), as_it_is, model_features or {})
    else:
        tables = (X.obs, X.var) if is_anndata(X) else ()
        data = Dataset(as_matrix(X, finite=False, stored=True), *tables, from_array=not tables)
    if sample_names is not None:
        rows = pd.Index(sample_names).astype(str)
        samples = Dataset(data.X, pd.DataFrame(index=rows)).samples  # Checks their number.
        data = replace(data, samples=data.samples.set_axis(samples.index), from_array=False)
    if feature_names is not None:
        data = data.with_features(data.X, list(map(str, feature_names)))
    if pairwise:
        data = replace(data, pairwise="distances")
    return with_roles(data, rows, y, numeric, **others)


def _from_frame(
    frame: pd.DataFrame, named: list[str], as_it_is: bool, model_features: Mapping[str, int]
) -> Dataset:
    """Read a table as a file is read. The ``named`` columns keep their types."""
    known, frame = frame[named], frame.drop(columns=named)
    is_text = any(isinstance(name, str) for name in frame.columns)
    if as_it_is or not is_text or frame.empty or hasattr(frame, "sparse"):
        columns = frame.columns if is_numbering(frame.columns) else frame.columns.astype(str)
        return Dataset(as_matrix(frame, finite=False), known, pd.DataFrame(index=columns))
    data = read_dataset(frame, Options(samples_in="rows", model_features=model_features))
    numbers = frame.select_dtypes(["number", "bool"]).columns.astype(str)
    if len(left := numbers.difference(data.feature_names, sort=False)):
        warnings.warn(
            f"These columns were not taken for measurements: {examples(left, 10)}. To keep them, "
            'pass nearfar.read(table, features="all").',
            stacklevel=4,
        )
    return data.with_columns({name: c.array[: len(data.samples)] for name, c in known.items()})
