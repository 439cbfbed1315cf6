"""Joining fitted steps into one model, and running new samples through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from nearfar._compute.slabs import each_slab
from nearfar._compute.stored import Stored
from nearfar._compute.validation import Names
from nearfar._core.numbered import Numbered
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._methods.steps import MatchFeatures, OffDataCheck


@dataclass(frozen=True)
class Applied:
    """What a model gives for new samples; a part that it cannot give is None.

    ``names`` are set where the coordinates are still features of the input.
    """

    coordinates: Matrix | None
    names: list[str] | None
    predictions: Array | None
    probabilities: dict[str, Array]
    off_data: Array | None

    def columns(self) -> dict[str, Array]:
        """Return all but the coordinates, by heading."""
        columns = {}
        if self.predictions is not None:
            targets = self.predictions.reshape(len(self.predictions), -1).T
            numbered = [f"prediction{number + 1}" for number in range(len(targets))]
            columns = dict(
                zip(numbered if len(targets) > 1 else ["prediction"], targets, strict=True)
            )
        columns |= {f"probability_{name}": p for name, p in self.probabilities.items()}
        return columns if self.off_data is None else columns | {"off_data": self.off_data}


def assemble_model(
    preprocessing_steps: Sequence[Any], steps: Sequence[Any], X: MatrixLike, feature_names: Names
) -> Pipeline:
    """Join fitted steps into a pipeline that matches features by name and flags odd samples.

    ``X`` is the raw training data. The check for odd samples sees it after the preprocessing, so
    that a difference which those steps remove, such as sequencing depth, flags nothing.
    """
    match = MatchFeatures().fit(X)
    if feature_names is not None and not isinstance(feature_names, Numbered):
        match.feature_names_in_ = np.array([str(name) for name in feature_names], dtype=object)
    for step in (match, *preprocessing_steps):
        X = step.transform(X)
    return make_pipeline(match, *preprocessing_steps, OffDataCheck().fit(X), *steps)


def steps_of(model: Any) -> list[Any]:
    """Return the estimators of a model in order, with pipelines opened out."""
    if type(model) is not Pipeline:
        return [model]
    steps = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [estimator for step in steps for estimator in steps_of(step)]


def apply_in_parts(
    model: Any, X: Matrix, feature_names: Sequence[str]
) -> Iterator[tuple[slice, Applied]]:
    """Yield the results for some rows at a time. The steps read wide data by columns instead."""
    if isinstance(X, Stored) and X.wide:
        return iter([(slice(0, len(X)), apply_model(model, X, feature_names))])
    return each_slab(
        lambda values, rows, _: (rows, apply_model(model, values, feature_names)),
        X,
        by_columns=False,
    )


def apply_model(model: Any, X: Matrix, feature_names: Sequence[str]) -> Applied:
    """Run ``X``, whose columns are in the model's order, through every step."""
    steps = steps_of(model)
    last, flags, names = steps[-1], [], np.asarray(feature_names, dtype=object)
    predictions, probabilities = None, {}
    for step in steps:
        if hasattr(step, "off_data"):
            flags.append(step.off_data(X))
        if step is last and hasattr(step, "predict"):
            predictions = step.predict(X)
        if step is last and hasattr(step, "predict_proba"):
            probabilities = dict(zip(map(str, step.classes_), step.predict_proba(X).T, strict=True))
        if hasattr(step, "transform"):
            X = step.transform(X)
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    # A classifier on all the features has no coordinates but the input itself.
    unreduced = predictions is not None and list(names) == list(feature_names)
    return Applied(
        None if unreduced else X,
        list(names) if set(names) <= set(feature_names) else None,
        predictions,
        probabilities,
        np.any(flags, axis=0) if flags else None,
    )
