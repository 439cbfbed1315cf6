"""A quick, seeded part of ``make calibrate``, which catches a claim that has gone badly wrong."""

import numpy as np
import pytest
from scipy import stats

from calibration import claims


@pytest.mark.parametrize(
    "experiment", [one for one in claims.experiments() if one.quick], ids=lambda one: one.name
)
def test_no_claim_is_wrong_more_often_than_its_limit_allows(experiment):
    seeds = range(experiment.quick)
    runs = [(f, experiment.run(f, seed)) for f in experiment.families for seed in seeds]
    tried = claims.by_claim(runs)
    assert tried
    for claim, values in tried.items():
        every = np.concatenate(list(values.values()))
        limit = claims.MISSES if claim.interval else claims.OVERALL
        assert every.sum() <= stats.binom.ppf(0.99, len(every), limit), (claim, dict(values))
