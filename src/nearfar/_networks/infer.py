"""The entry point, and the choice of method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import Names
from nearfar._core.errors import InputError, require_choice
from nearfar._core.seeds import generator
from nearfar._core.types import MatrixLike, Seed, is_sparse
from nearfar._networks.association import from_covariation
from nearfar._networks.depth import at_equal_depth
from nearfar._networks.labels import Vocabulary
from nearfar._networks.perturbation import from_perturbations
from nearfar._networks.pooling import pooled
from nearfar._networks.reading import read_experiment
from nearfar._networks.result import Network, as_network
from nearfar._networks.sensing import by_sensing

METHODS = ("auto", "sis-cs", "cs")


def infer_network(
    X: MatrixLike | Sequence[MatrixLike] | Mapping[str, MatrixLike],
    perturbed: Any = None,
    *,
    method: str = "auto",
    regulators: Any = None,
    batches: Any = None,
    groups: Any = None,
    control: Any = None,
    guides: Any = None,
    unmeasured: Any = None,
    drugs: Any = None,
    wild_types: MatrixLike | None = None,
    preprocessing: Sequence[Any] = (),
    keep_depth: bool = False,
    fdr: float = 0.05,
    n_features: int | str | None = None,
    noise_aware: bool = False,
    feature_names: Names = None,
    random_state: Seed = 0,
) -> Network:
    """Find which genes regulate which, from expression under perturbations or without any.

    With perturbations, time and memory grow as the data does. Without them, time grows as
    samples × genes × candidate regulators.

    Parameters
    ----------
    X : Dataset, array, table, sparse matrix or AnnData (samples, genes); or a list or dict of them
        Expression or counts, of samples or of single cells, which are pooled by replicate.
        The samples of several are joined, with their genes matched by name.
    perturbed : sequence (samples,), the name of a column on the samples, or None if none is known
        The index or name of the gene knocked out, knocked down or overexpressed in each row; or a
        guide ("G1_sg2"), several genes ("G1+G2"), an unmeasured gene or a drug. None, "WT",
        "non-targeting" and the like mark a wild type. A Series is joined by sample name.
    method : "auto", "sis-cs" or "cs"
        "auto" suits the method to the design, and prunes indirect edges. The others are those of
        Kabán (2011), section 4.2.2: compressed sensing after screening, and on all genes.
    regulators : sequence of indices or names, or the path of a list, optional
        The only genes at which an edge may start.
    batches : as ``perturbed``, with the rows of ``wild_types`` last; or False for none
        For "auto": samples are compared within their batch. By default, a Dataset's batch role.
    groups : as ``perturbed``; or False if all rows are independent
        Each row's subject or replicate. Its rows count once for each perturbation. By default they
        are looked for, without perturbations and among single cells.
    control : further label, or labels, of wild types in ``perturbed``
    guides : dict, table or path; or the name of a column on the samples
        The gene of each guide in ``perturbed``; or, where that holds genes, each row's guide.
    unmeasured : labels that are genes outside the data, however like a measured one; or "all"
    drugs : labels that are treatments, where they could pass for genes
    wild_types : a further data set, all wild types
    preprocessing : steps from ``nearfar.preprocessing``, fitted on all samples
    keep_depth : bool
        For "auto": leave in a factor that all genes of a sample share, and raw counts as they are.
    fdr : float
        The false discovery rate at which edges are cut off.
    n_features : int, "n/log n" (the default) or "n-1"
        For "sis-cs": how many genes the screen keeps, with n the samples used for one gene.
    noise_aware : bool
        For "sis-cs" and "cs": basis pursuit denoising, in place of an exact fit.
    feature_names : sequence (genes,), optional
        The genes' names, where ``X`` does not carry them.
    random_state : int, generator or None
        For "auto": it shuffles the labels, or draws the candidates of each regression.

    Returns
    -------
    Network
        ``.edges``, ``.effects``, ``.guides``, ``.scores``, ``.design``, ``.notes``,
        ``.evaluate(gold)`` and ``.save(folder)``.

    Examples
    --------
    >>> from nearfar.datasets import make_gene_network
    >>> data = make_gene_network(100, replicates=4)
    >>> network = infer_network(data.X, data.perturbed)
    >>> network.design
    '100 of 100 genes perturbed, 4 replicates, 400 wild types'
    >>> network.evaluate(data.network).precision > 0.9
    True
    """
    require_choice("method", method, METHODS)
    if not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"fdr must be a number between 0 and 1, such as 0.05; got {fdr!r}.")
    if n_features is not None and method != "sis-cs":
        raise InputError("The size of the screen (n_features, --keep) needs the method 'sis-cs'.")
    if noise_aware and method == "auto":
        raise InputError("The method 'auto' always allows for noise. Leave out noise_aware.")
    rng = generator(random_state)
    experiment, blank = read_experiment(
        X,
        perturbed,
        Vocabulary(control, guides, unmeasured, drugs),
        wild_types=wild_types,
        batches=batches,
        groups=groups,
        regulators=regulators,
        preprocessing=preprocessing,
        feature_names=feature_names,
    )
    if experiment.batch_names and method != "auto":
        raise InputError(
            "The paper's methods do not allow for batches. Use the method 'auto', or leave the "
            "batches out (batches=False)."
        )
    hit = np.unique(experiment.perturbed[~experiment.wild])
    if len(hit) and not experiment.candidates[hit].any():
        raise InputError(
            f"None of the candidate regulators ({experiment.named(experiment.candidates)}) is "
            f"among the perturbed genes ({experiment.named(hit)}). Add those to the list, or leave "
            "out the perturbations to get links from co-variation."
        )
    if not len(hit) and not np.any(experiment.candidates & experiment.varies):
        raise InputError(
            f"All candidate regulators are constant ({experiment.named(experiment.candidates)}). "
            "List genes that vary."
        )
    with serial_blas():
        if len(hit):
            experiment = pooled(experiment, blank, keep_depth, rng)
            experiment = (
                experiment if keep_depth or method != "auto" else at_equal_depth(experiment)
            )
        if is_sparse(experiment.X):
            experiment = replace(experiment, X=experiment.X.tocsc())
        if method != "auto":
            keep = "all" if method == "cs" else "n/log n" if n_features is None else n_features
            found = by_sensing(experiment, keep, noise_aware, fdr)
        elif len(hit):
            found = from_perturbations(experiment, fdr, rng)
        else:
            found = from_covariation(experiment, fdr, keep_depth, rng)
    return as_network(found, experiment, method, fdr)
