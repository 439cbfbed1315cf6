"""``apply``: a fitted model, on new samples."""

import os
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from nearfar._compute.slabs import each_slab
from nearfar._compute.stored import Stored
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import PathLike, require_writable
from nearfar._core.records import BULKY, Finding, Record, plain
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.dataset import Dataset
from nearfar._data.names import match
from nearfar._data.replicates import find_design
from nearfar._io.for_model import matched, read_for_model
from nearfar._io.inputs import as_dataset
from nearfar._io.model import load
from nearfar._io.table import as_texts
from nearfar._io.writing import sample_table, write_array, write_tables
from nearfar._methods.fitting import names_after, plain_output, steps_of
from nearfar._prove.evaluate import with_gaps_filled
from nearfar._prove.intervals import Interval, r2_with_quantiles, wilson
from nearfar._prove.scoring import auc
from nearfar.preprocessing import Impute


class Application(Record):
    """What ``apply`` returns.

    Attributes
    ----------
    table : a row a sample: its name, any given outcome, ``prediction``, ``probability_CLASS``,
        ``off_data``, and the coordinates (unless these went to ``out``)
    score, interval, auc : the accuracy or R² on the samples with an outcome; else None
    findings : samples that lie off the training data, and replicates among those scored
    notes : how the data was read, and its features matched
    """

    table: pd.DataFrame = field(metadata=BULKY)
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = field(repr=False)
    score: float | None = None
    interval: Interval | None = None
    auc: float | None = None


@plain_output()
def apply(
    model: Any,
    X: MatrixLike | PathLike,
    y: Any = None,
    *,
    groups: Any = None,
    out: PathLike | TextIO | None = None,
) -> Application:
    """Repeat a model's preprocessing, reduction and prediction on new samples.

    Features are matched by name, whatever their order and case; by position if a side has none.

    Parameters
    ----------
    model : a fitted estimator or pipeline, or the path of a model.nearfar
    X : as for ``analyze``, or a path, whose layout the model's feature names then settle
    y, groups : as for ``analyze``, to score the predictions; targets in the order of the fit
    out : a .csv, .tsv or .npy file, or a stream, written as the rows are read

    Examples
    --------
    >>> from nearfar import FisherLDA
    >>> known = pd.DataFrame({"a": [1, 2, 6, 7], "b": [1, 0, 0, 1]})
    >>> model = FisherLDA().fit(known, ["low", "low", "high", "high"])
    >>> apply(model, pd.DataFrame({"B": [1], "A": [8]}, ["new"])).table.iloc[0, :2].tolist()
    ['new', 'high']
    """
    paths = [given if isinstance(given, str | os.PathLike) else "" for given in (model, X, out)]
    require_writable(filter(None, paths[2:]), filter(None, paths[:2]))
    model = load(model) if paths[0] else model
    steps, names = steps_of(model), feature_names(model)
    X = read_for_model(paths[1], {}, names) if paths[1] else X
    predicts = hasattr(steps[-1], "predict")
    numeric = getattr(steps[-1], "classes_", None) is None if predicts and y is not None else None
    data = as_dataset(X, y, numeric=numeric, groups=groups, model_features=names)
    data = matched(data, names, steps[0].n_features_in_)
    if not any(isinstance(step, Impute) for step in steps):
        try:
            data = data.complete()
        except InputError as error:
            raise InputError(f"{error} For a model, that is chosen when it is fitted.") from error

    results: list[dict[str, Array]] = []

    def parts() -> Iterator[Any]:
        for part in _parts(steps, data.X, data.feature_names):
            results.append(part[1])
            yield part

    tables = (sample_table(data, *part) for part in parts())
    if Path(paths[2]).suffix.lower() == ".npy":
        write_array(paths[2], len(data.samples), (_required(Y) for _, _, Y, _ in parts()))
    elif out is not None:
        write_tables(out, tables)
    unwritten = list(tables) if out is None else []
    found = {name: np.concatenate([part[name] for part in results]) for name in results[0]}
    table = pd.concat(unwritten or [sample_table(data, slice(None), found, None, None)])

    odd = [data.sample_names[row] for row in np.flatnonzero(found.get("off_data", []))]
    count = f"{len(odd):,} of {counted(len(table), 'sample')} ({examples(odd)})"
    advice = "Do not trust their results; if most are, check the units."
    flagged = Finding(
        "off_data", f"Off the training data: {count}.", advice, len(odd), (*odd[:20],)
    )
    result = Application(table.reset_index(drop=True), (flagged,) * bool(odd), data.notes)
    if data.y is None or not predicts:
        return result
    return _scored(result, data.labelled(), pd.DataFrame(found).iloc[data.labelled_rows], steps[-1])


def feature_names(model: Any) -> list[str] | None:
    if not hasattr(first := steps_of(model)[0], "n_features_in_"):
        raise InputError("The first argument must be a fitted model, or the path of a saved one.")
    return list(getattr(first, "feature_names_in_", ())) or None


def _parts(steps: list[Any], X: Matrix, features: list[str]) -> Iterator[Any]:
    """Yield some rows at a time, with their results, coordinates, and names for those if they are
    still features. The steps read wide data by columns instead."""

    def part(X: Matrix, rows: slice, _: slice) -> tuple[Any, ...]:
        columns, flags, last = dict[str, Array](), [], steps[-1]
        for step in steps:
            flags += [step.off_data(X)] if hasattr(step, "off_data") else []
            if step is last and hasattr(step, "predict"):
                values = np.asarray(step.predict(X)).reshape(X.shape[0], -1).T
                numbers = [""] if len(values) == 1 else range(1, len(values) + 1)
                columns = {f"prediction{n}": v for n, v in zip(numbers, values, strict=True)}
            if step is last and hasattr(step, "predict_proba"):
                each = zip(step.classes_, step.predict_proba(X).T, strict=True)
                columns |= {f"probability_{name}": p for name, p in each}
            X = step.transform(X) if hasattr(step, "transform") else X
        names = list(names_after(steps, features, X))
        # A predictor on all the features has no coordinates but the input itself.
        coordinates = None if columns and names == list(features) else X
        columns |= {"off_data": np.any(flags, axis=0)} if flags else {}
        return rows, columns, coordinates, names if set(names) <= set(features) else None

    if isinstance(X, Stored) and X.wide:
        return iter([part(X, slice(0, len(X)), slice(None))])
    return each_slab(part, X, by_columns=False)


def _required(coordinates: Matrix | None) -> Array:
    if coordinates is None:
        raise InputError("This model gives predictions but no coordinates. Use --out NAME.csv.")
    return dense(coordinates)


def _scored(result: Application, data: Dataset, found: pd.DataFrame, last: Any) -> Application:
    """Add the worth of the predictions on labelled data; the interval counts groups."""
    y, predicted = np.asarray(data.y), found.filter(regex=r"^prediction\d*$").to_numpy()
    design = find_design(with_gaps_filled(data), data.outcome_if_usable())
    result = replace(result, findings=result.findings + design.findings)
    if (classes := getattr(last, "classes_", None)) is None:
        if not data.roles.targets or design.outcome is None or y.size != predicted.size:
            return result
        y = design.outcome.columns
        errors, spreads = (predicted - y) ** 2, (y - y.mean(axis=0)) ** 2
        r2, (low, high) = r2_with_quantiles(errors, spreads, design, np.random.default_rng(0))
        return replace(result, score=float(r2.mean()), interval=(low, high))
    names, given = as_texts(classes).tolist(), as_texts(y).tolist()
    at = match(given, names).at
    if not (truth := (at[:, None] == np.arange(len(names))).astype(float)).any():
        return result  # Other classes than the model's, as beside its clusters.
    if new := sorted({name for name, place in zip(given, at, strict=True) if place < 0}):
        unknown = f"The model knows no class {examples(new)}, so those samples count as errors."
        finding = Finding("new_classes", unknown, f"Its classes are {examples(names)}.")
        result = replace(result, findings=(*result.findings, finding))
    right = (at == match(as_texts(predicted[:, 0]).tolist(), names).at).astype(float)
    ranking = found.filter(regex="^probability_").to_numpy()[None]
    area = auc(truth, np.ones((1, len(y)), dtype=bool), ranking)[0] if ranking.size else np.nan
    interval = wilson(right.mean(), design.effective_size(right))
    return replace(result, score=float(right.mean()), interval=interval, auc=plain(area))
