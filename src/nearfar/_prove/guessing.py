"""Whether a model beats guessing, and how sure of itself it may then be."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import optimize, special, stats
from sklearn.pipeline import Pipeline

from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._methods.linear.calibration import softened_labels
from nearfar._methods.linear.classifier import LinearModel
from nearfar._methods.linear.neighbor_vote import Guess, NeighborVote
from nearfar._methods.selection.association import ratio
from nearfar._prove.refits import Refit
from nearfar._prove.scoring import gains

N_PERMUTATIONS = 1999
#: Folds share their training samples, so chance predictions follow the outcome more often than
#: its permutations say. This level keeps the claim under 5%, and four samples a class can reach it.
BEATS_GUESSING = 0.02
#: The level for predictions with no error at all, which three samples a class can reach; and for
#: the order of the probabilities, which is a second chance.
FLAWLESS, RANKS_BETTER = 0.06, 0.005
GUESSING = (
    "The model does not beat guessing on held-out samples, so it gives every sample the classes' "
    "shares, or the mean target."
)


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
    """Tell whether a model has a use that its score hides.

    A rare class may never be the likeliest, and one target may be well predicted among many.
    """
    held = design.take(np.concatenate([fit.held for fit in fits]))
    known = [fit.log_probabilities for fit in fits if fit.log_probabilities is not None]
    if held.labelled.numeric and held.labelled.columns.shape[1] > 1:
        known = [fit.predicted for fit in fits]
    if not known:
        return False
    ranks = stats.rankdata(np.nan_to_num(np.vstack(known), nan=-np.inf), axis=0)
    if not held.labelled.numeric:
        return _p_value(held, ranks, rng) <= RANKS_BETTER
    weights = ratio(ranks, ranks.std(axis=0) * held.labelled.columns.std(axis=0))
    return _p_value(held, weights, rng, np.max) <= RANKS_BETTER


def _p_value(design: Design, guess: Array, rng: np.random.Generator, merge: Any = np.sum) -> float:
    """Test the products of the outcome's columns with those of ``guess``, merged into one."""
    truth, guess = (part - part.mean(axis=0) for part in (design.labelled.columns, guess))
    n_runs = min(N_PERMUTATIONS, 1 + N_PERMUTATIONS * len(design) // 2**22)
    runs = (design.permutations(N_PERMUTATIONS // n_runs, rng) for _ in range(n_runs))
    orders = chain([np.arange(len(design))], chain.from_iterable(runs))
    real, *chance = (merge(np.einsum("ij,ij->j", truth[order], guess)) for order in orders)
    return float((1 + np.sum(np.array(chance) >= real - 1e-9 * abs(real))) / (1 + len(chance)))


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
