"""What was done to each sample, checked against the genes that were measured."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.moments import column_moments
from nearfar._compute.stored import in_memory
from nearfar._compute.validation import Names, as_frame, as_matrix, dense, require_variation
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array, InMemory, is_sparse
from nearfar._data.dataset import Dataset, Roles, is_numbering
from nearfar._data.joining import aligned, row_index
from nearfar._data.names import match
from nearfar._io.inputs import as_dataset
from nearfar._io.names import made_unique
from nearfar._methods.estimator import match_features
from nearfar._methods.fitting import preprocessed
from nearfar._networks.files import read_gene_list

WILD_TYPE = -1
#: What ``Genes.find`` gives for a value that is no gene.
UNKNOWN = -2
#: Labels that mean a wild type, whatever their case and punctuation, unless a gene is so named.
CONTROLS = {"", "wt", "wildtype", "control", "ctrl", "none", "na", "nan", "nontargeting"}


@dataclass(frozen=True)
class Genes:
    """The columns of the data. Text is a name and a whole number is a column index.

    Where a table's columns are labelled by numbers, such as Entrez ids, numbers are names too.
    """

    count: int
    names: tuple[str, ...] | None = None
    numbered: bool = False

    def labels(self) -> Array:
        """Return what each gene is called in results: its name, made unique, or its index."""
        if self.names is None:
            return np.arange(self.count)
        return np.array(made_unique(self.names), dtype=object)

    def find(self, values: Iterable[Any]) -> Array:
        positions = {str(label): column for column, label in enumerate(self.labels().tolist())}

        def column(value: Any) -> int:
            if isinstance(value, str):
                return positions.get(value, UNKNOWN)
            if (
                isinstance(value, bool)
                or not isinstance(value, Real)
                or not float(value).is_integer()
            ):
                return UNKNOWN
            number = int(float(value))
            if self.numbered:
                return positions.get(str(number), UNKNOWN)
            return number if 0 <= number < self.count else UNKNOWN

        return np.array([column(value) for value in values], dtype=np.intp)

    def require(self, values: list[Any], role: str, remedy: str) -> Array:
        """Return the columns of ``values``, each of which must be exactly one gene."""
        columns = self.find(values)
        unknown = dict.fromkeys(str(values[i]) for i in np.flatnonzero(columns == UNKNOWN))
        if unknown:
            raise InputError(
                f"No gene of the data matches {counted(len(unknown), role)}: {examples(unknown)}. "
                f"{self.describe()} {remedy}"
            )
        copies = Counter(self.names or ())
        named = values if len(copies) < len(self.names or ()) else ()
        repeated = dict.fromkeys(v for v in named if isinstance(v, str) and copies[v] > 1)
        if repeated:
            raise InputError(
                f"More than one column is called {examples(repeated)}, so it is unclear which is "
                f"the {role}. Keep one column for each gene, or rename the others."
            )
        return columns

    def describe(self) -> str:
        if self.names is None:
            return f"The columns have no names, so genes are the indices 0 to {self.count - 1}."
        return f"The data's genes are {examples(self.names)}."


@dataclass(frozen=True)
class Experiment:
    """Checked input. ``perturbed`` holds a column or WILD_TYPE for each row of ``X``."""

    X: InMemory
    genes: Genes
    perturbed: Array
    #: For each gene, whether it may be a regulator, and whether it varies at all.
    candidates: Array
    varies: Array
    #: Each row's position in ``batch_names``.
    batches: Array
    batch_names: list[str]
    notes: list[str]
    #: The values with what is known of their rows, in which replicates can be looked for.
    data: Dataset
    #: Each sample's level, which ``columns`` divides by and subtracts.
    factors: Array | None = None
    shifts: Array | None = None

    def columns(self, which: slice | Array) -> Array:
        """Return a float64 copy of some genes, less their first value, which keeps their digits."""
        block = dense(self.X[:, which])
        if self.factors is not None and self.shifts is not None:
            block = (block / self.factors[:, None] - self.shifts[:, None]) * self.varies[which]
        return block - block[0]

    def named(self, columns: Array) -> str:
        return examples(self.genes.labels()[columns])


def read_experiment(
    X: Any,
    perturbed: Any,
    wild_types: Any,
    control: Any,
    batches: Any,
    groups: Any,
    regulators: Any,
    preprocessing: Sequence[Any],
    feature_names: Names,
) -> Experiment:
    """Join the data sets, the wild types last, and find each sample's gene and batch."""
    several = isinstance(X, list | tuple) and len(X) > 0 and all(map(_is_table, X))
    tables = {f"data set {at + 1}": part for at, part in enumerate(X if several else [X])}
    tables = dict(X) if isinstance(X, Mapping) else tables
    if perturbed is None and (control is not None or wild_types is not None):
        raise InputError("control and wild_types need perturbed, to say which genes were hit.")
    roles = perturbed, batches, groups
    parts = [_Part.of(*table, roles, feature_names) for table in tables.items()]
    labels = None if perturbed is None else _sample_values("perturbed", perturbed, parts)
    if wild_types is not None:
        parts.append(_Part.of("the wild types", wild_types, (batches,), feature_names))
    matrix, genes = _expression(parts, preprocessing)
    if genes.count < 2:
        raise InputError("A network needs at least 2 genes. Genes are the columns.")
    varies = column_moments(matrix).squares > 0
    require_variation(varies.any())

    columns = np.full(matrix.shape[0], WILD_TYPE)
    if labels is not None:
        mutants = np.flatnonzero(~_are_wild_types(labels, control, genes))
        remedy = "Name one gene for each sample, spelled as in the data; a wild type is None, an "
        remedy += "empty cell, or the label given as control (--control)."
        columns[mutants] = genes.require(labels[mutants].tolist(), "perturbed gene", remedy)

    codes, batch_names = np.zeros(len(columns), dtype=np.intp), []
    if batches is not False and (batches is not None or any(p.data.roles.batch for p in parts)):
        codes, batch_names = pd.factorize(_sample_values("batches", batches, parts))
    if codes.min() < 0:
        raise InputError(
            f"The batch is missing for {counted(int(np.sum(codes < 0)), 'sample')}, the first in "
            f"row index {codes.argmin()}. Give every sample a batch."
        )
    data = _with_samples(matrix, parts, groups)
    matrix = matrix.tocsc() if is_sparse(matrix) else matrix
    (candidates, notes), batches = _candidates(regulators, genes), [*map(str, batch_names)]
    return Experiment(matrix, genes, columns, candidates, varies, codes, batches, notes, data)


@dataclass(frozen=True)
class _Part:
    """One data set, with the labels of its rows and columns as the user passed them."""

    title: str
    data: Dataset
    rows: pd.Index | None
    columns: pd.Index

    @classmethod
    def of(cls, title: object, X: Any, roles: tuple[Any, ...], names: Names) -> "_Part":
        """The columns of a table that ``roles`` name are no genes, and join its sample table."""
        known, columns = {}, X.feature_names if isinstance(X, Dataset) else None
        if (frame := as_frame(X)) is not None:
            known = {r: frame[r].to_numpy() for r in roles if isinstance(r, str) and r in frame}
            X = frame.drop(columns=list(known))
            columns = list(X.columns)
            # Reading would number repeated names, and hide that a perturbed gene is ambiguous.
            names = columns if names is None and X.columns.has_duplicates else names
        data = as_dataset(X, feature_names=names).with_columns(known)
        columns = (columns or data.features.index) if names is None else list(names)
        return cls(str(title), data, row_index(X), pd.Index(columns))


def _is_table(X: Any) -> bool:
    return isinstance(X, Dataset) or len(getattr(X, "shape", ())) == 2


def _expression(parts: list[_Part], steps: Sequence[Any]) -> tuple[InMemory, Genes]:
    """Stack the parts, with their genes matched by name, and preprocess them as a whole."""
    first, names = parts[0], parts[0].data.feature_names
    blocks = [in_memory(part.data.X) for part in parts]
    for at, part in enumerate(parts):
        if (own := part.data.feature_names) == names:
            continue
        if odd := sorted(set(own) ^ set(names)):
            raise InputError(
                f"Only one of {first.title} and {part.title} has {examples(odd)}, but they must "
                "hold the same genes. Leave those out of both."
            )
        blocks[at] = blocks[at][:, match_features(list(names), list(own))[0]]
    stack = sparse.vstack if any(map(is_sparse, blocks)) else np.vstack
    X = as_matrix(stack(blocks) if len(blocks) > 1 else blocks[0], min_samples=2, finite=False)
    samples = [name for part in parts for name in part.data.sample_names]
    unnamed = is_numbering(first.columns)
    names = list(map(str, first.columns)) if unnamed else names
    joined = Dataset(X, pd.DataFrame(index=samples), pd.DataFrame(index=list(names)))
    joined = replace(joined, logged=any(part.data.logged for part in parts))
    joined = preprocessed(joined, steps)
    X, names = joined.X, joined.feature_names
    if unnamed and len(names) == len(first.columns):
        return in_memory(X), Genes(len(names))
    return in_memory(X), Genes(len(names), tuple(names), first.columns.dtype.kind in "iu")


def _with_samples(X: InMemory, parts: list[_Part], groups: Any) -> Dataset:
    """Return the joined values with the samples' names and columns, and any groups as a role."""
    samples, roles = pd.concat([part.data.samples for part in parts]), Roles(groups=False)
    if groups is None:
        declared = {part.data.roles.groups for part in parts}
        roles = Roles(groups=declared.pop() if len(declared) == 1 else None)
    elif groups is not False:
        samples = samples.assign(groups=_sample_values("groups", groups, parts).to_numpy())
        roles = Roles(groups="groups")
    known = {name for part in parts for name in (*part.data.y_names, part.data.roles.batch)}
    return Dataset(X, samples.drop(columns=list(known & {*samples} - {roles.groups})), roles=roles)


def _sample_values(role: str, given: Any, parts: list[_Part]) -> pd.Series:
    """Return a value for each row, from the values or a column's name; for None, the batch role."""
    n_samples = sum(len(part.data.samples) for part in parts)
    if given is None or isinstance(given, str):
        values: list[Any] = []
        for part in parts:
            columns = {**part.data.samples, **part.data.annotations}
            if given is not None and given not in columns:
                raise InputError(
                    f"{role} names the column {given!r}, which is not among those on the samples "
                    f"of {part.title}: {examples(columns) or 'there are none'}. Name one, or give "
                    "the values. Data that holds only wild types is given as wild_types."
                )
            values.extend(
                columns.get(given or part.data.roles.batch, [None] * len(part.data.samples))
            )
        return pd.Series(values, dtype=object)
    rows = [part.rows for part in parts if part.rows is not None]
    # A short Series is refused below, or the samples that it lacks would pass for wild types.
    if isinstance(given, pd.Series) and len(given) >= n_samples and len(rows) == len(parts):
        given = aligned(given, role, rows[0].append(rows[1:]))
    single = isinstance(given, dict | set) or not isinstance(given, Iterable)
    series = pd.Series([given] if single else list(given), dtype=object)
    if len(series) != n_samples:
        raise InputError(
            f"There are {counted(n_samples, 'sample')} but {role} has "
            f"{counted(len(series), 'entry', 'entries')}. Give one for each row, in order."
        )
    return series


def _are_wild_types(labels: pd.Series, control: Any, genes: Genes) -> Array:
    controls = [] if control is None else [control] if np.isscalar(control) else list(control)
    present = labels.dropna().tolist()
    if unused := [label for label in controls if label not in present]:
        raise InputError(
            f"No sample is labelled {examples(unused)} (control, --control). The labels are "
            f"{examples(dict.fromkeys(filter(None, map(str, present))))}."
        )
    texts = {label for label in present if isinstance(label, str)}.difference(genes.names or ())
    controls += [text for text in texts if re.sub(r"[\W_]+", "", text.lower()) in CONTROLS]
    return (labels.isna() | labels.isin(controls)).to_numpy()


def _candidates(regulators: Any, genes: Genes) -> tuple[Array, list[str]]:
    if regulators is None:
        return np.ones(genes.count, dtype=bool), []
    is_file = isinstance(regulators, str) and genes.find([regulators])[0] == UNKNOWN
    if isinstance(regulators, os.PathLike) or (is_file and Path(regulators).is_file()):
        regulators = read_gene_list(Path(regulators))
    listed = [regulators] if isinstance(regulators, str | Real) else list(regulators)
    if not listed:
        raise InputError("The list of candidate regulators is empty. Leave it out to allow all.")
    remedy = "Spell them as in the data, and leave out those that were not measured."
    texts = [name for name in listed if isinstance(name, str)]
    found = match(texts, made_unique(genes.names or ())).require_clear()
    spelled: dict[Any, Any] = dict(found.respelled)
    columns = genes.require([spelled.get(n, n) for n in listed], "candidate regulator", remedy)
    return np.isin(np.arange(genes.count), columns), found.notes()
