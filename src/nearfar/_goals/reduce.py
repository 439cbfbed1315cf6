"""``reduce``: one chosen method, from the data to its reduction and a model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from nearfar._compute.stored import Stored, gathered, in_memory
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike, claim, staged_folder
from nearfar._core.receipts import MODEL
from nearfar._core.records import BULKY, Record
from nearfar._core.seeds import generator, sample_indices
from nearfar._core.types import Array, Matrix, MatrixLike
from nearfar._data.dataset import Dataset
from nearfar._data.design import Design
from nearfar._data.joining import KINDS
from nearfar._data.replicates import find_design
from nearfar._io.for_model import remember
from nearfar._io.inputs import as_dataset
from nearfar._io.model import TRAINING
from nearfar._io.shared_model import write_shared
from nearfar._io.writing import sample_table, write_coordinates, write_sparse, write_table
from nearfar._methods.fitting import (
    fit_preprocessing,
    fitted,
    names_after,
    plain_output,
    through_steps,
)
from nearfar._methods.linear.classifier import Deciding
from nearfar._methods.registry import GRAPH, REDUCTIONS, Method, method_named
from nearfar._methods.steps import assemble_model
from nearfar._prove.guessing import GUESSING, give_up, standing
from nearfar._prove.links import tempering
from nearfar._prove.quality import EmbeddingQuality, embedding_quality
from nearfar._prove.refits import blind_splits, placed_blind, refits
from nearfar._prove.stage import Stage

DEFAULT_DIMS = 2
#: Scoring takes all pairs, so beyond this many samples a subset is scored.
SCORED_SAMPLES = 5000


class Reduction(Record):
    """What ``reduce`` returns.

    Attributes
    ----------
    method, model, data : the method's name, the fitted pipeline, and the ``Dataset`` as it was read
    embedding, table : the reduced samples, or their graph; and a DataFrame, as in reduced.csv
    quality : of an unsupervised map, its ``EmbeddingQuality`` on up to 5,000 samples; else None
    notes : what the method chose, or warned of
    """

    method: str
    embedding: Matrix = field(metadata=BULKY)
    quality: EmbeddingQuality | None
    notes: tuple[str, ...]
    model: Pipeline = field(metadata=BULKY, repr=False)
    data: Dataset = field(metadata=BULKY, repr=False)
    _names: list[str] | None = field(metadata=BULKY, repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return sample_table(self.data, slice(None), {}, self.embedding, self._names)

    def __post_init__(self) -> None:
        remember(self.model, self.data)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write the reduced data, or graph.npz and samples.csv, and model.nearfar: all, or none.

        They replace what an earlier call wrote there; any other file only with ``overwrite``.
        A model that needs its training samples has them in training-data.nearfar.
        """
        names = output_names(method := method_named(self.method, REDUCTIONS))
        with staged_folder(claim(folder, names, "Reduction.save", (), overwrite)) as scratch:
            if method.gives == GRAPH:
                write_sparse(scratch / names[0], self.embedding)
                write_table(scratch / names[1], pd.DataFrame({"sample": self.data.sample_names}))
            else:
                write_coordinates(scratch, self.embedding, self.data, self._names)
            write_shared(self.model, scratch, self.data, self.embedding)
            return [Path(folder) / name for name in names if (scratch / name).exists()]


@plain_output()
def reduce(
    X: MatrixLike,
    y: Any = None,
    *,
    method: str,
    dims: int | None = None,
    groups: Any = None,
    batch: Any = None,
    preprocessing: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    **named: Any,
) -> Reduction:
    """Reduce the data with one method. To have the method chosen and proved, use ``analyze``.

    A supervised projection places each labelled sample by a fit that did not see its label. Its
    model is only as sure as those fits bear out, and gives the priors unless they beat guessing.

    Parameters
    ----------
    X, y, groups, batch, preprocessing : as for ``analyze``
    method : a name of docs/reduce.md, such as "pca", "isomap", "screening" or "screened-lda"
    dims : the dimensions to keep, by default 2; for "screening", the features
    settings, named : any parameters of the method's estimator; all take ``random_state``

    Examples
    --------
    >>> table = pd.DataFrame({"a": [0, 3.0, 6.5], "b": [0, 4.0, 8.5]}, ["p", "q", "r"])
    >>> reduce(table, method="pca", dims=1).table.round(1).to_numpy().tolist()
    [['p', -5.2], ['q', -0.2], ['r', 5.5]]
    """
    kind, settings = method_named(method, REDUCTIONS), {**(settings or {}), **named}
    model, notes = _estimator(kind, dims, settings), []
    numeric = KINDS[kind.needs[0]] if len(kind.needs) == 1 and y is not None else None
    data = as_dataset(X, y, numeric=numeric, groups=groups, batch=batch)
    kind.require_outcome(data.outcome_role)
    if data.pairwise and kind.takes_distances and "metric" not in settings:
        model.set_params(metric="precomputed")
    metric = getattr(model, "metric", "euclidean")
    if metric not in ("precomputed", "scalar_products") and data.pairwise:
        notes.append(f"{kind.name} takes these columns for features. To map the pairs, use mds.")
    steps, ready = fit_preprocessing(replace(data, pairwise=None), preprocessing)

    known, design = ready.labelled() if kind.needs else ready, None
    if kind.needs or has_fit_parameter(model, "groups"):
        design = find_design(known, known.outcome(least=2) if kind.needs else None)
        notes += map(str, design.findings)
    with warnings.catch_warnings(record=True) as raised:
        at_once = not kind.needs and not (isinstance(ready.X, Stored) and model._streams)
        model, Y = fitted(model, known.X, design, transform=at_once)
        Y = Y if at_once else through_steps([model], ready.X)
    notes += [*getattr(model, "notes_", ()), *(str(warning.message) for warning in raised)]
    quality = None if kind.needs or kind.gives == GRAPH else _quality(ready, Y, metric)
    kept = list(names_after([model], ready.feature_names, Y)) if "features" in kind.gives else None
    pipeline = assemble_model(steps, [model], data.X, data.feature_names)
    if design and kind.needs and "predictions" in kind.gives:
        pipeline[-2].note_samples(known.X, design.first)
        Y, beats = _proved(pipeline, ready, design, Y)
        notes += [GUESSING] * (not beats)
    return Reduction(kind.name, Y, quality, tuple(dict.fromkeys(notes)), pipeline, data, kept)


def output_names(method: Method) -> list[str]:
    """Return all that a run may write."""
    own = ["graph.npz", "samples.csv"] if method.gives == GRAPH else ["reduced.csv", "reduced.npy"]
    return [*own, MODEL, TRAINING]


def _estimator(kind: Method, dims: int | None, settings: dict[str, Any]) -> Any:
    """Return the unfitted estimator, refusing any option that it would ignore."""
    model = kind.build()
    own = model.get_params()
    size = "n_features" if "features" in kind.gives else "n_components"
    asked = {size: DEFAULT_DIMS} if size == "n_components" and size in own else {}
    asked |= ({} if dims is None else {size: dims}) | settings
    if foreign := [name for name in asked if name not in own and name != "random_state"]:
        flag = {size: "--dims", "n_neighbors": "--neighbors", "n_landmarks": "--landmarks"}.get(
            foreign[0], foreign[0]
        )
        raise InputError(
            f"{flag} does not apply to {kind.name}. Leave it out. The options of {kind.name}, for "
            f"--set, are {', '.join(own)}."
        )
    return model.set_params(**{name: value for name, value in asked.items() if name in own})


def _proved(model: Pipeline, data: Dataset, design: Design, Y: Matrix) -> tuple[Array, bool]:
    """Refit the last step without each fold; return blind coordinates, and if it beats guessing."""
    rng, rows, last = generator(0), data.labelled_rows, model[-1]

    def stage(train: Array, held: Array) -> Stage:
        return Stage(gathered(data.X[rows[train]]), data.X[rows[held]], design.take(train))

    try:
        fits = refits([last], stage, design, blind_splits(design, rng))
    except InputError as error:
        raise design.refusal(
            "Each sample must be placed by a fit that did not see its label, and too few samples "
            f"or groups are left for that. Use an unsupervised method, such as pca. ({error})"
        ) from error
    held = design.take(np.concatenate([fit.held for fit in fits]))
    outputs = np.vstack([fit.outputs for fit in fits])
    if not (beats := standing(held, outputs, rng).useful):
        give_up(model, design, Y.shape[1])
    elif isinstance(last, Deciding):
        # Its decisions stay the estimator's own, so its merits already hold the classes' shares.
        last._temper(tempering(held, outputs))
    return placed_blind(Y if beats else through_steps([last], data.X), rows, fits, last), beats


def _quality(data: Dataset, Y: Matrix, metric: str) -> EmbeddingQuality | None:
    """Any map keeps replicates together, so only one row of each set is scored."""
    rows = sample_indices(Y.shape[0], SCORED_SAMPLES, generator(0))
    data = replace(data, pairwise="distances" if metric == "precomputed" else None).take(rows)
    data = replace(data, X=gathered(data.X))
    if metric == "scalar_products" or isinstance(data.X, Stored):
        return None
    alone = np.sort(find_design(data, None).independent_rows())
    k, placed = min(10, len(alone) // 4), in_memory(Y[rows[alone]])
    if k < 1 or (placed == placed[0]).all():
        return None
    return embedding_quality(data.take(alone).X, placed, n_neighbors=k, metric=metric)
