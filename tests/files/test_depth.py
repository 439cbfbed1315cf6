"""MedianOfRatios against depths that are known."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats

import nearfar
from nearfar._compute import sources, stored
from nearfar._compute.validation import dense
from nearfar._io.model import decode
from nearfar.preprocessing import MedianOfRatios

TYPES = np.arange(150) % 3


@cache
def cells(zeros, dispersion=0.3):
    """Return negative binomial counts, in which a tenth of the genes mark each type, and depths."""
    rng = np.random.default_rng(0)
    folds = np.exp((rng.random((3, 2000)) < 0.1) * rng.normal(0, 1.5, (3, 2000)))
    depth = rng.lognormal(0, 0.5, len(TYPES))
    means = depth[:, None] * rng.lognormal(0, 1.8, 2000) * folds[TYPES]

    def excess(level):
        return ((1 + dispersion * np.exp(level) * means[:30]) ** (-1 / dispersion)).mean() - zeros

    means *= np.exp(optimize.brentq(excess, -20, 20))
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means)), depth


def log_factors(X, train=None):
    corrected = MedianOfRatios().fit(X if train is None else train).transform(X)
    return np.log(X.sum(axis=1) / corrected.sum(axis=1))


def deseq(X):
    complete = X[:, X.all(axis=0)]
    return np.median(np.log(complete / stats.gmean(complete)), axis=1)


def assert_follows(found, depth, error):
    assert np.std(found - np.log(depth)) < error
    assert np.polyfit(np.log(depth), found, 1)[0] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("dispersion", [0.3, 2])
@pytest.mark.parametrize(("zeros", "error"), [(0.5, 0.06), (0.8, 0.08), (0.91, 0.11), (0.98, 0.2)])
def test_depth_is_removed_from_single_cells_and_new_ones(zeros, error, dispersion):
    X, depth = cells(zeros, dispersion)
    assert_follows(log_factors(X, train=X[:100]), depth, error)


def test_depth_is_removed_where_each_molecule_gave_many_reads():
    X, depth = cells(0.8)
    reads = np.ceil(X * np.random.default_rng(1).lognormal(3, 0.7, X.shape))
    assert_follows(log_factors(reads), depth, 0.12)


@pytest.mark.parametrize("zeros", [0.5, 0.8, 0.91])
@pytest.mark.parametrize("changed", [TYPES == 0, np.arange(150) == 7], ids=["a type", "one cell"])
@pytest.mark.parametrize("trained_on_them", [True, False])
def test_a_few_huge_genes_hardly_move_a_factor(zeros, changed, trained_on_them):
    X = cells(zeros)[0]
    huge = X.copy()
    huge[np.ix_(changed, X.sum(axis=0).argsort()[-5:])] *= 10_000
    shift = log_factors(huge, huge if trained_on_them else X) - log_factors(X)
    assert abs(shift[changed].mean() - shift[~changed].mean()) < 0.15


def test_factors_change_by_degrees_as_genes_gain_zeros():
    X = cells(0.3)[0].copy()
    steps, weights = [], []
    for genes in np.array_split(np.flatnonzero(X.all(axis=0)), 25):
        X[0, genes] = 0
        model = MedianOfRatios().fit(X)
        weights.append(model.median_weight_)
        steps.append(np.log(model.transform(X[1:30]).sum(axis=1)))
    assert (weights[0], weights[-1]) == (1, 0)
    assert np.abs(np.diff(weights)).max() < 0.1
    assert np.abs(np.diff(steps, axis=0)).mean(axis=1).max() < 0.02


@pytest.mark.parametrize("rate", [0.3, 0.1, 0.03, 0.01, 0.003, 0.001])
def test_a_model_of_deep_samples_corrects_a_shallow_one(rate):
    X = cells(0.1)[0][:30]
    thinned = np.random.default_rng(1).binomial(X, rate)
    assert abs(np.mean(log_factors(thinned, X) - deseq(X)) - np.log(rate)) < 0.12


@pytest.mark.parametrize("zeros", [0.4, 0.91])
def test_a_factor_is_the_same_alone_sparse_from_disk_and_saved(zeros, tmp_path, monkeypatch):
    X = np.vstack([cells(zeros)[0][:60, :800], np.zeros((int(zeros > 0.5), 800))])
    model = MedianOfRatios().fit(X)
    assert 0 < model.median_weight_ < 1 or zeros > 0.5
    expected = model.transform(X)
    assert_array_equal([model.transform(row[None])[0] for row in X], expected)
    nearfar.save(model, tmp_path / "model")
    assert_array_equal(nearfar.load(tmp_path / "model").transform(X), expected)
    found = MedianOfRatios().fit_transform(sparse.csr_array(X))
    assert found.nnz == np.count_nonzero(X)
    assert_allclose(dense(found), expected, rtol=1e-10)
    for module in (stored, sources):
        monkeypatch.setattr(module, "SLAB_BYTES", 2**16)
    monkeypatch.setattr(stored, "GATHERED_SHARE", 2e-6)
    np.save(tmp_path / "X.npy", X)
    found = MedianOfRatios().fit_transform(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert isinstance(found, stored.Stored)
    assert_allclose(np.asarray(found), expected, rtol=1e-10)


@pytest.mark.parametrize(
    "train", [np.zeros((2, 3)), [[0, 5, 1]], np.eye(3), [[0, 0, 0], [1, 2, 0]]]
)
def test_empty_samples_and_unseen_genes_give_numbers(train):
    corrected = MedianOfRatios().fit(train).transform([[0, 0, 0], [4, 0, 0], [0, 0, 2]])
    assert np.isfinite(corrected).all()
    assert_array_equal(corrected > 0, [[0, 0, 0], [1, 0, 0], [0, 0, 1]])


def test_a_released_model_of_single_cells_keeps_its_median_of_nonzero_counts(tmp_path):
    X = cells(0.8)[0]
    X = X[:, X.any(axis=0)]
    logs = np.log(np.where(X > 0, X, np.nan))
    levels = np.nanmean(logs, axis=0)
    state = {"n_features_in_": X.shape[1], "reference_": {"array": 0}}
    node = {"estimator": {"type": "MedianOfRatios", "parameters": {}, "state": state}}
    nearfar.save(decode(node, lambda _: np.exp(levels), version=1), tmp_path / "again")
    expected = X / np.exp(np.nanmedian(logs - levels, axis=1, keepdims=True))
    assert_allclose(nearfar.load(tmp_path / "again").transform(X), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "rate", "error"),
    [("SRP029880.raw_counts.tsv", 1e-6, 0.12), ("featurecounts.txt", 1e-4, 0.1)],
)
def test_real_bulk_counts_get_deseq_factors_and_thinned_ones_their_rates(
    name, rate, error, public_data
):
    X = nearfar.read(public_data(f"formats/{name}")).X.astype(int)
    assert_allclose(log_factors(X), deseq(X), atol=1e-12)
    rng, rows = np.random.default_rng(0), np.arange(60) % len(X)
    rates = rate * rng.lognormal(0, 0.6, len(rows))
    thinned = rng.binomial(X[rows], rates[:, None])
    assert (thinned == 0).mean() > 0.7
    assert_follows(log_factors(thinned), rates * np.exp(deseq(X))[rows], error)


def test_real_cells_thinned_by_known_rates(public_data):
    X = dense(nearfar.read(public_data("formats/10x_v3")).X).astype(int)
    X, rng = X[X.sum(axis=1) >= 40], np.random.default_rng(0)
    rates = rng.uniform(0.25, 1, len(X))
    thinned = rng.binomial(X, rates[:, None])
    assert_follows(log_factors(thinned, X) - log_factors(X), rates, 0.2)
