import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler, normalize

import nearfar
from nearfar import preprocessing as steps
from nearfar._cli.inputs import preprocessing_steps
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError

RNG = np.random.default_rng(0)
DEPTH = RNG.uniform(0.5, 4, (20, 1))
COUNTS = RNG.poisson(DEPTH * RNG.lognormal(3, 2, 300)).astype(float)
TRAIN, NEW = COUNTS[:14], COUNTS[14:]
FORMS = [np.asarray, np.asfortranarray, sparse.csr_array, np.float32]


def size_factors(train, new):
    """Anders and Huber's formula, on the genes with no zero in training."""
    used = (train > 0).all(axis=0)
    ratios = np.where(new[:, used] > 0, new[:, used], np.nan) / stats.gmean(train[:, used])
    return np.exp(np.nanmedian(np.log(ratios), axis=1, keepdims=True))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (steps.Log(), np.log2(NEW + 1)),
        (steps.Log(offset=0, floor=20), np.log2(NEW.clip(20))),
        (steps.StandardizeSamples(), stats.zscore(NEW, axis=1)),
        (steps.StandardizeFeatures(), StandardScaler().fit(TRAIN).transform(NEW)),
        (steps.UnitLength(), normalize(NEW)),
        (steps.MedianOfRatios(), NEW / size_factors(TRAIN, NEW)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_new_samples_get_the_formula_with_the_training_statistics(step, expected, form):
    result = step.fit(form(TRAIN)).transform(form(NEW))
    assert result.dtype == np.float64
    np.testing.assert_allclose(dense(result), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", ["Log", "UnitLength", "MedianOfRatios", "Impute", "DropMissing"])
def test_sparse_counts_stay_sparse(name):
    assert getattr(steps, name)().fit_transform(sparse.csr_array(COUNTS)).nnz == (COUNTS > 0).sum()


def test_size_factors_ignore_a_few_genes_that_take_most_reads():
    counts = np.tile(np.arange(1.0, 101), (4, 1)) * [[1], [2], [3], [4]]
    counts[0, :5] *= 1e4
    corrected = steps.MedianOfRatios().fit_transform(counts)
    np.testing.assert_allclose(corrected[:, 5:], corrected[[1] * 4, 5:])


def test_single_cells_with_a_zero_in_every_gene_are_still_corrected():
    kept = np.random.default_rng(1).random((60, 400)) < 0.5
    depth = np.linspace(1, 8, 60)[:, None]
    corrected = steps.MedianOfRatios().fit_transform(kept * depth * np.arange(1, 401))
    levels = np.nanmean(np.where(kept, corrected, np.nan) / np.arange(1, 401), axis=1)
    assert levels.max() / levels.min() < 1.1


@pytest.mark.parametrize("form", FORMS)
def test_missing_values_get_the_training_median_or_lose_their_feature(form):
    holed = np.where(np.random.default_rng(2).random(COUNTS.shape) < 0.05, np.nan, COUNTS)
    train, new = holed[:14], holed[14:]
    filled = SimpleImputer(strategy="median").fit(train).transform(new)
    np.testing.assert_array_equal(
        dense(steps.Impute().fit(form(train)).transform(form(new))), filled
    )
    complete = ~np.isnan(train).any(axis=0)
    dropping = steps.DropMissing().fit(form(train))
    np.testing.assert_array_equal(dense(dropping.transform(form(new))), filled[:, complete])


def test_dropping_keeps_the_names_of_the_rest():
    table = pd.DataFrame({"a": [1, np.inf], "b": [3, 4.0]}, ["r", "s"])
    result = steps.DropMissing().set_output(transform="pandas").fit_transform(table)
    pd.testing.assert_frame_equal(result, table[["b"]])


def test_dropping_warns_where_no_feature_is_complete():
    with pytest.warns(UserWarning, match="the 1 with the fewest"):
        result = steps.DropMissing().fit_transform([[np.nan, np.nan], [1, np.nan], [3, 4]])
    assert result.tolist() == [[2], [1], [3]]


def test_flat_rows_and_columns_give_zeros():
    flat = np.array([[0.1, 0.1, 0.1], [0.0, 0.0, 0.0]])
    assert not steps.StandardizeSamples().fit_transform(flat).any()
    assert not steps.StandardizeFeatures().fit_transform(flat.T).any()
    assert not steps.UnitLength().fit_transform(flat)[1].any()


@pytest.mark.parametrize(
    ("step", "X", "message"),
    [
        (steps.Log(), [[-0.5, 3]], "logged already.*--log-floor"),
        (steps.Log(offset=0), [[0, 3]], "zeros"),
        (steps.Log(offset=-1), [[5, 3]], "at least 0"),
        (steps.MedianOfRatios(), [[-1, 3]], "not counts"),
        (steps.Impute(), [[np.nan]], "Every value is missing"),
        (steps.StandardizeFeatures(), sparse.eye_array(40_000), "over the limit.*--unit-length"),
    ],
)
def test_refusals(step, X, message):
    with pytest.raises(InputError, match=message):
        step.fit_transform(X)


def test_the_options_give_the_steps_in_the_order_that_makes_sense():
    assert preprocessing_steps({}) == []
    options = {"unit_length": True, "standardize": ("samples", "features"), "log_offset": 0.0}
    chosen = preprocessing_steps(options | {"missing": "drop", "median_of_ratios": True})
    assert " ".join(map(repr, chosen)) == (
        "DropMissing() MedianOfRatios() Log(offset=0.0) StandardizeSamples() "
        "StandardizeFeatures() UnitLength()"
    )


AMOUNTS = np.exp(RNG.normal(size=200) + RNG.normal(size=(30, 200)) / 2)


@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1, 1e9])
def test_a_log_gives_the_same_differences_in_any_units(unit):
    logged = steps.Log().fit_transform(unit * AMOUNTS)
    np.testing.assert_allclose(logged - logged[0], np.log2(AMOUNTS / AMOUNTS[0]), atol=0.27)
    assert np.abs(logged - logged[0] - np.log2(AMOUNTS / AMOUNTS[0])).mean() < 0.02


def test_proportions_with_zeros_stay_sparse_and_are_not_flattened(tmp_path):
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    log = steps.Log().fit(sparse.csr_array(shares))
    nearfar.save(log, tmp_path / "log")
    logged = nearfar.load(tmp_path / "log").transform(sparse.csr_array(shares))
    assert logged.nnz == np.count_nonzero(COUNTS)
    np.testing.assert_allclose(dense(logged), steps.Log().fit_transform(shares / 1000))
    assert np.corrcoef(dense(logged).ravel(), np.log2(COUNTS / DEPTH + 1).ravel())[0, 1] > 0.99


@pytest.mark.parametrize("whole", [True, False])
def test_zeros_that_are_gaps_are_not_logged(whole):
    X = 1e9 * AMOUNTS * (np.random.default_rng(1).random(AMOUNTS.shape) > 0.15)
    with pytest.raises(InputError, match="--missing-value 0"):
        steps.Log().fit(X.round() if whole else X)
    np.testing.assert_allclose(steps.Log(offset=1).fit_transform(X), np.log2(X + 1))


@pytest.mark.parametrize(
    "X",
    [
        np.log2(COUNTS + 1).round(5),
        np.log1p(1e4 * COUNTS / COUNTS.sum(axis=1, keepdims=True)).astype(np.float32),
        8 + 2 * np.log(AMOUNTS).clip(-3),
    ],
    ids=["counts", "single cells", "arrays"],
)
def test_no_second_log(X):
    with pytest.raises(InputError, match=r"logged already.*--log-offset"):
        steps.Log().fit(X)
