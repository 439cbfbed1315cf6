"""Accuracy and speed of infer_network.

    python benchmarks/networks.py [designs] [hill] [dream4] [speed] [scale]

The DREAM4 files are looked for in NEARFAR_DATA/dream4.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import peak_memory, report, report_ratio, run_jobs, timed
from hill_networks import HillNetwork
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score

from nearfar import infer_network
from nearfar.datasets import make_gene_network

DREAM4 = Path(os.environ.get("NEARFAR_DATA", "data")) / "dream4"
#: GENIE3's AUPR on multifactorial networks 1 and 2 (Huynh-Thu et al. 2010).
GENIE3 = {1: 0.154, 2: 0.155}
#: The forests are timed on this many target genes, and the time is scaled to all.
TIMED_TARGETS = 4
#: The rankings were developed on seeds 0 to 19 of the Hill simulator.
HILL_SEEDS = range(100, 110)
SEEDS = range(10, 15)
DESIGNS = {
    "whole panel": {},
    "5 hubs": {"n_hubs": 5},
    "t₃ noise": {"tail_df": 3},
    "each knockout a batch (sd 0.02)": {"batch_effect": 0.02},
    "the same, batches given": {"batch_effect": 0.02, "told": True},
    "t₃ noise and each knockout a batch": {"batch_effect": 0.02, "tail_df": 3},
    "10 unrecorded batches (sd 0.05)": {"batch_effect": 0.05, "n_batches": 10},
    "no wild types": {"n_wild_types": 0},
    "2 replicates": {"replicates": 2},
    "no replicates": {"replicates": 1},
    "knockdowns to half": {"remaining": 0.5},
    "15 knockouts": {"n_perturbed": 15},
    "15 knockouts, no replicates, 1 wild type": {
        "n_perturbed": 15,
        "replicates": 1,
        "n_wild_types": 1,
    },
    "no perturbation, 1,000 samples": {"n_perturbed": 0, "n_wild_types": 1000, "variation": 0.3},
}


def designs() -> None:
    print("| design | sensitivity | precision | AUPR | lowest sensitivity | lowest precision |")
    for name, options in DESIGNS.items():
        figures = np.array([_recovery(seed, **options) for seed in SEEDS])
        cells = (f"{figure:.2f}" for figure in (*figures.mean(axis=0), *figures.min(axis=0)[:2]))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def hill() -> None:
    figures = []
    for seed in HILL_SEEDS:
        system = HillNetwork(seed)
        (X, perturbed), loose = system.panel(), system.multifactorial()
        rankings = (
            infer_network(X, perturbed).scores,
            z_scores(X[: len(system.gold)]),
            infer_network(loose, None).scores,
            np.abs(np.corrcoef(loose.T)),
        )
        figures.append([aupr(scores, system.gold) for scores in rankings])
    text = "Hill, AUPR: panel {:.3f}, z-score {:.3f}; multifactorial {:.3f}, correlation {:.3f}"
    print(text.format(*np.mean(figures, axis=0)))


def dream4() -> None:
    ours, plain, loose = [], [], []
    for net in _dream_networks():
        kinds = ("knockouts", "knockdowns", "wildtype")
        table = pd.concat([_table(f"net{net}_{kind}") for kind in kinds])
        perturbed = table.pop("label")
        gold = _gold(f"net{net}", table.columns)
        found = infer_network(table, perturbed).evaluate(gold)
        ours.append(found.aupr)
        plain.append(aupr(z_scores(table.to_numpy()[: len(gold)]), gold))
        print(f"Network {net}, z-score AUPR {plain[-1]:.3f}: {found}")
        table = _table(f"multifactorial{net}")
        found = infer_network(table, None).evaluate(_gold(f"multifactorial{net}", table.columns))
        loose.append(found.aupr)
        print(f"Multifactorial {net}: {found}")
    if ours:
        gain, genie = np.mean(ours) / np.mean(plain) - 1, np.mean(list(GENIE3.values()))
        report("DREAM4 knockouts, AUPR", f"{gain:+.0%} on the z-score", "+15%", gain >= 0.15)
        mean = np.mean(loose)
        report("DREAM4 multifactorial, AUPR", f"{mean:.3f}", f"{genie:.4f}", mean >= genie)


def speed() -> None:
    data = make_gene_network(500)
    screened = timed(lambda: infer_network(data.X, data.perturbed, method="sis-cs"), 5)[0]
    whole = timed(lambda: infer_network(data.X, data.perturbed, method="cs"), 1)[0]
    report_ratio("SIS + CS, 500 genes, R = 6", screened, "CS on all genes", whole, 100)
    for net in _dream_networks()[:1]:
        X = _table(f"multifactorial{net}").to_numpy()
        ours = timed(partial(infer_network, X, None))[0]
        forests = timed(partial(genie3_forests, X), 1)[0] * X.shape[1] / TIMED_TARGETS
        report_ratio("DREAM4 multifactorial", ours, "GENIE3's forests", forests, 20)


def scale() -> None:
    for n_genes in (1250, 2500, 5000):
        job = _panel_job(n_genes)
        seconds, size = timed(job, 1)[0], job.args[0].nbytes / 1e6
        print(f"{n_genes} genes: {size:.0f} MB, {seconds:.2f} s, {1e3 * seconds / size:.1f} s/GB")
        del job
    peak, added = peak_memory(partial(_panel_job, 5000))
    measured = f"{peak / 1e3:.2f} GB with the data, of which the job adds {added / 1e3:.2f}"
    report("5,000 genes, R = 3", measured, "4 GB", peak < 4000)


def genie3_forests(X: np.ndarray) -> None:
    """Fit GENIE3's regressions: for each target, 1,000 trees that try √p genes at a split."""
    X = X / X.std(axis=0)
    for target in range(TIMED_TARGETS):
        forest = RandomForestRegressor(1000, max_features="sqrt", n_jobs=-1, random_state=0)
        forest.fit(np.delete(X, target, axis=1), X[:, target])


def z_scores(knockouts: np.ndarray) -> np.ndarray:
    return np.abs(knockouts - knockouts.mean(axis=0)) / knockouts.std(axis=0)


def aupr(scores: np.ndarray, gold: np.ndarray) -> float:
    others = ~np.eye(len(gold), dtype=bool)
    return average_precision_score(gold[others], scores[others])


def _recovery(seed: int, told: bool = False, **options) -> tuple[float, float, float]:
    data = make_gene_network(500, random_state=seed, **options)
    tested = sorted(set(data.perturbed) - {None}) or None
    batches = data.batches if told else None
    network = infer_network(data.X, data.perturbed, regulators=tested, batches=batches)
    found = network.evaluate(data.network)
    return found.sensitivity, found.precision, found.aupr


def _panel_job(n_genes: int) -> partial:
    data = make_gene_network(n_genes, replicates=3)
    return partial(infer_network, data.X, data.perturbed)


def _dream_networks() -> list[int]:
    if not DREAM4.exists():
        print(f"Skipped DREAM4: there is no folder {DREAM4}. Set NEARFAR_DATA.")
    return list(GENIE3) if DREAM4.exists() else []


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(DREAM4 / f"{name}.csv.gz", index_col=0)


def _gold(name: str, genes: pd.Index) -> np.ndarray:
    pairs = pd.read_csv(DREAM4 / f"{name}_gold.tsv", sep="\t", header=None)
    return pairs.pivot(index=0, columns=1, values=2).loc[genes, genes].to_numpy() == 1


if __name__ == "__main__":
    run_jobs({part.__name__: part for part in (designs, hill, dream4, speed, scale)})
