import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll

from nearfar import PCA, LatentFactor, ProjectionPursuit, RandomProjection

MODELS = [PCA(2), PCA(), RandomProjection(2), ProjectionPursuit(), LatentFactor()]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_point_far_from_a_roll_is_flagged(model):
    roll, _ = make_swiss_roll(1500, random_state=0)
    model.fit(roll[:1000])
    assert model.off_data([[1000, 1000, 1000]]).all()
    assert not model.off_data(roll).any()


@pytest.mark.parametrize("model", [*MODELS, PCA(25)], ids=repr)
@pytest.mark.parametrize("m", [28, 500])
def test_new_samples_like_the_few_old_ones_are_not_flagged(model, m):
    X = np.random.default_rng(0).standard_normal((330, m))
    model.fit(X[:30])
    assert model.off_data(X[30:]).mean() < 0.02
    assert model.off_data(X[30:] + 3).all()


@pytest.mark.parametrize("n_components", [2, 3])
def test_a_near_point_off_the_plane_is_flagged(n_components):
    X = np.random.default_rng(0).standard_normal((200, 3)) * [100, 50, 0.01]
    flags = PCA(n_components).fit(X).off_data([[0, 0, 1], [100, 50, 0]])
    assert flags.tolist() == [True, False]
