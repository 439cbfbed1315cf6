"""How fast CSV files read beside pandas, and how often new samples are flagged as off the data.

Run: python benchmarks/reading.py [speed] [growth] [limits] [off-data]
"""

import gzip
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import fashion_mnist, public_file, report, report_ratio, run_jobs, timed
from scipy import sparse

import nearfar
from nearfar._methods.steps import OffDataCheck

SHAPES = {"wide": (60, 50_000), "tall": (50_000, 60)}
TARGETS = {"wide": 2.0, "tall": 0.5}
DIGITS = {"17 digits": "%r", "4 decimals": "%.4f", "counts": "%d"}


def write_csv(path: Path, shape: tuple[int, int], form: str) -> np.ndarray:
    """Write samples with names and labels, and return the numbers as Python reads them."""
    X = np.random.default_rng(0).normal(size=shape)
    X = np.exp(3 + 2 * X) if form == "%d" else X
    template = ",".join([form] * shape[1])
    rows = [template % tuple(row.tolist()) for row in X]
    header = ",".join(["sample", "label", *(f"g{j}" for j in range(shape[1]))])
    lines = (f"s{i},{'ab'[i % 2]},{row}\n" for i, row in enumerate(rows))
    path.write_text(header + "\n" + "".join(lines))
    return np.array(rows[0].split(","), dtype=float)


def speed(folder: Path) -> None:
    path = folder / "table.csv"
    for name, shape in SHAPES.items():
        for digits, form in DIGITS.items():
            first_row = write_csv(path, shape, form)
            ours, data = timed(lambda: nearfar.read(path, label="label"))
            theirs, _ = timed(lambda: pd.read_csv(path), repeats=2)
            assert data.X.shape == shape
            assert np.array_equal(data.X[0], first_row)
            report_ratio(
                f"{shape[0]:,} × {shape[1]:,}, {digits}", ours, "pandas", theirs, TARGETS[name]
            )


def growth(folder: Path) -> None:
    path = folder / "table.csv"
    for name, (n, m) in SHAPES.items():
        times = []
        for shape in ((n, m), (n, 10 * m) if name == "wide" else (10 * n, m)):
            write_csv(path, shape, "%.4f")
            times.append(timed(lambda: nearfar.read(path, label="label"), repeats=2)[0])
        ratio = times[1] / times[0]
        measured = f"{ratio:.1f}× as long ({times[1]:.3g} s against {times[0]:.3g} s)"
        report(f"ten times as {name}", measured, "about 10×", ratio < 13)


REFUSAL = """
import resource, sys, time, nearfar
read, start = nearfar.read, time.perf_counter()
try:
    read(sys.argv[1])
except nearfar.InputError:
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def limits(folder: Path) -> None:
    """Time and peak memory of a fresh process that refuses a small file of a huge table."""
    zeros = gzip.compress((b"0," * 999 + b"0\n") * 5000)
    for size in (1, 5):
        (folder / f"{size} GB of zeros.csv.gz").write_bytes(zeros * 100 * size)
    sparse.save_npz(
        folder / "10 by 2e9.npz", sparse.csr_array(([1.0], ([0], [0])), (10, 2 * 10**9))
    )
    for path in sorted([*folder.glob("*.gz"), *folder.glob("*.npz")]):
        printed = subprocess.check_output([sys.executable, "-c", REFUSAL, path])
        seconds, size = map(float, printed.split())
        measured = f"{seconds:.1f} s, {size:.2f} GB"
        report(path.name, measured, "5 s, 1 GB", seconds < 5 and size < 1)


def off_data(folder: Path) -> None:
    """Flag a held-out third of each set as it is, and with its units changed."""
    sets = {"Fashion-MNIST": fashion_mnist(3000)[0]}
    for name in ("colon", "breast", "leukaemia", "prostate", "srbct", "riboflavin"):
        sets[name] = nearfar.read(public_file(f"{name}.csv.gz")).X
    for name, X in sets.items():
        shares = []
        for seed in range(20):
            new, train = np.split(np.random.default_rng(seed).permutation(X), [len(X) // 3])
            check = OffDataCheck().fit(train)
            shares.append([check.off_data(part).mean() for part in (new, 10 * new)])
        same, scaled = 100 * np.mean(shares, axis=0)
        print(f"| {name} | {same:.1f}% of held-out samples | {scaled:.1f}% of them × 10 |")


if __name__ == "__main__":
    jobs = {"speed": speed, "growth": growth, "limits": limits, "off-data": off_data}
    with tempfile.TemporaryDirectory() as scratch:
        run_jobs({name: partial(job, Path(scratch)) for name, job in jobs.items()})
