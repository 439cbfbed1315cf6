"""Candidates as lists of unfitted steps, and their fitting on one split."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from nearfar._compute.stored import gathered, transformed
from nearfar._compute.validation import as_matrix
from nearfar._core.types import Array, Matrix
from nearfar._methods.linear.pca import PCA

NOTHING = "No reduction"
#: One decomposition with this many components serves every PCA of a split up to that size.
SHARED_COMPONENTS = 100


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: tuple[Any, ...] = ()
    #: How to tell the user to do it: "Keep the 17 features that …".
    advice: str = ""
    #: Transformations that the diagnosis suggested, which come before ``steps``.
    preparation: tuple[Any, ...] = ()
    #: Why it is not worth trying on this data, if it is not.
    skipped: str = ""
    #: Whether it is tried under every preparation, and so can show which of them is best.
    basic: bool = False

    @property
    def all_steps(self) -> tuple[Any, ...]:
        return (*self.preparation, *self.steps)

    @property
    def family(self) -> tuple[object, ...]:
        """Recipes of one family share their first, dearest steps."""
        return (*map(id, self.preparation), *(type(step) for step in self.steps[:1]))

    def unless(self, condition: bool, reason: str) -> "Recipe":
        return replace(self, skipped=reason) if condition and not self.skipped else self

    def instruction(self) -> str:
        return self.advice or f"reduce the data with {self.name}"


def pca(n_components: int) -> Recipe:
    advice = f"keep the first {n_components} principal components"
    return Recipe(f"PCA, {n_components} components", (PCA(n_components),), advice)


class Stage:
    """Training and held-out rows, after some steps that were fitted on the first."""

    def __init__(self, train: Matrix, held: Matrix, y: Array | None, step: Any = None) -> None:
        self.train, self.held, self.y, self.step = train, held, y, step
        self._last: tuple[Any, Stage] | None = None
        self._components: Stage | None = None

    def through(self, steps: Iterable[Any]) -> "Stage":
        stage = self
        for step in steps:
            stage = stage.then(step)
        return stage

    def then(self, step: Any) -> "Stage":
        """Fit one more step. Only the last result is kept for reuse, since each can be large."""
        if self._last is None or self._last[0] is not step:
            self._last = None
            self._last = step, self._leading(step) if _is_shared_pca(step) else self._fit(step)
        return self._last[1]

    def _leading(self, step: PCA) -> "Stage":
        if self._components is None:
            most = min(SHARED_COMPONENTS, self.train.shape[0] - 1, self.train.shape[1])
            self._components = self._fit(PCA(most))
        kept = slice(step.n_components)
        return Stage(self._components.train[:, kept], self._components.held[:, kept], self.y)

    def _fit(self, step: Any) -> "Stage":
        (fitted,), train = fit_steps([step], self.train, self.y)
        return Stage(train, through_step(fitted, self.held), self.y, fitted)


def fit_steps(steps: Iterable[Any], X: Matrix, y: Array | None) -> tuple[list[Any], Matrix]:
    """Fit copies of the steps one after another; return them, and the last one's output."""
    fitted = [clone(step) for step in steps]
    for step in fitted:
        X = as_matrix(step.fit_transform(X, y), finite=False, stored=True)
    return fitted, X


def through_step(step: Any, X: Matrix) -> Matrix:
    """Transform by a fitted step. Where ``X`` is not in memory, a large result is not either."""
    return gathered(
        transformed(lambda rows: as_matrix(step.transform(rows), finite=False, stored=True), X)
    )


def _is_shared_pca(step: Any) -> bool:
    plain = type(step) is PCA and step.center and not step.whiten
    return plain and isinstance(step.n_components, int) and step.n_components <= SHARED_COMPONENTS
