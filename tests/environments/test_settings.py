"""A program's settings of other libraries neither break nearfar nor are changed by it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearfar
from nearfar._report.page import picture
from nearfar._report.style import SETTINGS, Plot, new_figure, styled
from nearfar.preprocessing import Impute, Log

Y = np.arange(36) % 2
X = np.abs(np.random.default_rng(0).normal(size=(36, 5)) + 3 * Y[:, None])
NAMED, SPARSE = pd.DataFrame(X).add_prefix("gene"), sparse.csr_array(X * (X > 0.5))
GAPS = np.where(X.max() == X, np.nan, X)


def applied(data, method):
    model = nearfar.reduce(data, Y, method=method, preprocessing=[Log()]).model
    return nearfar.apply(model, data).table


JOBS = {
    "apply": lambda: applied(NAMED, "lda"),
    "apply, sparse": lambda: applied(SPARSE, "pca"),
    "evaluate": lambda: nearfar.evaluate("svm", SPARSE, Y, keep=3, n_splits=2).errors,
    "screen": lambda: nearfar.screen(GAPS, Y, n_splits=2, preprocessing=[Impute()]).table,
    "diagnose": lambda: nearfar.diagnose(SPARSE, preprocessing=[Log()]).hubness,
}


@pytest.mark.parametrize("job", JOBS)
def test_pandas_output_changes_no_result(job):
    expected = JOBS[job]()
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(JOBS[job](), expected)
        assert sklearn.get_config()["transform_output"] == "pandas"


@pytest.mark.parametrize("goal", ["visualize", "search"])
def test_a_goal_under_pandas_output(goal):
    with sklearn.config_context(transform_output="pandas"):
        result = nearfar.analyze(NAMED, goal=goal, random_state=2**32)  # Too large for t-SNE.
        assert result.figures()
        placed = result.model.transform(NAMED)
    assert (type(result.embedding), type(placed)) == (np.ndarray, pd.DataFrame)
    assert placed.shape == result.embedding.shape


@pytest.mark.filterwarnings("ignore:The autoencoder did not")
@pytest.mark.parametrize(
    "model",
    [
        nearfar.Autoencoder(max_epochs=3, init="random"),
        nearfar.Autoencoder(max_epochs=3, init="rbm"),
        nearfar.LogisticPCA(max_epochs=3),
    ],
    ids=str,
)
def test_autocast_changes_no_network(model):
    expected = model.fit_transform(X)
    with torch.autocast("cpu"):
        assert_array_equal(model.fit_transform(X), expected)
        assert torch.is_autocast_enabled("cpu")


def test_threads_that_draw_leave_matplotlib_as_it_was():
    before, entered = dict(matplotlib.rcParams), [threading.Event(), threading.Event()]

    @styled
    def draw(turn):
        """The first stays until the second is in, if that can be; the second, until it has left."""
        entered[turn].set()
        first.result() if turn else entered[1].wait(0.2)
        return {name: matplotlib.rcParams[name] for name in ("svg.hashsalt", "legend.fontsize")}

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(draw, 0)
        entered[0].wait()
        assert pool.submit(draw, 1).result().items() <= SETTINGS.items()
    assert dict(matplotlib.rcParams) == before


def test_a_setting_that_is_made_during_drawing_stays():
    with matplotlib.rc_context():
        styled(matplotlib.rc)("lines", linewidth=7)
        assert matplotlib.rcParams["lines.linewidth"] == 7


def test_settings_for_saving_do_not_change_a_picture():
    def drawn():
        figure, axes = new_figure()
        axes.scatter(*X.T[:2], rasterized=True)
        return picture(Plot("title", figure, "caption", ((1.0, 1.0, "name"),)))

    expected = drawn()
    with matplotlib.rc_context({"savefig.bbox": "tight", "svg.image_inline": False}):
        assert drawn() == expected


def test_a_model_predicts_under_pandas_output():
    model = nearfar.reduce(NAMED, Y, method="lda", preprocessing=[Log()]).model
    expected = model.predict_proba(NAMED)
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(model.predict_proba(NAMED), expected)
