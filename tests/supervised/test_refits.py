"""Supervised coordinates and probabilities claim no more than held-out samples bear out."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import nearfar
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._methods.linear.neighbor_vote import NeighborVote
from nearfar._prove import guessing, links, nested, refits
from nearfar._prove.stage import Stage


def classes(n, shift=0.0, n_classes=2, seed=0, m=1000):
    X, y = np.random.default_rng(seed).normal(size=(n, m)), np.arange(n) % n_classes
    X[:, :100] += shift * (y[:, None] == np.arange(100) % n_classes)
    return X, y


@pytest.fixture
def few_folds(monkeypatch):
    monkeypatch.setattr(nested, "PLANS", nested.PLANS[-1:])


@pytest.mark.parametrize("method", ["lda", "screened-lda", "analyze"])
def test_labelled_noise_is_not_separated_and_its_model_gives_the_priors(
    method, tmp_path, few_folds
):
    X, y = classes(40)[0], np.repeat(["a", "b"], [24, 16])
    table = pd.DataFrame(X).add_prefix("g")
    result = (
        nearfar.analyze(table, y)
        if method == "analyze"
        else nearfar.reduce(table, y, method=method)
    )
    result.save(tmp_path)
    written = pd.read_csv(tmp_path / "reduced.csv").select_dtypes("float").to_numpy()
    np.testing.assert_allclose(written, result.embedding, rtol=1e-5)
    assert stats.ttest_ind(written[:24], written[24:]).pvalue.min() > 1e-3
    applied = nearfar.apply(tmp_path / "model.nearfar", classes(50, seed=1)[0])
    np.testing.assert_allclose(applied.table.probability_a, 0.6)
    assert "chance" in {finding.kind for finding in applied.findings}


def test_a_target_that_is_noise_is_predicted_by_its_mean():
    X, y = classes(40)[0], np.random.default_rng(1).normal(size=40)
    result = nearfar.reduce(X, y, method="pls")
    assert stats.pearsonr(result.embedding[:, 0], y).statistic < 0.4
    np.testing.assert_allclose(result.model.predict(X), y.mean())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_labelled_samples_fall_like_new_ones(n_classes):
    X, y = classes(480, 1.0, n_classes)
    result = nearfar.reduce(X, np.where(np.arange(480) < 80, y, np.nan), method="lda")
    Y = result.embedding
    np.testing.assert_allclose(Y[80:], result.model.transform(X[80:]))
    for code in range(n_classes):
        known, new = Y[:80][y[:80] == code].mean(axis=0), Y[80:][y[80:] == code].mean(axis=0)
        assert np.linalg.norm(known - new) < 0.35 * np.linalg.norm(new)


def test_a_projection_places_copies_together_and_a_selection_keeps_its_values(few_folds):
    X, y = classes(30, 1.5, m=200)
    X, y = np.r_[X, X[:3]], np.r_[y, y[:3]]
    result = nearfar.analyze(X, y)
    assert result.embedding.shape == (33, 1)
    np.testing.assert_array_equal(result.embedding[:3], result.embedding[30:])
    assert not np.allclose(result.embedding, result.model.transform(X))
    kept = nearfar.reduce(X, y, method="screening", dims=5)
    np.testing.assert_array_equal(kept.embedding, X[:, kept.model[-1].get_support()])


def test_only_steps_that_the_outcome_shapes_are_refitted():
    screen, pca, vote = nearfar.Screening(), nearfar.PCA(), NeighborVote()
    assert not any(map(refits.projects, [[screen, vote], [pca, vote], [pca, screen, SVC()]]))
    projections = [nearfar.FisherLDA()], [LinearDiscriminantAnalysis(), vote], [screen, pca, vote]
    assert all(map(refits.projects, projections))


@pytest.mark.parametrize("step", [nearfar.FisherLDA(), NeighborVote(sureness=3)])
def test_a_weak_model_keeps_its_predictions_and_gets_probabilities_that_hold(step):
    X, y = classes(1100, 0.3)
    design = Design(np.arange(100), Outcome.of(y[:100], 100))
    splits = refits.blind_splits(design, np.random.default_rng(0))
    fits = refits.refits([step], lambda a, b: Stage(X[a], X[b], design.take(a)), design, splits)
    model = make_pipeline(step).fit(X[:100], y[:100])
    predicted, loss = model.predict(X[100:]), log_loss(y[100:], model.predict_proba(X[100:]))
    held = design.take(np.concatenate([fit.held for fit in fits]))
    link = links.link_of(links.logistic, held, np.vstack([fit.outputs for fit in fits]))
    guessing.finish(model, link, design, None, None)
    np.testing.assert_array_equal(model.predict(X[100:]), predicted)
    assert log_loss(y[100:], model.predict_proba(X[100:])) < min(loss, np.log(2))


@pytest.mark.parametrize("step", [SVC(), NeighborVote()])
def test_any_predictor_that_guesses_gives_way_to_the_priors(step):
    X, y = classes(30)[0], np.repeat([0, 1], [10, 20])
    model = make_pipeline(nearfar.PCA(2), step).fit(X, y)
    guessing.give_up(model, Design(np.arange(30), Outcome.of(y, 30)), 2)
    np.testing.assert_allclose(model.predict_proba(X), np.tile([1 / 3, 2 / 3], (30, 1)))
    assert (model.transform(X).shape, model.score(X, y)) == ((30, 2), pytest.approx(2 / 3))


def test_predictions_that_only_follow_the_batch_do_not_beat_guessing():
    rng, batch = np.random.default_rng(0), np.arange(100) // 50
    outcome = Outcome.of(batch ^ (np.arange(100) % 5 == 0), 100)
    pooled, within = (Design(np.arange(100), outcome, batches) for batches in (None, batch))
    assert guessing.standing(pooled, np.eye(2)[batch], rng) == (True, True)
    assert guessing.standing(within, np.eye(2)[batch], rng) == (False, False)


def test_no_axis_of_noise_separates_many_classes():
    y = np.arange(60) % 10
    first_axes = [
        nearfar.reduce(classes(60, seed=s)[0], y, method="lda").embedding[:, 0] for s in range(8)
    ]
    assert np.median([stats.f_oneway(*axis.reshape(6, 10).T).pvalue for axis in first_axes]) > 0.1


def test_a_rare_class_that_is_never_the_likeliest_keeps_its_probabilities():
    X, y = np.random.default_rng(0).normal(size=(3000, 50)), np.arange(3000) % 20 == 0
    X[:, :5] += 0.6 * y[:, None]
    model = nearfar.reduce(X[:1000], y[:1000], method="lda").model
    assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) > 0.7


def test_one_target_that_can_be_predicted_is_not_lost_among_others():
    X, Y = classes(80, m=100)[0], np.random.default_rng(1).normal(size=(80, 8))
    Y[:, 0] += 3 * X[:, 0]
    model = nearfar.reduce(X[:40], Y[:40], method="lasso").model
    assert np.corrcoef(model.predict(X[40:])[:, 0], Y[40:, 0])[0, 1] > 0.8


def test_three_samples_a_class_far_apart_give_a_model_with_modest_probabilities():
    X, y = classes(26, 30)
    model = nearfar.reduce(X[:6], y[:6], method="lda").model
    assert model.score(X[6:], y[6:]) == 1
    assert model.predict_proba(X[6:]).max() < 0.95


def test_a_class_too_small_to_hold_out_is_refused():
    with pytest.raises(ValueError, match="did not see its label"):
        nearfar.reduce(classes(4)[0], [0, 0, 1, 1], method="lda")
