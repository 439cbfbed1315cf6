"""What a model's predictions are worth on another cohort."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import examples
from nearfar._core.records import Finding
from nearfar._core.types import Array
from nearfar._data.dataset import Dataset
from nearfar._data.design import Design
from nearfar._data.names import match
from nearfar._data.outcome import Outcome
from nearfar._data.replicates import find_design
from nearfar._io.table import as_texts
from nearfar._prove.batches import batch_scores
from nearfar._prove.evaluate import with_gaps_filled
from nearfar._prove.figures import class_figures, positive_code
from nearfar._prove.kinds import scoring_of


@dataclass(frozen=True)
class Cohort:
    """Labelled samples that the model never saw, and the results that it gave for them."""

    data: Dataset
    results: pd.DataFrame
    design: Design

    @classmethod
    def of(cls, data: Dataset, results: pd.DataFrame, seen: Array) -> "Cohort | None":
        data = data.with_columns({}, covariates=())
        design = find_design(with_gaps_filled(data), data.outcome_if_usable())
        new = np.flatnonzero(~np.isin(design.groups, design.groups[seen]))
        design = design.take(new) if design.outcome and len(new) else design.take(new).pooled()
        return cls(data.take(new), results.iloc[new], design) if len(new) else None

    def figures(self, last: Any, outputs: Array | None, positive: Any) -> dict[str, Any]:
        """Return fields of an ``Application``. ``outputs`` are the model's, for the targets."""
        predicted = self.results.filter(regex=r"^(prediction\d*|risk)$").to_numpy()
        if (classes := getattr(last, "classes_", None)) is not None:
            return self._of_classes(as_texts(classes).tolist(), predicted[:, 0], positive)
        predicted, design = predicted if outputs is None else predicted[:, outputs], self.design
        outcome = design.outcome
        if outcome is None or not outcome.numeric or outcome.columns.shape != predicted.shape:
            return {"findings": design.findings}
        scoring = scoring_of(outcome)
        return {
            "score": scoring.score(design, predicted).value,
            "interval": scoring.interval(design, predicted),
            "measure": scoring.name,
            "batch": batch_scores(design, predicted, predicted),
            "findings": design.findings,
        }

    def _of_classes(self, names: list[str], predicted: Array, positive: Any) -> dict[str, Any]:
        given, findings = as_texts(np.asarray(self.data.y)).tolist(), self.design.findings
        at = match(given, names).at
        if (at < 0).all():
            other = f"There is no score, as the model knows none of {examples(sorted({*given}))}."
            known = f"Its classes are {examples(names)}. For a score, call the labels so."
            return {"findings": (*findings, Finding("new_classes", other, known))}
        code = positive_code(np.array(names), positive)
        new = sorted({name for name, place in zip(given, at, strict=True) if place < 0})
        if new:
            unknown = f"The model knows no class {examples(new)}, so those samples count as errors."
            findings += (Finding("new_classes", unknown, f"Its classes are {examples(names)}."),)
        classes = np.array([*names, *new], dtype=object)
        codes = np.where(at < 0, pd.Index(classes).get_indexer(given), at)
        design = replace(self.design, outcome=Outcome(classes[codes], classes, codes))
        named = np.eye(len(classes))[match(as_texts(predicted).tolist(), names).at]
        chances = self.results.filter(regex="^probability_").to_numpy()
        chances = np.c_[chances, np.zeros((len(codes), len(new)))] if chances.size else None
        merits = None if chances is None else np.log(chances + 1e-300)
        found = class_figures(design, named, merits, chances, code)
        return found | {
            "score": found["balanced_accuracy"],
            "interval": found["balanced_accuracy_interval"],
            "measure": scoring_of(design.labelled).name,
            "batch": batch_scores(design, named, named if merits is None else merits),
            "findings": findings,
        }
