"""The pieces of training, each against a formula or a plain version."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.special import expit, softmax, xlogy
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

torch = pytest.importorskip("torch")

from nearfar._data.design import Design  # noqa: E402
from nearfar._methods.neural import samples as sampling  # noqa: E402
from nearfar._methods.neural.base import with_natural_code  # noqa: E402
from nearfar._methods.neural.network import Network, Stack  # noqa: E402
from nearfar._methods.neural.plan import (  # noqa: E402
    Plan,
    Schedule,
    hidden_sizes,
)
from nearfar._methods.neural.rbm import Machine, pretrained_start  # noqa: E402
from nearfar._methods.neural.samples import random_start  # noqa: E402
from nearfar._methods.neural.training import (  # noqa: E402
    Feed,
    Trainer,
    serial_torch,
)

CPU = torch.device("cpu")


def split(X):
    return sampling.Samples.split(X, Design(np.arange(len(X))), 1, np.random.default_rng(0))


def any_network(units, hidden, activation, shortcut, rng):
    m = len(units.mean)
    network = random_start(units, [m, *hidden, 2], activation, rng)
    if not shortcut:
        return network
    encoder = Stack(network.encoder.layers, activation, rng.normal(size=(m, 2)) / m)
    decoder = Stack(network.decoder.layers, activation, rng.normal(size=(2, m)))
    return Network(units, encoder, decoder)


networks = given(
    hidden=st.lists(st.integers(2, 6), max_size=3),
    activation=st.sampled_from(["silu", "logistic"]),
    shortcut=st.booleans(),
    units=st.sampled_from([sampling.limited_units, sampling.logistic_units]),
    seed=st.integers(0, 1000),
)


@networks
def test_numpy_and_pytorch_compute_the_same_network(hidden, activation, shortcut, units, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, size=(40, 5)) * 3.0 + 100
    network = any_network(units(split(X)), hidden, activation, shortcut, rng)
    trainer = Trainer(network, Feed(X, network.units, CPU), np.arange(20), reach=0.3)
    residuals = (network.decode(network.encode(X)) - X) / network.units.scale
    assert trainer.error(np.arange(40)) == pytest.approx(np.sum(residuals**2) / 40, rel=1e-4)
    assert np.allclose(trainer.encoder.result()(X / 100), network.encoder(X / 100), atol=1e-5)


@networks
def test_the_natural_code_changes_no_reconstruction(hidden, activation, shortcut, units, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, size=(20, 5)) * 3.0
    network = any_network(units(split(X)), hidden, activation, shortcut, rng)
    natural = with_natural_code(network, split(X))
    assert np.allclose(natural.decode(natural.encode(X)), network.decode(network.encode(X)))


def test_logistic_outputs_descend_the_cross_entropy():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, size=(50, 8)) * 1.0
    network = any_network(sampling.logistic_units(split(X)), [], "silu", False, rng)
    trainer = Trainer(network, Feed(X, network.units, CPU), np.arange(20), reach=1.0)
    gradient = trainer._gradients(np.arange(50))[-1].numpy()
    log_odds = network.decoder(network.encode(X))

    def loss(shift):
        p = expit(log_odds + shift)
        return -np.sum(xlogy(X, p) + xlogy(1 - X, 1 - p))

    slopes = np.array([loss(step) - loss(-step) for step in 1e-5 * np.eye(8)])
    assert np.allclose(
        gradient / np.linalg.norm(gradient), slopes / np.linalg.norm(slopes), atol=1e-4
    )


def test_contrastive_divergence_raises_the_exact_likelihood():
    rng = np.random.default_rng(0)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])[rng.integers(2, size=300)]
    data = patterns ^ (rng.random(patterns.shape) < 0.05)
    machine = Machine(torch.tensor(0.1 * rng.normal(size=(6, 3))).float(), gaussian_visible=False)

    def log_likelihood():
        weights, visible, hidden = (p.numpy() for p in machine.parameters)
        states = np.array(list(product((0, 1), repeat=6)))
        chances = softmax(states @ visible + np.logaddexp(0, states @ weights + hidden).sum(axis=1))
        return np.log(chances[data @ 2 ** np.arange(5, -1, -1)]).mean()

    assert log_likelihood() == pytest.approx(-6 * np.log(2), abs=0.1)
    for _ in range(600):
        gradients = machine.contrast(torch.tensor(data).float(), rng)
        for parameter, gradient in zip(machine.parameters, gradients, strict=True):
            parameter -= 0.3 * gradient / len(data)
    entropy = np.log(2) - 6 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    assert log_likelihood() > -entropy - 0.25


@pytest.mark.parametrize("binary", [False, True])
def test_the_unrolled_machines_reconstruct_before_any_fine_tuning(binary):
    X = load_digits().data
    samples = split((X > 8) * 1.0 if binary else X)
    assert samples.are_binary() == binary
    units = sampling.logistic_units(samples) if binary else sampling.limited_units(samples)
    plan = Plan(batch_size=32, steps_per_epoch=50, steps=1500, learning_rate=0.04)
    with serial_torch(CPU):
        start = pretrained_start(units, [64, 100, 8], samples, plan, CPU, np.random.default_rng(0))
    assert np.array_equal(start.encoder.layers[1][0], start.decoder.layers[0][0].T)
    held_out = samples.X[samples.held_out]
    assert start.squared_errors(held_out).mean() < 0.6 * held_out.var(axis=0).sum()


def test_axes_refined_in_blocks_are_those_of_all_rows(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 80)) * 0.95 ** np.arange(80)
    samples = split(X)
    monkeypatch.setattr(sampling, "COPIED_VALUES", 80 * 100)
    units = sampling.plain_units(samples, samples.distinct)
    axes, variances = sampling.input_axes(samples, samples.distinct, units, 4)
    pca = PCA(4).fit(X)
    assert np.degrees(subspace_angles(axes, pca.components_.T)).max() < 0.1
    assert variances * units.scale[0] ** 2 == pytest.approx(pca.explained_variance_, rel=0.002)


@given(n=st.integers(10, 400), size=st.integers(1, 64))
def test_an_epoch_uses_each_training_row_once_and_no_held_out_row(n, size):
    samples = split(np.random.default_rng(n).normal(size=(n, 4)))
    batches = samples.batches(size, np.random.default_rng(0))
    epoch = np.concatenate([next(batches) for _ in range(samples.steps_per_epoch(size))])
    assert sorted([*epoch, *samples.held_out]) == list(range(n))


@given(steps=st.integers(1, 1500), per_epoch=st.integers(1, 400), last_gain=st.integers(0, 1500))
def test_every_schedule_cools_down_and_ends_within_its_steps(steps, per_epoch, last_gain):
    schedule, rates = Schedule(steps, per_epoch, error=1.0), []
    while not schedule.finished:
        rates.append(schedule.advance())
        if schedule.check_is_due:
            schedule.improves(1 / (1 + min(schedule.step, last_gain)))
        schedule.turns_back()
    assert len(rates) <= steps
    assert min(rates) > 0
    assert max(rates) == 1
    assert rates[-1] <= max(2 / steps, 0.02)


@given(n=st.integers(7, 10**8), m=st.integers(1, 10**6), n_components=st.integers(1, 300))
def test_the_code_is_the_narrowest_layer(n, m, n_components):
    first, second = hidden_sizes(n, m, n_components)
    assert first > second > n_components
