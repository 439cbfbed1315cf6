"""Everything that a goal needs to know, checked once."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from nearfar._compute.distinct import Distinct
from nearfar._compute.metrics import Metric
from nearfar._compute.stored import gathered
from nearfar._core.types import Array, Matrix
from nearfar._diagnose.results import Diagnosis
from nearfar._goals.recipes import Recipe, Stage, fit_steps
from nearfar._io.model import assemble_model
from nearfar.preprocessing import StandardizeSamples, UnitLength


@dataclass(frozen=True)
class Settings:
    """The options of ``analyze``, as its docstring describes them."""

    metric: Metric
    n_neighbors: int
    recall: float
    n_components: int
    n_clusters: int | None
    preprocessing: Sequence[Any]
    candidates: Mapping[str, Any]
    autoencoder: bool
    time_budget: float | None
    started: float

    def seconds_left(self) -> float:
        budget = np.inf if self.time_budget is None else self.time_budget
        return budget - (time.monotonic() - self.started)


@dataclass(frozen=True)
class Problem:
    #: The data as given, and after the user's preprocessing fitted on all of it.
    X: Matrix
    prepared: Matrix
    #: Labels or targets; only the rows in ``labelled`` have one.
    y: Array | None
    labelled: Array
    groups: Array | None
    distinct: Distinct
    feature_names: list[str]
    diagnosis: Diagnosis
    settings: Settings
    seed: int
    #: What the winner's steps warned of when they were fitted.
    cautions: list[str] = field(default_factory=list)

    def rng(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    @property
    def n_features(self) -> int:
        return self.prepared.shape[1]

    @property
    def first_steps(self) -> tuple[Any, ...]:
        """The user's preprocessing, then what makes Euclidean distance follow their metric."""
        normalising = {"cosine": [UnitLength()], "correlation": [StandardizeSamples()]}
        return (*self.settings.preprocessing, *normalising.get(self.settings.metric.name, []))

    def stage(self, train: Array, held: Array, *, supervised: bool = False) -> Stage:
        """Split the data, with the first steps fitted on the training rows alone."""
        y = self.y[train] if supervised and self.y is not None else None
        return Stage(gathered(self.X[train]), self._rows(held), y).through(self.first_steps)

    def _rows(self, rows: Array) -> Matrix:
        return self.X if np.array_equal(rows, np.arange(self.X.shape[0])) else self.X[rows]

    def own_recipes(self) -> list[Recipe]:
        return [Recipe(name, (step,)) for name, step in self.settings.candidates.items()]

    def fit(self, recipe: Recipe, rows: Array, y: Array | None = None) -> tuple[list[Any], Matrix]:
        """Fit the winner on some rows; return all its steps, and those rows reduced."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            fitted = fit_steps((*self.first_steps, *recipe.all_steps), gathered(self.X[rows]), y)
        self.cautions.extend(str(w.message) for w in caught if issubclass(w.category, UserWarning))
        return fitted

    def model(self, recipe: Recipe, fitted: list[Any], rows: Array) -> Pipeline:
        """Join the steps that ``fit`` gave, and any after them, into the model that users get."""
        n_preparing = len(self.first_steps) + len(recipe.preparation)
        X = gathered(self._rows(rows))
        return assemble_model(fitted[:n_preparing], fitted[n_preparing:], X, self.feature_names)
