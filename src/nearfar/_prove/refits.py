"""A supervised model, refitted without each fold: what it does with samples that it never saw.

In wide data such a model separates its own training samples perfectly, even in pure noise, and is
sure of every prediction. The refits give coordinates and probabilities that do neither.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, optimize, special, stats
from sklearn.base import is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from nearfar._compute.stored import in_memory
from nearfar._compute.validation import dense
from nearfar._core.types import Array, Matrix
from nearfar._data.design import Design
from nearfar._methods.fitting import blamed_on
from nearfar._methods.linear.calibration import softened_labels
from nearfar._methods.linear.classifier import LinearClassifier, LinearModel
from nearfar._methods.linear.neighbor_vote import Guess, NeighborVote
from nearfar._methods.linear.pca import PCA
from nearfar._methods.selection.association import ratio
from nearfar._prove.scoring import gains, predictions
from nearfar._prove.stage import Stage

N_FOLDS, N_PERMUTATIONS = 5, 1999
#: Folds share their training samples, so chance predictions follow the outcome more often than
#: its permutations say. This level keeps the claim under 5%, and four samples a class can reach it.
BEATS_GUESSING = 0.02
#: The level for predictions with no error at all, which three samples a class can reach; and for
#: the order of the probabilities, which is a second chance.
FLAWLESS, RANKS_BETTER = 0.06, 0.005
MOST_FOR_AXES = 10_000
GUESSING = (
    "The model does not beat guessing on held-out samples, so it gives every sample the classes' "
    "shares, or the mean target."
)


@dataclass(frozen=True)
class Refit:
    """``known`` and ``new`` are the coordinates of the rows ``train`` and ``held``.

    Unless the steps are a supervised projection, they are only the first two axes of ``width``.
    """

    train: Array
    held: Array
    known: Array
    new: Array
    width: int
    predicted: Array
    #: (rows, classes), with NaN for a class that was too rare to learn; None without classes.
    log_probabilities: Array | None

    @classmethod
    def of(cls, steps: Sequence[Any], stage: Stage, design: Design, *rows: Array) -> "Refit":
        before, outcome, logs = stage.through(steps[:-1]), design.labelled, None
        after = before.then(steps[-1])
        model, width = after.step, after.train.shape[1]
        with blamed_on(model):
            predicted = predictions(model, before.held, outcome)
        if outcome.classes is not None and isinstance(model, LinearClassifier | NeighborVote):
            logs = np.full((len(predicted), len(outcome.classes)), np.nan)
            at = np.isin(outcome.classes, np.asarray(model.classes_))
            logs[:, at] = model.predict_log_proba(before.held)
        parts = after.train, after.held
        known, new = (
            (dense(in_memory(part)) for part in parts) if projects(steps) else flattened(*parts)
        )
        return cls(rows[0], rows[1], known, new, width, predicted, logs)


def blind_splits(design: Design, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    folds = PredefinedSplit(design.folds(N_FOLDS, rng))
    return [(design.learnable(train), held) for train, held in folds.split()]


def refits(
    steps: Sequence[Any],
    stage: Callable[[Array, Array], Stage],
    design: Design,
    splits: Iterable[tuple[Array, Array]],
) -> list[Refit]:
    return [Refit.of(steps, stage(*split), design, *split) for split in splits]


def projects(steps: Sequence[Any]) -> bool:
    """Tell whether the steps give new coordinates that the outcome has shaped."""
    supervised = projected = False
    for step in (step for step in steps if hasattr(step, "transform")):
        # Other libraries are handed the outcome too, and do not say whether they use it.
        tagged = type(step).__module__.startswith(("nearfar.", "sklearn."))
        supervised |= not tagged or get_tags(step).target_tags.required
        projected |= supervised and not isinstance(step, SelectorMixin | NeighborVote)
    return projected


def flattened(known: Matrix, new: Matrix) -> tuple[Array, Array]:
    """Return both on the first two principal axes of ``known``."""
    if known.shape[1] <= 2:
        return dense(known), dense(new)
    axes = PCA(2).fit(known[:: 1 + known.shape[0] // MOST_FOR_AXES])
    return axes.transform(known), axes.transform(new)


def turned(known: Array, new: Array, reference: Array) -> Array:
    """Move ``new`` by the shift and rotation that best bring ``known`` onto ``reference``."""
    centre = known.mean(axis=0)
    left, _, right = linalg.svd((known - centre).T @ reference, full_matrices=False)
    return (new - centre) @ left @ right + reference.mean(axis=0)


def placed_blind(Y: Matrix, rows: Array, fits: list[Refit], last: Any) -> Array:
    """Return the coordinates ``Y``, with each of ``rows`` placed by the fit that held it out.

    All the labels chose the axes of ``Y``. Where those may be chance, no fit is turned to them.
    """
    final = dense(in_memory(Y))
    own_axes = getattr(last, "guesses_", False) or (
        isinstance(last, LinearModel) and is_regressor(last)
    )
    placed = final.copy()
    for fit in fits:
        if own_axes:
            placed[rows[fit.held]] = fit.new @ np.eye(fit.width, final.shape[1])
        else:
            placed[rows[fit.held]] = turned(fit.known, fit.new, final[rows[fit.train]])
    return placed


def against_guessing(design: Design, predicted: Array, rng: np.random.Generator) -> float:
    """Return the p-value of held-out predictions, (rounds, rows, …), under the permutations.

    These stay within batches, so predictions that only follow the batch count for nothing.
    """
    truth = design.labelled.columns
    if design.labelled.numeric:
        return _p_value(design, ratio(predicted.mean(axis=0), truth.var(axis=0)), rng)
    return _p_value(design, np.eye(truth.shape[1])[predicted].mean(axis=0), rng)


def beats_guessing(design: Design, fits: list[Refit], rng: np.random.Generator) -> bool:
    design = design.take(np.concatenate([fit.held for fit in fits]))
    outcome, predicted = design.labelled, np.concatenate([fit.predicted for fit in fits])
    baseline = 0.0 if outcome.numeric else outcome.columns.mean(axis=0).max()
    score = gains(outcome, slice(None), predicted).mean()
    level = FLAWLESS if score == 1 else BEATS_GUESSING
    return bool(score > baseline and against_guessing(design, predicted[None], rng) <= level)


def ranks_better(design: Design, fits: list[Refit], rng: np.random.Generator) -> bool:
    """Tell whether the probabilities follow the classes. A rare one may never be the likeliest."""
    known = [fit.log_probabilities for fit in fits if fit.log_probabilities is not None]
    if not known:
        return False
    ranks = stats.rankdata(np.nan_to_num(np.vstack(known), nan=-np.inf), axis=0)
    held = design.take(np.concatenate([fit.held for fit in fits]))
    return _p_value(held, ranks, rng) <= RANKS_BETTER


def _p_value(design: Design, guess: Array, rng: np.random.Generator) -> float:
    truth, guess = (part - part.mean(axis=0) for part in (design.labelled.columns, guess))
    n_runs = min(N_PERMUTATIONS, 1 + N_PERMUTATIONS * len(design) // 2**22)
    runs = (design.permutations(N_PERMUTATIONS // n_runs, rng) for _ in range(n_runs))
    chance = np.array([np.vdot(truth[order], guess) for run in runs for order in run])
    real = np.vdot(truth, guess)
    return float((1 + np.sum(chance >= real - 1e-9 * abs(real))) / (1 + len(chance)))


def make_honest(
    model: Pipeline, beats: bool, design: Design, fits: list[Refit], width: int
) -> None:
    """Make a model, whose output has ``width`` columns, only as sure as its refits bear out.

    One that beats guessing keeps its predictions. Any other gives the classes' shares, or the mean.
    """
    last, outcome = model[-1], design.labelled
    if beats:
        _soften(last, design, fits)
    elif isinstance(last, LinearModel):
        last._give_up()
    else:
        if isinstance(last, NeighborVote) or not hasattr(last, "transform"):
            model.steps.pop()
        nothing = np.broadcast_to(0.0, (len(design), 1))
        model.steps.append(("guess", Guess(numeric=outcome.numeric).fit(nothing, outcome.y)))
        model[-1].n_features_in_ = width


def _soften(model: Any, design: Design, fits: list[Refit]) -> None:
    """Pull the probabilities toward even odds, as far as lowers their held-out log loss."""
    known = [fit.log_probabilities for fit in fits if fit.log_probabilities is not None]
    if not known or getattr(model, "n_features", None) == "auto":  # That calibrates itself.
        return
    logs, codes = np.vstack(known), design.codes[np.concatenate([fit.held for fit in fits])]
    learnt = ~np.isnan(logs)
    labels = softened_labels(codes, logs.shape[1], design.n_groups / len(design)) * learnt
    votes = isinstance(model, NeighborVote)

    def loss(log_amount: float) -> float:
        amount = np.exp(log_amount)
        softened = (
            np.log((1 - amount) * np.exp(logs) + amount / logs.shape[1]) if votes else amount * logs
        )
        softened = special.log_softmax(np.where(learnt, softened, -1e9), axis=1)
        return float(-np.sum(labels * softened))

    best = float(np.exp(optimize.minimize_scalar(loss, bounds=(-30, -1e-6)).x))
    if votes:
        model.doubt = best
    else:
        model.coef_, model.offset_ = best * model.coef_, best * model.offset_
