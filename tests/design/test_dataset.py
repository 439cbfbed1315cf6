import anndata
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nearfar
from nearfar._io.inputs import as_dataset

RNG = np.random.default_rng(0)
GENES = pd.DataFrame(RNG.normal(size=(40, 30)), [f"s{i}" for i in range(40)]).add_prefix("gene")
KIND = pd.Series(["ill", "well"] * 20, GENES.index, name="kind")
GENES.loc[KIND == "ill", "gene7"] += 9
PATIENT = pd.Series([f"p{i // 2}" for i in range(40)], GENES.index, name="person")
TABLE = pd.concat([KIND, PATIENT, GENES], axis=1).rename_axis("sample").reset_index()


def errors(X, y=None, **options):
    return nearfar.evaluate("lda", X, y, n_splits=5, **options)


def test_a_file_keeps_its_names_tables_and_roles_to_the_end(tmp_path):
    TABLE.assign(site=list("ab") * 20, age=np.arange(40.0) + 20).to_csv(
        tmp_path / "x.csv", index=False
    )
    data = nearfar.read(
        tmp_path / "x.csv", label="kind", groups="person", covariates=["age"], batch="site"
    )
    assert data.roles == nearfar.Roles("kind", (), "person", "site", ("age",))
    assert (data.samples.loc["s3", "age"], list(data.features.index)) == (23, list(GENES))
    some = data.take([5, 2])
    assert (some.sample_names, list(some.y), list(some.groups)) == (
        ["s5", "s2"],
        ["well", "ill"],
        ["p2", "p1"],
    )
    assert_allclose(some.X, GENES.iloc[[5, 2]])

    result = nearfar.analyze(data, batch=False, time_budget=1e-9)
    assert (result.details.features[0].name, result.diagnosis.n_groups) == ("gene7", 20)
    assert list(result.table["sample"]) == result.sample_names == list(GENES.index)
    assert result.model[-1].feature_weights().index[0] == "gene7"
    assert_array_equal(result.model.predict(data), KIND)
    assert nearfar.ScreenedLDA().fit(data).score(data) == 1


FORMS = {
    "pandas": lambda: TABLE,
    "polars": lambda: polars.DataFrame(TABLE.to_dict("list")),
    "arrow": lambda: pyarrow.Table.from_pandas(TABLE),
    "anndata": lambda: anndata.AnnData(GENES, pd.concat([KIND, PATIENT], axis=1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_in_memory_are_read_as_their_file_is(form, tmp_path):
    TABLE.to_csv(tmp_path / "x.csv", index=False)
    expected, given = nearfar.read(tmp_path / "x.csv", label="kind", groups="person"), FORMS[form]()
    data = nearfar.read(given, label="kind", groups="person")
    assert (data.sample_names, data.feature_names) == (
        expected.sample_names,
        expected.feature_names,
    )
    assert_allclose(data.X, expected.X)
    direct = errors(given, "kind", groups="person")
    assert_array_equal(direct.test_sets, errors(expected).test_sets)
    assert direct.sample_names == list(GENES.index)
    assert nearfar.screen(given, "kind", n_splits=1).table.feature[0] == "gene7"
    model = nearfar.FisherLDA().fit(GENES.iloc[:, ::-1], KIND)
    assert_array_equal(model.predict(given), KIND)


def test_a_label_left_among_the_features_is_not_learnt_from():
    noise = GENES.drop(columns="gene7").assign(label=(KIND == "ill").astype(int))
    with pytest.warns(UserWarning, match="not taken for measurements: label"):
        assert errors(noise, noise.label).mean > 0.3
    assert errors(noise, "label").classes.tolist() == [0, 1]


def test_series_are_joined_by_name():
    kind, patient = KIND.sample(frac=1, random_state=0), PATIENT[::-1]
    assert errors(GENES, kind).mean == 0
    expected = errors(GENES, KIND.to_numpy(), groups=PATIENT.to_numpy()).test_sets
    assert_array_equal(errors(GENES, kind, groups=patient).test_sets, expected)
    assert errors(FORMS["anndata"](), kind).mean == 0
    assert nearfar.diagnose(GENES, kind).signal.neighbor_score > 0.9
    assert nearfar.ScreenedLDA().fit(GENES, kind, groups=patient).score(GENES[::-1], kind) == 1
    assert errors(GENES, kind[:30]).n_unlabelled == 10
    assert errors(GENES[:30], kind).mean == 0
    ids = np.arange(40) * 7 + 1000
    assert errors(GENES.set_axis(ids), KIND.set_axis(ids)[::-1]).mean == 0


def test_a_side_with_no_names_is_taken_in_order():
    assert errors(GENES, KIND.reset_index(drop=True)).mean == 0
    assert errors(GENES.reset_index(drop=True), KIND).mean == 0
    assert errors(GENES[8:].reset_index(drop=True), KIND.reset_index(drop=True)[8:]).mean == 0


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (GENES, KIND.rename(str.upper), "only X has s0.*only y has S0"),
        (GENES.reset_index(drop=True), KIND.reset_index(drop=True)[::-1], "different orders"),
        (GENES, pd.concat([KIND, KIND.shift(1)]), "more than once"),
        (TABLE, "type", "no column 'type'"),
    ],
)
def test_what_could_mean_two_things_is_refused(X, y, message):
    with pytest.raises(nearfar.InputError, match=message):
        errors(X, y)


IDS = np.arange(1001, 1061)
NAMINGS = {
    "a column": lambda X: (X.assign(sample_id=[f"s{i}" for i in IDS]), [f"s{i}" for i in IDS]),
    "floats": lambda X: (X.set_axis(IDS), IDS.astype(float)),
    "two levels": lambda X: (
        X.set_axis(index := pd.MultiIndex.from_arrays([IDS, IDS % 2], names=["a", "b"])),
        index,
    ),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_a_shuffled_series_is_joined_wherever_the_names_stand(naming):
    y = np.arange(60) // 30
    values = np.random.default_rng(0).normal(size=(60, 8)) + 3 * y[:, None]
    X, names = NAMINGS[naming](pd.DataFrame(values).add_prefix("gene"))
    shuffled = pd.Series(y, names).sample(frac=1, random_state=0)
    genes = make_column_transformer(("passthrough", ["gene0", "gene1", "gene2", "gene3"]))
    for model in ("lda", make_pipeline(genes, KNeighborsClassifier())):
        assert nearfar.evaluate(model, X, shuffled, n_splits=5).mean == 0


def test_ids_of_two_types_that_partly_agree_are_refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), IDS)
    y = pd.Series(IDS % 2, [*map(str, IDS[1:]), "1OO1"])
    with pytest.raises(nearfar.InputError, match="only X has 1001"):
        nearfar.evaluate("lda", X, y)


def test_groups_neither_replace_the_outcome_nor_lose_the_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=[*"abc", "fat"])
    data = nearfar.read(table, target="fat")
    assert as_dataset(data, groups=data.samples.fat.round()).y.tolist() == table.fat.tolist()
    named = as_dataset(table.assign(sample_id=[f"s{i // 2}" for i in IDS]), groups="sample_id")
    assert named.sample_names[0] == "s500"


def test_apply_matches_the_spelling_of_classes_and_names_those_it_lacks():
    X = np.random.default_rng(0).normal(size=(40, 3)) + 9 * (np.arange(40) % 2)[:, None]
    model = nearfar.FisherLDA().fit(X, ["a", "b"] * 20)
    assert nearfar.apply(model, X, ["A", "b"] * 20).score == 1
    result = nearfar.apply(model, X, ["a", "c"] * 20)
    assert (result.score, result.findings[-1].kind) == (0.5, "new_classes")
