"""Random generators that leave global state alone."""

import numpy as np

from nearfar._core.errors import require_count
from nearfar._core.types import Seed


def generator(random_state: Seed) -> np.random.Generator:
    """Turn any of the seeds that NumPy or scikit-learn accept into a generator."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(require_count("random_state", random_state, least=0))


def sample_indices(total: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return all of ``range(total)``, or a sorted random ``most`` of them."""
    if total <= most:
        return np.arange(total)
    return np.sort(rng.choice(total, most, replace=False))
