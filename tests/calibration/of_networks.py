"""The claims of ``infer_network`` and ``nearfar network``."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from calibration import screens, studies
from calibration.claims import Claim, Experiment
from calibration.studies import Study, between
from nearfar import infer_network
from nearfar.datasets import make_gene_network

FEW = Claim("network, replicates of under 20 knockouts: an edge at q ≤ 0.05")
PANEL = Claim("network, replicates of a panel: an edge at q ≤ 0.05")
SHARE = Claim("network, beside real effects: the share of edges that are due to chance")
SINGLE = Claim("network, no replicates, normal noise: an edge")
LINK = Claim("network, no perturbations: a link")
SENSED = Claim("network, noise-aware recovery: a knockout has a target")
ROSE = Claim("network: a perturbed gene's transcript rose")
MOST_MOVED = Claim("network: most genes moved in an experiment")
UNEXPLAINED = Claim("network: experiments differ more than replicates explain")
PATTERNS = Claim("network: a pattern runs through a panel, as batches do")
GRADED = Claim("network: the genes were perturbed at two strengths")
HIDDEN = Claim("network, counts with depth and unrecorded batches: an edge")
UNMARKED = Claim("network, counts with depth and unrecorded batches: an effect that is not marked")
SEEN = Claim("network: the wild types show a batch")
CELLS = Claim("network, controls posing as knockouts in single cells: an effect at q ≤ 0.05")
PATHWAY = Claim("network, a shared pathway: the share of effects that are false")
DIRECT = Claim("network: the share of edges marked as direct that are no edge")
DISAGREES = Claim("network: a guide disagrees with its gene's others, no sample being spoilt")
LEFT_OUT = Claim("network: a guide is left out as inactive")
EFFECT = Claim("network, replicates of under 20 knockouts: an effect at q ≤ 0.05, marked or not")
WORDS = {
    SEEN: "wild types differ from each other",
    GRADED: "at two strengths",
    ROSE: "read as overexpression",
    MOST_MOVED: "Most genes moved",
    UNEXPLAINED: "times as widely",
    PATTERNS: "as batch effects do",
}


# Traits of the expression


def plain(rng, X):
    return Study(X)


def skewed(rng, X):
    """Intensities whose logs are the real values."""
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    return Study(np.exp(rng.normal(6, 1, X.shape[1]) + scores.clip(-5, 5) * rng.uniform(0.3, 1)))


def counts(rng, X):
    """Raw counts of 0.1 to thousands, at a depth that varies by 10 to 50%."""
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    levels = rng.normal(rng.uniform(0, 5), 1.5, X.shape[1])
    depths = rng.normal(0, rng.uniform(0.1, 0.5), (len(X), 1))
    return Study(rng.poisson(np.exp(levels + depths + scores.clip(-5, 5) * rng.uniform(0.1, 0.5))))


def depth(rng, X):
    return Study(studies.depth(rng, X, True).X)


def outliers(rng, X):
    return Study(studies.outliers(rng, X, True).X)


def batches(rng, X):
    """Two recorded batches, which shift every gene by about its spread."""
    batch = rng.permutation(len(X)) % 2
    return Study(X + batch[:, None] * rng.normal(size=X.shape[1]) * X.std(axis=0), batch=batch)


def replicates(rng, X):
    """Each subject is measured one to four times, and nobody says so."""
    return Study(studies.replicates(rng, X, True).X)


TRAITS = (plain, skewed, counts, depth, outliers, batches)


def normal_noise(rng, *args):
    """Return normal values with the means and spreads of a real matrix."""
    X = studies.real_matrix(rng, *args)
    return rng.normal(X.mean(axis=0), X.std(axis=0), X.shape)


# Random knockouts


def knocked_out(rng, study, genes=(1, 19), sizes=(2, 8), failures=1):
    """Label random samples as knockouts, and lower their own gene; of several, one fails.

    Each batch keeps two wild types or more. Four in five of the knockouts go with their batch.
    """
    n, m = study.X.shape
    batch = np.zeros(n, dtype=int) if study.batch is None else study.batch
    spare = np.concatenate([np.flatnonzero(batch == one)[2:] for one in np.unique(batch)])
    size = min(between(rng, *sizes), len(spare) // genes[0], n // 2)
    count = min(between(rng, *genes), len(spare) // size, m)
    rows = rng.permutation(spare)[: count * size]
    rows = rows[np.argsort(batch[rows] ^ (rng.random(len(rows)) < 0.2), kind="stable")]
    X, perturbed = study.X.astype(float), np.full(n, None)
    for at, gene in enumerate(rng.permutation(m)[:count]):
        own = rows[at * size : (at + 1) * size]
        perturbed[own] = gene
        if at >= failures or count == 1:
            X[own, gene] = X[own, gene] // 10 if X.min() >= 0 else X[own, gene] - np.ptp(X[:, gene])
    return replace(study, X=X, y=perturbed)


def families(labels, traits=TRAITS, matrix=studies.real_matrix, samples=(20, 300), genes=(30, 200)):
    def family(choices, samples):
        def make(rng):
            X = matrix(rng, samples, between(rng, *genes))
            return labels(rng, rng.choice(choices)(rng, X))

        return make

    named = {trait.__name__: family([trait], samples) for trait in traits}
    small = [trait for trait in traits if trait not in (batches, replicates)]
    return named | ({"few samples": family(small, (6, 19))} if samples[0] <= 20 else {})


def said(network, *claims):
    text = " ".join([network.design, *network.notes])
    return {claim: WORDS[claim] in text for claim in claims}


def judge(edge, *notes):
    def fired(study):
        network = infer_network(study.X, study.y, batches=study.batch)
        effect = {EFFECT: bool(screens.significant(network))} if edge == FEW else {}
        return ({edge: len(network.edges) > 0} if edge else {}) | effect | said(network, *notes)

    return fired


def planted(rng, study):
    """Each knockout raises up to three genes by 4 to 12 times their spread."""
    study = knocked_out(rng, study, genes=(1, 40), failures=0)
    X, spreads, pairs = study.X.copy(), study.X.std(axis=0), []
    for gene in sorted(set(study.y) - {None}):
        for target in rng.permutation(X.shape[1])[: rng.integers(4)]:
            rise = spreads[target] * rng.uniform(4, 12)
            X[study.y == gene, target] += rise if (X % 1).any() else np.ceil(rise)
            pairs.append((gene, target))
    return study, X, pairs


def edges_and_truth(case):
    study, X, pairs = case
    edges = infer_network(X, study.y, batches=study.batch).edges
    return set(zip(edges.regulator, edges.target, strict=True)), set(pairs)


def false_share(case):
    found, true = edges_and_truth(case)
    return {SHARE: len(found - true) / max(len(found), 1)}


def true_share(rng):
    found, true = edges_and_truth(planted(rng, Study(studies.real_matrix(rng, (20, 300), 100))))
    return {SHARE: len(found & true) / len(true)} if true else {}


def sensed(study):
    method = "cs" if len(study.X) % 2 else "sis-cs"
    edges = infer_network(study.X, study.y, method=method, noise_aware=True).edges
    return {SENSED: edges.regulator.nunique() / len(set(study.y) - {None})}


# Real signal


def sensitivity(claim, options, rng, **method):
    data = make_gene_network(100, random_state=rng, **options)
    tested = sorted(set(data.perturbed) - {None}) or None
    network = infer_network(data.X, data.perturbed, regulators=tested, **method)
    return {claim: network.evaluate(data.network).sensitivity}


def find_in_few(rng):
    data = make_gene_network(100, replicates=3, n_perturbed=8, remaining=2, random_state=rng)
    data.X[:3] += rng.normal(0, 0.05, 100)
    notes = said(infer_network(data.X, data.perturbed), ROSE, MOST_MOVED)
    seed = rng.integers(2**31)
    options = {"replicates": 1, "n_perturbed": 8, "noise": 0, "random_state": seed}
    both = [make_gene_network(100, remaining=left, **options) for left in (0, 0.5)]
    X = rng.normal(np.vstack([part.X for part in both]), 0.02)
    notes |= said(infer_network(X, both[0].perturbed * 2), GRADED)
    notes |= said(batched_counts("whole", rng), SEEN)
    return notes | sensitivity(FEW, {"replicates": 3, "n_perturbed": 8}, rng)


def find_batches(rng):
    options = {
        "replicates": 2,
        "n_perturbed": 40,
        "n_wild_types": 0,
        "batch_effect": 0.04,
        "random_state": rng,
    }
    few, many = make_gene_network(100, n_batches=4, **options), make_gene_network(100, **options)
    return said(infer_network(few.X, few.perturbed), PATTERNS) | said(
        infer_network(many.X, many.perturbed), UNEXPLAINED
    )


# Screens


def batched_counts(kind, rng, sharing=0):
    n, replicates = between(rng, 3, 40), rng.integers(3, 7)
    screen = screens.pathway(rng, n, sharing, genes=200, targets=40, replicates=replicates)
    offsets = rng.normal(0, rng.uniform(0.1, 0.6), (3, 200))
    if kind == "a fifth of the genes":
        kind, offsets = "whole", np.outer([0, 1, 0], np.arange(200) >= 160) * rng.uniform(-2, -0.5)
    screen = screen.shifted(screens.hidden_batches(rng, screen, kind), offsets)
    network = screen.infer(screen.counts(rng))
    return screen.rates(network)[0] if sharing else network


def any_in_batches(network):
    effects = network.effects.query("source != target and q_value <= 0.05")
    return {HIDDEN: len(network.edges) > 0, UNMARKED: not effects.maybe_batch.all()}


def made_up_cells(rng, shared, sharing=0):
    n, each = between(rng, 3, 25), between(rng, 40, 150)
    X, sheet, true = screens.cells(rng, n, each, 100, shared=shared, sharing=sharing, targets=10)
    groups = sheet.replicate if shared else None
    names = [f"G{gene}" for gene in range(100)]
    return infer_network(X, sheet.gene, groups=groups, feature_names=names), true


def real_cells(rng, replicates):
    """Deal the cells of a real set, of all its types, to controls and to up to eight knockouts."""
    sets = [X for name, X in studies.matrices().items() if name.startswith(("pbmc", "formats/10x"))]
    X = sets[rng.integers(len(sets))] if sets else studies.matrices()["digits"]
    X = X[:, rng.permutation(np.flatnonzero(X.any(axis=0)))[:200]]
    labels = rng.choice([None, None, *(f"ko{k}" for k in range(rng.integers(1, 9)))], len(X))
    groups = rng.integers(replicates, size=len(X)) if replicates else None
    return infer_network(sparse.csr_array(X), labels, groups=groups), set()


def found_in_cells(rng):
    network, true = made_up_cells(rng, 0.1, 2)
    return {CELLS: len(screens.significant(network) & true) / len(true)}


def shared_pathway(rng, counts=False):
    n = between(rng, 10, 50)
    screen = screens.pathway(rng, n, rng.choice([5, n // 5]), genes=200, targets=40)
    return screen.rates(screen.infer(screen.counts(rng) if counts else None))


def few_knockouts(rng, **options):
    data = make_gene_network(100, n_perturbed=between(rng, 5, 40), random_state=rng, **options)
    edges = infer_network(data.X, data.perturbed).edges.query("direct")
    true = data.network[edges.regulator, edges.target] != 0
    n_known = np.count_nonzero(data.network[sorted(set(data.perturbed) - {None})])
    return np.sum(~true) / max(len(true), 1), true.sum() / n_known


def with_guides(rng, study, inactive=False, spoilt=False):
    """Split each planted knockout's samples among its guides, of which one may not work."""
    study, X, _ = planted(rng, study)
    rank = pd.Series(study.y).groupby(study.y).cumcount().fillna(0).astype(int) % rng.integers(2, 5)
    if inactive:
        rows = np.flatnonzero((rank == 0) & (study.y == next(g for g in study.y if g is not None)))
        X[rows] = X[rng.choice(np.flatnonzero(pd.isna(study.y)), len(rows))]
    labels = [None if g is None else f"{g}_sg{k}" for g, k in zip(study.y, rank, strict=True)]
    names = list(map(str, range(X.shape[1])))
    guides = infer_network(X, labels, batches=study.batch, feature_names=names).guides
    guides = guides[guides.guide == labels[rows[0]]] if inactive else guides
    return {LEFT_OUT: guides.left_out.mean()} | (
        {} if spoilt else {DISAGREES: guides.disagrees.mean()}
    )


panel = partial(knocked_out, genes=(20, 60), sizes=(2, 4))

EXPERIMENTS = [
    Experiment(
        "network-few",
        judge(FEW, ROSE, MOST_MOVED, GRADED, SEEN),
        families(knocked_out),
        find_in_few,
        "8 knockouts of 100 simulated genes, 3 replicates; for the notes, doubled transcription, "
        "one experiment shifted by 2.5 times the noise, a knockdown beside each knockout, and "
        "wild types in three batches",
        quick=1,
    ),
    Experiment(
        "network-panel",
        judge(PANEL),
        families(panel, samples=(50, 300)),
        partial(sensitivity, PANEL, {"replicates": 3, "n_wild_types": 6}),
        "knockouts of all 100 simulated genes, 3 replicates",
        quick=1,
    ),
    Experiment(
        "network-effects",
        false_share,
        families(planted, (plain, skewed, counts, outliers)),
        true_share,
        "shifts of 4 to 12 standard deviations in a real matrix, 2 to 8 replicates",
        quick=1,
    ),
    Experiment(
        "network-batches",
        judge(None, PATTERNS, UNEXPLAINED),
        families(panel, TRAITS[2:], studies.real_margins, (50, 150), (50, 100)),
        find_batches,
        "40 knockouts in 4 or 40 unrecorded batches, of twice the noise",
        quick=1,
    ),
    Experiment(
        "network-hidden",
        any_in_batches,
        {
            kind: partial(batched_counts, kind)
            for kind in ("mixed", "whole", "apart", "a fifth of the genes")
        },
        lambda rng: dict.fromkeys([HIDDEN, UNMARKED], batched_counts("whole", rng, 2)),
        "two knockouts that lower 40 of 200 genes to a quarter, in the same batches",
        quick=1,
    ),
    Experiment(
        "network-cells",
        lambda case: {CELLS: bool(screens.significant(case[0]))},
        {
            "one culture": partial(made_up_cells, shared=0),
            "replicates": partial(made_up_cells, shared=0.2),
            "real cells": partial(real_cells, replicates=0),
            "real cells in replicates": partial(real_cells, replicates=3),
        },
        found_in_cells,
        "two knockouts that lower 10 of 100 genes to a quarter, in 3 replicates",
        quick=1,
    ),
    Experiment(
        "network-pathway",
        lambda rates: {PATHWAY: rates[1]},
        {"logs": shared_pathway, "counts": partial(shared_pathway, counts=True)},
        lambda rng: {PATHWAY: shared_pathway(rng)[0]},
        "5, or a fifth, of 10 to 50 knockouts lower 40 of 200 genes by ten times the noise",
        quick=1,
        runs=200,
    ),
    Experiment(
        "network-direct",
        lambda rates: {DIRECT: rates[0]},
        {"plain": few_knockouts, "noisy": partial(few_knockouts, noise=0.05, replicates=3)},
        lambda rng: {DIRECT: few_knockouts(rng)[1]},
        "the edges of 5 to 40 knockouts among 100 simulated genes",
        quick=1,
        runs=200,
    ),
    Experiment(
        "network-guides",
        dict,
        families(with_guides, (plain, skewed, counts, depth), samples=(30, 100), genes=(30, 100))
        | families(
            partial(with_guides, spoilt=True), (outliers,), samples=(30, 100), genes=(30, 100)
        ),
        lambda rng: with_guides(rng, Study(rng.normal(size=(60, 60))), inactive=True),
        "one guide whose samples are wild types, in normal noise",
        quick=1,
    ),
    Experiment(
        "network-single",
        judge(SINGLE),
        families(
            partial(knocked_out, genes=(3, 100), sizes=(1, 1)),
            (plain, depth, outliers, batches),
            normal_noise,
        ),
        partial(sensitivity, SINGLE, {"replicates": 1, "n_wild_types": 1}),
        "one knockout of each of 100 simulated genes",
        quick=2,
    ),
    Experiment(
        "network-links",
        judge(LINK),
        families(lambda rng, study: study, (*TRAITS, replicates), studies.real_margins),
        partial(sensitivity, LINK, {"n_perturbed": 0, "n_wild_types": 200, "variation": 0.3}),
        "200 samples of 100 simulated genes, whose transcription varies by 30%",
        quick=2,
    ),
    Experiment(
        "network-sensing",
        sensed,
        families(partial(knocked_out, failures=0), TRAITS[:-1]),
        partial(sensitivity, SENSED, {"n_perturbed": 20}, method="sis-cs", noise_aware=True),
        "20 knockouts of 100 simulated genes, 6 replicates",
        quick=2,
    ),
]
