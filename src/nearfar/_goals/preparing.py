"""A data set, preprocessed as a whole and diagnosed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nearfar._compute.validation import as_matrix, require_finite
from nearfar._diagnose.diagnose import diagnose
from nearfar._diagnose.results import Diagnosis
from nearfar._goals.recipes import fit_steps
from nearfar._io import Dataset


def preprocessed(data: Dataset, steps: Sequence[Any]) -> Dataset:
    """Return the data after steps that are fitted on all of it, and check that it is complete."""
    X, names = as_matrix(data.X, finite=False, stored=True), data.feature_names
    if steps and not any(step.__sklearn_tags__().input_tags.allow_nan for step in steps[:1]):
        require_finite(X, data.sample_names, names)
    fitted, X = fit_steps(steps, X, None)
    for step in fitted:
        names = list(step.get_feature_names_out(names))
    require_finite(X, data.sample_names, names)
    return replace(data, X=X, feature_names=names)


def diagnose_dataset(data: Dataset, **options: Any) -> Diagnosis:
    """Diagnose the samples that have a label, or all if there are no labels."""
    data = data.labelled()
    options |= {"sample_names": data.sample_names, "feature_names": data.feature_names}
    numeric = data.y is not None and data.y.dtype.kind == "f"
    return diagnose(data.X, data.y, numeric_target=numeric, **options)
