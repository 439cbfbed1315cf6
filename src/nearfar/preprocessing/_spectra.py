"""Smoothing and derivatives along the axis of a spectrum."""

from functools import partial

import numpy as np

from nearfar._compute.stored import transformed
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, require_count
from nearfar._core.types import Matrix
from nearfar.preprocessing._base import Step, rewrite_rows

#: In a spectrum, neighbouring channels differ by less than this share of what distant ones do, in
#: variance. Small photographs give 0.15 and more, and near-infrared spectra under 0.01.
SMOOTH = 0.05
FEWEST_CHANNELS = 30


class SavitzkyGolay(Step):
    """Replace each value by the slope, curvature or value of a parabola through its neighbours.

    The first derivative removes a spectrum's baseline, and the second a tilted one. The features
    must be in the order of their axis, at even steps. The result is dense. Cost: one pass.

    Parameters
    ----------
    derivative : 0, 1 or 2
    window : an odd number of channels; by default a sixtieth of them, from 5 to 25

    Attributes
    ----------
    n_features_in_, feature_names_in_ : all that it learns

    Examples
    --------
    >>> SavitzkyGolay().fit_transform([[0.0, 1, 4, 9, 16]]).round(9).tolist()[0][1:]
    [2.0, 4.0, 6.0, 8.0]
    """

    def __init__(self, derivative: int = 1, *, window: int | None = None) -> None:
        self.derivative = derivative
        self.window = window

    def _learn(self, X: Matrix) -> None:
        if self.derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2; got {self.derivative!r}.")
        if self.window is not None and not require_count("window", self.window, 3) % 2:
            raise InputError(f"window must be odd; got {self.window}.")
        if X.shape[1] < (self.window or 2):
            raise InputError(f"The window is wider than the data's {X.shape[1]} feature(s).")

    def _change(self, X: Matrix) -> Matrix:
        from scipy import signal  # Slow to import.

        window = self.window or min(int(np.clip(X.shape[1] // 60, 5, 25)) | 1, X.shape[1])
        shape = {"window_length": window, "polyorder": min(2, window - 1), "deriv": self.derivative}
        filtered = partial(rewrite_rows, partial(signal.savgol_filter, **shape))
        return transformed(filtered, X, whole_rows=True)


def is_spectrum(X: Matrix) -> bool:
    """Tell whether the samples differ smoothly along the features."""
    rows = dense(X[:: 1 + X.shape[0] // 50])
    rows = rows - rows.mean(axis=0)
    rows -= rows.mean(axis=1, keepdims=True)
    return X.shape[1] >= FEWEST_CHANNELS and bool(np.diff(rows).var() < 2 * SMOOTH * rows.var())
