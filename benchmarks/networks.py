"""Accuracy and speed of infer_network.

    python benchmarks/networks.py [designs] [hill] [dream4] [speed] [scale] [pathway] [cells]

The DREAM4 files are looked for in NEARFAR_DATA/dream4. The cells need scanpy, as a peer.
"""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import peak_memory, report, report_ratio, run_jobs, timed
from hill_networks import HillNetwork
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score

from nearfar import infer_network, read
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


def pathway() -> None:
    """Some knockouts lower the same 100 of 500 genes by 2, in noise of 0.2, with six replicates."""
    for n, sharing in ((10, 5), (19, 5), (20, 5), (50, 5), (50, 10)):
        codes, figures = np.arange(n + 1).repeat(6), []
        for seed in SEEDS:
            X = np.random.default_rng(seed).normal(8, 0.2, (len(codes), 500))
            X[np.arange(6 * n), codes[: 6 * n]] -= 3
            X[codes < sharing, -100:] -= 2
            hits = infer_network(X, np.where(codes < n, codes, None)).effects
            hits = hits.query("q_value <= 0.05 and source != target")
            true = (hits.source < sharing) & (hits.target >= 400)
            figures.append((true.sum() / (100 * sharing), 1 - true.mean()))
        found, false = np.min(figures, axis=0)[0], np.max(figures, axis=0)[1]
        measured, met = f"at worst {found:.0%} found, {false:.1%} false", found >= 0.9 >= 9 * false
        report(f"a pathway in {sharing} of {n} knockouts", measured, "90%, 10%", met)


def cells() -> None:
    """100,000 cells × 2,000 genes, 200 knockdowns, 4 replicates. Each ten share 20 targets."""
    import scanpy

    data = _cell_screen()
    with tempfile.TemporaryDirectory() as folder:
        data.write_h5ad(path := Path(folder, "screen.h5ad"))
        peak = peak_memory(partial(partial, _from_file, path))[0]
    report("100,000 cells, from the file", f"{peak / 1e3:.2f} GB", "3 GB", peak < 3000)
    ours, effects = timed(lambda: infer_network(data, "gene").effects, 1)
    hits = effects.query("q_value <= 0.05 and source != target")
    source, target = (hits[side].str[1:].astype(int) for side in ("source", "target"))
    true = (target - 1000) // 20 == source // 10
    print(f"{true.sum() / 4000:.1%} of the true effects found; {1 - true.mean():.1%} are false")

    def wilcoxon() -> None:
        scanpy.pp.normalize_total(data)
        scanpy.pp.log1p(data)
        scanpy.tl.rank_genes_groups(data, "gene", reference="control", method="wilcoxon")

    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    report_ratio("100,000 cells", ours, "scanpy's Wilcoxon tests", timed(wilcoxon, 1)[0], 1)


def _from_file(path: Path) -> pd.DataFrame:
    return infer_network(read(path), "gene").effects


def _cell_screen():
    import anndata

    rng = np.random.default_rng(SEEDS[0])
    codes = rng.choice(201, 100_000, p=np.r_[np.full(200, 0.98 / 200), 0.02])
    replicate = rng.integers(4, size=len(codes))
    logs = rng.normal(-1.8, 1.2, 2000) + rng.normal(0, 0.1, (201, 4, 2000))
    for code in range(200):
        logs[code, :, code] -= 2
        logs[code, :, 1000 + code // 10 * 20 :][:, :20] -= 1
    means, depths = np.exp(logs), rng.lognormal(0, 0.4, (len(codes), 1))
    parts = [
        sparse.csr_matrix(
            rng.poisson(means[codes[at], replicate[at]] * depths[at]), dtype="float32"
        )
        for at in np.array_split(np.arange(len(codes)), 50)
    ]
    genes = pd.Categorical([f"G{code}" if code < 200 else "control" for code in codes])
    sheet = pd.DataFrame({"gene": genes, "replicate": replicate}).rename(index=str)
    return anndata.AnnData(
        sparse.vstack(parts), sheet, pd.DataFrame(index=[f"G{k}" for k in range(2000)])
    )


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
    run_jobs(
        {part.__name__: part for part in (designs, hill, dream4, speed, scale, pathway, cells)}
    )
