"""No run loses a file, or leaves a folder with the files of two runs."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.io import mmwrite

import nearfar
from nearfar._cli.main import main
from nearfar._core.files import claim, staged_folder
from nearfar._core.receipts import fingerprint

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and file modes")
PCA, GRAPH = ["--method", "pca"], ["--method", "local-scaling"]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def table(seed):
    values = np.random.default_rng(seed).normal(size=(24, 4))
    frame = pd.DataFrame(values, [f"s{i}" for i in range(24)], [f"g{j}" for j in range(4)])
    return frame.assign(kind=["a", "b"] * 12)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["one.csv", "two.csv"]):
        table(seed).to_csv(name)
    nearfar.save(nearfar.PCA(2).fit(table(0).iloc[:, :4]), "pca")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["analyze", "one.csv", "--out", "."], "report.html"),
        (["demo", "--out", "."], "summary.json"),
        (["network", "one.csv", "--out", "."], "edges.csv"),
        (["reduce", "one.csv", *GRAPH, "--out", "."], "samples.csv"),
        (["reduce", "one.csv", *PCA, "--out", "."], "model.nearfar"),
        (["screen", "one.csv", "--label", "kind", "--out", "mine.csv"], "mine.csv"),
        (["apply", "pca", "one.csv", "--out", "mine.csv"], "mine.csv"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else value,
)
def test_a_users_file_stops_the_run_before_the_data_is_read(command, name):
    Path(name).write_text("my own")
    before, done = contents("."), run(*command)
    assert (done.exit_code, contents(".")) == (2, before)
    assert done.stderr.startswith(f"Error: {name} is not recorded")
    assert "--overwrite" in done.stderr


def test_a_refusal_names_all_that_overwriting_would_remove():
    Path("reduced.csv").write_text("my own")
    np.save("reduced.npy", np.eye(2))
    assert "So would reduced.npy." in run("reduce", "one.csv", *PCA, "--out", ".").stderr


@pytest.mark.parametrize("kind", ["counts", "10x"])
def test_results_in_a_folder_of_data_are_no_part_of_the_input(kind, monkeypatch):
    counts = (10 * table(0).iloc[:6, :4].abs()).astype(int)
    Path("data").mkdir()
    monkeypatch.chdir("data")
    if kind == "10x":
        mmwrite("matrix.mtx", sparse.coo_array(counts.T))
        Path("barcodes.tsv").write_text("\n".join(counts.index))
    for name in counts.index if kind == "counts" else ():
        counts.loc[name].to_csv(f"{name}.txt", sep="\t", header=False)
    assert [run("reduce", ".", *PCA).exit_code for _ in range(2)] == [0, 0]
    changed = Path("barcodes.tsv" if kind == "10x" else "s0.txt")
    done = run("apply", "reduced/model.nearfar", ".", "--out", changed, "--overwrite")
    assert "is an input" in done.stderr
    changed.write_text(changed.read_text() + "\n")
    assert "for other input" in run("reduce", ".", *PCA).stderr


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        (["reduce"], [*PCA, "--out", "out"], "out/reduced.csv"),
        (["network"], ["--out", "out"], "out/report.html"),
        (["screen"], ["--label", "kind", "--splits", 2, "--out", "out/t.csv"], "out/t.csv"),
        (["apply", "pca"], ["--out", "out/t.npy"], "out/t.npy"),
    ],
    ids=["reduce", "network", "screen", "apply"],
)
def test_a_run_replaces_only_its_own_work_on_the_same_input(before, after, name):
    assert [run(*before, "one.csv", *after).exit_code for _ in range(2)] == [0, 0]
    first, refused = contents("out"), run(*before, "two.csv", *after)
    assert (refused.exit_code, contents("out")) == (2, first)
    assert f"{Path(name)} was written by nearfar {before[0]} for other input" in refused.stderr
    assert run(*before, "two.csv", *after, "--overwrite").exit_code == 0
    assert contents("out").keys() == first.keys()
    assert contents("out") != first

    table(5).to_csv("two.csv")  # The name is the same, and the samples are others.
    assert run(*before, "two.csv", *after).exit_code == 2
    table(1).to_csv("moved.csv")
    assert run(*before, "moved.csv", *after).exit_code == 0
    Path(name).write_bytes(b"!" + Path(name).read_bytes()[1:])
    assert "has been changed" in run(*before, "moved.csv", *after).stderr


def test_nothing_is_left_of_the_run_that_is_replaced():
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert run("reduce", "one.csv", *GRAPH, "--out", "out").exit_code == 0
    assert run("reduce", "one.csv", *PCA, "--out", "out").exit_code == 0
    assert contents("out").keys() == {"notes.txt", "reduced.csv", "model.nearfar"}
    assert "written by nearfar reduce" in run("analyze", "one.csv", "--out", "out").stderr
    done = run("apply", "pca", "one.csv", "--out", "out/reduced.csv", "--overwrite")
    assert (done.exit_code, Path("out/model.nearfar").exists()) == (0, True)


def test_a_program_may_save_again_but_not_over_other_files():
    results = [nearfar.reduce(table(seed), method="pca") for seed in (0, 1)]
    for result in (results[0], *results):
        result.save("out")
    np.testing.assert_allclose(pd.read_csv("out/reduced.csv").dim1, results[1].embedding[:, 0])
    Path("out/reduced.csv").write_text("my own")
    with pytest.raises(nearfar.InputError, match=r"reduced\.csv .*overwrite=True"):
        results[0].save("out")
    with pytest.raises(nearfar.InputError, match=r"reduced\.csv .*overwrite=True"):
        nearfar.apply("pca", table(0), out="out/reduced.csv")
    results[0].save("out", overwrite=True)
    np.testing.assert_allclose(pd.read_csv("out/reduced.csv").dim1, results[0].embedding[:, 0])


def test_a_network_is_saved_again_but_not_over_other_files():
    network = nearfar.infer_network(table(0).iloc[:, :4])
    network.save("out")
    network.save("out", title="Again")
    Path("out/edges.csv").write_text("my own")
    with pytest.raises(nearfar.InputError, match=r"edges\.csv .*overwrite=True"):
        network.save("out")
    network.save("out", overwrite=True)
    assert Path("out/edges.csv").read_text().startswith("source,")


def test_a_file_that_appears_during_the_work_is_kept():
    folder = claim("out", ["report.html"], "a test")
    Path("out").mkdir()
    Path("out/report.html").write_text("my own")
    with pytest.raises(nearfar.InputError, match="would be lost"), staged_folder(folder) as scratch:
        (scratch / "report.html").write_text("a report")
    assert contents("out") == {"report.html": b"my own"}


@pytest.mark.parametrize("name", ["graph.npz", "model.nearfar", "training-data.nearfar"])
@pytest.mark.parametrize("way", ["out", "in"])
def test_a_locked_file_is_named_and_nothing_changes(name, way, monkeypatch):
    assert run("reduce", "one.csv", *GRAPH, "--out", "out").exit_code == 0
    before, move = contents("out"), Path.replace

    def as_windows_does(source, target):
        going_in = source.parent.name == "ready" and source.name == name
        if source == Path("out", name) if way == "out" else going_in:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return move(source, target)

    monkeypatch.setattr(Path, "replace", as_windows_does)
    done = run("reduce", "two.csv", *GRAPH, "--out", "out", "--overwrite")
    assert (done.exit_code, contents("out")) == (2, before)
    assert f"Could not write {Path('out', name)} (Access is denied)" in done.stderr


@posix
def test_a_disk_that_fills_is_met_with_the_files_name():
    import resource

    result = nearfar.reduce(table(0), method="pca")
    result.save("out")
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    for name, folder in [
        ("reduced.csv", "out"),
        ("model.nearfar", "out"),
        ("model.nearfar", "a/b"),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[name]) // 2, limits[1]))
        try:
            with pytest.raises(OSError, match=f"Could not write {folder}/{name}"):
                result.save(folder)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (contents("out"), Path("a").exists()) == (before, False)


KILLED = """
import os, pathlib, sys
from nearfar._core.files import claim, staged_folder
move, left = pathlib.Path.replace, [int(sys.argv[1])]
def dying(*paths):
    left[0] -= 1
    return move(*paths) if left[0] >= 0 else os.kill(os.getpid(), 9)
pathlib.Path.replace = dying
with staged_folder(claim("out", ["report.html", "table"], "a test", (), True)) as scratch:
    for name in ("report.html", "table"):
        (scratch / name).write_text("new")
"""


@posix
@pytest.mark.parametrize(("moves", "kept"), [(0, b"old"), (1, b"old"), (2, b"new"), (3, b"new")])
def test_the_next_run_clears_up_after_a_killed_one(moves, kept):
    Path("out").mkdir()
    for name in ("report.html", "table"):
        Path("out", name).write_text("old")
    assert subprocess.run([sys.executable, "-c", KILLED, str(moves)]).returncode == -signal.SIGKILL
    assert len({text[:3] for text in contents("out").values() if text}) <= 1
    assert False in contents("out").values()
    claim("out", ["other"], "a test")
    assert {name: text[:3] for name, text in contents("out").items()} == {
        "report.html": kept,
        "table": kept,
    }


def test_the_scratch_of_a_live_run_stays_and_another_machines_goes_after_a_day():
    fresh, stale = (Path(f"out/.nearfar-00000000-1-0000000{n}") for n in (1, 2))
    for folder in (fresh, stale):
        folder.mkdir(parents=True)
    os.utime(stale, (time.time() - 2 * 86400,) * 2)
    with staged_folder("out") as scratch:
        claim("out", ["other"], "a test")
        (scratch / "table").write_text("new")
    assert contents("out") == {"table": b"new", fresh.name: False}


@posix
def test_outputs_have_ordinary_permissions():
    before = os.umask(0o002)
    try:
        assert run("reduce", "one.csv", *PCA, "--out", "out").exit_code == 0
        with staged_folder("out") as scratch:  # On Windows, files take their folder's.
            modes = [stat.S_IMODE(path.stat().st_mode) for path in (scratch, scratch.parent)]
            (scratch / "table").touch()
    finally:
        os.umask(before)
    assert {*modes, stat.S_IMODE(Path("out").stat().st_mode)} == {0o775}
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("out").iterdir()} == {0o664}


@pytest.mark.parametrize("size", [1, 63, 64, 65, 130])
def test_every_byte_of_a_small_file_is_in_its_fingerprint(size, file):
    changed = (bytes(at) + b"1" + bytes(size - at - 1) for at in range(size))
    assert len({fingerprint(file(content)) for content in [bytes(size), *changed]}) == size + 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_latin_1_file_names_lose_nothing():
    name, out = os.fsdecode(b"donn\xe9es.csv"), os.fsdecode(b"r\xe9sultat")
    Path("one.csv").rename(name)
    for command in (
        ["reduce", name, *PCA, "--out", out],
        ["apply", f"{out}/model.nearfar", name, "--out", f"{out}/{name}"],
        ["network", name, "--out", out],
    ):
        done = run(*command)
        assert (done.exit_code, "résultat" in done.stdout) == (0, True)
    assert "network données.csv" in Path(out, "report.html").read_text("utf-8").replace("&#39;", "")

    for ending, write in [("parquet", table(0).to_parquet), ("feather", table(0).to_feather)]:
        write("table")
        path = Path("table").rename(f"{name}.{ending}")
        np.testing.assert_array_equal(nearfar.read(path).X, table(0).iloc[:, :4])

    Path("counts").mkdir()
    for at, sample in enumerate([b"r\xe9f", b"b", b"c"]):
        counts = "".join(f"g{gene}\t{gene * 7 % (at + 5)}\n" for gene in range(9))
        Path("counts", os.fsdecode(sample + b".txt")).write_text(counts)
    assert run("reduce", "counts", *PCA, "--out", "counted").exit_code == 0
    assert "réf" in set(pd.read_csv("counted/reduced.csv")["sample"])
