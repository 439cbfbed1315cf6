"""Formulas for distances in many dimensions."""

import math
from numbers import Real

from nearfar._core.errors import InputError, require_count

__all__ = ["johnson_lindenstrauss_size"]


def johnson_lindenstrauss_size(n_samples: int, eps: float) -> int:
    """Return how many random components keep all squared distances within 1 ± ``eps``.

    >>> johnson_lindenstrauss_size(1000, 0.5)
    332
    """
    if not isinstance(eps, Real) or not 0 < eps < 1:
        raise InputError(f"eps must lie between 0 and 1; got {eps!r}.")
    n = require_count("n_samples", n_samples, least=2)
    return math.ceil(math.log(n**2) / (eps**2 / 4 - eps**3 / 6))
