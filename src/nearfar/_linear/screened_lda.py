"""Screening followed by Fisher's discriminant."""

from typing import Any, Self

import numpy as np

from nearfar._core.types import MatrixLike
from nearfar._linear.discriminant import Discriminant, as_shrinkage, discriminant_weights
from nearfar._selection.sizes import best_first, screen_size


class ScreenedLDA(Discriminant):
    """Keep the features that best separate the classes, and fit Fisher's discriminant to them."""

    def __init__(
        self,
        n_features: int | str = "auto",
        *,
        shrinkage: float | str = "auto",
        priors: Any = None,
        random_state: Any = 0,
    ):
        self.n_features = n_features
        self.shrinkage = shrinkage
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any) -> Self:
        shrinkage = as_shrinkage(self.shrinkage)
        data = self._training_data(X, y)
        asked = [16, 64, 256, "all"] if self.n_features == "auto" else [self.n_features]
        weights = np.zeros(data.moments.mean.shape)
        for size in asked:
            scores = data.association.signal_to_noise()
            kept = best_first(scores, data.association.varies, screen_size(size, data.X.shape))
            part, self.shrinkage_ = discriminant_weights(data.columns(kept), shrinkage)
            weights[:, kept] += part / len(asked)
        self._set_model(data, weights)
        return self
