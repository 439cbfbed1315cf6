"""``apply``: a fitted model, on new samples."""

import copy
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TextIO, TypeGuard

import numpy as np
import pandas as pd

from nearfar._compute.slabs import each_slab
from nearfar._compute.sources import is_anndata
from nearfar._compute.stored import Stored
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.files import PathLike, claim, staged_file
from nearfar._core.records import BULKY, Finding
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.dataset import Dataset
from nearfar._data.names import match
from nearfar._data.outcome import Kind
from nearfar._data.survival import is_survival
from nearfar._io.for_model import (
    BY_POSITION,
    conformed,
    covariate_names,
    feature_names,
    matched,
    n_filled,
    read_for_model,
    remembered,
)
from nearfar._io.formats import files_read
from nearfar._io.gaps import MOST_IMPUTED, feature_shares, fills_gaps, imputed_share
from nearfar._io.inputs import as_dataset
from nearfar._io.model import files_of, load
from nearfar._io.writing import numbered_predictions, sample_table, write_array, write_tables
from nearfar._methods.combined import known_of
from nearfar._methods.fitting import names_after, plain_output, require_unlogged, steps_of
from nearfar._methods.steps import MatchFeatures, OffDataCheck
from nearfar._prove.batches import BatchScores
from nearfar._prove.cohort import Cohort
from nearfar._prove.figures import ClassFigures
from nearfar._prove.fitness import require_resemblance, shifted_scale
from nearfar._prove.intervals import Interval

#: What targets are called that came without names.
UNNAMED = re.compile(r"target( \d+)?")
IMPUTED = (
    "No result, as most of the model's weight would rest on missing values",
    "They count in no score. Measure the features that they lack.",
)
OFF_DATA = "Off the training data", "Do not trust their results; if most are, check the units."
IN_TRAINING = "Among the training samples", "They count in no score, nor do their replicates."
NO_COVARIATE = "No prediction, as a covariate is missing", "They count in no score."
UNCHECKED = Finding(
    "unchecked",
    "This model cannot tell whether any of these samples were among its training samples.",
    "If so, leave them out: they raise the score.",
)
GUESSES = Finding(
    "chance",
    "This model did no better than guessing on held-out samples, so its predictions and "
    "probabilities are only the training set's class shares, or its mean.",
    "They say nothing about these samples.",
)


class Application(ClassFigures):
    """What ``apply`` returns.

    Attributes
    ----------
    table : a row a sample: its name, any given outcome, ``prediction``, ``probability_CLASS``,
        for survival ``risk`` and ``survival_at_TIME`` (empty past the training data's follow-up),
        ``off_data``, and the coordinates (unless these went to ``out``). If the model fills gaps,
        ``imputed`` is the share of its weight that rests on them; above a half there is no result.
    score, interval, measure : as from ``analyze``, on the samples with an outcome; else None
        Those that were among the training samples are marked ``in_training``, and do not count.
    auc, sensitivity, specificity, … : for classes, as in ``analyze``'s details
    batch : the ``BatchScores``, if these samples have batches
    findings : samples that lie off the training data or got no result, a shifted scale, replicates
        among those scored, and whether the model only guesses
    notes : how the data was read, and its features matched
    """

    table: pd.DataFrame = field(metadata=BULKY)
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = field(repr=False)
    score: float | None = None
    interval: Interval | None = None
    measure: str | None = field(default=None, repr=False)
    batch: BatchScores | None = field(default=None, repr=False)


@plain_output()
def apply(
    model: Any,
    X: MatrixLike | PathLike,
    y: Any = None,
    *,
    groups: Any = None,
    batch: Any = None,
    covariates: Any = None,
    positive: Any = None,
    times: Any = None,
    out: PathLike | TextIO | None = None,
    overwrite: bool = False,
    as_is: bool = False,
) -> Application:
    """Repeat a model's preprocessing, reduction and prediction on new samples.

    Features are matched by name, whatever their order and case; by position if a side has none.
    A file or an AnnData is read as the training data was: the same layer, and codes for gaps.

    Parameters
    ----------
    model : a fitted estimator or pipeline, or the path of a model.nearfar
    X : as for ``analyze``, or a path, whose layout the model's feature names then settle
    y, groups, batch, positive : as for ``analyze``, to score the predictions
        Several targets are matched by name.
    covariates : a DataFrame, if the model has covariates that are no columns of ``X``
    times : for a model of survival, when to give the chance of being free of the event
    out : a .csv, .tsv or .npy file, or a stream, written as the rows are read
    overwrite : whether ``out`` may replace a file that this function did not write for this input
    as_is : take the values and columns as they come, however the training data was read

    Examples
    --------
    >>> from nearfar import FisherLDA
    >>> known = pd.DataFrame({"a": [1, 2, 6, 7], "b": [1, 0, 0, 1]})
    >>> model = FisherLDA().fit(known, ["low", "low", "high", "high"])
    >>> apply(model, pd.DataFrame({"B": [1], "A": [8]}, ["new"])).table.iloc[0, :2].tolist()
    ['new', 'high']
    """
    model_path, path = (given if _is_path(given) else None for given in (model, X))
    if _is_path(out):
        inputs = files_of(model_path) if model_path else []
        inputs += files_read(Path(path).expanduser()) if path else []
        out = claim(out, None, "nearfar.apply", inputs, overwrite)
    model = load(model_path) if model_path else model
    steps, names, trained = steps_of(model), feature_names(model), remembered(model)
    if isinstance(steps[0], MatchFeatures):  # Here gaps are marked in reading, and then listed.
        steps[0] = copy.copy(steps[0])
        steps[0].admit_ = None
    if path or (is_anndata(X) and trained.layer and not as_is):
        X = read_for_model(X, {}, model, as_is)
    predicts = hasattr(steps[-1], "predict")
    numeric: Kind = None
    if predicts and y is not None:
        censored = hasattr(steps[-1], "predict_survival") or is_survival(y)
        numeric = "survival" if censored else getattr(steps[-1], "classes_", None) is None
    if times is not None and not hasattr(steps[-1], "predict_survival"):
        raise InputError("times is for a model of survival, which this is not. Leave it out.")
    kept = () if as_is else ("missing_value", "below_limit", "limits")
    cells = {name: getattr(trained, name) for name in kept} | {"n_filled": n_filled(model)}
    if covariates is None and covariate_names(model):
        covariates = _present(X, covariate_names(model))
    roles = {"groups": groups, "batch": batch, "covariates": covariates}
    given = as_dataset(X, y, numeric=numeric, model_features=names, reading=cells, **roles)
    given = given if covariate_names(model) else given.with_columns({}, covariates=())
    if not as_is:
        given = conformed(given, model, was_read=isinstance(X, Dataset))
        require_unlogged(given, steps)
    data = matched(given, model, as_is)
    outputs, data = _outputs_of_targets(data, trained.targets)
    if not fills_gaps(steps):
        try:
            data = data.complete()
        except InputError as error:
            raise InputError(f"{error} For a model, that is chosen when it is fitted.") from error

    if (
        BY_POSITION in data.notes
        and given.given_names[1]
        and not as_is
        and given.X.shape == data.X.shape
    ):
        require_resemblance(steps, data.with_features(data.X, given.feature_names))

    table, found = _results(steps, data, out, times)
    unanswered = found.get("imputed", pd.Series(0.0, found.index)).to_numpy() > MOST_IMPUTED
    odd = found.get("off_data", pd.Series(False, found.index)).to_numpy() & ~unanswered
    seen = found.get("in_training", pd.Series(False, found.index)).to_numpy()
    findings = (
        *[GUESSES] * bool(getattr(steps[-1], "guesses_", False)),
        *_flagged("imputed", unanswered, data, *IMPUTED),
        *_flagged("off_data", odd, data, *OFF_DATA),
        *shifted_scale(steps, data),
        *_flagged("in_training", seen, data, *IN_TRAINING),
        *_flagged("covariates", _lack_covariates(data), data, *NO_COVARIATE),
    )
    result = Application(table, findings, data.notes)
    scored = data.labelled_rows[~unanswered[data.labelled_rows]]
    if data.y is None or not predicts or not len(scored):
        return result
    if "in_training" not in found and any(isinstance(step, OffDataCheck) for step in steps):
        findings += (UNCHECKED,)
    named = trained.positive if positive is None else positive
    cohort = Cohort.of(data.take(scored), found.iloc[scored], seen[scored])
    figures = cohort.figures(steps[-1], outputs, named) if cohort else {}
    return replace(result, **figures | {"findings": findings + figures.get("findings", ())})


def _present(X: Any, names: list[str]) -> list[str]:
    """Return the columns of a table, or of its sample table, that have these names."""
    columns = [] if (known := known_of(X)) is None else [str(name) for name in known.columns]
    return [columns[at] for at in match(names, columns).at if at >= 0]


def _is_path(given: Any) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


def _outputs_of_targets(data: Dataset, trained: Sequence[str]) -> tuple[Array | None, Dataset]:
    """Return which of the model's outputs each given target is; None to take them in order."""
    given = data.roles.targets
    if max(len(given), len(trained)) < 2 or not given:
        return None, data
    if not trained or any(all(map(UNNAMED.fullmatch, side)) for side in (given, trained)):
        note = "Matched the targets by position, as the model or the data has no names for them."
        return None, replace(data, notes=(*data.notes, note))
    at = match(given, trained).require_clear().at
    if unknown := [name for name, place in zip(given, at, strict=True) if place < 0]:
        raise InputError(
            f"The model predicts {examples(trained, 10)}, and not {examples(unknown)}. Give the "
            "targets the names that they had in training."
        )
    return at, data


def _results(
    steps: list[Any], data: Dataset, out: PathLike | TextIO | None, times: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table, without coordinates if those go to ``out``; and only its results."""
    results: list[dict[str, Array]] = []

    def parts() -> Iterator[Any]:
        for part in _parts(steps, data, times):
            results.append(part[1])
            yield part

    tables = (sample_table(data, *part) for part in parts())
    with staged_file(out) if _is_path(out) else nullcontext(out) as target:
        if isinstance(target, Path) and target.suffix.lower() == ".npy":
            write_array(target, len(data.samples), (_required(Y) for _, _, Y, _ in parts()))
        elif target is not None:
            write_tables(target, tables)
    unwritten = list(tables) if out is None else []
    found = {name: np.concatenate([part[name] for part in results]) for name in results[0]}
    table = pd.concat(unwritten or [sample_table(data, slice(None), found, None, None)])
    return table.reset_index(drop=True), pd.DataFrame(found, pd.RangeIndex(len(table)))


def _flagged(kind: str, which: Array, data: Dataset, what: str, advice: str) -> list[Finding]:
    names = [data.sample_names[row] for row in np.flatnonzero(which)]
    count = f"{len(names):,} of {counted(len(which), 'sample')} ({examples(names)})"
    return [Finding(kind, f"{what}: {count}.", advice, len(names), (*names[:20],))] * bool(names)


def _parts(steps: list[Any], data: Dataset, times: Any) -> Iterator[Any]:
    """Yield some rows at a time, with their results, coordinates, and names for those if they are
    still features. The steps read wide data by columns instead."""
    shares = feature_shares(steps) if fills_gaps(steps) else None
    X, features, known, lacking = (
        data.X,
        data.feature_names,
        data.covariates,
        _lack_covariates(data),
    )
    known = known if known is None else known.ffill().bfill()  # Their results are blanked.

    def part(X: Matrix, rows: slice, _: slice) -> tuple[Any, ...]:
        imputed = None if shares is None else imputed_share(X, shares)
        columns, flags, last = dict[str, Array](), [], steps[-1]
        given, seen = {} if known is None else {"covariates": known.iloc[rows]}, None
        for step in steps:
            flags += [step.off_data(X)] if hasattr(step, "off_data") else []
            if data.y is not None and getattr(step, "seen_", None) is not None:
                seen = step.repeats(X)
            if step is last and hasattr(step, "predict"):
                columns = _predicted(step, X, times, given)
                columns = {name: _blanked(own, lacking[rows]) for name, own in columns.items()}
            X = step.transform(X) if hasattr(step, "transform") else X
        names = list(names_after(steps, features, X))
        # A predictor on all the features has no coordinates but the input itself.
        coordinates = None if columns and names == list(features) else X
        if imputed is not None:
            unanswered = imputed > MOST_IMPUTED
            columns = {name: _blanked(values, unanswered) for name, values in columns.items()}
            coordinates = None if coordinates is None else _blanked(coordinates, unanswered)
            columns["imputed"], flags = imputed, [*flags, unanswered]
        columns |= {"off_data": np.any(flags, axis=0)} if flags else {}
        columns |= {} if seen is None else {"in_training": seen}
        return rows, columns, coordinates, names if set(names) <= set(features) else None

    if isinstance(X, Stored) and X.wide:
        return iter([part(X, slice(0, len(X)), slice(None))])
    return each_slab(part, X, by_columns=False)


def _lack_covariates(data: Dataset) -> Array:
    return data.samples[list(data.roles.covariates)].isna().to_numpy().any(axis=1)


def _predicted(model: Any, X: Matrix, times: Any, given: dict[str, Any]) -> dict[str, Array]:
    values = np.asarray(model.predict(X, **given)).reshape(X.shape[0], -1)
    columns = (
        {"risk": values[:, 0]}
        if hasattr(model, "predict_survival")
        else numbered_predictions(values)
    )
    if times is not None:
        free = zip(np.ravel(times), model.predict_survival(X, times, **given).T, strict=True)
        columns |= {f"survival_at_{time:g}": chance for time, chance in free}
    if hasattr(model, "predict_proba"):
        each = zip(model.classes_, model.predict_proba(X, **given).T, strict=True)
        columns |= {f"probability_{name}": chance for name, chance in each}
    return columns


def _blanked(values: Any, rows: Array) -> Any:
    if not rows.any():
        return values
    floats = values.dtype.kind == "f"
    values = np.array(dense(values) if floats else values, dtype=None if floats else object)
    values[rows] = np.nan if floats else None
    return values


def _required(coordinates: Matrix | None) -> Array:
    if coordinates is None:
        raise InputError("This model gives predictions but no coordinates. Use --out NAME.csv.")
    return dense(coordinates)
