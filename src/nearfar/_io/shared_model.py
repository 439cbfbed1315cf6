"""The model that a command writes: one that can be passed on without the training samples."""

from pathlib import Path
from typing import Any

import numpy as np

from nearfar._compute.neighbors.exact import kneighbors
from nearfar._core.receipts import MODEL
from nearfar._core.types import Matrix
from nearfar._data.dataset import Dataset
from nearfar._io.model import TRAINING, write_model, write_pointer
from nearfar._methods.combined import opened
from nearfar._methods.estimator import keeps_samples
from nearfar._methods.fitting import steps_of
from nearfar._methods.linear.pca import PCA

#: A centre that is this near a sample, beside its own size, is that sample in single precision.
ROUNDING = 1e-6


def write_shared(model: Any, folder: Path, data: Dataset, reduced: Matrix) -> None:
    """Write model.nearfar. A model that holds samples goes into a second file, which that names."""
    # The features of a table of distances are the samples, by name.
    if data.pairwise or any(_holds_samples(step, reduced) for step in opened(steps_of(model))):
        write_model(model, folder / TRAINING)
        write_pointer(model, folder / MODEL, folder / TRAINING)
    else:
        write_model(model, folder / MODEL)


def _holds_samples(step: Any, reduced: Matrix) -> bool:
    if isinstance(axes := getattr(step, "subspace_", step), PCA):
        # All the axes of wide data span its rows, from which counts or sparse rows can be found.
        n_axes = round(axes.singular_values_[0] ** 2 / axes.explained_variance_[0])
        return n_axes <= axes.n_components_ < axes.n_features_in_
    if not keeps_samples(step):
        return False
    classes = getattr(step, "classes_", None)
    if classes is None or not hasattr(step, "outcomes_") or len(classes) < len(step.outcomes_):
        return True
    # A vote with one point a class has the centres of clusters. A lone sample is its own.
    distances = kneighbors(reduced, 1, queries=step.samples_)[0][:, 0]
    return bool((distances <= ROUNDING * np.linalg.norm(step.samples_, axis=1)).any())
