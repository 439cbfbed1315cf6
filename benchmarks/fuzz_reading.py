"""Damage small files at random: nearfar's own parsers must give a result or a clear refusal.

Run: python benchmarks/fuzz_reading.py [SECONDS] [SEED]

Each file gets 5 s, and the process 1 GB more than it starts with. Any other outcome is printed
with the file that caused it, and the exit status is 1. Unix only.
"""

import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import nearfar

SECONDS_EACH, MOST_GROWTH = 5, 10**9
RNG = np.random.default_rng(0)


def lines(head: str, form: str, count: int, width: int, between: str) -> str:
    values = RNG.lognormal(RNG.normal(3, 2, (count, 1)), 0.2, (count, width)).round(2)
    rows = (
        form.format(at, between.join(map(str, row)), "ab"[at % 2]) for at, row in enumerate(values)
    )
    return head + "\n".join(rows) + "\n"


WIDE = ",".join(f"g{at}" for at in range(60))
BLOCKS = "\t".join(f"{kind} {name}" for kind in ("Intensity", "LFQ intensity") for name in "abcd")
SEEDS = {
    "wide.csv": lines(f"id,{WIDE},label\n", "s{},{},{}", 12, 60, ","),
    "genes.tsv": lines("# note\ngene\ta\tb\tc\tLength\tTotal\n", "G{}\t{}", 60, 5, "\t"),
    "blocks.txt": lines(f"Accession\t{BLOCKS}\tReverse\n", "P{}\t{}\t", 60, 8, "\t"),
    "comma.csv": lines('"id";"a";"b";"label"\n', '"s{}";{};"{}"', 9, 2, ";").replace(".", ","),
    "spectra.csv": lines("Wavenumber,a,b,c,d\n", "4{:02}.5,{}", 60, 4, ","),
    "vectors.csv": lines("id,embedding,label\n", 's{},"[{}]",{}', 9, 9, ", "),
    "long.csv": "sample,gene,y\n" + "".join(f"s{a % 4},g{a // 4},{a / 7}\n" for a in range(36)),
    "words.txt": lines("9 5\n", "w{} {}", 9, 5, " "),
    "square.csv": ",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n",
    "star.tab": "N_unmapped\t9\t9\t9\nN_noFeature\t1\t7\t2\nG1\t5\t0\t5\nG2\t7\t1\t6\n",
    "a.gct": lines("#1.3\n4\t3\t0\t1\nid\ta\tb\tc\nlabel\tx\ty\t-666\n", "g{}\t{}", 4, 3, "\t"),
    "geo.txt": '!Sample_characteristics_ch1\t"label: x"\t"label: y"\n!series_matrix_table_begin\n'
    + lines('"ID_REF"\t"a"\t"b"\n', "{}\t{}", 4, 2, "\t")
    + "!series_matrix_table_end\n",
    "a.arff": "@relation r\n@attribute a real\n@attribute b {0,1}\n@attribute label {x,'y z'}\n"
    "@data\n1.5,0,x\n{0 2,2 'y z'}\n?,1,x,{2}\n",
    "a.mtx": "%%MatrixMarket matrix coordinate integer general\n3 2 2\n1 1 5\n3 2 7\n",
    "a.fvecs": "\2\0\0\0abcdefgh" * 3,
    "sheet.csv": "sample,label\n" + "".join(f"s{at},{'xy'[at % 2]}\n" for at in range(12)),
    "sheet.cls": "12 2 1\n# x y\n" + "0 1 " * 6,
}
PIECES = [
    *"\n\t,;\"'# .-{}[]<%?\r\0é0",
    "\n\n",
    "NA",
    "inf",
    "1e999",
    "9" * 12,
    "1,234",
    "-9",
    "<LOD",
]
OPTIONS = [{}] * 8 + [{"label": "label"}, {"target": "a"}, {"samples_in": "columns"}]
OPTIONS += [{"below_limit": "half"}, {"features": "all"}, {"layer": "Intensity"}, {"decimal": ","}]


def damaged(text: str, rng: np.random.Generator) -> str:
    for _ in range(rng.integers(1, 6)):
        at = int(rng.integers(len(text) + 1) * rng.choice([1, 0.1]))
        stop, piece = (
            at + int(rng.geometric(rng.choice([0.5, 0.02]))),
            PIECES[rng.integers(len(PIECES))],
        )
        text = [
            text[:at] + piece + text[at:],
            text[:at] + piece + text[stop:],
            text[:at] + text[at:stop] * int(rng.choice([2, 300])) + text[stop:],
            text.replace(text[at : at + 1] or "?", piece)[: 10**6],
            text[: at + 20],
        ][rng.integers(5)]
    return text


def too_slow(*_: object) -> None:
    raise KeyboardInterrupt(f"over {SECONDS_EACH} s")  # No reader catches this.


def fuzz(folder: Path, seconds: float, rng: np.random.Generator) -> Counter[str]:
    (table := folder / "table.csv").write_text(SEEDS["wide.csv"])
    nearfar.read(table)  # Compiles the parser.
    outcomes, end, usage = Counter[str](), time.monotonic() + seconds, resource.getrusage
    allowed = usage(resource.RUSAGE_SELF).ru_maxrss + MOST_GROWTH / 1024
    signal.signal(signal.SIGALRM, too_slow)
    warnings.simplefilter("error", RuntimeWarning)
    while time.monotonic() < end:
        name, options = rng.choice(list(SEEDS)), OPTIONS[rng.integers(len(OPTIONS))]
        (path := folder / name).write_bytes((text := damaged(SEEDS[name], rng)).encode())
        source = {"path": table, "labels_from": path} if "sheet" in name else {"path": path}
        signal.alarm(SECONDS_EACH)
        try:
            data = nearfar.read(**source, **options)
            assert data.X.shape == (len(set(data.sample_names)), len(set(data.feature_names)))
            assert usage(resource.RUSAGE_SELF).ru_maxrss < allowed, "too much memory"
            outcomes["read"] += 1
        except nearfar.InputError:
            outcomes["refused"] += 1
        except BaseException as error:
            last = [
                own
                for own in traceback.extract_tb(error.__traceback__)
                if "nearfar" in own.filename
            ][-1:]
            fault = (
                f"{error!r:.100} at {[f'{Path(own.filename).name}:{own.lineno}' for own in last]}"
            )
            if not outcomes[fault]:
                print(f"{fault}\n  {name} {options} {text!r:.300}")
            outcomes[fault] += 1
        finally:
            signal.alarm(0)
    return outcomes


if __name__ == "__main__":
    seconds, seed = [*map(int, sys.argv[1:]), *[600, 0][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        found = fuzz(Path(scratch), seconds, np.random.default_rng(seed))
    read, refused = found.pop("read", 0), found.pop("refused", 0)
    print(f"{read:,} read, {refused:,} refused, {found.total():,} faults")
    sys.exit(bool(found))
