"""Rules of thumb that decide what is worth trying. Held-out scores decide the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scipy import sparse

from nearfar._goals.problem import Problem
from nearfar._goals.recipes import Recipe, pca
from nearfar._methods.linear.pca import PCA
from nearfar._methods.linear.random_projection import RandomProjection
from nearfar._methods.neural.autoencoder import Autoencoder
from nearfar.preprocessing import Log, StandardizeFeatures, StandardizeSamples

#: Above this many features a nonlinear method needs a linear step first; up to this many samples
#: it cannot be fitted at all (Lee and Verleysen, Nonlinear Dimensionality Reduction).
MOST_FOR_NONLINEAR, TOO_FEW_FOR_NONLINEAR = 50, 200
#: Seconds of an explicit time budget that must be left for an autoencoder to be tried.
AUTOENCODER_SECONDS = 600


def principal_components(problem: Problem, n_train: int, sizes: Sequence[int]) -> list[Recipe]:
    return [pca(size) for size in sizes if size < min(problem.n_features, n_train - 1)]


def random_projection(problem: Problem, n_components: int, **options: Any) -> Recipe:
    step = RandomProjection(n_components, random_state=problem.seed, **options)
    advice = f"project the data onto {n_components} random directions"
    return (
        Recipe("Random projection", (step,), advice)
        .unless(
            problem.diagnosis.verdict != "meaningful",
            "It keeps distances as they are, so it cannot help where they are not meaningful.",
        )
        .unless(n_components >= problem.n_features, "The data has too few features to gain by it.")
    )


def nonlinear(problem: Problem, name: str, step: Any, n_train: int) -> Recipe:
    """Return a nonlinear method, after PCA where there are many features."""
    wide = problem.n_features > MOST_FOR_NONLINEAR
    steps = (PCA(MOST_FOR_NONLINEAR), step) if wide else (step,)
    first = f"keep {MOST_FOR_NONLINEAR} principal components, then " if wide else ""
    return Recipe(name, steps, f"{first}use {name.replace(', ', ' with ')}").unless(
        n_train <= TOO_FEW_FOR_NONLINEAR,
        f"A nonlinear method needs more than {TOO_FEW_FOR_NONLINEAR} training samples.",
    )


def autoencoder(problem: Problem, n_components: int, n_train: int) -> Recipe:
    settings = problem.settings
    name, step = "Autoencoder", Autoencoder(n_components, random_state=problem.seed)
    recipe = Recipe(name, (step,), f"train an autoencoder with {n_components} dimensions")
    affordable = settings.time_budget is not None and settings.seconds_left() > AUTOENCODER_SECONDS
    reason = f"It is slow. Use --autoencoder, or a time budget of over {AUTOENCODER_SECONDS} s."
    too_few = n_train <= TOO_FEW_FOR_NONLINEAR or n_components >= problem.n_features
    recipe = recipe.unless(too_few, "The data is too small for it.")
    return recipe.unless(not (settings.autoencoder or affordable), reason)


def with_preparations(problem: Problem, recipes: list[Recipe]) -> list[Recipe]:
    """Add each recipe again after each transformation that the diagnosis suggests."""
    recipes = [replace(recipe, basic=True) for recipe in recipes]
    prepared = [
        replace(
            recipe,
            name=f"{label} + {recipe.name}",
            preparation=steps,
            advice=f"{advice}, then {recipe.instruction()}",
        )
        for label, advice, steps in _preparations(problem)
        for recipe in recipes
        if not recipe.skipped
    ]
    return recipes + prepared


def _preparations(problem: Problem) -> list[tuple[str, str, tuple[Any, ...]]]:
    found = {finding.kind for finding in problem.diagnosis.findings}
    done = {type(step) for step in problem.first_steps}
    can_centre = not sparse.issparse(problem.prepared)  # Centring would make it dense.
    by_sample = can_centre and StandardizeSamples not in done and "sample_factor" in found
    options: list[tuple[str, str, tuple[Any, ...]]] = []
    if "unlogged_values" in found and done.isdisjoint({Log, StandardizeSamples}):
        log = Log(floor=1) if problem.prepared.min() < 0 else Log()
        options.append(("Log", "take logs", (log,)))
        if by_sample:
            advice = "take logs and standardise each sample"
            options.append(("Log, standardised samples", advice, (log, StandardizeSamples())))
    elif by_sample:
        options.append(("Standardised samples", "standardise each sample", (StandardizeSamples(),)))
    if can_centre and "dominant_columns" in found and len(options) < 2:
        steps = (StandardizeFeatures(),)
        options.append(("Standardised features", "standardise each feature", steps))
    return options
