"""How often screening picks each feature, when part of the samples is withheld."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from nearfar._compute.progress import track
from nearfar._core.types import Array
from nearfar._prove.one_by_one import map_splits
from nearfar._prove.study import Study, rows_of


def selection_shares(pipeline: Pipeline, study: Study, test_sets: Array) -> Array:
    """Return the share of the splits in whose training part ``pipeline`` keeps each feature."""

    def kept(tested: Array) -> Array:
        fitted = clone(pipeline).fit(rows_of(study.X, ~tested), study.y[~tested])
        return screened_columns(fitted)[fitted[-1].selected_]

    counts = np.zeros(study.X.shape[1])
    for columns in track(map_splits(kept, pipeline, study, test_sets), "Splits", len(test_sets)):
        counts[columns] += 1
    return counts / len(test_sets)


def screened_columns(fitted: Any) -> Array:
    """Return the data's columns that reach a pipeline's last step; earlier ones may drop some."""
    columns = np.arange(fitted.n_features_in_)
    for (_, step), (_, following) in zip(fitted.steps, fitted.steps[1:], strict=False):
        if following.n_features_in_ < step.n_features_in_:
            columns = step.get_feature_names_out(columns.astype(str)).astype(np.intp)
    return columns
