"""One split of the data, on its way through the steps of the candidates."""

from collections.abc import Iterable
from typing import Any

from nearfar._core.types import Matrix
from nearfar._data.design import Design
from nearfar._methods.estimator import Estimator
from nearfar._methods.fitting import fit_steps, through_steps
from nearfar._methods.linear.pca import PCA

#: One decomposition with this many components serves every PCA of a split up to that size.
SHARED_COMPONENTS = 100


class Stage:
    """Training and held-out rows, after steps that were fitted on the first, under its design."""

    def __init__(self, train: Matrix, held: Matrix, design: Design | None = None, step: Any = None):
        self.train, self.held, self.design, self.step = train, held, design, step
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
            before, self._last = self._last and self._last[1].step, None
            if isinstance(before, Estimator) and (fitted := before._sibling(step)):
                parts = (through_steps([fitted], part) for part in (self.train, self.held))
                self._last = step, Stage(next(parts), next(parts), self.design, fitted)
                return self._last[1]
            plain = type(step) is PCA and step.center and not step.whiten
            shared = plain and isinstance(step.n_components, int)
            shared = shared and step.n_components <= SHARED_COMPONENTS
            self._last = step, self._leading(step.n_components) if shared else self._fit(step)
        return self._last[1]

    def _leading(self, count: int) -> "Stage":
        if self._components is None:
            most = min(SHARED_COMPONENTS, self.train.shape[0] - 1, self.train.shape[1])
            self._components = self._fit(PCA(most))
        whole = self._components
        return Stage(whole.train[:, :count], whole.held[:, :count], self.design)

    def _fit(self, step: Any) -> "Stage":
        (fitted,), train = fit_steps([step], self.train, self.design)
        return Stage(train, through_steps([fitted], self.held), self.design, fitted)
