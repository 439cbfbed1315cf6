import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def file(tmp_path):
    """Return a function that writes text or bytes to a file, and gives its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def frame():
    """Ten samples of five genes, with values that need all 17 digits."""
    values = 900 * np.random.default_rng(0).normal(size=(10, 5))
    return pd.DataFrame(values, [f"s{i}" for i in range(10)], ["TP53", "b", "MYC", "Actb", "e5"])


@pytest.fixture
def labels():
    return ["tumour", "normal", "normal", "tumour", "tumour"] * 2


@pytest.fixture
def same_as():
    """Return a check that a data set has exactly a frame's values and names."""

    def check(data, expected):
        assert data.feature_names == list(expected.columns)
        assert data.sample_names == list(expected.index)
        X = data.X.toarray() if hasattr(data.X, "toarray") else data.X
        np.testing.assert_array_equal(X, expected.to_numpy())

    return check
