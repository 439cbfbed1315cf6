"""Real measurements that resemble annotations stay, and their look-alikes still go."""

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar.preprocessing import Log

RNG = np.random.default_rng(0)
GENES = pd.Index([f"g{i}" for i in range(500)], name="gene")
LEVELS = RNG.lognormal(5, 2, (500, 1))
SAMPLES = [f"{kind}_{i}" for kind in ("WT", "KO") for i in (1, 2, 3)]
COUNTS = pd.DataFrame(RNG.poisson(LEVELS, (500, 6)), GENES, SAMPLES)
NOISE = pd.DataFrame(RNG.normal(size=(60, 12))).add_prefix("m")
AMOUNT = RNG.lognormal(size=60)


def read(table, tmp_path, **options):
    table.to_csv(tmp_path / "table.csv", index=bool(table.index.name))
    return nearfar.read(tmp_path / "table.csv", **options)


def mixed(**first):
    return pd.DataFrame(first).assign(tempo=120 + NOISE.m0, loud=NOISE.m1 - 5, dance=NOISE.m2)


WITH_SAMPLES_IN_ROWS = {
    "beside one-hot columns": pd.DataFrame(np.eye(60, dtype=int)[RNG.integers(60, size=60)])
    .add_prefix("soil")
    .assign(elevation=2800 + 100 * NOISE.m0, slope=AMOUNT)
    .loc[:, lambda table: table.any()],
    "radiomics": pd.DataFrame(
        RNG.lognormal(size=(60, 60)),
        columns=["original_" + "".join(RNG.choice(list("aeilnrst"), 8)) for _ in range(60)],
    ).assign(original_energy=1e8 * AMOUNT),
    "a sorted energy": mixed(energy=np.sort(AMOUNT)),
    "a peak beside its level": mixed(peak_max=120.5 + NOISE.m0 + RNG.random(60) / 2),
    "a total that is mostly zero": mixed(claims=AMOUNT * 0, total_claims=AMOUNT * (AMOUNT > 3)),
    "prices by date": (50 + 5 * NOISE.m0.cumsum().to_numpy()[:, None] + NOISE).set_axis(
        pd.date_range("2020", periods=60, name="Date")
    ),
}


@pytest.mark.parametrize("case", WITH_SAMPLES_IN_ROWS)
def test_every_feature_stays(case, tmp_path):
    table = WITH_SAMPLES_IN_ROWS[case]
    np.testing.assert_allclose(read(table, tmp_path).X, table)


WITH_FEATURES_IN_ROWS = {
    "one quantity for two conditions": COUNTS.add_prefix("LFQ intensity "),
    "another tissue": COUNTS.assign(testis=RNG.permutation(COUNTS.WT_1)),
    "a shallow library": COUNTS.assign(plasma=RNG.poisson(LEVELS[:, 0] / 60)),
    "a control among log ratios": pd.DataFrame(
        RNG.normal(size=(500, 1)) + RNG.normal(0, 0.3, (500, 6)), GENES, SAMPLES
    ).assign(control=RNG.normal(0, 0.2, 500)),
    "marks of significance": COUNTS.assign(Significant=np.where(np.arange(500) % 7, "", "+")),
}


@pytest.mark.parametrize("case", WITH_FEATURES_IN_ROWS)
def test_every_sample_and_gene_stays(case, tmp_path):
    table = WITH_FEATURES_IN_ROWS[case]
    np.testing.assert_allclose(read(table, tmp_path).X, table.select_dtypes("number").T)


def test_totals_and_group_means_go_under_any_name(tmp_path):
    for extra in ({"Gesamt": COUNTS.sum(axis=1)}, {"WT": COUNTS.iloc[:, :3].mean(axis=1)}):
        assert read(COUNTS.assign(**extra), tmp_path).sample_names == SAMPLES


def test_a_formula_of_the_target_goes_and_another_rising_series_stays(tmp_path):
    rising = {name: RNG.random(60).cumsum() for name in ("gdp", "people")}
    assert "people" in read(mixed(**rising), tmp_path, target="gdp").feature_names
    for n, recoded in [(24, 6 - np.log10(AMOUNT)), (60, np.log(AMOUNT).round(1))]:
        table = NOISE.assign(amount=AMOUNT, potency=recoded)[:n]
        assert read(table, tmp_path, target="amount").feature_names == list(NOISE)


def test_numbered_indicators_of_the_classes_go(tmp_path):
    label = pd.Series(np.arange(60) % 3)
    table = NOISE.iloc[:, :5].join(pd.get_dummies(label, "y", dtype=int)).assign(label=label)
    assert read(table, tmp_path, label="label").X.shape == (60, 5)


@pytest.mark.parametrize("classes", [["T_-10", "T_10", "T_0"], ["--", "++", "+"]])
def test_signs_tell_classes_apart(classes, tmp_path):
    assert read(NOISE.assign(kind=classes * 20), tmp_path, label="kind").y.tolist() == classes * 20


def test_a_trial_that_crosses_two_factors_is_no_long_table(tmp_path):
    table = NOISE.iloc[:, :4].assign(compound=[f"c{i // 6}" for i in range(60)])
    assert read(table.assign(site=list("abcdef") * 10), tmp_path).X.shape == (60, 4)


def test_vectors_as_numpy_prints_a_list_of_them(tmp_path):
    vectors = [f"[{', '.join(f'np.float64({v})' for v in row)}]" for row in NOISE.to_numpy()]
    table = pd.DataFrame({"stars": AMOUNT, "embedding": vectors})
    np.testing.assert_array_equal(read(table, tmp_path).X, NOISE)


def test_numbered_samples_do_not_pass_for_wavelengths(tmp_path):
    table = COUNTS.set_axis(range(101, 107), axis=1).rename_axis("Accession")
    with pytest.raises(nearfar.InputError, match="--samples-in"):
        read(table.rename(index=lambda name: f"P0{name[1:]}Q"), tmp_path)


def test_true_zeros_and_smooth_spectra_are_logged():
    cells = RNG.poisson(RNG.lognormal(-1, 1.5, 2000), (50, 2000))
    per_million = cells / cells.sum(axis=1, keepdims=True) * 1e6
    filtered = COUNTS.T.where(COUNTS.T >= 10, 0).to_numpy()
    spectra = (15 + 10 * np.sin(np.arange(200) / 30)) * RNG.lognormal(0, 0.1, (40, 1))
    for X in (per_million, filtered, spectra):
        np.testing.assert_allclose(Log().fit_transform(X), np.log2(1 + X))


def test_a_column_of_perturbed_genes_does_not_turn_the_table(tmp_path):
    data = read(NOISE[:12].assign(gene=list(NOISE)), tmp_path, annotations=["gene"])
    np.testing.assert_allclose(data.X, NOISE[:12])
    assert data.annotations["gene"].tolist() == list(NOISE)
