"""The vote of a sample's nearest neighbours."""

import numpy as np

from nearfar._core.types import Array


def count_votes(codes: Array, n_classes: int) -> Array:
    """Return (queries, classes) shares of the vote, from (queries, k) codes, nearest first.

    Nearer neighbours weigh slightly more: enough to settle a tie, and never to outvote a majority.
    """
    weights = 1 + 1e-3 * 0.5 ** np.arange(codes.shape[1])
    votes = np.zeros((len(codes), n_classes))
    np.add.at(votes, (np.arange(len(codes))[:, None], codes), weights / weights.sum())
    return votes
