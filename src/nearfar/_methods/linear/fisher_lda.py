"""Fisher's linear discriminant, for any number of features."""

from typing import Any, Self

import numpy as np

from nearfar._core.types import MatrixLike
from nearfar._methods.linear.discriminant import Discriminant, as_shrinkage, discriminant_weights


class FisherLDA(Discriminant):
    """Classify and project with Fisher's discriminant, shrinking the correlations toward zero.

    The classes share the covariance ``D((1-λ)R + λI)D``, where ``D`` holds the pooled standard
    deviations and ``R`` the correlations within classes. For N samples of m features it costs
    O(N·m·min(N, m)) time, and no matrix larger than min(N, m)² is formed. The projection
    maximises the leading term of the relative variance (Kabán 2011, Theorem 3.1).

    Parameters
    ----------
    shrinkage : "auto" or float
        λ, from 0 (the classical discriminant) to 1 (diagonal: correlations are ignored).
        "auto" is the share of the squared correlations that chance alone would give.
    priors : None, "equal", or a list or dict of one number a class
        How common the classes are where the model will be used. None takes the training shares.

    Attributes
    ----------
    coef_, intercept_ : (1, m) and (1,) for two classes, else (classes, m) and (classes,)
    scalings_ : (m, classes - 1); ``transform`` gives ``(X - mean_) @ scalings_``
    shrinkage_, priors_, classes_ : the values used

    Examples
    --------
    >>> model = FisherLDA().fit([[1], [3], [4], [6]], ["low", "low", "high", "high"])
    >>> model.predict([[3.4], [3.6]]).tolist()
    ['low', 'high']
    """

    def __init__(self, *, shrinkage: float | str = "auto", priors: Any = None):
        self.shrinkage = shrinkage
        self.priors = priors

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit to the labels ``y``, or to those of a Dataset."""
        shrinkage = as_shrinkage(self.shrinkage)
        data = self._training_data(X, y)
        weights = discriminant_weights(data, np.flatnonzero(data.association.varies), shrinkage)
        self.shrinkage_ = weights.shrinkage
        self._set_model(data, weights.spread(self.n_features_in_))
        return self
