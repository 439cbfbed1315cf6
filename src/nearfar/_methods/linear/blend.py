"""A weighted average of discriminants, over screen sizes and models of the noise.

Every member is screened and fitted without some samples, and weighted by how well it predicts
those. docs/supervised.md gives the data on which the constants here were chosen.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from nearfar._compute.blocks import centred_product
from nearfar._compute.stored import gathered
from nearfar._core.types import Array
from nearfar._data.design import Design
from nearfar._methods.linear.calibration import calibrate
from nearfar._methods.linear.discriminant import Classes, Weights, discriminant_weights
from nearfar._methods.selection.association import ratio
from nearfar._methods.selection.sizes import size_grid

#: A member's vote is exp(-TRUST × held-out log loss). Trusting the folds fully (1), or taking
#: only the best member, erred 0.5 and 1.1 points more on Kabán's four sets, and an even vote
#: doubled the error where the signal is spread over all features.
TRUST = 0.25
#: Before the evidence, all features get e times the vote of two: a screen that is too small costs
#: more than one too large.
LEANING_TO_LARGE = 1.0
#: Members with less than this share of the largest vote are not fitted to the whole data.
LEAST_VOTE = 0.01
#: Correlations are modelled where the samples or the features kept are at most this many, which
#: holds each solve to about a second.
MOST_CORRELATED = 2500
#: Scores that differ by less than this share are equal but for rounding.
TIE = 1e-9


@dataclass(frozen=True)
class Member:
    """``moderated`` pulls each variance halfway to the median, which steadies rare features.

    A member that is moderated and allows for correlations ranks the features by their weights
    in its discriminant of size ``pool``, and so finds those that matter only beside others.
    """

    size: int
    pool: int
    shrinkage: float | None
    moderated: bool


@dataclass(frozen=True)
class Blend:
    """Weights (classes, features), terms to add to the class scores, and the typical member."""

    weights: Array
    corrections: Array
    size: int
    shrinkage: float


def blend(
    data: Classes, design: Design, shrinkage: float | None, rng: np.random.Generator
) -> Blend:
    members = _members(data, shrinkage)
    scores, held, optimism = _held_out_scores(data, design, members, rng)
    alone = calibrate(scores, design, held)
    sizes = np.array([member.size for member in members])
    logs = LEANING_TO_LARGE * np.log(sizes) / np.log(sizes.max() + 1) - TRUST * alone.loss
    votes = np.exp(logs - logs.max())
    votes[votes < LEAST_VOTE] = 0
    votes /= votes.sum()
    averaged = np.tensordot(votes * alone.slope, scores, 1)
    together = calibrate(averaged[None], design, held)
    factors = votes * alone.slope * together.slope
    voters, weights, mean_shrinkage = np.flatnonzero(votes), np.zeros(data.means.shape), 0.0
    for index, fitted in zip(voters, _fits(data, [members[at] for at in voters]), strict=True):
        weights[:, fitted.columns] += factors[index] * fitted.values
        mean_shrinkage += votes[index] * fitted.shrinkage
    corrections = factors @ optimism * _mean_noise(data) / 2 + together.shifts[0]
    return Blend(weights, corrections, round(np.exp(votes @ np.log(sizes))), float(mean_shrinkage))


def _members(data: Classes, shrinkage: float | None) -> list[Member]:
    varying = int(np.count_nonzero(data.association.varies))
    correlated = varying if len(data.rows) <= MOST_CORRELATED else min(varying, MOST_CORRELATED)
    return [
        Member(size, pool, amount, moderated)
        for amount in ([1.0, None] if shrinkage is None else [shrinkage])
        for pool in [varying if amount == 1 else correlated]
        for moderated in (False, True)
        for size in size_grid(pool)
    ]


def _held_out_scores(
    data: Classes, design: Design, members: list[Member], rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return scores (members, samples, classes), the samples' rows, and the optimism.

    A class mean scores higher on its own discriminant than new samples of the class do, by
    ``optimism × (1/n_k - 1/n)``. Left alone, that gives nearly every sample of wide data to the
    largest class. The scores returned are corrected for it.
    """
    rows, masks = design.tuning_folds(rng)
    X = gathered(data.X[rows] if isinstance(rows, np.ndarray) else data.X)
    codes = data.codes[rows]
    folds = [_fold(Classes(X, codes, len(data.sizes), mask), mask, members) for mask in masks]
    scores, own, noise = (np.concatenate(part, axis=-2) for part in zip(*folds, strict=True))
    held = np.concatenate([np.arange(len(design))[rows][mask] for mask in masks])
    samples, codes = np.arange(len(held)), data.codes[held]
    optimism = (own - scores)[:, samples, codes].sum(axis=1).clip(0) / noise[samples, codes].sum()
    return scores - (own - optimism[:, None, None] * noise) / 2, held, optimism


def _fold(train: Classes, held_out: Array, members: list[Member]) -> tuple[Array, ...]:
    """Return the held-out scores, and beside each the class means' own scores and their noise."""
    X = gathered(train.X[np.flatnonzero(held_out)])
    scores, own = np.zeros((2, len(members), X.shape[0], len(train.sizes)))
    for index, fitted in enumerate(_fits(train, members)):
        if len(kept := fitted.columns):
            own[index] = np.einsum("kj,kj->k", fitted.values, train.deviations.take(kept, axis=1))
            scores[index] = centred_product(X[:, kept], train.mean[kept], fitted.values.T)
    return scores, own, np.broadcast_to(_mean_noise(train), scores.shape[1:])


def _mean_noise(data: Classes) -> Array:
    """Return the variance of ``mean_k - mean``, in units of one sample's."""
    return 1 / data.sizes - 1 / len(data.rows)


def _fits(data: Classes, members: list[Member]) -> Iterator[Weights]:
    """Fit members to one training set, sharing the rankings between them."""
    association = data.association
    own, explained, varies = association.residual, association.explained, association.varies
    typical = np.median(own[own > 0]) if own.any() else 0.0
    squares = {False: own, True: (own + typical) / 2}  # By whether they are moderated.
    top = {key: _ranking(ratio(explained, squares[key]), varies) for key in squares}
    whole = None
    for member in members:
        used = squares[member.moderated]
        fit = partial(discriminant_weights, data, shrinkage=member.shrinkage, squares=used)
        if not member.moderated or member.shrinkage == 1:
            yield fit(top[member.moderated](member.size))
            continue
        if whole is None:
            whole = fit(top[True](member.pool))
            scores = data.shares @ whole.spread(len(own)) ** 2 * squares[True]
            top_jointly = _ranking(scores, scores > 0)
        yield whole if member.size == member.pool else fit(top_jointly(member.size))


def _ranking(scores: Array, eligible: Array) -> Callable[[int], Array]:
    """Give the best features, by count. Ties enter together, so order and rounding are moot."""
    scores = np.where(eligible, scores, -1.0)
    descending = np.sort(scores)[::-1]
    return cache(lambda size: np.flatnonzero(scores >= max(descending[size - 1], 0) * (1 - TIE)))
