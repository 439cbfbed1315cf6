"""Data, and recall by brute force."""

import numpy as np
from scipy.spatial.distance import cdist


def decaying(n, seed=0, m=32):
    """Return float32 rows whose spectrum decays, along axes that mix the features."""
    turn = np.linalg.qr(np.random.default_rng(m).normal(size=(m, m)))[0]
    X = np.random.default_rng(seed).normal(size=(n, m)) * 0.88 ** np.arange(m) @ turn + 0.1
    return X.astype(np.float32)


def distances(queries, stored, metric):
    if metric == "inner_product":
        return -queries.astype(float) @ stored.T
    return cdist(queries, stored, "cityblock" if metric == "manhattan" else metric)


def nearest(queries, stored, metric="euclidean", k=10):
    return np.argsort(distances(queries, stored, metric), axis=1, kind="stable")[:, :k]


def recall(found, truth):
    return (found[:, :, None] == truth[:, None]).any(axis=1).mean()


def fresh_recall(model, stored, queries, metric="euclidean", **options):
    found = model.search(model.encode(stored), queries, 10, **options)[1]
    return recall(found, nearest(queries, stored, metric))
