"""The methods of Kabán (2011), section 4.2.2: screening, then compressed sensing."""

import numpy as np
from scipy import optimize, stats
from sklearn.linear_model import lars_path

from nearfar._compute.blocks import spans
from nearfar._compute.cluster import spread_imap
from nearfar._compute.memory import require_memory
from nearfar._compute.progress import track
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array, is_sparse
from nearfar._methods.selection.sizes import screen_size
from nearfar._networks.experiment import Experiment
from nearfar._networks.genes import WILD_TYPE
from nearfar._networks.inference import Inference

#: Singular values and weights below this, on standardised data, are rounding error.
NEGLIGIBLE = 1e-7
#: Genes are solved together in blocks of about this many values, which stay in the cache.
BLOCK_VALUES = 2**18


def by_sensing(
    experiment: Experiment, keep: int | str, noise_aware: bool, rate: float
) -> Inference:
    """Regress each perturbed gene on the others, over its own mutants and as many wild types."""
    blocks = _blocks(experiment)
    regulators = np.intersect1d(experiment.perturbed, np.flatnonzero(_usable(experiment)))
    n_genes = experiment.genes.count
    others = np.unique(experiment.perturbed[experiment.perturbed >= n_genes])
    left_out = (
        "The paper's methods need one measured gene for each perturbation, which leaves out "
        f"{experiment.named(others)}. The method 'auto' takes them."
    )
    if len(others) and not len(regulators):
        raise InputError(left_out)
    job = f"A network from {len(regulators):,} perturbations of {n_genes:,} genes"
    require_memory(16 * len(regulators) * n_genes, job, "List fewer regulators (--regulators)")
    X = experiment.X.tocsr() if is_sparse(experiment.X) else experiment.X
    weights = np.zeros((len(regulators), n_genes))

    def solve(block: tuple[Array, Array]) -> Array:
        genes, rows = block
        values = dense(X[rows.ravel()]).reshape(*rows.shape, n_genes)
        size = screen_size(keep, (rows.shape[1], n_genes - 1))
        mutant = experiment.perturbed[rows[0]] != WILD_TYPE
        return _recover(values, genes, mutant, size, rate if noise_aware else None)

    solved = track(spread_imap(solve, blocks), "Recovering the edges", len(blocks))
    for (genes, _), own in zip(blocks, solved, strict=True):
        weights[np.searchsorted(regulators, genes)] = own
    rows, targets = np.divmod(np.flatnonzero(weights), n_genes)
    fault = (
        "Noise-aware recovery keeps few of a gene's targets, and prunes no indirect edges."
        if noise_aware
        else "Exact recovery fits the noise too, so most of these edges are likely to be false."
    )
    return Inference(
        design=f"{counted(len(regulators), 'perturbed gene')}, each beside its own wild types",
        regulators=regulators,
        sources=regulators[rows],
        targets=targets,
        signs=np.sign(weights[rows, targets]),
        scores=np.abs(weights),
        directed=np.ones(len(rows), dtype=bool),
        notes=[
            f"{fault} For edges to follow up, use the method 'auto'.",
            *[left_out][: len(others)],
        ],
    )


def basis_pursuit(A: Array, y: Array) -> Array:
    """Minimise |w|₁ among the least-squares solutions of A·w = y, which are exact if any can be."""
    left, strength, right = np.linalg.svd(A, full_matrices=False)
    rank = int(np.sum(strength > NEGLIGIBLE))
    # The same constraints with orthonormal rows, none of them redundant.
    rows, goal = right[:rank], left[:, :rank].T @ y / strength[:rank]
    if rank in (0, A.shape[1]):
        return goal @ rows
    solution = optimize.linprog(
        np.ones(2 * A.shape[1]), A_eq=np.c_[rows, -rows], b_eq=goal, method="highs-ds"
    )
    if not solution.success:
        raise InputError(f"Basis pursuit failed ({solution.message}). Use the method 'auto'.")
    return solution.x[: A.shape[1]] - solution.x[A.shape[1] :]


def basis_pursuit_denoising(A: Array, y: Array, chance: float) -> Array:
    """Minimise |w|₁ subject to |A·w - y| ≤ ε, for unit columns, by following the lasso path.

    ε is the largest residual that correlates with no column by more than ``chance``, so the
    noise need not be known (the square-root lasso of Belloni, Chernozhukov and Wang 2011).
    """
    penalties, _, path = lars_path(A, y, method="lasso")
    penalties = penalties * len(y)
    residuals = y[:, None] - A @ path
    quiet = np.flatnonzero(penalties <= chance * np.linalg.norm(residuals, axis=0))
    knot = quiet[0] if len(quiet) else len(penalties) - 1
    if knot == 0 or not len(quiet):
        return path[:, knot]

    def excess(share: float) -> float:
        mix = np.array([1 - share, share])
        span = slice(knot - 1, knot + 1)
        return penalties[span] @ mix - chance * np.linalg.norm(residuals[:, span] @ mix)

    share = optimize.brentq(excess, 0, 1) if excess(0) > 0 > excess(1) else 1
    return (1 - share) * path[:, knot - 1] + share * path[:, knot]


def _recover(values: Array, genes: Array, mutant: Array, size: int, rate: float | None) -> Array:
    """Return the weights (genes, all genes) from each gene's samples (genes, N, all genes)."""
    values -= values[:, :1].copy()  # A constant becomes exactly zero, which its mean may not give.
    values -= np.full((1, values.shape[1]), 1 / values.shape[1]) @ values
    lengths = np.sqrt(np.einsum("gnm,gnm->gm", values, values))
    lengths[lengths == 0] = 1
    each = np.arange(len(genes))
    y = values[each, :, genes] / lengths[each, genes, None]
    strength = np.abs((y[:, None] @ values)[:, 0]) / lengths
    strength[each, genes] = -1
    kept = np.argpartition(-strength, size - 1, axis=1)[:, :size]
    A = (values[each[:, None], :, kept] / lengths[each[:, None], kept, None]).swapaxes(1, 2)
    if rate is None:
        # Independent columns leave one solution, so only the other problems need the LP solver.
        solved, unique = np.zeros(kept.shape), np.zeros(len(A), dtype=bool)
        if size < A.shape[1]:
            Q, R = np.linalg.qr(A)
            unique = np.abs(np.einsum("gkk->gk", R)).min(axis=1) > NEGLIGIBLE
            projected = Q.swapaxes(1, 2) @ y[..., None]
            solved[unique] = np.linalg.solve(R[unique], projected[unique])[..., 0]
        for problem in np.flatnonzero(~unique):
            solved[problem] = basis_pursuit(A[problem], y[problem])
    else:
        # The correlation that any of the other genes exceeds by chance at that rate.
        chance = stats.beta.isf(rate / (values.shape[2] - 1), 0.5, (values.shape[1] - 2) / 2) ** 0.5
        solved = np.stack([basis_pursuit_denoising(*job, chance) for job in zip(A, y, strict=True)])
        # Genes also vary together among the wild types. Some gene must follow the knockout itself.
        follows = np.abs((mutant - mutant.mean()) @ values) / lengths / mutant.std()
        follows[each, genes] = 0
        solved[follows.max(axis=1) <= chance * len(mutant) ** 0.5] = 0
    weights = np.zeros(strength.shape)
    weights[each[:, None], kept] = np.where(np.abs(solved) > NEGLIGIBLE, solved, 0)
    return weights


def _usable(experiment: Experiment) -> Array:
    return experiment.candidates & experiment.sources.extended(experiment.varies, False)


def _blocks(experiment: Experiment) -> list[tuple[Array, Array]]:
    """Return blocks of genes (g,) and their rows (g, N): their mutants and as many wild types.

    The wild types are taken in row order, and used again when they run out.
    """
    wild = np.flatnonzero(experiment.perturbed == WILD_TYPE)
    mutants = np.flatnonzero(experiment.perturbed != WILD_TYPE)
    if not len(wild) or not len(mutants):
        raise InputError(
            "The paper's methods compare each gene's mutants with wild types, and the data has no "
            f"{'mutants' if len(wild) else 'wild types'}. Use the method 'auto'."
        )
    mutants = mutants[np.argsort(experiment.perturbed[mutants], kind="stable")]
    genes, starts, sizes = np.unique(experiment.perturbed[mutants], True, return_counts=True)
    shares, order = np.minimum(np.maximum(sizes, 2), len(wild)), np.argsort(mutants[starts])
    first_wild = np.empty_like(shares)
    first_wild[order] = np.cumsum(shares[order]) - shares[order]
    wanted = _usable(experiment)[genes]
    if np.any(too_few := wanted & (sizes + shares < 3)):
        raise InputError(
            "The paper's methods need at least 3 mutants and wild types for each gene, but there "
            f"are only 2 for {experiment.named(genes[too_few])}. Use the method 'auto'."
        )
    blocks = []
    for size in np.unique(sizes[wanted]):
        alike = np.flatnonzero(wanted & (sizes == size))
        own_wild = (first_wild[alike, None] + np.arange(shares[alike[0]])) % len(wild)
        rows = np.c_[mutants[starts[alike, None] + np.arange(size)], wild[own_wild]]
        step = max(1, BLOCK_VALUES // (rows.shape[1] * experiment.genes.count))
        blocks += [(genes[alike[part]], rows[part]) for part in spans(len(alike), step)]
    return blocks
