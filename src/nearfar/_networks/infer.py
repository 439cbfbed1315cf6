"""The entry point, and the choice of method."""

from numbers import Real
from typing import Any

import numpy as np

from nearfar._compute.threads import serial_blas
from nearfar._compute.validation import Names
from nearfar._core.errors import InputError, require_choice
from nearfar._core.seeds import generator
from nearfar._core.types import MatrixLike, Seed
from nearfar._networks.association import from_covariation
from nearfar._networks.experiment import WILD_TYPE, Experiment, read_experiment
from nearfar._networks.perturbation import from_perturbations
from nearfar._networks.result import Network, as_network
from nearfar._networks.sensing import by_sensing

METHODS = ("auto", "sis-cs", "cs")


def infer_network(
    X: MatrixLike,
    perturbed: Any,
    *,
    method: str = "auto",
    regulators: Any = None,
    batches: Any = None,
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
    X : array, DataFrame, sparse matrix or AnnData (samples, genes)
        Normalised expression. Take logs of raw counts or intensities first.
    perturbed : sequence (samples,) or None
        The column index or name of the gene knocked out, knocked down or overexpressed in each
        row, and None for a wild type. None in place of the list says that none is known.
    method : "auto", "sis-cs" or "cs"
        "auto" suits the method to the design, and prunes indirect edges. The others are those of
        Kabán (2011), section 4.2.2: compressed sensing after screening, and on all genes.
    regulators : sequence of indices or names, optional
        The only genes at which an edge may start.
    batches : sequence (samples,), optional
        For "auto": the batch of each row. Samples are compared within their batch.
    fdr : float
        The false discovery rate at which edges are cut off.
    n_features : int, "n/log n" (the default) or "n-1"
        For "sis-cs": how many genes the screen keeps, with n the samples used for one gene.
    noise_aware : bool
        For "sis-cs" and "cs": basis pursuit denoising, in place of an exact fit.
    feature_names : sequence (genes,), optional
        The genes' names, where ``X`` does not carry them.
    random_state : int, generator or None
        Used only where no perturbation is known.

    Returns
    -------
    Network
        ``.edges``, ``.scores[regulator, target]``, ``.design``, ``.notes`` and ``.evaluate(gold)``.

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
    _check_options(method, batches, fdr, n_features, noise_aware)
    rng = generator(random_state)
    design = read_experiment(X, perturbed, regulators, batches, feature_names)
    _require_regulators(design)
    with serial_blas():
        if method != "auto":
            keep = "all" if method == "cs" else "n/log n" if n_features is None else n_features
            found = by_sensing(design, keep, noise_aware, fdr)
        elif np.any(design.perturbed != WILD_TYPE):
            found = from_perturbations(design, fdr)
        else:
            found = from_covariation(design, fdr, rng)
    return as_network(found, design, method)


def _check_options(
    method: str, batches: Any, fdr: float, n_features: Any, noise_aware: bool
) -> None:
    require_choice("method", method, METHODS)
    if not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"fdr must be a number between 0 and 1, such as 0.05; got {fdr!r}.")
    if n_features is not None and method != "sis-cs":
        raise InputError("The size of the screen (n_features, --keep) needs the method 'sis-cs'.")
    if noise_aware and method == "auto":
        raise InputError("The method 'auto' always allows for noise. Leave out noise_aware.")
    if batches is not None and method != "auto":
        raise InputError("The paper's methods do not allow for batches. Use the method 'auto'.")


def _require_regulators(design: Experiment) -> None:
    perturbed = np.setdiff1d(design.perturbed, WILD_TYPE)
    if len(perturbed) and not design.candidates[perturbed].any():
        raise InputError(
            f"None of the candidate regulators ({design.named(design.candidates)}) is among the "
            f"perturbed genes ({design.named(perturbed)}). Add those to the list, or leave out "
            "the perturbations to get links from co-variation."
        )
    if not len(perturbed) and not np.any(design.candidates & design.varies):
        raise InputError(
            f"All candidate regulators are constant ({design.named(design.candidates)}). "
            "List genes that vary."
        )
