"""Repeated splits, with every fitted step inside them."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from nearfar._compute.cluster import spread_imap
from nearfar._compute.progress import track
from nearfar._compute.validation import read_only
from nearfar._core.errors import InputError, require_count
from nearfar._core.seeds import generator
from nearfar._core.types import Array, MatrixLike, Seed
from nearfar._prove.all_at_once import Batches
from nearfar._prove.one_by_one import map_splits, score_split, seeded
from nearfar._prove.results import Evaluation, error_interval
from nearfar._prove.scoring import ClassScores, Scores
from nearfar._prove.study import Study, as_samples

#: The real labels and each shuffle are scored on this many splits. Any number gives a valid test;
#: more splits would add a little power at a proportional cost.
SPLITS_PER_PERMUTATION = 5


def evaluate(
    estimator: Any,
    X: MatrixLike,
    y: Any,
    *,
    n_splits: int = 500,
    test_size: float = 1 / 3,
    groups: Any = None,
    n_permutations: int = 0,
    random_state: Seed = 0,
) -> Evaluation:
    """Estimate the error of a classifier or regressor on samples that it has never seen.

    A fresh copy is fitted to the training part of each random split, so put every step that looks
    at the data (scaling, screening, tuning) inside ``estimator``, as a pipeline. The splits depend
    only on ``y``, ``groups`` and the options, so results can be paired with ``compare``. It costs
    ``n_splits + 5·n_permutations`` fits. The protocol is that of Kabán (2011), section 4.2.1.

    Parameters
    ----------
    estimator : any scikit-learn classifier or regressor
    X : (samples, features)
    y : (samples,) labels, or (samples,) or (samples, targets) numbers
        Samples whose y is None or NaN are left out, and counted.
    test_size : the share held out, or a count; of the groups, if there are any
    groups : (samples,), such as the patient; a group is never on both sides of a split
    n_permutations : label shuffles for ``p_value``; 99 can show a p-value of 0.01

    Returns
    -------
    A record with ``errors`` (one a split), ``mean``, ``median``, ``quartiles``, ``interval``,
    ``baseline``, ``relative_variance`` and ``p_value``; for classes ``balanced_error``, ``auc``
    and ``confusion``; for a numeric target ``r2``.

    Examples
    --------
    >>> from nearfar import ScreenedLDA
    >>> noise = np.random.default_rng(0).normal(size=(50, 5000))
    >>> low, high = evaluate(ScreenedLDA(20), noise, np.arange(50) % 2).interval
    >>> low < 0.5 < high
    True
    """
    numeric, rng = _predicts_numbers(estimator), generator(random_state)
    n_splits = require_count("n_splits", n_splits)
    n_permutations = require_count("n_permutations", n_permutations, least=0)
    study = Study.of(as_samples(X, y, estimator), y, numeric, groups, test_size)
    test_sets = study.design.test_sets(n_splits, rng)
    estimator = seeded(estimator, rng)
    scores = _score(estimator, study, test_sets, partial(track, description="Splits"))
    p_value = _permutation_test(estimator, study, n_permutations, rng) if n_permutations else None
    return _summarise(study, test_sets, scores, p_value)


def _predicts_numbers(estimator: Any) -> bool:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise InputError(
            "The first argument must be an estimator, such as ScreenedLDA(), brackets included."
        )
    if not is_classifier(estimator) and not is_regressor(estimator):
        raise InputError(
            f"{type(estimator).__name__} predicts neither classes nor numbers. Put it in a "
            "pipeline that ends in a step that does, such as FisherLDA()."
        )
    return is_regressor(estimator)


def _score(
    estimator: Any, study: Study, test_sets: Array, show: Callable[..., Iterator[Any]]
) -> Scores:
    """Score the splits in batches where that is possible and sure, and else one by one."""
    one = partial(score_split, estimator, study)
    batches = Batches.prepare(estimator, study, test_sets)
    if batches is None:
        parts = list(show(map_splits(one, estimator, study, test_sets), total=len(test_sets)))
        return type(parts[0]).joined(parts)

    def several(run: slice) -> ClassScores:
        scores, sure = batches.score(test_sets[run])
        for index in np.flatnonzero(~sure):
            again = one(test_sets[run][index])
            for field in fields(scores):
                getattr(scores, field.name)[index] = getattr(again, field.name)[0]
        return scores

    runs = batches.runs(len(test_sets))
    return ClassScores.joined(list(show(spread_imap(several, runs), total=len(runs))))


def _permutation_test(estimator: Any, study: Study, count: int, rng: np.random.Generator) -> float:
    """Return the share of labellings, the real one included, that do at least as well as it."""

    def loss(labelled: Study) -> float:
        test_sets = labelled.design.test_sets(SPLITS_PER_PERMUTATION, rng)
        return _score(estimator, labelled, test_sets, lambda parts, total: parts).loss()

    real = loss(study)
    shuffled = [loss(study.shuffled(rng)) for _ in track(range(count), "Shuffles", count)]
    return (1 + int(np.sum(np.array(shuffled) <= real + 1e-12))) / (1 + count)


def _summarise(study: Study, test_sets: Array, scores: Scores, p_value: float | None) -> Evaluation:
    errors = read_only(scores.error)
    low, median, high = np.percentile(errors, [25, 50, 75]).tolist()
    tested_groups = len(np.unique(study.design.groups[test_sets.any(axis=0)]))
    return Evaluation(
        mean=float(errors.mean()),
        median=median,
        quartiles=(low, high),
        interval=error_interval(
            errors, test_sets, None if study.classes is None else tested_groups
        ),
        baseline=float(scores.baseline.mean()),
        relative_variance=float(scores.relative_variance.mean()),
        p_value=p_value,
        n_samples=len(study.y),
        n_unlabelled=study.n_unlabelled,
        errors=errors,
        test_sets=read_only(test_sets),
        classes=study.classes,
        **scores.summary(),
    )
