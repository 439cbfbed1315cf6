"""Knockout experiments on a simulated gene network, and samples from the model x = a·y + δ."""

import math
from dataclasses import field
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._compute.blocks import row_blocks, spans
from nearfar._compute.memory import require_memory
from nearfar._compute.threads import serial_blas, thread_map
from nearfar._core.errors import InputError, require_count
from nearfar._core.records import BULKY, Record
from nearfar._core.seeds import generator, sample_indices
from nearfar._core.types import Array, Seed
from nearfar.theory import Distribution, as_distribution, as_loadings, as_noise_scale

#: P(a gene has k targets) ∝ k^-2.5 for k = 1..4 gives 500 genes 657 edges; the paper's have 668.
DEGREE_EXPONENT = 2.5
MOST_TARGETS = 4
#: The share of all genes that a hub regulates.
HUB_SHARE = 0.1
#: The level of a gene that has no regulator.
BASAL = 0.5
#: Euler steps of this length damp feedback loops, and settle in about 30 steps.
TIME_STEP = 0.9
SETTLED = 1e-10
MOST_STEPS = 2000
#: Values integrated together: small enough to stay in the cache.
STATE_VALUES = 2**15


class GeneExperiment(Record):
    """What ``make_gene_network`` returns; see its example.

    Attributes
    ----------
    X, perturbed, batches : the arrays, the gene perturbed in each (None if wild), and their batches
    network : ``[regulator, target]`` is 1 for activation, -1 for repression and 0 for no edge
    """

    X: Array = field(metadata=BULKY)
    perturbed: list[int | None]
    batches: Array
    network: Array = field(metadata=BULKY)


def make_gene_network(
    n_genes: int = 500,
    *,
    replicates: int = 6,
    noise: float = 0.02,
    n_perturbed: int | None = None,
    n_wild_types: int | None = None,
    remaining: float = 0.0,
    n_hubs: int = 0,
    tail_df: float | None = None,
    batch_effect: float = 0.0,
    n_batches: int | None = None,
    variation: float = 0.0,
    random_state: Seed = 0,
) -> GeneExperiment:
    """Draw a scale-free signed network, and measure its steady states under perturbations.

    The experiment follows section 4.2.2 of Kabán (2011). With A and R the summed levels of a
    gene's activators and repressors, dx/dt = -x + (0.5 + A) / (1 + A + R). The rows are the
    replicates of each perturbation in gene order, then the wild types. Time and memory grow as
    the size of ``X``. The network depends only on ``n_genes``, ``n_hubs`` and ``random_state``.

    Parameters
    ----------
    n_genes : int
    replicates : int
        Arrays for each perturbed gene.
    noise : float
        Standard deviation of the measurement noise.
    n_perturbed : int, optional
        How many genes, drawn at random, are perturbed in turn. By default all are.
    n_wild_types : int, optional
        By default as many as there are perturbed arrays, as in the paper.
    remaining : float
        The share of a perturbed gene's transcription that is left: 0 is a knockout.
    n_hubs : int
        How many genes regulate a tenth of all genes. The others have 1 to 4 targets.
    tail_df : float, optional
        Makes the noise Student's t with these degrees of freedom (over 2), at the same variance.
    batch_effect : float
        Standard deviation of an offset for each gene, shared by the arrays of a batch.
    n_batches : int, optional
        By default each perturbed gene is a batch. The wild types are spread over the batches.
    variation : float
        Standard deviation of the log of each gene's transcription rate between arrays. Unlike
        noise it passes along the edges, so that they show without any perturbation.
    random_state : int, generator or None

    Returns
    -------
    GeneExperiment : ``X``, ``perturbed``, ``batches`` and the true ``network``

    Examples
    --------
    >>> data = make_gene_network(50, replicates=2, n_wild_types=4)
    >>> data.X.shape, data.perturbed[:3], data.perturbed[-1]
    ((104, 50), [0, 0, 1], None)
    """
    n_genes = require_count("n_genes", n_genes, least=2)
    replicates = require_count("replicates", replicates)
    n_perturbed = _at_most("n_perturbed", n_genes if n_perturbed is None else n_perturbed, n_genes)
    n_mutants = n_perturbed * replicates
    n_wild = require_count("n_wild_types", n_mutants if n_wild_types is None else n_wild_types, 0)
    n_batches = require_count("n_batches", max(n_perturbed, 1) if n_batches is None else n_batches)
    amounts = {"noise": noise, "batch_effect": batch_effect, "variation": variation}
    for name, value in (*amounts.items(), ("remaining", remaining)):
        if not (isinstance(value, Real) and 0 <= value < math.inf):
            raise InputError(f"{name} must be a number, at least 0; got {value!r}.")
    if tail_df is not None and not (isinstance(tail_df, Real) and 2 < tail_df < math.inf):
        raise InputError(f"tail_df must be a number above 2, or None; got {tail_df!r}.")
    if n_mutants + n_wild == 0:
        raise InputError("There would be no arrays. With n_perturbed=0, set n_wild_types.")
    size = n_genes * (8 * (n_mutants + n_wild + n_batches) + n_genes)
    require_memory(size, f"An experiment on {n_genes:,} genes", "Simulate fewer genes or arrays")

    rng = generator(random_state)
    network = _draw_network(n_genes, _at_most("n_hubs", n_hubs, n_genes), rng)
    mutated = np.repeat(sample_indices(n_genes, n_perturbed, rng), replicates)
    genes = np.r_[mutated, np.full(n_wild, -1)]
    X = _expression(network, genes, remaining, variation, rng)
    batches = np.r_[_spread(n_perturbed, n_batches).repeat(replicates), _spread(n_wild, n_batches)]
    for rows in row_blocks(X):
        if tail_df is None:
            X[rows] += noise * rng.standard_normal(X[rows].shape)
        else:
            X[rows] += noise * (rng.standard_t(tail_df, X[rows].shape) * math.sqrt(1 - 2 / tail_df))
    if batch_effect:
        offsets = rng.normal(scale=batch_effect, size=(n_batches, n_genes))
        for rows in row_blocks(X):
            X[rows] += offsets[batches[rows]]
    return GeneExperiment(X, [*mutated.tolist(), *[None] * n_wild], batches, network)


def _draw_network(n_genes: int, n_hubs: int, rng: np.random.Generator) -> Array:
    choices = np.arange(1, min(MOST_TARGETS, n_genes - 1) + 1)
    weights = choices**-DEGREE_EXPONENT
    degrees = rng.choice(choices, n_genes, p=weights / weights.sum())
    degrees[rng.choice(n_genes, n_hubs, replace=False)] = max(choices[-1], HUB_SHARE * n_genes)
    network = np.zeros((n_genes, n_genes), dtype=np.int8)
    for gene, degree in enumerate(degrees):
        others = rng.choice(n_genes - 1, degree, replace=False)
        network[gene, others + (others >= gene)] = rng.choice([-1, 1], degree)
    return network


def _expression(
    network: Array, genes: Array, remaining: float, variation: float, rng: np.random.Generator
) -> Array:
    """Return each array's steady state; ``genes`` holds the one perturbed, or -1."""
    inputs = sparse.csr_array(network).T.tocsr().astype(np.float64)
    activators, regulators = inputs.maximum(0), abs(inputs)
    X = np.ones((len(genes), len(network)))
    if variation:
        np.exp(np.multiply(rng.standard_normal(out=X), variation, out=X), out=X)
    X[genes >= 0, genes[genes >= 0]] *= remaining
    # Without variation, replicates share one steady state, and they stand next to each other.
    firsts = np.flatnonzero((np.diff(genes, prepend=-2) != 0) | (variation > 0))
    stops = np.r_[firsts[1:], len(genes)]

    def settle(block: slice) -> None:
        """Integrate one system for each column of transcription rates."""
        rates = np.ascontiguousarray(X[firsts[block]].T)
        x = BASAL * rates
        for _ in range(MOST_STEPS):
            velocity = rates * (BASAL + activators @ x) / (1 + regulators @ x) - x
            x += TIME_STEP * velocity
            if (np.abs(velocity) <= SETTLED * (1 + x)).all():
                break
        else:
            raise InputError("The network does not settle to a steady state. Lower the variation.")
        for first, stop, state in zip(firsts[block], stops[block], x.T, strict=True):
            X[first:stop] = state

    thread_map(settle, spans(len(firsts), max(1, STATE_VALUES // len(network))))
    return X


def _spread(count: int, n_batches: int) -> Array:
    return np.arange(count) * n_batches // max(count, 1)


def _at_most(name: str, value: int, n_genes: int) -> int:
    if require_count(name, value, least=0) > n_genes:
        raise InputError(f"{name} is {value}, but there are only {n_genes} genes.")
    return int(value)


def make_factor_data(
    n_samples: int,
    loadings: Any,
    *,
    factor: Distribution = "binary",
    noise: Distribution = "gaussian",
    noise_scale: Any = 1.0,
    random_state: Seed = 0,
) -> tuple[Array, Array]:
    """Draw features, and the factor behind them, from model (1) of Kabán (2011).

    Parameters
    ----------
    n_samples : int
    loadings : array (m,)
        How strongly the factor reaches each feature; 0 makes a feature pure noise.
    factor, noise : "binary", "uniform", "gaussian", "laplace" or a frozen scipy.stats distribution
        The named ones have mean 0 and variance 1. A "binary" factor gives two classes, -1 and 1,
        of equal size and in random order. The noise is centred.
    noise_scale : number, array (m,) or array (m, r)
        Multiplies the noise. A matrix mixes r independent draws into dependent noise.
    random_state : int, generator or None

    Returns
    -------
    X, y : arrays (n_samples, m) and (n_samples,)

    Examples
    --------
    >>> X, y = make_factor_data(200, [1, 1] + [0] * 48)
    >>> X.shape, int(y.sum())
    ((200, 50), 0)
    """
    n_samples = require_count("n_samples", n_samples)
    a = as_loadings(loadings)
    scale = as_noise_scale(noise_scale, len(a))
    job = f"A table of {n_samples:,} × {len(a):,}"
    require_memory(24 * n_samples * max(scale.shape), job, "Draw fewer samples at a time")
    rng = generator(random_state)
    if factor == "binary":
        y = rng.permutation(np.resize(rng.permutation([-1, 1]), n_samples))
    else:
        y = as_distribution("factor", factor).rvs(size=n_samples, random_state=rng)
    source = as_distribution("noise", noise)
    # Noise with no mean, such as Cauchy's, is centred on its median.
    centre = source.mean() if np.isfinite(source.mean()) else source.median()
    draws = source.rvs(size=(n_samples, scale.shape[-1]), random_state=rng) - centre
    with serial_blas():
        X = draws * scale if scale.ndim == 1 else draws @ scale.T
    X += np.outer(y, a)
    return X, y
