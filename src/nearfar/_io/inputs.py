"""From the arguments of a public function to a Dataset, once."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.metrics import Metric
from nearfar._compute.sources import is_anndata
from nearfar._compute.stored import in_memory
from nearfar._compute.validation import Names, as_frame, as_matrix
from nearfar._core.errors import examples
from nearfar._data.dataset import Dataset, is_numbering
from nearfar._data.joining import column_names, row_index, with_roles
from nearfar._data.replicates import ID
from nearfar._io.for_model import read_for_model
from nearfar._io.non_features import recodings


def as_dataset(
    X: Any,
    y: Any = None,
    *,
    numeric: bool | None = None,
    metric: str | None = None,
    sample_names: Names = None,
    feature_names: Names = None,
    model_features: Sequence[str] | None = None,
    **others: Any,
) -> Dataset:
    """Return ``X`` with its names, and with ``y``, ``groups`` and ``batch`` in their roles.

    ``numeric`` says whether ``y`` is a quantity, and a ``metric`` whether ``X`` holds distances.
    """
    X = X if (frame := as_frame(X)) is None else frame
    rows, pairwise = row_index(X), metric == "precomputed"
    if isinstance(X, Dataset):
        data = replace(X, X=as_matrix(X.X, finite=False, stored=True))
    elif frame is not None:
        named = [name for given in (y, *others.values()) for name in column_names(given, frame)]
        as_it_is = pairwise or feature_names is not None
        data = _from_frame(frame, list(dict.fromkeys(named)), as_it_is, model_features)
    else:
        tables = (X.obs, X.var) if is_anndata(X) else ()
        data = Dataset(as_matrix(X, finite=False, stored=True), *tables)
        data = replace(data, from_array=not tables, logged="log1p" in getattr(X, "uns", ()))
    if sample_names is not None:
        rows = pd.Index(sample_names).astype(str)
        samples = Dataset(data.X, pd.DataFrame(index=rows)).samples  # Checks their number.
        data = replace(data, samples=data.samples.set_axis(samples.index), from_array=False)
    if feature_names is not None:
        data = data.with_features(data.X, list(map(str, feature_names)))
    if metric is not None:
        data = replace(data, pairwise="distances" if pairwise else None)
    data = with_roles(data, rows, y, numeric, **others)
    judged = frame is not None and not (pairwise or model_features or feature_names is not None)
    for name, values in data.outcomes.items() if judged and data.given_names[1] else ():
        if recoded := recodings(data.X, data.feature_names, name, values):
            _warn_of([data.feature_names[at] for at in recoded])
            kept = np.delete(np.arange(data.X.shape[1]), recoded)
            data = replace(data, X=data.X[:, kept], features=data.features.iloc[kept])
    return data


def as_given(X: Any, y: Any, **roles: Any) -> tuple[Dataset, Any]:
    """Return the Dataset, and its rows as another library's estimator should get them.

    With ``y`` apart from it, ``X`` stays as it is: such an estimator may want text or column names.
    """
    frame = as_frame(X)
    if frame is not None and y is not None and not column_names(y, frame):
        known = frame.select_dtypes(exclude="number").columns
        ids = [name for name in frame.columns if ID.fullmatch(str(name))]
        named = [name for role in ("groups", "batch") for name in column_names(roles[role], frame)]
        known = frame[list(dict.fromkeys([*known, *ids, *named]))]
        numbers = frame.drop(columns=known.columns).to_numpy(np.float64, na_value=np.nan)
        data = Dataset(numbers if numbers.size else _apart(len(frame)), known)
        return with_roles(data, frame.index, y, **roles), frame.drop(columns=named)
    if isinstance(X, list | tuple | np.ndarray | pd.Series) and y is not None:
        values = np.asarray(X)
        if values.dtype.kind not in "fiub" or values.ndim != 2:  # Texts, perhaps, or images.
            flat = values.dtype.kind in "fiub"
            data = Dataset(
                as_matrix(values.reshape(len(values), -1), finite=False)
                if flat
                else _apart(len(values))
            )
            return with_roles(
                data, getattr(X, "index", None) if isinstance(X, pd.Series) else None, y, **roles
            ), values
        return as_dataset(X, y, **roles), values
    data = as_dataset(X, y, **roles)
    return data, in_memory(data.X)


def _apart(n_rows: int) -> Any:
    """Stand in for data that is not numbers, with rows that are no replicates of one another."""
    return np.arange(n_rows, dtype=np.float64)[:, None]


def metric_of(data: Dataset, metric: str | None, p: float) -> Metric:
    return Metric.named(metric or ("precomputed" if data.pairwise else "euclidean"), p)


def _from_frame(
    frame: pd.DataFrame, named: list[str], as_it_is: bool, model_features: Sequence[str] | None
) -> Dataset:
    """Read a table as a file is read. The ``named`` columns keep their types."""
    known, frame = frame[named], frame.drop(columns=named)
    is_text = any(isinstance(name, str) for name in frame.columns)
    if as_it_is or not is_text or frame.empty or hasattr(frame, "sparse"):
        columns = frame.columns if is_numbering(frame.columns) else frame.columns.astype(str)
        return Dataset(as_matrix(frame, finite=False), known, pd.DataFrame(index=columns))
    data = read_for_model(frame, {"samples_in": "rows"}, model_features)
    numbers = frame.select_dtypes(["number", "bool"]).columns.astype(str)
    if not model_features and len(left := numbers.difference(data.feature_names, sort=False)):
        _warn_of(left)
    return data.with_columns({name: c.array[: len(data.samples)] for name, c in known.items()})


def _warn_of(left_out: Any) -> None:
    warnings.warn(
        f"These columns were not taken for measurements: {examples(left_out, 10)}. To keep them, "
        'pass nearfar.read(table, features="all").',
        stacklevel=5,
    )
