import importlib
from pathlib import Path

import numpy as np
import pytest

from nearfar import theory


@pytest.fixture
def script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    monkeypatch.setattr("sys.argv", ["script", str(tmp_path)])
    return importlib.import_module


def test_projections_keep_the_concentration_that_the_discriminant_removes(script):
    a = np.arange(40) < 4
    table = script("figures2to5").measure(a, (20,), projections=10).groupby("method").mean()
    exact = theory.leading_term(theory.noise_to_signal(a))
    assert table.term["all features"] == pytest.approx(exact, rel=0.3)
    assert table.term["random, k = 20"] == pytest.approx(exact, rel=0.4)
    assert table.term["shrunk LDA"] == pytest.approx((4 / 5) ** 2, rel=0.15)
    assert table.error["shrunk LDA"] < table.error["random, k = 20"]


def test_the_leading_term_ranks_features_as_screening_does(script, tmp_path, capsys):
    script("figure6").main()
    assert capsys.readouterr().out.count("order as Screening: True") == 2
    assert (tmp_path / "figure6.png").stat().st_size < 100_000
