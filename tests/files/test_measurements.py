"""Numbers that are not measurements are set aside, and measurements that look odd are not."""

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar._core.errors import InputError

N = 40
KINDS = np.array(["sick", "well"] * (N // 2))
SAMPLES = [f"{group}_{number}" for group in ("WT", "KO") for number in range(1, 5)]


def said(data, *words):
    return any(all(word in note for word in words) for note in data.notes)


def symbols(count, seed=0):
    """Names such as genes have, which follow no pattern."""
    rng = np.random.default_rng(seed)
    letters = rng.choice(list("ABCDEFGHKLMPRSTVWZ"), (count, 5))
    return ["".join(own) + rng.choice(["", "1", "2A", "10"]) for own in letters]


def assay(kind, count=120, n=N, seed=0):
    """Samples by features, as an instrument would give them."""
    rng = np.random.default_rng(seed)
    levels, noise = rng.normal(size=count), rng.normal(size=(n, count))
    depth, grid = rng.uniform(0.5, 2, (n, 1)), np.linspace(0, 1, count)
    peaks = np.exp(-(((grid - rng.random((6, 1))) / 0.15) ** 2))
    values = {
        "noise": noise,
        "logs": 8 + 2 * levels + noise / 2,
        "intensities": np.exp(15 + 2 * levels + noise / 3),
        "counts": rng.poisson(depth * np.exp(4 + 2 * levels + noise / 3)),
        "sparse counts": rng.poisson(depth * np.exp(-1 + 1.5 * levels)),
        "spectra": depth + rng.uniform(0.8, 1, (n, 6)) @ peaks + noise / 1e3,
        "pixels": np.clip(128 + 20 * noise.cumsum(axis=1), 0, 255).astype(int),
        "genotypes": rng.binomial(2, rng.uniform(0.05, 0.5, count), (n, count)),
        "fractions": 1 / (1 + np.exp(2 * levels + noise / 2)),
    }[kind]
    return pd.DataFrame(values, [f"s{row}" for row in range(n)], symbols(count, seed))


ASSAYS = ["noise", "logs", "intensities", "counts", "sparse counts", "spectra", "pixels"]
ASSAYS += ["genotypes", "fractions"]


@pytest.mark.parametrize("kind", ASSAYS)
@pytest.mark.parametrize(("n", "count"), [(N, 120), (12, 400), (200, 12)])
def test_clean_tables_keep_everything(kind, n, count, file, same_as):
    table = assay(kind, count, n, seed=n)
    labelled = table.assign(kind=np.resize(KINDS, n))
    same_as(nearfar.read(file(labelled.to_csv()), label="kind"), table)
    table.index = symbols(n, seed=1)
    same_as(nearfar.read(file(table.T.to_csv(index_label="gene"))), table)


@pytest.mark.parametrize("kind", ["noise", "counts", "logs"])
@pytest.mark.parametrize("place", [0, 60, 120])
def test_genes_with_the_names_of_annotations_are_kept(kind, place, file, same_as):
    table = assay(kind)
    for name, twin in zip(["y", "rin"], table.iloc[:, 30:32].to_numpy().T, strict=True):
        table.insert(place, name, twin[::-1])
    same_as(nearfar.read(file(table.assign(kind=KINDS).to_csv()), label="kind"), table)


@pytest.mark.parametrize("kind", ["noise", "counts", "pixels", "genotypes"])
def test_labels_and_covariates_that_were_not_named_move_to_the_sample_table(kind, file, same_as):
    table, age = assay(kind), np.random.default_rng(1).integers(20, 40, N)
    known = pd.DataFrame({"label": np.arange(N) % 2, "age": age}, table.index)
    data = nearfar.read(file(known.join(table).to_csv()))
    same_as(data, table)
    np.testing.assert_array_equal(data.samples[["label", "age"]], known)


@pytest.mark.parametrize("name", ["total_reads", "Depth", "library size"])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_column_on_another_scale_is_left_out_unless_asked_for(name, numbered, file, same_as):
    table = assay("noise")
    table = table.set_axis([f"g{at}" for at in range(120)], axis=1) if numbered else table
    whole = table.assign(**{name: np.random.default_rng(1).normal(2e7, 3e6, N)})
    data = nearfar.read(file(whole.to_csv()))
    same_as(data, table)
    assert said(data, "Left out", name, "--features all")
    same_as(nearfar.read(file(whole.to_csv()), features="all"), whole)


def test_features_in_other_units_stay_if_their_names_or_their_table_say_so(file, same_as):
    table = assay("noise").set_axis([f"g{at}" for at in range(120)], axis=1)
    table["g0"] *= 1e6
    same_as(nearfar.read(file(table.to_csv())), table)
    rng = np.random.default_rng(0)
    clinic = pd.DataFrame(rng.normal([50, 1.2, 3, 2e5, 0.9], [9, 0.2, 1, 4e4, 0.1], (N, 5)))
    clinic = clinic.set_axis(["age", "hdl", "ldl", "platelets", "creatinine"], axis=1)
    clinic = clinic.assign(smoker=rng.integers(2, size=N), total_chol=clinic.hdl + clinic.ldl)
    same_as(nearfar.read(file(clinic.set_axis(table.index).to_csv())), clinic.set_axis(table.index))


@pytest.mark.parametrize("count", [6, 120])
@pytest.mark.parametrize("name", ["label_encoded", "code", "is_sick"])
def test_a_recoded_label_is_left_out_and_a_perfect_marker_is_not(name, count, file, same_as):
    table = assay("noise", count)
    table.iloc[:, 0] += 50 * (KINDS == "sick") * (count < 50) + 9 * (KINDS == "sick")
    whole = table.assign(label=KINDS)
    whole.insert(count // 2, name, (KINDS == "sick").astype(int))
    data = nearfar.read(file(whole.to_csv()), label="label")
    same_as(data, table)
    assert said(data, "in another form", name)


@pytest.mark.parametrize("shift", [3, 10, 30])
def test_a_strong_marker_with_a_name_of_its_own_is_kept(shift, file, same_as):
    table = assay("noise").set_axis([*(f"g{at}" for at in range(119)), "PSA"], axis=1)
    table["PSA"] += shift * (KINDS == "sick")
    same_as(nearfar.read(file(table.assign(kind=KINDS).to_csv()), label="kind"), table)


def test_a_mutation_that_equals_the_label_stays_among_mutations(file, same_as):
    table = assay("genotypes").clip(upper=1)
    table.iloc[:, 50] = (KINDS == "sick").astype(int)
    same_as(nearfar.read(file(table.assign(kind=KINDS).to_csv()), label="kind"), table)


@pytest.mark.parametrize(
    ("name", "recode"),
    [
        ("log_conc", np.log),
        ("pIC", lambda y: -np.log10(y).round(3)),
        ("high", lambda y: (y > 1).astype(int)),
        ("Rank", lambda y: y.rank()),
    ],
)
def test_a_recoded_target_is_left_out_and_a_close_marker_is_not(name, recode, file, same_as):
    table, rng = assay("noise", 20), np.random.default_rng(1)
    conc = pd.Series(rng.lognormal(size=N), table.index)
    table["absorbance"] = conc + rng.normal(0, 0.02, N)
    path = file(table.assign(conc=conc, **{name: recode(conc)}).to_csv())
    same_as(nearfar.read(path, target="conc"), table)


@pytest.mark.parametrize("name", ["event", "dead", "OS.ind"])
def test_the_event_beside_a_time_is_no_feature(name, file, same_as):
    table, rng = assay("noise").add_prefix("g_"), np.random.default_rng(1)
    table.columns = [f"g{at}" for at in range(120)]
    whole = table.assign(time=rng.exponential(300, N), **{name: rng.integers(2, size=N)})
    same_as(nearfar.read(file(whole.to_csv()), time="time", event=name), table)
    with pytest.raises(nearfar.InputError, match="--time"):
        nearfar.read(file(whole.to_csv()), target="time")


def genes_by_samples(kind="counts", names=SAMPLES):
    return assay(kind, 300, len(names)).set_axis(names).T


@pytest.mark.parametrize("kind", ["counts", "logs"])
def test_what_describes_the_genes_is_found_by_its_values(kind, file, same_as):
    table, rng = genes_by_samples(kind), np.random.default_rng(1)
    about = {
        "bp": rng.integers(300, 9000, 300),
        "significance": rng.random(300),
        "effect": rng.normal(size=300),
        "wild": table.iloc[:, :4].mean(axis=1).rename("mean_WT"),
        "everything": table.sum(axis=1),
    }
    about["mean_WT"] = about.pop("wild")
    data = nearfar.read(file(table.assign(**about).to_csv(index_label="gene")))
    same_as(data, table.T)
    np.testing.assert_allclose(data.features[list(about)], pd.DataFrame(about, table.index))


@pytest.mark.parametrize("kind", ["counts", "logs", "noise"])
def test_samples_with_the_names_of_annotations_are_kept(kind, file, same_as):
    table = genes_by_samples(kind, ["Start", "Early", "Mid", "Late", "End"])
    same_as(nearfar.read(file(table.to_csv(index_label="gene"))), table.T)


@pytest.mark.parametrize("heading", ["Detection Pval", "{}_p", "{}.Detection Pval"])
def test_p_values_between_the_samples_are_left_out(heading, file, same_as):
    table = genes_by_samples("intensities")
    chances = pd.Series(np.random.default_rng(1).random(300) ** 4, table.index)
    parts = [part for name in table for part in (table[name], chances.rename(heading.format(name)))]
    same_as(nearfar.read(file(pd.concat(parts, axis=1).to_csv(index_label="probe"))), table.T)


@pytest.mark.parametrize("turned", [True, False])
def test_the_reads_of_no_gene_are_left_out(turned, file, same_as):
    table = genes_by_samples()
    names = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
    whole = pd.concat([table.iloc[10:14].set_axis(names) * 3, table])
    data = nearfar.read(file((whole.T if turned else whole).to_csv()))
    same_as(data, table.T)
    assert said(data, "Left out", "N_unmapped")


@pytest.mark.parametrize("listed", ["{}.mzML", "{}", "/raw/{}.wiff", None])
def test_a_report_of_peak_areas(listed, file):
    areas, rng = genes_by_samples("intensities", list("abcdefgh")), np.random.default_rng(1)
    table = pd.DataFrame({"row ID": range(1, 301), "row m/z": rng.uniform(80, 900, 300)})
    table["row retention time"] = rng.uniform(0.5, 14, 300)
    table[[f"{name}.mzML Peak area" for name in areas]] = areas.to_numpy()
    sheet = pd.Series(KINDS[:8], [(listed or "").format(name) for name in areas], name="kind")
    options = {"labels_from": file(sheet[::-1].to_csv(), "sheet.csv")} if listed else {}
    data = nearfar.read(file(table.to_csv(index=False)), **options)
    np.testing.assert_array_equal(data.X, areas.T)
    assert not listed or list(data.y) == list(KINDS[:8])


@pytest.fixture
def proteins():
    lfq = genes_by_samples("intensities", list("abcdefgh")).round()
    blocks = {"Peptides": np.log(lfq).round() - 5, "Intensity": 2 * lfq, "LFQ intensity": lfq}
    table = pd.concat([own.add_prefix(f"{name} ") for name, own in blocks.items()], axis=1)
    table = table.assign(Score=np.linspace(1, 323.31, 300), Reverse=["+", *[""] * 9] * 30)
    return table, lfq[table.Reverse == ""]


@pytest.mark.parametrize("heading", ["Protein IDs", "Accession"])
def test_one_block_of_columns_must_be_chosen(heading, proteins, file):
    table, lfq = proteins
    path = file(table.to_csv(index_label=heading, sep="\t"))

    def sheet(form):
        return file(pd.Series(KINDS[:8], map(form.format, lfq), name="k").to_csv(), "sheet.csv")

    for options in ({}, {"samples_in": "columns"}, {"labels_from": sheet("{}")}):
        with pytest.raises(InputError, match=r"'Peptides', 'Intensity', 'LFQ intensity'.*--layer"):
            nearfar.read(path, **options)
    for options in (
        lambda: {"layer": "lfq intensity", "labels_from": sheet("{}")},
        lambda: {"labels_from": sheet("LFQ intensity {}")},
        lambda: {"features": "LFQ intensity a:LFQ intensity h", "labels_from": sheet("{}")},
    ):
        data = nearfar.read(path, **options())
        np.testing.assert_array_equal(data.X, lfq.T)
        assert (list(data.y), data.feature_names) == (list(KINDS[:8]), list(lfq.index))


def test_groups_of_samples_and_of_features_are_no_blocks(file, same_as):
    paired = genes_by_samples(names=[f"{a} P{b}" for a in ("Tumour", "Normal") for b in range(4)])
    same_as(nearfar.read(file(paired.to_csv(index_label="gene"))), paired.T)
    from sklearn.datasets import load_breast_cancer

    cells = load_breast_cancer(as_frame=True).data.rename(index=str)
    same_as(nearfar.read(file(cells.to_csv(index=False))), cells)


@pytest.mark.parametrize("kind", ["intensities", "logs", "counts", "fractions"])
def test_rows_with_levels_of_their_own_are_not_taken_for_samples(kind, file, same_as):
    table = genes_by_samples(kind)
    zeros = table.where(table > table.stack().quantile(0.15), 0)
    for flawed in (table.iloc[:, :3], table.assign(Class=["PC", "PE"] * 150), zeros):
        with pytest.raises(InputError, match="--samples-in columns"):
            nearfar.read(file(flawed.to_csv(index_label="Accession")))
    path = file(table.to_csv(index_label="Accession"))
    with pytest.raises(InputError, match="--samples-in columns"):
        nearfar.read(path)
    same_as(nearfar.read(path, samples_in="columns"), table.T)
    same_as(nearfar.read(path, samples_in="rows"), table)


@pytest.mark.parametrize("kind", ASSAYS)
@pytest.mark.parametrize("count", [5, 60])
def test_many_samples_with_no_names_need_no_option(kind, count, tmp_path):
    X = assay(kind, 60, 300).to_numpy()[:, :: 60 // count]
    np.save(tmp_path / "X.npy", X)
    np.testing.assert_array_equal(nearfar.read(tmp_path / "X.npy").X, X)


@pytest.mark.parametrize("shift", [3, 9])
def test_classes_that_differ_in_every_feature_are_not_features(shift, file, same_as):
    table = assay("noise", 8, 300).set_axis(symbols(300, 1)) + 20
    table[::2] += shift
    same_as(nearfar.read(file(table.to_csv())), table)


@pytest.mark.parametrize("heading", ["Wavenumber", "x", None])
@pytest.mark.parametrize("axis", [3999.6 - 1.9 * np.arange(120), 400 + 2 * np.arange(120)])
def test_an_axis_names_the_features(heading, axis, file):
    spectra = assay("spectra", n=10).T - assay("spectra", n=10).min(axis=1)
    table = spectra.set_axis(axis.round(1)).set_axis([*SAMPLES, "QC_1", "QC_2"], axis=1)
    data = nearfar.read(file(table.to_csv(index_label=heading, header=bool(heading))))
    np.testing.assert_array_equal(data.X, table.T)
    np.testing.assert_array_equal(np.array(data.feature_names, float), table.index)


def test_a_table_that_is_sorted_by_a_feature_keeps_it(file):
    table = assay("noise", 4).pipe(lambda own: own.sort_values(own.columns[0]))
    np.testing.assert_array_equal(nearfar.read(file(table.to_csv(index=False))).X, table)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("extra", [{}, {"kind": "sick"}, {"error": lambda long: long.value / 7}])
def test_a_long_table_is_refused_with_the_remedy(numbered, extra, file):
    table = assay("logs", 20, 12)
    table.columns = range(20) if numbered else table.columns
    long = table.reset_index(names="sample").melt("sample", var_name="feature").assign(**extra)
    with pytest.raises(InputError, match=r"long table.*pivot\(index='sample', columns='feature'"):
        nearfar.read(file(long.to_csv(index=False)))


@pytest.mark.parametrize("form", ["with gaps", "replicated", "numbers only"])
def test_other_long_tables(form, file):
    table = assay("logs", 20, 12).reset_index(drop=form == "numbers only")
    if form == "numbers only":
        table = table.set_axis(400.5 + np.arange(20), axis=1).reset_index()
    long = table.melt("index", var_name="m/z").rename(columns={"index": "sample"})
    long = long.sample(frac=0.3 if form == "with gaps" else 2, replace=True, random_state=0)
    with pytest.raises(InputError, match="long table"):
        nearfar.read(file(long.to_csv(index=False)))


def test_an_axis_beside_each_spectrum_is_no_sample(file):
    spectra, axis = assay("spectra", n=6).T, pd.Series(400.5 + np.arange(120), name="nm")
    pairs = [part for _, own in spectra.items() for part in (axis, own.reset_index(drop=True))]
    data = nearfar.read(file(pd.concat(pairs, axis=1).to_csv(index=False)))
    np.testing.assert_array_equal(data.X, spectra.T)


def test_repeated_visits_are_not_a_long_table(file):
    table = assay("noise", 4, 36).assign(subject=[f"p{row // 3}" for row in range(36)])
    path = file(table.assign(visit=["one", "two", "three"] * 12).to_csv(index=False))
    assert nearfar.read(path).X.shape == (36, 4)


@pytest.mark.parametrize(
    "written",
    [
        lambda vector: str(vector.tolist()),
        lambda vector: np.array2string(vector, precision=17),
        lambda vector: "{" + ",".join(map(str, vector)) + "}",
        lambda vector: " ".join(map(str, vector)),
    ],
    ids=["list", "numpy", "postgres", "spaces"],
)
def test_vectors_in_one_cell_are_the_features(written, file):
    X = assay("noise", 24).to_numpy()
    table = pd.DataFrame({"id": symbols(N), "year": 2000 + np.arange(N) % 7, "score": X[:, 0] / 2})
    table = table.assign(embedding=[*map(written, X)], kind=KINDS)
    for source in (file(table.to_csv(index=False)), table):
        data = nearfar.read(source, label="kind")
        np.testing.assert_allclose(data.X, X, rtol=1e-13)
        assert (data.sample_names, list(data.y)) == (symbols(N), list(KINDS))
    alone = nearfar.read(file(table[["id", "embedding"]].to_csv(index=False)))
    np.testing.assert_allclose(alone.X, X, rtol=1e-13)


def test_vectors_that_numpy_cut_short_are_refused(file):
    table = pd.DataFrame({"n": [1, 2], "embedding": list(np.ones((2, 2000)) / 3)})
    with pytest.raises(InputError, match="cut short"):
        nearfar.read(file(table.to_csv()))


@pytest.mark.parametrize("mark", ["<LOD", "BDL", "<0.2", "< LLOQ"])
@pytest.mark.parametrize("form", ["rows", "columns", "frame"])
def test_values_below_a_limit_of_detection(mark, form, file):
    table = assay("logs", 6, 10)
    cells = table.astype(object)
    cells.iloc[:6, 2] = mark
    source = {"rows": cells, "columns": cells.T.rename_axis("gene")}.get(form)
    source = cells if source is None else file(source.to_csv())
    with pytest.raises(InputError, match="--below-limit"):
        nearfar.read(source)
    limit = 0.2 if mark == "<0.2" else table.iloc[6:, 2].min()
    for treatment, value in {"half": limit / 2, "zero": 0, "missing": np.nan}.items():
        table.iloc[:6, 2] = value
        np.testing.assert_array_equal(nearfar.read(source, below_limit=treatment).X, table)


def test_a_feature_that_is_mostly_one_word_is_not_dropped(file):
    table = assay("logs", 6, 10)
    table.iloc[:6, 2] = np.nan
    path = file(table.to_csv(na_rep="n.q."))
    with pytest.raises(InputError, match=r"'n\.q\.'.*--missing-value"):
        nearfar.read(path)
    np.testing.assert_array_equal(nearfar.read(path, missing_value="n.q.").X, table)


def test_codes_for_a_gap_among_the_measurements(file):
    table = assay("genotypes").astype(float)
    table.iloc[::7, ::5] = np.nan
    path = file(table.fillna(-9).assign(label=[0, 1] * 20).to_csv())
    np.testing.assert_array_equal(nearfar.read(path).X, table)
    np.testing.assert_array_equal(nearfar.read(path, missing_value="none").X, table.fillna(-9))
    data = nearfar.read(path, missing_value=[0, -9], label="label")
    np.testing.assert_array_equal(data.X, table.where(table != 0))
    assert list(data.y) == ["0", "1"] * 20
