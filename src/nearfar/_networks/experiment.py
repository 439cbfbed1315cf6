"""What was done to each sample, checked against the genes that were measured."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.moments import column_moments
from nearfar._compute.validation import Names, as_matrix, as_names, dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array, Matrix, MatrixLike, is_sparse
from nearfar._io.names import made_unique

WILD_TYPE = -1
#: What ``Genes.find`` gives for a value that is no gene.
UNKNOWN = -2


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
        positions = {label: column for column, label in enumerate(self.labels().tolist())}
        return np.array([self._find(value, positions) for value in values], dtype=np.intp)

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

    def _find(self, value: Any, positions: dict[Any, int]) -> int:
        if isinstance(value, str):
            return positions.get(value, UNKNOWN)
        if not _is_whole(value):
            return UNKNOWN
        number = int(value)
        if self.numbered:
            return positions.get(str(number), UNKNOWN)
        return number if 0 <= number < self.count else UNKNOWN


@dataclass(frozen=True)
class Experiment:
    """Checked input. ``perturbed`` holds a column or WILD_TYPE for each row of ``X``."""

    X: Matrix
    genes: Genes
    perturbed: Array
    #: For each gene, whether it may be a regulator, and whether it varies at all.
    candidates: Array
    varies: Array
    #: Each row's position in ``batch_names``.
    batches: Array
    batch_names: list[str]

    def columns(self, which: slice | Array) -> Array:
        """Return a float64 copy of some genes, less their first value, which keeps their digits."""
        block = dense(self.X[:, which])
        return block - block[0]

    def named(self, columns: Array) -> str:
        return examples(self.genes.labels()[columns])


def read_experiment(
    X: MatrixLike, perturbed: Any, regulators: Any, batches: Any, gene_names: Names
) -> Experiment:
    matrix = as_matrix(X, min_samples=2, finite=False)
    n_samples, n_genes = matrix.shape
    if n_genes < 2:
        raise InputError("A network needs at least 2 genes. Genes are the columns.")
    varies = column_moments(matrix).squares > 0
    genes = _genes(X, matrix, gene_names)
    if not varies.any():
        raise InputError("All samples are equal. At least 2 samples that differ are needed.")
    return Experiment(
        matrix.tocsc() if is_sparse(matrix) else matrix,
        genes,
        _perturbed_columns(perturbed, genes, n_samples),
        _candidates(regulators, genes),
        varies,
        *_batch_codes(batches, n_samples),
    )


def _is_whole(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return not isinstance(value, bool)
    return isinstance(value, float | np.floating) and float(value).is_integer()


def _genes(X: MatrixLike, matrix: Matrix, gene_names: Names) -> Genes:
    labels = pd.Index(getattr(X, "columns", ()) if gene_names is None else list(gene_names))
    numbered = labels.dtype.kind in "iu"
    names = as_names(X, matrix, None, gene_names)[1]
    if names is None or (numbered and np.array_equal(labels, np.arange(len(labels)))):
        return Genes(matrix.shape[1])
    return Genes(len(names), tuple(names), numbered)


def _perturbed_columns(perturbed: Any, genes: Genes, n_samples: int) -> Array:
    columns = np.full(n_samples, WILD_TYPE)
    if perturbed is not None:
        values = _one_for_each_sample("perturbed", perturbed, n_samples)
        known = values.notna().to_numpy()
        remedy = "Name one gene for each sample, spelled as in the data; a wild type is None "
        remedy += "(in a file, an empty cell or the name given with --control)."
        columns[known] = genes.require(values[known].tolist(), "perturbed gene", remedy)
    return columns


def _candidates(regulators: Any, genes: Genes) -> Array:
    if regulators is None:
        return np.ones(genes.count, dtype=bool)
    listed = [regulators] if isinstance(regulators, str | Real) else list(regulators)
    if not listed:
        raise InputError("The list of candidate regulators is empty. Leave it out to allow all.")
    remedy = "Spell them as in the data, and leave out those that were not measured."
    return np.isin(np.arange(genes.count), genes.require(listed, "candidate regulator", remedy))


def _batch_codes(batches: Any, n_samples: int) -> tuple[Array, list[str]]:
    if batches is None:
        return np.zeros(n_samples, dtype=np.intp), []
    codes, names = pd.factorize(_one_for_each_sample("batches", batches, n_samples))
    if codes.min() < 0:
        raise InputError(
            f"The batch is missing for {counted(int(np.sum(codes < 0)), 'sample')}, the first in "
            f"row index {codes.argmin()}. Give every sample a batch."
        )
    return codes, list(map(str, names))


def _one_for_each_sample(name: str, values: Any, n_samples: int) -> pd.Series:
    single = isinstance(values, str | dict | set) or not isinstance(values, Iterable)
    series = pd.Series([values] if single else list(values), dtype=object)
    if len(series) != n_samples:
        raise InputError(
            f"There are {counted(n_samples, 'sample')} but {name} has "
            f"{counted(len(series), 'entry', 'entries')}. Give one for each row, in order."
        )
    return series
