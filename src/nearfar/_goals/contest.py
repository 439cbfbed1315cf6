"""The bookkeeping of a comparison: who ran, who failed, who won."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import special

from nearfar._compute.progress import track
from nearfar._core.errors import InputError
from nearfar._core.types import Array
from nearfar._goals.problem import Settings
from nearfar._goals.recipes import Recipe
from nearfar._goals.results import Candidate

Result = TypeVar("Result")


class Contest:
    """Recipes by name, in order of preference among equals."""

    def __init__(self, recipes: Iterable[Recipe], settings: Settings) -> None:
        self.settings = settings
        self.recipes: dict[str, Recipe] = {}
        for recipe in recipes:
            if self.recipes.setdefault(recipe.name, recipe) is not recipe:
                raise InputError(f"Two candidates are named {recipe.name!r}. Rename yours.")
        self.entries = {
            name: Candidate(name, "skipped", reason=recipe.skipped)
            for name, recipe in self.recipes.items()
        }
        self._out = {name for name, recipe in self.recipes.items() if recipe.skipped}
        self._n_started = 0

    @property
    def running(self) -> list[Recipe]:
        return [recipe for name, recipe in self.recipes.items() if name not in self._out]

    def families(self) -> Iterator[list[Recipe]]:
        """Yield the recipes that share work, while there is time. The first two always run."""
        groups: dict[object, list[Recipe]] = {}
        for recipe in self.running:
            groups.setdefault(recipe.family, []).append(recipe)
        for group in track(groups.values(), "Comparing candidates", len(groups)):
            self._n_started += 1
            if self._n_started <= 2 or self.settings.seconds_left() > 0:
                yield group
            else:
                for recipe in group:
                    self.remove(recipe, "skipped", "The time budget ran out.")

    def each(self) -> Iterator[Recipe]:
        return (recipe for group in self.families() for recipe in group)

    def attempt(self, recipe: Recipe, job: Callable[[Recipe], Result]) -> Result | None:
        """Return ``job(recipe)``; or note why it failed, so that the others can go on."""
        if recipe.name in self._out:
            return None
        try:
            return job(recipe)
        except Exception as error:  # A user's transformer can raise anything.
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.entries[recipe.name] = Candidate(recipe.name, "failed")
            self.remove(recipe, "failed", f"{kind}{error}")
            return None

    def record(self, recipe: Recipe, score: float, error: float | None, n_dimensions: int) -> None:
        self.entries[recipe.name] = Candidate(recipe.name, "compared", score, error, n_dimensions)

    def remove(self, recipe: Recipe, status: str, reason: str) -> None:
        self._out.add(recipe.name)
        self.entries[recipe.name] = replace(self.entries[recipe.name], status=status, reason=reason)

    def best(self, tolerance: float, scores: dict[str, float] | None = None) -> Recipe:
        """Return the smallest of the recipes within ``tolerance`` of the best; then the first.

        Their preparation is settled first, by the mean score of all recipes that use it: one
        recipe's score on few samples is too noisy to show whether taking logs helps.
        """
        running = self.survivors()
        if scores is None:
            scores = {recipe.name: self.entries[recipe.name].score or 0.0 for recipe in running}
        enough = max(scores[recipe.name] for recipe in running) - tolerance
        tied = [recipe for recipe in running if scores[recipe.name] >= enough]
        merits = {
            recipe.preparation: np.mean(
                [scores[r.name] for r in running if r.preparation == recipe.preparation and r.basic]
                or [scores[recipe.name]]
            )
            for recipe in tied
        }
        enough = max(merits.values()) - tolerance / 4
        preparation = min((steps for steps, merit in merits.items() if merit >= enough), key=len)
        return min(
            (recipe for recipe in tied if recipe.preparation == preparation),
            key=lambda recipe: self.entries[recipe.name].n_dimensions or 0,
        )

    def survivors(self) -> list[Recipe]:
        if not self.running:
            reasons = (entry.reason for entry in self.entries.values() if entry.status == "failed")
            raise InputError(f"No candidate could be fitted. {next(reasons, '')}")
        return self.running

    def table(self, winner: Recipe) -> tuple[Candidate, ...]:
        self.entries[winner.name] = replace(self.entries[winner.name], status="chosen")
        return tuple(self.entries.values())


def mean_and_error(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def normal_interval(values: Array) -> tuple[float, float]:
    """Return the 95% interval of the mean of scores that lie between 0 and 1."""
    mean, error = mean_and_error(values)
    reach = float(special.stdtrit(len(values) - 1, 0.975)) * error
    return max(0.0, mean - reach), min(1.0, mean + reach)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
