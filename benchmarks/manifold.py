"""Isomap, LLE and embedding_quality beside scikit-learn and tapkee.

python benchmarks/manifold.py             # every job, in about twenty minutes
python benchmarks/manifold.py lle auto    # some of them
"""

import multiprocessing
import time
from functools import partial

import numpy as np
from harness import fashion_mnist, peak_memory, report, report_ratio, run_jobs, timed
from scipy.spatial import procrustes
from sklearn import manifold
from sklearn.datasets import make_swiss_roll
from sklearn.linear_model import LinearRegression

import nearfar

K = 12
#: Seconds that tapkee gets.
PATIENCE = 420


def swiss_roll(n, seed=0, noise=0.0):
    """Return scikit-learn's roll, and each point's place on the unrolled sheet."""
    X, turn = make_swiss_roll(n, noise=noise, random_state=seed)
    height = make_swiss_roll(n, random_state=seed)[0][:, 1]
    return X, np.column_stack([(turn * np.hypot(1, turn) + np.arcsinh(turn)) / 2, height])


DATA = {
    "Swiss roll": lambda: swiss_roll(10_000)[0],
    "Fashion-MNIST": lambda: fashion_mnist(10_000)[0].astype(np.float64),
}


def exact_isomap(name):
    X = DATA[name]()
    ours, Y = timed(lambda: nearfar.Isomap(n_neighbors=K, n_landmarks=None).fit_transform(X))
    return X, ours, Y


def scikit_learn_isomap(X):
    return timed(lambda: manifold.Isomap(n_neighbors=K, n_jobs=-1).fit_transform(X), 1)


def isomap(name):
    X, ours, Y = exact_isomap(name)
    theirs, expected = scikit_learn_isomap(X)
    report_ratio(f"exact Isomap, {name}", ours, "scikit-learn", theirs, 10)
    error = procrustes(expected, Y)[2]
    report("its Procrustes error against scikit-learn", f"{error:.1e}", "1e-6", error < 1e-6)


def tapkee_seconds(X):
    import tapkee

    # Its tree is slow on images. It doubles k there until its graph connects, and fails otherwise.
    options = {"neighbors_method": "brute"} if X.shape[1] > 3 else {}
    return timed(lambda: tapkee.embed(X.T, method="isomap", num_neighbors=K, **options), 1)[0]


def isomap_beside_tapkee(name):
    X, ours, _ = exact_isomap(name)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            peer, theirs = "tapkee", pool.apply_async(tapkee_seconds, [X]).get(PATIENCE)
        except multiprocessing.TimeoutError:
            peer, theirs = "tapkee, stopped unfinished", PATIENCE
    report_ratio(f"exact Isomap, {name}", ours, peer, theirs, 10)


def prepare_landmarks(limit):
    X, sheet = swiss_roll(1_000_000)
    nearfar.Isomap(n_landmarks=64).fit(X[:2000])  # Loads the compiled loops.

    def job():
        seconds, model = timed(lambda: nearfar.Isomap().fit(X), 1)
        error = procrustes(sheet, model.embedding_)[2]
        chosen = f"k = {model.n_neighbors_}, {len(model.landmarks_)} landmarks"
        name = f"Isomap with its defaults, Swiss roll of 1,000,000 ({chosen})"
        report(name, f"{seconds:.1f} s", f"{limit:.1f} s (3× scikit-learn's)", seconds < limit)
        report("its Procrustes error against the sheet", f"{error:.1e}", "0.01", error < 0.01)

    return job


def landmarks():
    theirs, _ = scikit_learn_isomap(DATA["Swiss roll"]())
    memory("its peak memory", partial(prepare_landmarks, 3 * theirs), 4000)


def landmark_choice():
    X = DATA["Fashion-MNIST"]()
    exact = nearfar.Isomap(n_neighbors=K).fit_transform(X)
    for rule in "maxmin", "kmeans":
        for count in 64, 256, 1024:
            model = nearfar.Isomap(n_neighbors=K, n_landmarks=count, landmarks=rule)
            error = procrustes(exact, model.fit_transform(X))[2]
            print(f"| {count} {rule} landmarks, Fashion-MNIST | {error:.4f} from exact | | |")


def lle():
    X = DATA["Fashion-MNIST"]()
    ours, Y = timed(lambda: nearfar.LocallyLinearEmbedding(n_neighbors=K).fit_transform(X), 2)
    peer = manifold.LocallyLinearEmbedding(n_neighbors=K, n_jobs=-1, random_state=0)
    theirs, expected = timed(lambda: peer.fit_transform(X), 1)
    report_ratio("LLE, Fashion-MNIST", ours, "scikit-learn", theirs, 2)
    print(f"| its Procrustes error against scikit-learn | {procrustes(expected, Y)[2]:.1e} | | |")


def prepare_large_lle(method):
    X, sheet = swiss_roll(200_000)

    def job():
        start = time.perf_counter()
        Y = nearfar.LocallyLinearEmbedding(method=method).fit_transform(X)
        seconds, fit = time.perf_counter() - start, LinearRegression().fit(Y, sheet).score(Y, sheet)
        print(f"| {method} LLE, Swiss roll of 200,000 | {seconds:.1f} s, R² {fit:.3f} | | |")

    return job


def large_lle():
    for method in "standard", "modified":
        memory("its peak memory", partial(prepare_large_lle, method), 4000)


def quality():
    X = fashion_mnist(10_000)[0]
    Y = nearfar.PCA(2).fit_transform(X)
    ours, found = timed(lambda: nearfar.embedding_quality(X, Y))
    theirs, expected = timed(lambda: manifold.trustworthiness(X, Y, n_neighbors=10))
    report_ratio("embedding_quality, 10,000 × 784", ours, "scikit-learn", theirs, 4)
    difference = abs(found.trustworthiness - expected)
    report("difference in trustworthiness", f"{difference:.1e}", "1e-4", difference < 1e-4)


def prepare_large_quality():
    X = fashion_mnist()[0]
    Y = nearfar.PCA(2).fit_transform(X)

    def job():
        seconds, _ = timed(lambda: nearfar.embedding_quality(X, Y), 1)
        print(f"| embedding_quality, 60,000 × 784 | {seconds:.1f} s | | |")

    return job


def auto():
    for noise in 0, 0.1, 0.2, 0.3, 0.4, 0.5:
        rolls = (swiss_roll(1000, seed, noise) for seed in range(20))
        errors = np.array([procrustes(S, nearfar.Isomap().fit_transform(X))[2] for X, S in rolls])
        good = int((errors < 0.02).sum())
        measured = f"{good} of 20 under 0.02 (worst {errors.max():.4f})"
        report(f'n_neighbors="auto", noise {noise}', measured, "19", good >= 19)


def memory(job, prepare, limit):
    peak, _ = peak_memory(prepare)
    report(job, f"{peak:,.0f} MB", f"{limit:,} MB", peak < limit)


JOBS = {
    "isomap-roll": partial(isomap, "Swiss roll"),
    "isomap-fashion": partial(isomap, "Fashion-MNIST"),
    "tapkee-roll": partial(isomap_beside_tapkee, "Swiss roll"),
    "tapkee-fashion": partial(isomap_beside_tapkee, "Fashion-MNIST"),
    "landmarks": landmarks,
    "landmark-choice": landmark_choice,
    "lle": lle,
    "lle-large": large_lle,
    "quality": quality,
    "quality-large": partial(memory, "its peak memory", prepare_large_quality, 1500),
    "auto": auto,
}

if __name__ == "__main__":
    run_jobs(JOBS)
