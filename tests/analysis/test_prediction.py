import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

import nearfar
from nearfar._prove import nested


@pytest.fixture
def few_folds(monkeypatch):
    """For tests of what is tried and stored. Those of the stated score run the real plan."""
    monkeypatch.setattr(nested, "PLANS", ((np.inf, 4, 1),))


def diluted(n, m, seed=0, shift=1.5):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = rng.normal(size=(n, m))
    X[:, :4] += shift * y[:, None]
    return X, np.array(["ill", "well"])[y]


def entry(result, name):
    return next(candidate for candidate in result.candidates if candidate.name == name)


@pytest.mark.parametrize("n", [120, 1200], ids=["nested", "hold-out"])
def test_the_stated_accuracy_is_that_on_fresh_samples(n):
    X, y = diluted(n, 250)
    result = nearfar.analyze(X, y)
    fresh = result.model.score(*diluted(3000, 250, seed=1))
    assert (result.goal, result.diagnosis.verdict) == ("classify", "diluted")
    assert result.interval[0] < fresh < result.interval[1]
    assert fresh > 0.88 > result.unreduced_score
    assert {feature.name for feature in result.details.features[:4]} == {"x0", "x1", "x2", "x3"}
    assert min(feature.stability for feature in result.details.features[:4]) > 0.9
    assert result.details.features[-1].stability < 0.9
    # Labelled samples are placed as new ones would be, so their classes lie no farther apart.
    new = diluted(3000, 250, seed=2)[0]
    gaps = [Y[1::2].mean() - Y[::2].mean() for Y in (result.embedding, result.model.transform(new))]
    assert gaps[0] == pytest.approx(gaps[1], rel=0.2)


def test_choosing_the_best_of_many_does_not_inflate_the_score_on_noise():
    results = [nearfar.analyze(*diluted(40, 120, seed, shift=0)) for seed in range(10)]
    luckiest = [max(c.score for c in result.candidates if c.score) for result in results]
    assert np.mean([result.score for result in results]) < 0.55 < np.mean(luckiest)
    assert all(result.worth.startswith("Nothing beats guessing") for result in results)


def test_no_prediction_depends_on_its_own_outcome():
    X = np.random.default_rng(0).normal(size=(30, 4))
    y = X[:, 0] + X[:, 1] ** 2
    before = nearfar.analyze(X, y, time_budget=1e-9).details.predicted
    y[y.argmax()] += 50  # Its rank, and so every fold, stays as it was.
    after = nearfar.analyze(X, y, time_budget=1e-9).details.predicted
    assert_allclose(after[y.argmax()], before[y.argmax()])
    assert np.abs(after - before).max() > 1


@pytest.mark.usefixtures("few_folds")
def test_doing_nothing_wins_where_it_is_best_and_equals_scikit_learn():
    X = np.random.default_rng(0).uniform(-1, 1, size=(400, 2))
    y = np.sin(7 * X).prod(axis=1) > 0
    result = nearfar.analyze(X[:300], y[:300])
    assert result.chosen == "No reduction"
    peer = KNeighborsClassifier(5).fit(X[:300], y[:300])
    assert_array_equal(result.model.predict(X[300:]), peer.predict(X[300:]))


@pytest.mark.usefixtures("few_folds")
def test_a_patients_samples_stay_on_one_side():
    rng = np.random.default_rng(0)
    patient = np.arange(120) // 4
    X = rng.normal(size=(30, 60))[patient] + 0.1 * rng.normal(size=(120, 60))
    assert nearfar.analyze(X, patient % 2, groups=False).score > 0.9
    assert not nearfar.analyze(X, patient % 2, groups=patient).details.beats_guessing


@pytest.mark.usefixtures("few_folds")
def test_copies_and_unlabelled_samples_change_no_score():
    X, y = diluted(40, 30)
    plain = nearfar.analyze(X, y)
    more = nearfar.analyze(np.vstack([X, X, X[:5] + 1]), [*y, *y, *[None] * 5])
    assert (more.score, more.chosen) == (plain.score, plain.chosen)
    assert_allclose(more.embedding[:80], np.vstack([plain.embedding] * 2))
    assert len(more.embedding) == 85


@pytest.mark.usefixtures("few_folds")
@pytest.mark.parametrize("numeric", [False, True])
def test_any_classifier_regressor_or_supervised_transformer_competes(numeric):
    X = np.random.default_rng(0).normal(size=(260, 4))
    y = np.sin(5 * X[:, 0]) * np.sin(5 * X[:, 1])
    y = y if numeric else np.where(y > 0, "far", "near")
    waves = FunctionTransformer(lambda X: np.sin(5 * X[:, :2]))
    kernel = make_pipeline(waves, StandardScaler(), (SVR if numeric else SVC)(C=30))
    own = {"PLS": PLSRegression(2), "kernel": kernel, "wrong": (SVC if numeric else SVR)()}
    result = nearfar.analyze(X[:200], y[:200], candidates=own)
    assert [entry(result, name).status for name in own] == ["compared", "chosen", "failed"]
    assert entry(result, "PLS").n_dimensions == 2
    assert_array_equal(result.model.predict(X[200:]), kernel.fit(X[:200], y[:200]).predict(X[200:]))
    assert result.table.shape == (200, 4)


@pytest.mark.usefixtures("few_folds")
def test_logs_are_tried_and_chosen_where_they_help():
    X, y = diluted(100, 40, shift=1.2)
    result = nearfar.analyze(np.exp(2.5 * X + 8), y)
    assert result.chosen.startswith("Log")
    assert result.model.score(np.exp(2.5 * diluted(500, 40, 1, 1.2)[0] + 8), np.tile(y, 5)) > 0.8


@pytest.mark.usefixtures("few_folds")
def test_own_candidates_compete_and_a_failure_stops_nothing(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 40))
    own = {
        "product": FunctionTransformer(lambda X: X[:, :1] * X[:, 1:2]),
        "broken": TruncatedSVD(500),
    }
    result = nearfar.analyze(X, X[:, 0] * X[:, 1] > 0, candidates=own)
    assert (result.chosen, entry(result, "broken").status) == ("product", "failed")
    assert "n_components" in entry(result, "broken").reason
    with pytest.warns(UserWarning, match="model.nearfar was not written"):
        result.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.html",
        "summary.json",
        "reduced.npy",
        "predictions.csv",
    }


@pytest.mark.usefixtures("few_folds")
def test_a_spent_budget_skips_candidates_and_says_so():
    result = nearfar.analyze(*diluted(60, 40), time_budget=1e-9)
    assert entry(result, "PCA, 10 components").reason == "The time budget ran out."
    assert result.chosen == "Screened LDA"


def test_weak_candidates_are_dropped_after_a_first_trial(monkeypatch):
    monkeypatch.setattr(nested, "FIRST_TRIAL", 150)
    result = nearfar.analyze(*diluted(1000, 150, shift=1.2))
    assert "dropped" in {candidate.status for candidate in result.candidates}
    assert result.score > 0.8


@pytest.mark.usefixtures("few_folds")
def test_preprocessing_is_part_of_the_model():
    X, y = diluted(60, 20)
    X[::7, 5] = np.nan
    with pytest.raises(ValueError, match="9 missing"):
        nearfar.analyze(X, y)
    result = nearfar.analyze(X, y, preprocessing=[nearfar.preprocessing.Impute()])
    assert result.model.score(X, y) > 0.85


@pytest.mark.usefixtures("few_folds")
def test_sparse_data_gives_the_dense_result():
    X, y = diluted(50, 200, shift=3)
    X[X < 1.3] = 0
    found, expected = nearfar.analyze(sparse.csr_array(X), y), nearfar.analyze(X, y)
    assert (found.chosen, found.score) == (expected.chosen, expected.score)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_stated_r2_is_that_on_fresh_samples(n_targets, request):
    if n_targets > 1:  # The plan is the same, and takes twice as long.
        request.getfixturevalue("few_folds")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 60))
    y = np.squeeze(2 * X[:, :n_targets] + X[:, 5:6] + rng.normal(size=(2100, n_targets)))
    result = nearfar.analyze(X[:100], y[:100])
    fresh = result.model.score(X[100:], y[100:])
    assert (result.goal, result.measure) == ("regress", "R²")
    assert result.interval[0] < fresh < result.interval[1] < result.interval[0] + 0.2
    assert fresh > 0.7
    assert result.details.rmse == pytest.approx([1] * n_targets, abs=0.25)


@pytest.mark.usefixtures("few_folds")
def test_a_useless_regression_is_said_not_to_beat_guessing():
    rng = np.random.default_rng(0)
    result = nearfar.analyze(rng.normal(size=(50, 60)), rng.normal(size=50))
    assert result.worth.startswith("Nothing beats guessing")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (None, {"goal": "classify"}, "needs class labels"),
        (np.linspace(0, 1, 30), {"goal": "classify"}, "continuous"),
        (list("ab") * 15, {"goal": "regress"}, "must be numbers"),
        (["a"] * 29 + ["b"], {}, "only 1 sample"),
        (["a"] * 30, {}, "only one class"),
        ([0, 1] * 10, {}, "each of the 30 samples"),
        ([0, 1] * 15, {"groups": [0, 1, 2] * 10}, "at least 5 groups"),
        (None, {"goal": "sort"}, "must be one of"),
        (None, {"recall": 90}, "at most 1"),
        (None, {"candidates": ["pca"]}, "list of transformers"),
    ],
)
def test_bad_requests_name_their_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        nearfar.analyze(diluted(30, 5)[0], y, **options)


def test_raw_colon_is_logged_and_standardised(public_data):
    colon = nearfar.read(public_data("colon.csv.gz"), label="label")
    result = nearfar.analyze(colon.X, colon.y)
    assert result.chosen.startswith("Log, standardised samples")
    assert result.details.error <= 0.15


@pytest.mark.usefixtures("few_folds")
def test_rows_that_are_equal_by_chance_all_count():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 5))
    y = X[:, 0] ^ (rng.random(400) < 0.15)
    assert nearfar.analyze(X, y).score == pytest.approx(np.mean(y == X[:, 0]), abs=0.03)
