"""Made-up CRISPR screens, in which the true effects are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar import infer_network


@dataclass(frozen=True)
class Screen:
    """Knockout k is of gene k. ``logs`` are on the scale of log2, and ``codes`` -1 if wild."""

    logs: np.ndarray
    codes: np.ndarray
    true: frozenset

    @property
    def perturbed(self):
        return [None if code < 0 else code for code in self.codes.tolist()]

    def shifted(self, batches, offsets):
        return replace(self, logs=self.logs + offsets[batches])

    def counts(self, rng, depth=0.3):
        depths = rng.normal(0, depth, (len(self.logs), 1))
        return rng.poisson(np.exp(depths) * 2 ** (self.logs - 2))

    def infer(self, X=None, **options):
        return infer_network(self.logs if X is None else X, self.perturbed, **options)

    def rates(self, network):
        """Return the share of the true effects that were found, and of those found the false."""
        found = significant(network)
        return len(found & self.true) / len(self.true), len(found - self.true) / max(len(found), 1)


def significant(network):
    hits = network.effects.query("q_value <= 0.05")
    return {pair for pair in zip(hits.source, hits.target, strict=True) if pair[0] != pair[1]}


def pathway(rng, n, sharing=5, effect=-2, genes=500, targets=100, replicates=6, wild=6):
    """The first ``sharing`` of ``n`` knockouts move the last ``targets`` genes."""
    codes = np.r_[np.arange(n).repeat(replicates), [-1] * wild].astype(int)
    logs = rng.normal(8, 1.5, genes) + rng.normal(0, 0.2, (len(codes), genes))
    logs[np.flatnonzero(codes >= 0), codes[codes >= 0]] -= 3
    logs[(codes >= 0) & (codes < sharing), genes - targets :] += effect
    true = {(k, gene) for k in range(sharing) for gene in range(genes - targets, genes)}
    return Screen(logs, codes, frozenset(true))


def hidden_batches(rng, screen, kind, n_batches=3):
    """Return each row's batch: "mixed" at random, "whole" knockouts, or those "apart" from wild."""
    wild = screen.codes < 0
    if kind == "mixed":
        return rng.integers(n_batches, size=len(wild))
    batches = rng.integers(n_batches, size=screen.codes.max() + 1)[screen.codes]
    batches[wild] = np.arange(wild.sum()) % n_batches if kind == "whole" else 0
    return batches


def cells(rng, n, per_perturbation=100, genes=200, replicates=3, shared=0.0, sharing=0, targets=20):
    """Return sparse counts, a sheet of each cell's ``gene`` and ``replicate``, and the true pairs.

    The cells of one perturbation in one replicate share noise whose log has the spread ``shared``.
    """
    sizes = np.maximum(rng.lognormal(0, 0.5, n) * per_perturbation, 20).astype(int)
    codes = np.r_[np.arange(n).repeat(sizes), [n] * 4 * per_perturbation]
    replicate = rng.integers(replicates, size=len(codes))
    logs = rng.normal(-1, 1.3, genes) + rng.normal(0, shared, (n + 1, replicates, genes))
    logs += rng.normal(0, 0.2, (replicates, genes))
    logs[..., -targets:] += 0.5 - logs[..., -targets:].mean(axis=(0, 1))
    logs[np.arange(n), :, np.arange(n)] -= 2
    logs[:sharing, :, -targets:] -= np.log(4)
    means = np.exp(logs[codes, replicate] + rng.normal(0, 0.4, (len(codes), 1)))
    X = sparse.csr_array(rng.poisson(means * rng.gamma(5, 1 / 5, means.shape)))
    names = [f"G{code}" if code < n else "non-targeting" for code in codes]
    true = {(f"G{k}", f"G{gene}") for k in range(sharing) for gene in range(genes - targets, genes)}
    return X, pd.DataFrame({"gene": names, "replicate": replicate}), true
