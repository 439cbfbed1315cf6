"""What the networks learn, against PCA and against curves whose truth is known."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import nearfar
from nearfar import Autoencoder, LogisticPCA
from nearfar._core.errors import InputError

pytest.importorskip("torch")


def rebuilt(model, X):
    return model.inverse_transform(model.transform(X))


def error(model, X):
    return np.sum((rebuilt(model, X) - X) ** 2, axis=1).mean()


def against_pca(model, train, test):
    return error(model.fit(train), test) / error(PCA(model.n_components).fit(train), test)


def arc(n, seed, noise=0.02):
    """Return points near three quarters of a circle, which no projection keeps in order."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 1.5 * np.pi, n)
    return np.c_[np.cos(angle), np.sin(angle)] + noise * rng.normal(size=(n, 2)), angle


@pytest.fixture(scope="module")
def digits():
    X = np.random.default_rng(3).permutation(load_digits().data)
    return X[:1400], X[1400:]


@pytest.fixture(scope="module")
def digits_model(digits):
    return Autoencoder(8, max_epochs=40).fit(digits[0])


@pytest.fixture(scope="module")
def arc_model():
    return Autoencoder(1).fit(arc(500, 0)[0])


@pytest.mark.parametrize("init", ["random", "rbm", "pca"])
def test_the_linear_network_spans_the_principal_subspace(init):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    X = rng.normal(size=(1000, 12)) * [6, 4, 2.5, *[0.5] * 9] @ turn + 7
    model = Autoencoder(3, hidden_layer_sizes=(), init=init, max_epochs=40).fit(X)
    pca = PCA(3).fit(X)
    decoded = model.inverse_transform(np.eye(3)) - model.inverse_transform(np.zeros((1, 3)))
    assert np.degrees(subspace_angles(decoded.T, pca.components_.T)).max() < 1.5
    assert error(model, X) == pytest.approx(error(pca, X), rel=0.01)
    # Not only the subspace: the code is the scores, in their order and their units.
    assert np.abs(np.abs(model.transform(X)) - np.abs(pca.transform(X))).mean() < 0.08


def test_kramers_network_recovers_a_curve_that_pca_folds():
    (train, _), (test, angle) = arc(500, 0), arc(300, 1)
    model = Autoencoder(1, hidden_layer_sizes=(16,), init="random", activation="logistic")
    assert against_pca(model, train, test) < 0.02
    assert abs(spearmanr(model.transform(test)[:, 0], angle)[0]) > 0.999
    assert abs(spearmanr(PCA(1).fit(train).transform(test)[:, 0], angle)[0]) < 0.97


def test_the_default_code_measures_length_along_the_curve(arc_model):
    test, angle = arc(300, 1)
    code = arc_model.transform(test)[:, 0]
    assert abs(np.corrcoef(code, angle)[0, 1]) > 0.99
    assert code.std() == pytest.approx(angle.std(), rel=0.15)
    assert error(arc_model, test) < 3 * 0.02**2  # The noise across the curve is 0.02².


def test_the_default_beats_pca_on_new_digits(digits, digits_model):
    train, test = digits
    pca_error = error(PCA(8).fit(train), test)
    assert error(digits_model, test) < 0.6 * pca_error
    assert digits_model.held_out_error_ == pytest.approx(error(digits_model, test), rel=0.2)
    assert digits_model.pca_error_ == pytest.approx(pca_error, rel=0.2)


def test_the_default_beats_pca_on_new_faces(public_data):
    X = np.random.default_rng(3).permutation(nearfar.read(public_data("frey_faces.csv.gz")).X)
    assert against_pca(Autoencoder(8, max_epochs=15), X[:1500], X[1500:]) < 0.7


def test_the_code_is_centred_uncorrelated_and_ordered(digits, digits_model):
    codes = digits_model.transform(digits[0])
    assert np.allclose(codes.mean(axis=0), 0, atol=1e-8)
    assert np.allclose(np.corrcoef(codes.T), np.eye(8), atol=1e-8)
    assert np.all(np.diff(codes.var(axis=0)) < 0)
    assert np.corrcoef(pdist(codes[:300]), pdist(digits[0][:300]))[0, 1] > 0.8


def test_reconstructions_keep_to_limits_that_the_data_piles_up_on(digits, digits_model):
    reconstruction = rebuilt(digits_model, digits[1])
    assert reconstruction.min() == 0
    assert reconstruction[:, 36].max() == 16
    assert np.all(reconstruction[:, 0] == 0)  # Blank in every image.


def test_continuous_features_are_not_cut_off():
    t = np.linspace(0, 1, 300)
    model = Autoencoder(1, max_epochs=40).fit(np.c_[t, t**2])
    assert model.hidden_layer_sizes_
    assert rebuilt(model, [[1.1, 1.21]]).min() > 1.03


def test_a_slight_bend_is_learnt_though_pca_leaves_a_millionth():
    t = np.random.default_rng(0).uniform(-1, 1, 800)
    X = np.c_[t, 0.002 * t**2, -t]
    assert against_pca(Autoencoder(1, max_epochs=40), X[:500], X[500:]) < 0.1


@pytest.mark.parametrize("binary", [False, True])
def test_the_pretrained_network_beats_pca(digits, binary):
    train, test = ((X > 8) * 1.0 for X in digits) if binary else digits
    deep = {"hidden_layer_sizes": (100, 50), "max_epochs": 20}
    assert against_pca(Autoencoder(4, init="rbm", **deep), train, test) < 0.85


def test_without_curved_structure_the_model_is_pca_and_says_so():
    X = np.random.default_rng(0).normal(size=(600, 10)) * np.linspace(3, 1, 10)
    with pytest.warns(UserWarning, match="no curved structure.*This model is PCA"):
        model = Autoencoder(2).fit(X)
    assert model.hidden_layer_sizes_ == ()
    assert np.allclose(model.transform(X), PCA(2).fit_transform(X))
    assert model.n_epochs_ < 60  # Stopped by the held-out rows; 235 are allowed.


@pytest.mark.parametrize(("init", "advice"), [("pca", "model is PCA"), ("random", "Use PCA")])
def test_few_samples_are_named_as_the_cause(init, advice):
    X = np.random.default_rng(0).normal(size=(40, 300))
    with pytest.warns(UserWarning, match=f"40 samples are probably too few.*{advice}"):
        model = Autoencoder(3, init=init).fit(X)
    assert bool(model.hidden_layer_sizes_) == (init == "random")


@pytest.mark.parametrize(("n", "n_components"), [(9, 1), (20, 17)])
def test_too_few_samples_are_refused(n, n_components):
    X = np.random.default_rng(0).normal(size=(n, 30))
    with pytest.raises(InputError, match=f"{n} distinct samples: too few.*Use PCA"):
        Autoencoder(n_components).fit(np.tile(X, (3, 1)))


@pytest.mark.parametrize("rank", [1, 3])
def test_data_that_pca_fits_exactly_is_rebuilt_exactly(rank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 3))
    with pytest.warns(UserWarning, match="PCA"):
        model = Autoencoder(3).fit(X)
    assert np.allclose(rebuilt(model, X), X)
    assert not model.off_data(X / 2).any()


def test_points_off_the_curve_are_flagged(arc_model):
    assert not arc_model.off_data(arc(300, 1)[0]).any()
    # The centre of the circle lies within the range of every feature.
    assert arc_model.off_data([[0, 0], [1000, 1000], [1e60, 0]]).all()


def test_scrambled_digits_are_flagged(digits, digits_model):
    assert digits_model.off_data(digits[1]).mean() < 0.01
    assert digits_model.off_data(np.random.default_rng(0).permuted(digits[1], axis=1)).mean() > 0.9


def best_logistic_pca(X, n_components):
    """Minimise the cross-entropy over all rows at once by L-BFGS, and return the model."""
    m, mean = X.shape[1], X.mean(axis=0)

    def parts(flat):
        return *flat[m:].reshape(2, n_components, m), flat[:m]

    def loss(flat):
        encoder, decoder, biases = parts(flat)
        codes = (X - mean) @ encoder.T
        log_odds = codes @ decoder + biases
        misses = expit(log_odds) - X
        slopes = [misses.sum(axis=0), decoder @ misses.T @ (X - mean), codes.T @ misses]
        return np.sum(np.logaddexp(0, log_odds) - X * log_odds), np.concatenate(slopes, axis=None)

    start = 0.1 * np.random.default_rng(0).normal(size=(2 * n_components + 1) * m)
    encoder, decoder, biases = parts(minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return lambda new: expit((new - mean) @ encoder.T @ decoder + biases)


def test_logistic_pca_finds_the_probabilities_as_well_as_an_exact_optimiser():
    rng = np.random.default_rng(0)
    chances = expit(2 * rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 80)) + rng.normal(size=80))
    train, test = np.split((rng.random(chances.shape) < chances) * 1.0, [1000])
    estimates = rebuilt(LogisticPCA(2).fit(train), test)
    ours, exact, linear = (
        np.mean((found - chances[1000:]) ** 2)
        for found in (
            estimates,
            best_logistic_pca(train, 2)(test),
            rebuilt(PCA(2).fit(train), test),
        )
    )
    assert np.all((estimates >= 0) & (estimates <= 1))
    assert ours < 1.05 * exact < linear


def test_logistic_pca_has_log_odds_of_low_rank_in_each_features_own_range(digits):
    X = digits[0][:400, 18:22] * [1, 10, 100, 1000] - 5
    low, high = X.min(axis=0), X.max(axis=0)
    share = (rebuilt(LogisticPCA(2, max_epochs=10).fit(X), X) - low) / (high - low)
    log_odds = np.log(share / (1 - share))
    assert np.linalg.matrix_rank(log_odds - log_odds.mean(axis=0), tol=1e-6) == 2
    assert np.allclose(share.mean(axis=0), (X.mean(axis=0) - low) / (high - low), atol=0.03)
