import numpy as np
import pytest


@pytest.fixture(scope="session")
def swiss_roll():
    """Return a function that gives points of a roll, and their places on the unrolled sheet."""

    def make(n, seed=0, noise=0.0):
        rng = np.random.default_rng(seed)
        turn, height = 1.5 * np.pi * (1 + 2 * rng.random(n)), 21 * rng.random(n)
        X = np.column_stack([turn * np.cos(turn), height, turn * np.sin(turn)])
        length = (turn * np.hypot(1, turn) + np.arcsinh(turn)) / 2
        return X + noise * rng.normal(size=X.shape), np.column_stack([length, height])

    return make


@pytest.fixture(scope="session")
def assert_same_axes():
    """Return an assertion that two maps are equal but for the direction of each axis."""

    def check(found, expected, tolerance=1e-6):
        signs = np.sign(np.sum(found * expected, axis=0))
        atol = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(found * signs, expected, rtol=0, atol=atol)

    return check
