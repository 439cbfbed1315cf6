"""The scores of an embedding."""

from dataclasses import field

import numpy as np

from nearfar._compute.memory import require_memory
from nearfar._compute.metrics import Metric
from nearfar._compute.validation import as_matrix, require_variation
from nearfar._core.errors import InputError, counted, require_count
from nearfar._core.records import BULKY, Record
from nearfar._core.seeds import generator
from nearfar._core.types import Array, MatrixLike, Seed
from nearfar._prove.quality.all_pairs import Space, cross_ranks, rnx_curve


class EmbeddingQuality(Record):
    """What ``embedding_quality`` returns. The arrays are left out of ``to_dict``.

    Attributes
    ----------
    recall : the share of a sample's neighbours in the embedding that are neighbours in the data.
    trustworthiness : 1 if no far sample was brought near; about 0.5 by chance.
    continuity : 1 if no near sample was sent far; about 0.5 by chance.
    stress : the relative error of all distances at the best overall scale; 0 is perfect.
    rnx : (N - 2,) recall corrected for chance; ``rnx[K - 1]`` is for K neighbours.
    rnx_area : its mean over log K; 1 is perfect and 0 is chance.
    point_recall, point_trustworthiness, point_continuity : (N,) scores of each sample.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> embedding_quality(X, 3 * X).point_recall.min().item()
    1.0
    """

    recall: float
    trustworthiness: float
    continuity: float
    stress: float
    rnx_area: float
    n_neighbors: int
    rnx: Array = field(metadata=BULKY, repr=False)
    point_recall: Array = field(metadata=BULKY, repr=False)
    point_trustworthiness: Array = field(metadata=BULKY, repr=False)
    point_continuity: Array = field(metadata=BULKY, repr=False)


def embedding_quality(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    n_neighbors: int = 10,
    metric: str = "euclidean",
    p: float = 2,
    embedding_metric: str = "euclidean",
    random_state: Seed = 0,
) -> EmbeddingQuality:
    """Score how well the embedding ``Y`` keeps the neighbours and distances of ``X``.

    Trustworthiness and continuity are Venna and Kaski's, and R_NX is Lee and Verleysen's. Tied
    samples share their best rank. All pairs are used, in O(N²·m) time and O(N·k) memory; only the
    R_NX curve of more than 2,000 samples is estimated, from 256 of them.

    Parameters
    ----------
    X : (N, m) array, sparse matrix, table or Dataset; (N, N) if ``metric="precomputed"``
    Y : (N, d), with the same samples in the same order
    n_neighbors : int
    metric, embedding_metric : str
        The metrics of ``X`` and of ``Y``, as in ``kneighbors``.
    p : the power of ``metric="minkowski"``
    random_state : draws the samples for the curve.

    Returns
    -------
    EmbeddingQuality : ``recall``, ``trustworthiness``, ``continuity``, ``stress`` and ``rnx_area``

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3)) * [10, 10, 0.001]
    >>> quality = embedding_quality(X, X[:, :2])
    >>> quality.recall, quality.trustworthiness, round(quality.stress, 4)
    (1.0, 1.0, 0.0)
    """
    k = require_count("n_neighbors", n_neighbors)
    rng = generator(random_state)
    data = Space(as_matrix(X, min_samples=3), Metric.named(metric, p))
    embedding, n = Space(as_matrix(Y, min_samples=3), Metric.named(embedding_metric)), len(data)
    if n != len(embedding):
        raise InputError(
            f"The data has {counted(n, 'sample')} and the embedding has {len(embedding):,}. "
            "They must have the same samples, as rows in the same order."
        )
    if k >= n:
        raise InputError(
            f"n_neighbors={k} needs at least {k + 1:,} samples, and the data has {n:,}. "
            "Ask for fewer neighbours; scores say most with well under half of the samples."
        )
    job = f"Scoring {counted(k, 'neighbour')} for each of {n:,} samples"
    require_memory(80 * n * k, job, "Ask for fewer neighbours")
    data_ranks, embedding_ranks, (dd, de, ee) = cross_ranks(data, embedding, k)
    recall = (data_ranks <= k).mean(axis=1)
    trustworthiness, continuity = _rank_scores(data_ranks), _rank_scores(embedding_ranks)
    require_variation(dd)
    if not ee:
        raise InputError(
            "All points of the embedding are equal, so it has no neighbours to score. "
            "Check the method that made it."
        )
    curve = rnx_curve(data, embedding, rng)
    return EmbeddingQuality(
        recall=float(recall.mean()),
        trustworthiness=float(trustworthiness.mean()),
        continuity=float(continuity.mean()),
        # The least of √(Σ(d - a·e)² / Σd²) over the scale a.
        stress=float(np.sqrt(max(0.0, 1 - (de / dd) * (de / ee)))),
        rnx_area=float(np.average(curve, weights=1 / np.arange(1, n - 1))),
        n_neighbors=k,
        rnx=curve,
        point_recall=recall,
        point_trustworthiness=trustworthiness,
        point_continuity=continuity,
    )


def _rank_scores(ranks: Array) -> Array:
    """Return 1 - Σ(rank - k)₊ over the most that this sum can be."""
    n, k = ranks.shape
    worst = k * (2 * n - 3 * k - 1) / 2 if 2 * k < n else (n - k) * (n - k - 1) / 2
    return 1 - np.maximum(ranks - k, 0).sum(axis=1) / max(worst, 1)
