import numpy as np
import pytest
from scipy import integrate, stats

from nearfar.datasets import make_gene_network


@pytest.mark.parametrize("remaining", [0, 0.5])
def test_rows_are_the_steady_states_of_the_ode(remaining):
    data = make_gene_network(25, replicates=1, noise=0, n_wild_types=1, remaining=remaining)
    for row in (0, 7, 25):
        rates = np.where(np.arange(25) == data.perturbed[row], remaining, 1)

        def velocity(_, x, rates=rates):
            up, down = x @ (data.network > 0), x @ (data.network < 0)
            return rates * (0.5 + up) / (1 + up + down) - x

        end = integrate.solve_ivp(velocity, (0, 80), np.ones(25), rtol=1e-10, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(data.X[row], end, atol=1e-7)


def test_out_degrees_follow_the_power_law_and_hubs_stand_apart():
    network = make_gene_network(2000, n_perturbed=0, n_wild_types=1, n_hubs=3).network
    degrees = np.count_nonzero(network, axis=1)
    law = np.arange(1, 5) ** -2.5
    assert np.sum(degrees == 200) == 3
    assert stats.chisquare(np.bincount(degrees)[1:5], 1997 * law / law.sum()).pvalue > 0.01
    assert abs(network.sum()) < 3 * np.sqrt(degrees.sum())
    assert not network.diagonal().any()


@pytest.mark.parametrize(("tail_df", "law"), [(None, stats.norm()), (3, stats.t(3, 0, 3**-0.5))])
def test_noise_has_the_stated_law(tail_df, law):
    noise = make_gene_network(40, noise=0.1, tail_df=tail_df).X - make_gene_network(40, noise=0).X
    assert stats.kstest(noise.ravel() / 0.1, law.cdf).pvalue > 0.01


def test_a_batch_shares_one_offset_for_each_gene():
    data = make_gene_network(60, noise=0, batch_effect=0.1, n_batches=4)
    offsets = data.X - make_gene_network(60, noise=0).X
    for batch in range(4):
        assert np.ptp(offsets[data.batches == batch], axis=0).max() < 1e-12
    assert offsets.std() == pytest.approx(0.1, rel=0.15)


def test_variation_passes_along_the_edges():
    data = make_gene_network(30, n_perturbed=0, n_wild_types=2000, variation=0.3, noise=0)
    linked = (data.network != 0) & (data.network.T == 0)
    assert np.mean(np.sign(np.corrcoef(data.X.T))[linked] == data.network[linked]) > 0.95


@pytest.mark.parametrize(
    "options",
    [{"n_genes": 1}, {"noise": -1}, {"tail_df": 2}, {"n_perturbed": 501}, {"n_perturbed": 0}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_gene_network(**options)


def test_a_huge_experiment_is_refused():
    with pytest.raises(ValueError, match="NEARFAR_MEMORY"):
        make_gene_network(100_000)
