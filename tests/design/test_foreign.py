"""Estimators of other libraries get the same design as ours."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import nearfar
from nearfar._data.design import Design
from nearfar._data.outcome import Outcome
from nearfar._methods.fitting import fitted

SPECIMEN = np.arange(120) // 3
SCANS = np.random.default_rng(0).normal(size=(40, 30))[SPECIMEN]
BITS = SCANS > 0


@pytest.mark.parametrize(
    "X",
    [pd.DataFrame(BITS), BITS.astype(object), pd.DataFrame(np.where(BITS, "AA", "AB"))],
    ids=["bool", "object", "text"],
)
def test_copies_are_found_in_values_of_any_type(X):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsClassifier(1))
    assert nearfar.evaluate(model, X, SPECIMEN % 2, n_splits=2).n_groups == 40


def test_an_id_is_a_name_and_no_feature():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5))).add_prefix("gene")
    X, y = noise.assign(sample_id=np.arange(100, 160)), np.arange(60) // 30
    with pytest.warns(UserWarning, match="sample_id"):
        result = nearfar.evaluate(LogisticRegression(), X, y, n_splits=10)
    assert result.mean == nearfar.evaluate(LogisticRegression(), noise, y, n_splits=10).mean
    assert (result.sample_names[0], X.sample_id[0]) == ("100", 100)
    noise.index = pd.MultiIndex.from_product([range(20), range(3)], names=["patient", "visit"])
    assert nearfar.evaluate(LogisticRegression(), noise, pd.Series(y), n_splits=2).n_groups == 20


@pytest.mark.parametrize("cv", [None, 4, KFold(4, shuffle=True, random_state=0)])
def test_a_search_inside_a_wrapper_tunes_by_group(cv):
    order = np.random.default_rng(0).permutation(120)
    X, groups = SCANS[order], SPECIMEN[order]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=cv)
    design = Design(groups, Outcome.of(groups % 3, 120, False))
    model = fitted(OneVsRestClassifier(search), X, design, transform=False)[0]
    assert model.estimators_[0].best_score_ < 0.8
    assert repr(model.estimator.cv) == repr(cv)
    assert clone(model).fit(X, groups % 3).estimators_[0].best_score_ > 0.9
    pairs = fitted(OneVsOneClassifier(search), X, design, transform=False)[0]
    assert pairs.score(X, groups % 3) == 1


@pytest.mark.parametrize("model", [RidgeCV(alpha_per_target=True), RidgeCV(), LassoCV(cv=3)])
def test_regressions_that_tune_themselves_run_with_groups(model):
    y = SCANS[:, 0] if isinstance(model, LassoCV) else SCANS[:, :2]
    assert nearfar.evaluate(model, SCANS[:, :5], y, groups=SPECIMEN, n_splits=2).r2 > 0.9
