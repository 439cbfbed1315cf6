"""Links from co-variation alone: screening, then sparse regression, for each gene."""

import numpy as np

from nearfar._compute.blocks import spans
from nearfar._compute.cluster import spread_imap
from nearfar._compute.memory import require_memory
from nearfar._compute.progress import track
from nearfar._core.errors import counted
from nearfar._core.types import Array
from nearfar._data.replicates import find_design
from nearfar._methods.selection.sizes import RULES
from nearfar._networks.depth import LEVELLED
from nearfar._networks.experiment import Experiment
from nearfar._networks.inference import Inference
from nearfar._networks.ranks import Ranks, rank_genes
from nearfar._networks.statistics import q_values, two_sided

FEWEST_SAMPLES = 5
#: The screen keeps N/log N genes, within these bounds.
SCREEN_BOUNDS = (10, 50)
#: Each regression sees a random half of the screen, so that a regulator is not hidden for good by
#: a gene that resembles it. On benchmarks/hill_networks.py, shares of 0.5 to 0.8 and 3 to 6 steps
#: did equally well.
REGRESSIONS = 100
SHARE = 0.5
STEPS = 5
#: The most links that one gene's own regression may claim.
MOST_LINKS = 10
#: The weight of the squared correlation, which orders the pairs that no regression chose.
TIE_BREAK = 1e-3
#: Each target hands out about the same credit, unless its R² is below this.
WEAK_FIT = 0.3
#: Only genes above this quantile of influence count as hubs. Weighting all of them did as well on
#: simulated networks with hubs, and lowered the AUPR from 0.35 to 0.30 on those without.
HUB_QUANTILE = 0.75
#: A predictor with less than this share of its variance left is a copy of those chosen.
COLLINEAR = 1e-8
BLOCK_TARGETS = 32
ONCE = "Each set counts once. If all rows are independent, give --groups none (groups=False)."


def from_covariation(
    experiment: Experiment, rate: float, keep_depth: bool, rng: np.random.Generator
) -> Inference:
    n_samples, n_genes = experiment.X.shape
    design = find_design(experiment.data, None)
    if design.n_groups - max(len(experiment.batch_names), 1) < FEWEST_SAMPLES - 1:
        raise design.refusal(
            f"Without known perturbations at least {FEWEST_SAMPLES} samples are needed, and one "
            f"more for each further batch; there are {design.n_groups}. Say which gene each sample "
            "lacks (--perturbed), or add samples."
        )
    regulators = np.flatnonzero(experiment.candidates & experiment.varies)
    require_memory(
        8 * (n_genes + 2 * n_samples) * len(regulators) + 8 * n_samples * n_genes,
        f"A network of {n_genes:,} genes with no known perturbations",
        "List the candidate regulators (--regulators), keep fewer genes",
    )
    candidates = experiment.candidates
    ranks = rank_genes(experiment, design, keep_depth)
    scores, links = _regress_all(ranks, regulators, rng)
    # A gene that explains many others is more likely their regulator than their common target.
    influence = scores.sum(axis=1, keepdims=True)
    if influence.any():
        scores *= (
            np.maximum(influence / np.quantile(influence[influence > 0], HUB_QUANTILE), 1) ** 2
        )

    # Each significant pair is kept once, written in the direction with the higher score.
    p_values, n_tests = links.pop(), len(regulators) * (int(experiment.varies.sum()) - 1)
    tested = np.flatnonzero(p_values < 1)
    kept = tested[q_values(p_values[tested], n_tests) <= rate]
    rows, targets, signs = (column[kept] for column in links)
    sources = regulators[rows]
    reverse_rows = np.searchsorted(regulators, targets).clip(max=len(regulators) - 1)
    turn = candidates[targets] & (scores[reverse_rows, sources] > scores[rows, targets])
    sources, targets = np.where(turn, targets, sources), np.where(turn, sources, targets)
    unordered = np.minimum(sources, targets) * n_genes + np.maximum(sources, targets)
    first = np.unique(unordered, return_index=True)[1]
    direction = (
        "Each link is listed once, with the likelier regulator first."
        if candidates.all()
        else "A link counts as directed only where just one of its genes is a candidate regulator."
    )
    return Inference(
        design=f"{counted(n_samples, 'sample')} with no known perturbation",
        by_covariation=True,
        regulators=regulators,
        scores=scores,
        sources=sources[first],
        targets=targets[first],
        signs=signs[first],
        directed=~candidates[targets[first]],
        notes=[
            "No perturbations are known, so direction cannot be known from the data, and two "
            "linked genes may only share a regulator. There are no q-values for regulation. "
            + direction,
            *[LEVELLED] * ranks.levelled,
            *([f"{design.finding.message} {ONCE}"] if design.finding else []),
        ],
    )


def forward_selection(
    gram: Array, correlations: Array, allowed: Array, steps: int
) -> tuple[Array, Array]:
    """Run many forward regressions, each adding the predictor that explains most of what is left.

    ``gram`` (targets, k, k) and ``correlations`` (targets, k) are of unit vectors, and ``allowed``
    (runs, k) gives each run its predictors. Returns the choices and their signed parts of the
    target, whose squares sum to R², both of shape (targets, runs, steps).
    """
    shape = len(gram), *allowed.shape
    left, variance = np.broadcast_to(correlations[:, None], shape).copy(), np.ones(shape)
    target, run = np.ogrid[: shape[0], : shape[1]]
    basis: list[Array] = []
    chosen, parts = np.zeros((*shape[:2], steps), dtype=np.intp), np.zeros((*shape[:2], steps))
    for step in range(steps):
        scale = (allowed & (variance > COLLINEAR)) / np.sqrt(np.maximum(variance, COLLINEAR))
        best = chosen[..., step] = np.abs(left * scale).argmax(axis=2)
        at = target, run, best
        parts[..., step] = left[at] * scale[at]
        column = gram[target, best] - sum(axis * axis[at][..., None] for axis in basis)
        basis.append(column * scale[at][..., None])
        left -= basis[-1] * parts[..., step, None]
        variance -= basis[-1] ** 2
    return chosen, parts


def _regress_all(
    ranks: Ranks, regulators: Array, rng: np.random.Generator
) -> tuple[Array, list[Array]]:
    """Return the scores, and the tested links' rows in them, targets, signs and p-values."""
    profiles, n_free = ranks.profiles, ranks.n_free
    n_genes, n_samples = profiles.shape
    size = min(int(np.clip(RULES["n/log n"](n_samples), *SCREEN_BOUNDS)), len(regulators))
    halves = rng.random((REGRESSIONS, size)) < SHARE
    predictors = profiles[regulators]
    scores = np.empty((len(regulators), n_genes))

    def regress(block: slice) -> tuple[Array, ...]:
        targets = np.arange(block.start, block.stop)[:, None]
        correlations = np.where(targets == regulators, 0, profiles[block] @ predictors.T)
        kept = np.argsort(-np.abs(correlations), axis=1, kind="stable")[:, :size]
        screened = np.take_along_axis(correlations, kept, axis=1)
        gram = np.stack([predictors[rows] @ predictors[rows].T for rows in kept])
        # Where the screen takes in every candidate, the target is among them and must not count.
        gram *= (regulators[kept] != targets)[:, None] & (regulators[kept] != targets)[..., None]
        chosen, parts = forward_selection(
            gram, screened, halves, int(np.clip(n_free - 2, 1, STEPS))
        )
        weights = TIE_BREAK * correlations**2
        at = np.arange(len(kept))[:, None, None]
        np.add.at(weights, (at, kept[at, chosen]), parts**2 / (REGRESSIONS * SHARE))
        weights /= weights.sum(axis=1, keepdims=True) + WEAK_FIT
        inflation = ranks.inflation(targets, regulators[kept], screened)
        chosen, signs, p_values = _test_links(gram, screened, inflation, n_free)
        rows = np.take_along_axis(kept, chosen, axis=1)
        return weights.T, rows, np.broadcast_to(targets, rows.shape), signs, p_values

    blocks = spans(n_genes, BLOCK_TARGETS)
    results, found = track(spread_imap(regress, blocks), "Regressing the genes", len(blocks)), []
    for block, (weights, *links) in zip(blocks, results, strict=True):
        scores[:, block] = weights
        found.append(links)
    return scores, [np.concatenate(part).ravel() for part in zip(*found, strict=True)]


def _test_links(
    gram: Array, correlations: Array, inflation: Array, n_free: int
) -> tuple[Array, Array, Array]:
    """Test each step of one regression on the whole screen.

    A link must hold alone as well as given the earlier steps: two regulators of one target are
    dependent only given that target. ``inflation`` scales the variance of each correlation.
    """
    everything = np.ones((1, gram.shape[1]), dtype=bool)
    steps = int(np.clip(n_free - 2, 1, MOST_LINKS))
    chosen, parts = (a[:, 0] for a in forward_selection(gram, correlations, everything, steps))
    dof = n_free - 1 - np.arange(steps)
    unexplained = np.maximum(1 - np.cumsum(parts**2, axis=1), COLLINEAR)
    given_others = two_sided(parts * np.sqrt(dof / unexplained), dof)
    r = np.take_along_axis(correlations, chosen, axis=1)
    r = r / np.sqrt(np.take_along_axis(inflation, chosen, axis=1))
    alone = two_sided(r * np.sqrt(dof[0] / np.maximum(1 - r**2, COLLINEAR)), dof[0])
    return chosen, np.sign(r), np.where(parts * r > 0, np.maximum(given_others, alone), 1)
