"""Times with events, covariates, and keeping some samples."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sksurv.nonparametric import nelson_aalen_estimator
from sksurv.util import Surv

import nearfar
from nearfar._cli.main import main
from nearfar._core.errors import InputError
from nearfar._data.outcome import Outcome
from nearfar._io.inputs import as_dataset, as_given

RNG = np.random.default_rng(0)
TIME, EVENT = RNG.integers(1, 25, 30) * 1.5, np.arange(30) % 3 > 0
GENES = pd.DataFrame(RNG.normal(5, 1, (30, 4)), columns=["TP53", "DSS", "EFS", "MYC"])
Y = np.c_[TIME, EVENT]


@pytest.fixture
def read(file):
    def of(columns, **options):
        return nearfar.read(file(GENES.assign(**columns).to_csv(index=False)), **options)

    return of


@pytest.mark.parametrize(
    ("name", "no", "yes", "mark"),
    [
        ("event", 0, 1, ()),
        ("event", 0.0, 1.0, ()),
        ("dead", False, True, ()),
        ("relapse", "No", "Yes", ()),
        ("status", 1, 2, ()),
        ("status", 2, 1, 1),
        ("vital_status", "Alive", "Dead", ()),
        ("OS_STATUS", "0:LIVING", "1:DECEASED", ()),
        ("DFS_STATUS", "0:DiseaseFree", "1:Recurred/Progressed", ()),
        ("state", "alive", ["Dead", "dead.", "DEAD"] * 10, ()),
        ("state", "no recurrence", "recurrence", ()),
        ("censored", "censored", "death", ()),
        ("censored", 1, 0, 0),
        ("state", "0:NED", "1:DOD", "dod"),
    ],
)
def test_events(name, no, yes, mark, read):
    columns = {"t": TIME, name: np.where(EVENT, yes, no)}
    data = read(columns, time="t", event=name, event_value=mark)
    np.testing.assert_array_equal(data.y, Y)
    assert (data.outcome_role, data.y_names) == ("survival", ["t", name])
    assert data.feature_names == list(GENES)
    assert data.summary().endswith(f"{name}: 20 events, 10 censored")
    assert ("as R does" in " ".join(data.notes)) == (yes == 2)
    np.testing.assert_array_equal(data.outcome().event, EVENT)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("censored", [0, 1], "name leaves open"),
        ("alive", ["yes", "no"], "name leaves open"),
        ("status", [0, 1, 2], "competing risks"),
        ("status", ["alive", "dead", "relapse"], "--event-value"),
        ("status", ["A", "D"], "--event-value"),
        ("status", ["dead", ""], "no sample is censored"),
        ("status", range(30), "right way round"),
    ],
)
def test_doubtful_events_are_asked_about(name, values, message, read):
    with pytest.raises(InputError, match=message):
        read({"t": TIME, name: np.resize(values, 30)}, time="t", event=name)


def test_competing_risks_and_gaps(read):
    columns = {"t": ["NA", *TIME[1:]], "e": [0, "", *np.arange(2, 30) % 3]}
    data = read(columns, time="t", event="e", event_value=2).labelled()
    np.testing.assert_array_equal(data.y, np.c_[TIME, np.arange(30) % 3 == 2][2:])
    with pytest.raises(InputError, match="there is: 0, 2, 1"):
        read(columns, time="t", event="e", event_value=3)


def test_bad_times_and_few_events(read):
    for first, message in ((-2.5, r"negative for 1 sample, such as -2\.5"), ("12+", "a number")):
        with pytest.raises(InputError, match=message):
            read({"t": [first, *TIME[1:]], "e": EVENT}, time="t", event="e")
    with pytest.raises(InputError, match="needs two columns"):
        read({"t": TIME}, time="t")
    with pytest.raises(InputError, match="0 events"):
        Outcome.of(np.c_[TIME, 0 * TIME], 30, "survival")
    with pytest.raises(InputError, match=r"8 events among 12 samples.*at least 10"):
        Outcome.of(Y, 30, "survival").take(slice(12)).require_events()


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (Surv.from_arrays(EVENT, TIME, "censor", "days"), None),
        (pd.DataFrame({"event": EVENT, "time": TIME}), None),
        (pd.DataFrame({"e": np.where(EVENT, 1, 0), "os": TIME}), "survival"),
        (Y, "survival"),
        (Y[:, ::-1].tolist(), "survival"),
    ],
)
def test_forms_of_y(y, kind):
    data = as_dataset(GENES, y, numeric=kind)
    np.testing.assert_array_equal(data.y, Y)
    assert as_dataset(data).outcome().y.tolist() == Surv.from_arrays(EVENT, TIME).tolist()
    with pytest.raises(InputError, match="goal survival"):
        as_dataset(data, numeric=True)


def test_a_datasets_events_keep_their_meaning_in_any_part():
    table = pd.DataFrame({"t": TIME, "status": EVENT + 1})
    data = nearfar.Dataset(GENES.to_numpy(), table, roles=nearfar.Roles(time="t", event="status"))
    np.testing.assert_array_equal(data.take(~EVENT).y, Y[~EVENT])


def test_residuals_are_events_less_the_nelson_aalen_hazard():
    outcome = Outcome.of(Surv.from_arrays(EVENT, TIME), 30)
    times, hazard = nelson_aalen_estimator(EVENT, TIME)
    np.testing.assert_allclose(outcome.columns[:, 0], EVENT - np.interp(TIME, times, hazard))
    assert outcome.levels.max() + 1 == len({*zip(TIME, EVENT, strict=True)})


@pytest.mark.parametrize(
    ("time", "event"),
    [("time", "event"), ("time", "status"), ("OS.time", "OS"), ("t.tdm", "e.tdm")],
)
@pytest.mark.filterwarnings("ignore:These columns")
def test_a_time_of_follow_up_is_no_target(time, event, read):
    columns = {time: TIME, event: EVENT.astype(int)}
    table, message = GENES.assign(**columns), f"--time {time} --event {event}"
    for attempt in (
        lambda: read(columns, target=time),
        lambda: read(columns, target=[time, event], features="all"),
        lambda: as_dataset(table, time),
        lambda: as_dataset(table.drop(columns=time), table[time], numeric=True),
        lambda: as_given(table.drop(columns=time), table[time], groups=None, batch=None),
    ):
        with pytest.raises(InputError, match=message):
            attempt()
    assert read(columns, target=time, ignore=event).feature_names == list(GENES)
    with pytest.raises(InputError, match="time of follow-up and an event"):
        as_dataset(GENES, Y)


def test_no_endpoint_stays_among_the_features(read):
    columns = {"time": TIME, "event": EVENT * 1, "rfs_months": RNG.uniform(3, 7, 30)}
    columns |= {"rfs_status": RNG.integers(2, size=30)}
    assert read(columns, time="time", event="event").feature_names == list(GENES)
    assert read(columns, label="event").feature_names == list(GENES)
    table = GENES.assign(**columns)
    for y in (["time", "event"], table[["time", "event"]], Surv.from_arrays(EVENT, TIME)):
        with pytest.warns(UserWarning, match="not taken for measurements"):
            assert as_dataset(table, y).feature_names == list(GENES)
    with pytest.warns(UserWarning, match="not taken for measurements"):
        given = as_given(table, Surv.from_arrays(EVENT, TIME), groups=None, batch=None)[1]
    assert not given[list(columns)].to_numpy().any()


SHEET = {
    "Class": np.resize(["GC", "HE", "QC pool", "gc ", "a, b"], 30),
    "Time in days": np.r_[np.nan, 1:30],
}


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("Class in GC,HE", [0, 1, 3, 5, 6, 8]),
        ("class IN ('gc', 'he')", [0, 1, 3, 5, 6, 8]),
        ('Class not in qc_pool, "a, b"', [0, 1, 3, 5, 6, 8]),
        ("Class=QC pool", [2, 7]),
        ("Class == a, b", [4, 9]),
        ("Time in days<=2", [1, 2]),
        ("Time in days in 3.0,4", [3, 4]),
        (["Time in days > 5", "Class != GC"], [6, 7, 9]),
    ],
)
def test_where(where, rows, read):
    data = read(SHEET, where=where, ignore="Time in days")
    kept = [int(name) for name in data.sample_names]
    assert [row for row in kept if row < 10] == rows
    np.testing.assert_array_equal(data.X, GENES.to_numpy()[kept])
    assert f"Kept {len(kept)} of 30 samples" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Class in GC,XX", "'XX' under Class.*GC, HE, QC pool"),
        ("Clas = GC", "Did you mean 'Class'"),
        ("Class > 2", "compares numbers"),
        ("Class", "a column, a relation and values"),
        (["Class = GC", "Class = HE"], "No sample has"),
    ],
)
def test_where_refuses(where, message, read):
    with pytest.raises(InputError, match=message):
        read(SHEET, where=where)


def test_dropped_samples_are_not_judged(read):
    pool = SHEET["Class"] == "QC pool"
    columns = {**SHEET, "dose": np.where(pool, "pool", TIME), "MYC": GENES.MYC.astype(object)}
    columns["MYC"][2] = "failed"
    data = read(columns, target="dose", where="Class != QC pool", ignore="Time in days")
    np.testing.assert_array_equal(np.c_[data.X, data.y], np.c_[GENES, TIME][~pool])


def test_where_in_distances_with_a_sheet(file):
    names = [f"s{at}" for at in range(30)]
    table = pd.DataFrame(np.abs(TIME[:, None] - TIME), names, names)
    sheet = file(pd.DataFrame(SHEET, names).to_csv(), "sheet.csv")
    options = {"labels_from": sheet, "label": "Class", "ignore": ["s1", "s2"]}
    data = nearfar.read(file(table.to_csv()), where="Class = HE", **options)
    assert data.pairwise == "distances"
    np.testing.assert_array_equal(data.X, table.to_numpy()[6::5, 6::5])


def test_the_flags(file):
    known = {"age": ["unknown", *RNG.integers(40, 80, 29)], "sex": np.resize(["f", "m"], 30)}
    path = file(GENES.assign(t=TIME, cens=1 - EVENT, **known).to_csv(index=False))
    flags = "--time t --event cens --event-value 0 --covariates age,sex --where t>0 --splits 2"
    said = CliRunner().invoke(main, ["screen", str(path), *flags.split()]).output
    assert "30 samples × 4 features; t: 1.5 to 36; cens: 20 events, 10 censored" in said
    assert "No age for 1 sample" in said
