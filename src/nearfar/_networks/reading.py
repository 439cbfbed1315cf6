"""From the arguments of ``infer_network`` to an Experiment."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.moments import column_moments
from nearfar._compute.validation import Names, require_variation
from nearfar._core.errors import InputError, counted
from nearfar._core.types import Array
from nearfar._data.names import match
from nearfar._networks.experiment import Experiment
from nearfar._networks.files import read_gene_list
from nearfar._networks.genes import UNKNOWN, WILD_TYPE, Sources
from nearfar._networks.labels import Labels, Vocabulary, read_labels
from nearfar._networks.tables import Part, expression, is_table, sample_values, with_samples
from nearfar.preprocessing import Log


def read_experiment(
    X: Any,
    perturbed: Any,
    vocabulary: Vocabulary,
    *,
    wild_types: Any,
    batches: Any,
    groups: Any,
    regulators: Any,
    preprocessing: Sequence[Any],
    feature_names: Names,
) -> tuple[Experiment, Array]:
    """Join the data sets, the wild types last, and find each sample's perturbation and batch.

    Also marks the rows that are wild types only for want of a label.
    """
    several = isinstance(X, list | tuple) and len(X) > 0 and all(map(is_table, X))
    tables = {f"data set {at + 1}": part for at, part in enumerate(X if several else [X])}
    tables = dict(X) if isinstance(X, Mapping) else tables
    if perturbed is None and (
        given := vocabulary.given + ["wild_types"] * (wild_types is not None)
    ):
        raise InputError(f"Options such as {given[0]} need perturbed, to say which genes were hit.")
    column = vocabulary.guides if isinstance(vocabulary.guides, str) else None
    roles = perturbed, batches, groups, column
    parts = [Part.of(*table, roles, feature_names) for table in tables.items()]
    given_labels = None if perturbed is None else sample_values("perturbed", perturbed, parts)
    named_guides = None
    if column is not None and not Path(column).is_file():
        named_guides = sample_values("guides", column, parts)
    if wild_types is not None:
        parts.append(Part.of("the wild types", wild_types, (batches, groups), feature_names))
    matrix, genes = expression(parts, preprocessing)
    if genes.count < 2:
        raise InputError("A network needs at least 2 genes. Genes are the columns.")
    varies = column_moments(matrix).squares > 0
    require_variation(varies.any())

    n_rows = matrix.shape[0]
    labels = Labels(Sources(genes), np.zeros(0, np.intp), None, np.zeros(0, bool), [])
    if given_labels is not None:
        labels = read_labels(given_labels, named_guides, vocabulary, genes)
    rest = 0, n_rows - len(labels.perturbed)
    codes, batch_names = np.zeros(n_rows, dtype=np.intp), []
    if batches is not False and (batches is not None or any(p.data.roles.batch for p in parts)):
        codes, batch_names = pd.factorize(sample_values("batches", batches, parts))
    if codes.min() < 0:
        raise InputError(
            f"The batch is missing for {counted(int(np.sum(codes < 0)), 'sample')}, the first in "
            f"row index {codes.argmin()}. Give every sample a batch."
        )
    candidates, notes = _candidates(regulators, labels.sources)
    experiment = Experiment(
        X=matrix,
        sources=labels.sources,
        perturbed=np.pad(labels.perturbed, rest, constant_values=WILD_TYPE),
        candidates=candidates,
        varies=varies,
        batches=codes,
        batch_names=[*map(str, batch_names)],
        notes=[*labels.notes, *notes],
        data=with_samples(matrix, parts, groups),
        weights=np.ones(n_rows),
        guide=None if labels.guide is None else np.pad(labels.guide, rest, constant_values=""),
        log2=bool(preprocessing) and isinstance(preprocessing[-1], Log),
    )
    return experiment, np.pad(labels.blank, rest)


def _candidates(regulators: Any, sources: Sources) -> tuple[Array, list[str]]:
    """Mark the sources that are listed, and the combinations that hold one."""
    if regulators is None:
        return np.ones(sources.count, dtype=bool), []
    is_file = isinstance(regulators, str) and sources.find([regulators])[0] == UNKNOWN
    if isinstance(regulators, os.PathLike) or (is_file and Path(regulators).is_file()):
        regulators = read_gene_list(Path(regulators))
    listed = [regulators] if isinstance(regulators, str | Real) else list(regulators)
    if not listed:
        raise InputError("The list of candidate regulators is empty. Leave it out to allow all.")
    remedy = "Spell them as in the data, and leave out those that were not measured."
    texts = [name for name in listed if isinstance(name, str)]
    found = match(texts, [name for name in sources.labels().tolist() if isinstance(name, str)])
    spelled: dict[Any, Any] = dict(found.require_clear().respelled)
    listed = [spelled.get(name, name) for name in listed]
    numbers, genes = sources.find(listed), sources.genes
    rest = [name for name, at in zip(listed, numbers, strict=True) if at < genes.count]
    genes.require(rest, "candidate regulator", remedy)
    marked = np.isin(np.arange(sources.count), numbers)
    return marked | sources.parts @ marked, found.notes()
