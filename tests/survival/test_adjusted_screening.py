"""Screening for censored times, and beside batches and covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from nearfar import Dataset, Roles, Screening
from nearfar._data.design import Design
from nearfar._methods.selection.screening import JOINT, MARGINAL

RNG = np.random.default_rng(0)
X, BATCH, AGE = RNG.normal(size=(60, 80)), np.arange(60) % 3, RNG.normal(60, 10, (60, 1))
RISK = 1.5 * X[:, 7] + BATCH + (AGE[:, 0] - 60) / 10
TIME, EVENT = RNG.exponential(np.exp(-RISK)), RNG.random(60) < 0.8
OUTCOMES = {
    "target": RISK + RNG.normal(size=60),
    "two classes": RISK > 1,
    "three classes": np.digitize(RISK, [0, 2]),
    "survival": Surv.from_arrays(EVENT, TIME),
}
DESIGN = Design(np.arange(60), batches=BATCH, covariates=AGE)
KNOWN = np.c_[np.eye(3)[BATCH], AGE]


def residuals(values, terms):
    return values - terms @ np.linalg.lstsq(terms, values)[0]


def cox_scores(values, time, hazards):
    """Each event's values, less their weighted mean over those at risk."""
    weights = (time[EVENT, None] <= time) * hazards
    return (values[EVENT] - weights @ values / weights.sum(axis=1, keepdims=True)).sum(axis=0)


def test_the_score_is_coxs_over_its_spread_under_permutation():
    time = np.ceil(5 * TIME)
    scores = cox_scores(X, time, 1)
    spread = np.linalg.norm(cox_scores(np.eye(60), time, 1)) * X.std(axis=0) * np.sqrt(60)
    for y in (Surv.from_arrays(EVENT, time), pd.DataFrame({"time": time, "event": EVENT})):
        assert_allclose(Screening().fit(X, y).scores_, np.abs(scores) / spread)


def test_the_score_is_taken_at_the_covariates_own_fit():
    y = OUTCOMES["survival"]
    hazards = np.exp(CoxPHSurvivalAnalysis().fit(AGE, y).predict(AGE))
    spread = np.linalg.norm(residuals(X, np.c_[np.ones(60), AGE]), axis=0)
    spread *= np.linalg.norm(cox_scores(np.eye(60), TIME, hazards))
    found = Screening().fit(X, y, groups=Design(np.arange(60), covariates=AGE)).scores_
    assert_allclose(found, np.abs(cox_scores(X, TIME, hazards)) / spread, atol=1e-6)


def test_scores_and_p_values_are_those_of_a_regression_with_the_design():
    y = OUTCOMES["target"]
    r = stats.pearsonr(residuals(X, KNOWN), residuals(y, KNOWN)[:, None]).statistic
    table = pd.DataFrame({"y": y, "run": BATCH, "age": AGE[:, 0]})
    data = Dataset(X, table, roles=Roles(targets=("y",), batch="run", covariates=("age",)))
    fitted = Screening().fit(data)
    assert_allclose(fitted.scores_, np.abs(r))
    assert_allclose(fitted.p_values_, stats.f.sf(55 * r**2 / (1 - r**2), 1, 55))


@pytest.mark.parametrize("method", [*MARGINAL, *JOINT])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_what_the_design_explains_changes_no_rank(method, kind):
    shifted = X + KNOWN @ np.random.default_rng(1).normal(size=(4, 80))
    plain, moved = (
        Screening(5, method=method).fit(values, OUTCOMES[kind], groups=DESIGN)
        for values in (X, sparse.csr_array(shifted))
    )
    assert plain.selected_[0] == 7
    assert_array_equal(moved.selected_, plain.selected_)
    assert_allclose(moved.scores_, plain.scores_, atol=1e-8)


@pytest.mark.parametrize("method", ["sis", "dcor", "cat", "iterated"])
def test_data_in_parts_gives_the_same(method, monkeypatch):
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=(25, 30))
    monkeypatch.setattr("nearfar._methods.selection.residuals.BLOCK_VALUES", 800)
    whole, in_parts = (
        Screening(5, method=method).fit(values, OUTCOMES["three classes"], groups=DESIGN)
        for values in (X, lazy)
    )
    assert_allclose(in_parts.scores_, whole.scores_)


@pytest.mark.parametrize("method", ["sis", "cat", "iterated"])
@pytest.mark.parametrize("kind", ["target", "three classes"])
def test_one_batch_is_no_batch(method, kind):
    plain, batched = (
        Screening(5, method=method).fit(X, OUTCOMES[kind], groups=Design(np.arange(60), None, runs))
        for runs in (None, 0 * BATCH)
    )
    assert_allclose(batched.scores_, plain.scores_)


def test_a_feature_that_restates_the_design_comes_last():
    fitted = Screening("all").fit(np.c_[2 * AGE + BATCH[:, None], X], RISK, groups=DESIGN)
    assert (fitted.selected_[-1], fitted.scores_[0], fitted.p_values_[0]) == (0, 0, 1)


def test_iterating_finds_a_gene_that_matters_only_beside_another():
    rng = np.random.default_rng(2)
    values, signal = rng.normal(size=(200, 300)), rng.normal(size=200)
    values[:, 0] = values[:, 1] + signal
    y = Surv.from_arrays(rng.random(200) < 0.8, rng.exponential(np.exp(-2 * signal)))
    assert 1 not in Screening(5).fit(values, y).selected_
    assert Screening(2, method="iterated").fit(values, y).selected_.tolist() == [0, 1]


@pytest.mark.parametrize("method", [*MARGINAL, *JOINT])
def test_an_outcome_that_coincides_with_the_batch_finds_nothing(method):
    for y in (BATCH, BATCH * 1.5, Surv.from_arrays(BATCH > 0, 3.0 - BATCH)):
        fitted = Screening(5, method=method).fit(X + BATCH[:, None], y, groups=DESIGN)
        assert fitted.transform(X).shape == (60, 5)
        assert not fitted.scores_.any()
        assert (fitted.p_values_ == 1).all()
