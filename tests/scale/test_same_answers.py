"""Data that is not in memory gives the answers of data that is."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import nearfar
from nearfar import preprocessing
from nearfar._compute import sources
from nearfar._compute.stored import Stored, transformed
from nearfar._compute.validation import as_matrix, dense
from nearfar._diagnose import sample, survey

SPARSE = ("csr", "csc", "sparse dask")
KINDS = ("npy", "fortran", "hdf5", "zarr", "dask", *SPARSE)
ESTIMATORS = [
    nearfar.PCA(3),
    nearfar.RandomProjection(5),
    nearfar.RandomProjection(5, kind="sparse"),
    nearfar.FisherLDA(),
    nearfar.ScreenedLDA(12),
    *(nearfar.Screening(6, method=name) for name in ("sis", "dcor", "cat", "iterated")),
]


def assert_close(found, expected):
    found, expected = dense(found), dense(expected)
    assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


def assert_same_record(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same_record(one, other)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-7)
    else:
        assert found == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(700, 24), (24, 700)], ids=["tall", "wide"])
def test_any_rows_and_columns_are_read_as_numpy_takes_them(kind, shape, store, make_data):
    X = make_data(*shape, density=0.5)[0]
    lazy = as_matrix(store(X, kind), stored=True)
    assert isinstance(lazy, Stored)

    def keys(length):
        positions = st.lists(st.integers(-length, length - 1), min_size=1, max_size=30)
        return positions | st.slices(length).filter(lambda span: len(range(length)[span]))

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(keys(shape[0]), keys(shape[1]))
    def check(rows, columns):
        assert_array_equal(lazy[rows, columns], X[rows][:, columns])
        assert_array_equal(lazy.T[columns][:, rows].T, X[rows][:, columns])

    check()


@pytest.mark.parametrize("kind", ["hdf5", "dask", "csr"])
def test_estimators(kind, data, store, monkeypatch):
    monkeypatch.setattr("nearfar._methods.selection.residuals.BLOCK_VALUES", 2**12)
    (X, y), lazy = data, store(data[0], kind)
    for estimator in ESTIMATORS:
        found, expected = clone(estimator).fit(lazy, y), clone(estimator).fit(X, y)
        assert_close(found.transform(lazy), expected.transform(X))
        if hasattr(estimator, "off_data"):
            assert_array_equal(found.off_data(lazy), expected.off_data(X))
    assert nearfar.relative_variance(lazy) == pytest.approx(nearfar.relative_variance(X), rel=1e-9)


def test_the_flagship_and_a_numeric_target(data, store):
    (X, y), lazy = data, store(data[0], "npy")
    found, expected = (nearfar.ScreenedLDA().fit(form, y).predict_proba(form) for form in (lazy, X))
    assert_close(found, expected)
    assert_close(*(nearfar.Screening().fit(form, X[:, 3] + y).scores_ for form in (lazy, X)))


@pytest.mark.parametrize("shape", [(700, 520), (520, 700)], ids=["tall", "wide"])
def test_sparse_pca_in_slabs_equals_the_dense_svd(shape, make_data):
    X = make_data(*shape, density=0.1)[0]
    X[:, 1:6] *= 2.0 ** np.arange(2, 7)
    expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:3]
    assert_close(nearfar.PCA(3).fit(sparse.csr_array(X)).singular_values_, expected)


@pytest.mark.parametrize("kind", ["npy", "csr"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_neighbours_equal_brute_force(kind, metric, data, store):
    X = data[0]
    lazy, queries = store(X, kind), X[:7] + np.linspace(0, 1, X.shape[1])
    name = metric.replace("manhattan", "cityblock")
    distances, indices = nearfar.kneighbors(lazy, 5, queries=queries, metric=metric)
    assert_array_equal(indices, cdist(queries, X, name).argsort(axis=1)[:, :5])
    assert_allclose(distances, np.sort(cdist(queries, X, name))[:, :5], rtol=1e-6)
    own = nearfar.kneighbors(lazy, 3, metric=metric)[1]
    assert_array_equal(own, cdist(X, X, name).argsort(axis=1)[:, 1:4])


@pytest.mark.parametrize("shape", [(1500, 8), (30, 900)], ids=["tall", "wide"])
def test_ties_across_slabs_go_to_the_lower_index(shape, store):
    X = np.random.default_rng(0).integers(3, size=shape).astype(np.int8)
    squares = cdist(X, X, "sqeuclidean") + np.diag(np.full(len(X), np.inf))
    expected = squares.argsort(axis=1, kind="stable")[:, :9]
    assert_array_equal(nearfar.kneighbors(store(X, "npy"), 9)[1], expected)


@pytest.mark.parametrize(
    ("kind", "metric"), [("npy", "euclidean"), ("dask", "cosine"), ("csr", "euclidean")]
)
def test_diagnose(kind, metric, data, store, monkeypatch):
    monkeypatch.setattr(survey, "ALL_QUERIES_UP_TO", 600)
    monkeypatch.setattr(survey, "COMPARISON_COST", 0)
    X, y = data
    X[-1], X[:, -1], X[:, 5] = X[2], X[:, 1], 7
    names = {"sample_names": range(X.shape[0]), "feature_names": range(X.shape[1])}
    found, expected = (
        nearfar.diagnose(form, y, metric=metric, **names) for form in (store(X, kind), X)
    )
    assert {"duplicate_rows", "copied_columns"} <= {finding.kind for finding in found.findings}
    assert_same_record(found.to_dict(), expected.to_dict())


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_very_wide_data_gets_its_verdict_from_all_features(metric, store, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 3000))
    X[:, 1234] += 5 * y
    expected = nearfar.diagnose(X, y, metric=metric)
    monkeypatch.setattr(sample, "SAMPLE_VALUES", 40 * 200)
    monkeypatch.setattr(sample, "BYTES_FOR_VALUE", 10**9)
    monkeypatch.setattr(sample, "FEWEST_ROWS", 40)
    found = nearfar.diagnose(store(X, "npy"), y, metric=metric)
    assert (found.verdict, found.n_features_sampled) == ("diluted", 200)
    for name in ("neighbor_agreement", "relative_contrast", "relative_variance", "signal", "hubs"):
        assert_same_record(found.to_dict()[name], expected.to_dict()[name])


@pytest.mark.parametrize("kind", ["npy", "csr"])
@pytest.mark.parametrize("name", preprocessing.__all__)
def test_preprocessing_is_applied_as_the_data_is_read(name, kind, data, store):
    X, step = np.abs(data[0]), getattr(preprocessing, name)()
    if name in ("Impute", "DropMissing"):
        X[::7, 2] = np.nan
    found = clone(step).fit_transform(store(X, kind))
    assert isinstance(found, Stored)
    assert_close(found, step.fit_transform(X))


def test_evaluate(data, store):
    (X, y), model = data, make_pipeline(preprocessing.StandardizeSamples(), nearfar.ScreenedLDA(4))
    found, expected = (
        nearfar.evaluate(model, form, y, n_splits=3) for form in (store(X, "npy"), X)
    )
    assert_array_equal(found.errors, expected.errors)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_search(metric, store, make_data, tmp_path):
    X = make_data(500, 24)[0]
    found, expected = (
        nearfar.analyze(form, goal="search", metric=metric, recall=0.6, codes="pca+8-bit")
        for form in (store(X, "npy"), X)
    )
    assert found.chosen == "PCA + 8-bit"
    assert_same_record(found.details.to_dict(), expected.details.to_dict())
    found.save(tmp_path / "out")
    assert_close(np.load(tmp_path / "out/reduced.npy"), expected.embedding)
    assert np.array_equal(np.load(tmp_path / "out/codes.npy"), expected.model.encode(X))


def test_no_read_is_larger_than_a_slab(data, store, monkeypatch):
    (X, y), sizes, read = data, [], sources._Reader.__call__

    def recorded(reader, where):
        sizes.append(len(where[0]) * len(where[1]))
        return read(reader, where)

    monkeypatch.setattr(sources._Reader, "__call__", recorded)
    monkeypatch.setattr("nearfar._methods.selection.residuals.BLOCK_VALUES", 2**12)
    for estimator in (nearfar.PCA(2), nearfar.Screening(2), nearfar.FisherLDA()):
        estimator.fit(store(X, "npy"), y).transform(store(X, "npy"))
    nearfar.kneighbors(store(X, "npy"), 2, queries=X[:2])
    assert 0 < 4 * max(sizes) <= 2**15 < X.nbytes / 3


def test_bad_values_are_located_in_the_whole(data, store):
    X = data[0]
    X[-2, -3] = X[-1, 1] = np.nan
    where = f"2 missing.*row index {len(X) - 2}, column index {X.shape[1] - 3}"
    with pytest.raises(ValueError, match=where):
        nearfar.PCA(2).fit(store(X, "npy"))
    X[-2:] = 0
    with pytest.raises(ValueError, match=f"2 such rows .the first at index {len(X) - 2}"):
        nearfar.kneighbors(store(X, "hdf5"), 1, queries=X[:1], metric="cosine")


def test_other_methods_load_within_the_limit_and_refuse_past_it(store, make_data, monkeypatch):
    X = make_data(300, 1000)[0]
    lazy = store(X, "hdf5")
    assert_close(*(nearfar.ClassicalMDS().fit_transform(form) for form in (lazy, X)))
    monkeypatch.setenv("NEARFAR_MEMORY", "1MB")
    with pytest.raises(ValueError, match=r"needs 1\.2 MB, over the limit.*reads it in blocks"):
        nearfar.Isomap().fit(lazy)


@pytest.mark.filterwarnings("ignore:Transforming to str index")
def test_a_view_of_backed_anndata_stays_on_disk(store, make_data):
    X, y = make_data(900, 30)
    cells = store(X, "csr")
    assert isinstance(as_matrix(cells[y > 0], stored=True), Stored)
    model = nearfar.PCA(2).fit(cells[y > 0, ::-1])
    assert_close(model.transform(cells[y > 0]), nearfar.PCA(2).fit_transform(X[y > 0, ::-1]))


def test_a_lazy_result_behaves_as_an_array_does(store, make_data):
    X, step = np.abs(make_data(900, 30)[0]), preprocessing.Log()
    logs = step.fit_transform(store(X, "dask"))
    step.set_params(offset=5)
    assert_allclose(logs[np.ix_([1, 2], [3, 4])], np.log2(1 + X[1:3, 3:5]), rtol=1e-6)
    table = step.set_output(transform="pandas").fit_transform(store(X, "dask"))
    assert_allclose(table, np.log2(5 + X), rtol=1e-6)


def test_the_size_of_a_sparse_dask_array_counts_all_blocks(store, make_data):
    X = make_data(900, 30)[0]
    X[:450] = 0
    assert as_matrix(store(X, "sparse dask"), stored=True).density == 0.5


def test_search_tries_as_many_dimensions_as_the_limit_allows(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 2000))
    monkeypatch.setenv("NEARFAR_MEMORY", "5MB")
    assert nearfar.analyze(X, goal="search", codes="float32").embedding.shape == (200, 3)


def test_a_few_columns_of_a_lazy_result_hold_no_others(store):
    X = np.random.default_rng(0).random((20_000, 40))
    doubled = transformed(lambda rows: 2 * rows, as_matrix(store(X, "npy"), stored=True))
    doubled[:9].load()
    tracemalloc.start()
    first = doubled[:, :1].load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(first, 2 * X[:, :1])
    assert peak < X.nbytes / 2
