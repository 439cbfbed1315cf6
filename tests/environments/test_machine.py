"""Output in a narrow encoding, and a cache of compiled loops that cannot be written or read."""

import importlib.util
import sys
from contextlib import contextmanager

import numba
import numpy as np
import pytest
from click.testing import CliRunner

from nearfar._cli.main import COMMANDS, main
from nearfar._compute.kernels.jit import kernel


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "shift_jis"])
@pytest.mark.parametrize("command", COMMANDS)
def test_help_in_any_encoding(command, encoding):
    shown = CliRunner(encoding).invoke(main, [command, "--help"], catch_exceptions=False)
    assert (shown.exit_code, "--help" in shown.stdout, "\\u" in shown.stdout) == (0, True, False)


def test_a_diagnosis_in_windows_1252(tmp_path):
    y = np.arange(40) % 2
    np.savez(
        tmp_path / "X.npz", X=np.random.default_rng(0).normal(size=(40, 9)) + 5 * y[:, None], y=y
    )
    command = ["diagnose", str(tmp_path / "X.npz"), "--label", "y"]
    whole = CliRunner().invoke(main, command).stdout
    assert "≤" in whole
    narrow = CliRunner("cp1252").invoke(main, command, catch_exceptions=False)
    assert narrow.stdout == whole.replace("≤", "<=")


def test_names_that_cannot_be_printed_stay_distinct():
    refusal = CliRunner("cp1252").invoke(main, ["diagnose", "TNFα-Δé-肝.csv"])
    assert "TNFalpha-Deltaé-\\u809d.csv" in refusal.stderr


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Return a function that gives a kernel as a new process would, given its file's formula."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def load(formula=None):
        if formula:
            (tmp_path / "loops.py").write_text(f"def loop(x):\n    return {formula}\n")
        spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        monkeypatch.setitem(sys.modules, "loops", module)
        return kernel(module.loop)

    return load


@contextmanager
def room_for(size):
    """Have the system refuse to write a file beyond that size."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 3000], ids=["nothing", "the index"])
def test_a_full_disk_neither_fails_nor_leaves_old_code(size, compiled):
    assert compiled("x + 1")(1) == 2
    changed = compiled("x + 10")
    with room_for(size):
        found = changed(1)
    assert (found, compiled()(1)) == (11, 11)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cache_that_is_cut_off_is_made_again(ending, compiled, tmp_path):
    compiled("x + 1")(1)
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:100])
    assert compiled()(1) == 2
    again = compiled()
    assert (again(1), sum(again.stats.cache_hits.values())) == (2, 1)
