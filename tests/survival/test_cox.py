"""Cox's model and its measures, against scikit-survival and against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from nearfar._core.errors import InputError
from nearfar._data.design import Design
from nearfar._methods.survival.concordance import harrell_c, pair_counts, uno_c
from nearfar._methods.survival.cox_regression import CoxRegression
from nearfar._methods.survival.curves import baseline_hazard, kaplan_meier, survival_at
from nearfar._methods.survival.likelihood import cox_fit

MODELS = ("ridge", "elastic-net", "supervised-pca", "blend")


def outcome(risk, rng, step=0.2):
    """Return times that are tied, and a third of which are censored."""
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(2, len(risk))
    return Surv.from_arrays(time < end, np.ceil(np.minimum(time, end) / step) * step)


RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(80, 120)) + RNG.normal(size=(80, 1))
X, STRATA = WIDE[:, :5] * [1, 10, 0.1, 1, 1] + 3, RNG.integers(3, size=80)
Y = outcome(WIDE[:, 0] - WIDE[:, 1] / 2, RNG)
TIME, EVENT, RISK = Y["time"], Y["event"], WIDE[:, 0].round(1)


def gradient(Z, risk, strata):
    """Efron's score, one event at a time."""
    total, hazards = EVENT @ Z, np.exp(risk)
    for time, stratum in {*zip(TIME[EVENT], strata[EVENT], strict=True)}:
        at_risk = (time <= TIME) & (strata == stratum)
        tied = at_risk & (time == TIME) & EVENT
        for share in np.arange(tied.sum()) / tied.sum():
            weights = hazards * (at_risk - share * tied)
            total = total - weights @ Z / weights.sum()
    return total


def test_the_plain_model_is_scikit_survivals():
    expected = CoxPHSurvivalAnalysis(ties="efron", tol=1e-12).fit(X, Y).coef_
    assert_allclose(cox_fit(X, TIME, EVENT), expected, rtol=1e-5)
    assert_allclose(CoxRegression(penalty=0).fit(X, Y).coef_, expected, rtol=1e-5)


@pytest.mark.parametrize("width", [5, 120])
def test_ridge_is_scikit_survivals(width):
    values, spread = WIDE[:, :width], WIDE[:, :width].std(axis=0)
    model = CoxRegression().fit(values, Y)
    peer = CoxPHSurvivalAnalysis(model.penalty_, ties="efron", tol=1e-12).fit(values / spread, Y)
    assert_allclose(model.coef_ * spread, peer.coef_, atol=1e-6)


@pytest.mark.parametrize("penalty", ["auto", 3.0])
def test_the_elastic_net_is_at_its_optimum(penalty):
    model = CoxRegression(model="elastic-net", penalty=penalty).fit(WIDE, Y)
    weights, half = model.coef_ * WIDE.std(axis=0), model.penalty_ / 2
    pulls = gradient(WIDE / WIDE.std(axis=0), model.predict(WIDE), 0 * STRATA) / half - weights
    assert 1 < np.count_nonzero(weights) < 80
    assert_allclose(pulls[weights != 0], np.sign(weights[weights != 0]), atol=1e-3)
    assert np.abs(pulls).max() < 1.002


def test_batches_are_strata_and_covariates_are_free():
    known = np.c_[X[:, 0] + WIDE[:, 9], STRATA == 1]
    design = Design(np.arange(80), batches=STRATA, covariates=known)
    model = CoxRegression(penalty=20).fit(WIDE, Y, groups=design)
    spread = design.within(WIDE).std(axis=0)
    risk, low, high = model.predict(WIDE), -10.0, 10.0
    for _ in range(40):
        middle = (low + high) / 2
        rising = gradient(known[:, :1], risk + middle * known[:, 0], STRATA)[0] > 0
        low, high = (middle, high) if rising else (low, middle)
    pulls = gradient(WIDE / spread, risk + low * known[:, 0], STRATA)
    assert_allclose(pulls, 20 * model.coef_ * spread, atol=1e-4)
    assert_allclose(gradient(X, X @ cox_fit(X, TIME, EVENT, STRATA), STRATA), 0, atol=1e-4)


def test_collinear_and_separating_columns():
    alone = cox_fit(X[:, 0], TIME, EVENT)[0]
    copies = cox_fit(np.c_[X[:, 0], 2 * X[:, 0], np.full(80, 0.1)], TIME, EVENT)
    assert_allclose(copies, [alone / 2, alone / 4, 0], atol=1e-6)
    time = np.arange(80.0)
    assert harrell_c(time, EVENT, np.c_[-time, X] @ cox_fit(np.c_[-time, X], time, EVENT)) == 1


def test_concordance_is_scikit_survivals():
    expected, right, wrong, tied, _ = metrics.concordance_index_censored(EVENT, TIME, RISK)
    assert tied
    assert harrell_c(TIME, EVENT, RISK) == pytest.approx(expected, abs=1e-12)
    assert pair_counts(TIME, EVENT, RISK)[1].sum() == 2 * (right + wrong + tied)
    for tau in (None, 1.0):
        expected = metrics.concordance_index_ipcw(Y, Y, RISK, tau)[0]
        assert uno_c(TIME, EVENT, RISK, tau=tau) == pytest.approx(expected, abs=1e-12)


def test_each_rows_pairs():
    weights = np.linspace(1, 2, 80)
    later = (TIME[:, None] < TIME) | ((TIME[:, None] == TIME) & ~EVENT)
    pairs = (weights * EVENT)[:, None] * later * (STRATA[:, None] == STRATA)
    right = pairs * (np.sign(RISK[:, None] - RISK) + 1) / 2
    expected = [(own + own.T).sum(axis=1) for own in (right, pairs)]
    assert_allclose(pair_counts(TIME, EVENT, RISK, STRATA, weights), expected)


def test_curves_are_scikit_survivals():
    assert_allclose(kaplan_meier(TIME, EVENT), kaplan_meier_estimator(EVENT, TIME))
    peer = CoxPHSurvivalAnalysis().fit(X, Y)
    times, _ = baseline = baseline_hazard(peer.predict(X), TIME, EVENT)
    expected = [curve(times[1:]) for curve in peer.predict_survival_function(X)]
    assert_allclose(survival_at(peer.predict(X), baseline, times[1:]), expected)
    assert_array_equal(survival_at([0.0], baseline, [0, TIME.max() + 1]), [[1, np.nan]])
    with pytest.raises(InputError, match="numbers from 0"):
        survival_at([0.0], baseline, [-1])


@pytest.mark.parametrize("model", MODELS)
def test_new_samples_are_ranked_and_their_survival_is_right(model):
    rng = np.random.default_rng(1)
    risk = rng.normal(size=2200)
    values = rng.normal(size=(2200, 300)) + np.outer(risk, np.arange(300) < 20)
    y = outcome(risk, rng, 1e-6)
    fitted = CoxRegression(model=model).fit(values[:200], y[:200], groups=False)
    assert fitted.score(values[200:], y[200:]) > harrell_c(y["time"], y["event"], risk) - 0.04
    assert 0.6 < cox_fit(fitted.predict(values[200:]), y["time"][200:], y["event"][200:])[0] < 1.6
    chances = fitted.predict_survival(values[200:], [0.3, 1])
    knowing = CoxPHSurvivalAnalysis().fit(risk[:200, None], y[:200])
    errors = chances - [f([0.3, 1]) for f in knowing.predict_survival_function(risk[200:, None])]
    for third in np.array_split(np.argsort(chances[:, 0]), 3):
        assert np.abs(errors[third].mean(axis=0)).max() < 0.08
    assert np.isin(fitted.baseline_times_, y["time"]).sum() <= 1


@pytest.mark.parametrize("model", MODELS)
def test_noise_is_still_ranked_and_screening_does_not_flatter_it(model):
    rng = np.random.default_rng(2)
    noise, y = rng.normal(size=(80, 2000)), outcome(np.zeros(80), rng)
    fitted = CoxRegression(10, model=model).fit(sparse.csr_array(noise), y, groups=False)
    plain = CoxRegression(10, penalty=0).fit(noise, y, groups=False)
    assert 0 < np.count_nonzero(fitted.coef_) <= 10
    assert fitted.predict(noise).std() < 0.7 * plain.predict(noise).std()


@pytest.mark.parametrize("model", MODELS)
def test_hard_designs_still_fit(model):
    one_event = pd.DataFrame({"time": TIME, "event": np.arange(80) == TIME.argmin()})
    assert np.isfinite(CoxRegression(model=model).fit(X, one_event).predict(X)).all()
    for design in (
        Design(np.arange(80), batches=np.arange(80)),
        Design(np.arange(80), covariates=X),
    ):
        assert not CoxRegression(model=model).fit(X, Y, groups=design).coef_.any()


def test_refusals():
    for options, y, message in (
        ({"penalty": 0}, Y, "With no penalty"),
        ({"penalty": -1}, Y, "a number from 0"),
        ({"penalty": 1, "model": "blend"}, Y, "no one penalty"),
        ({}, TIME, "a time and an event"),
    ):
        with pytest.raises(InputError, match=message):
            CoxRegression(**options).fit(WIDE, y)
