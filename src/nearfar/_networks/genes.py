"""The genes that were measured, and all that an edge may start at."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._io.names import made_unique

WILD_TYPE = -1
#: What ``find`` gives for a value that is no gene.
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
class Other:
    """A perturbation that is not that of one measured gene."""

    name: str
    #: Whether something was added, such as a drug, and no gene was taken away.
    treatment: bool = False
    #: The sources that it combines.
    parts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Sources:
    """What can be perturbed, by number: each gene under its column, and then the ``others``."""

    genes: Genes
    others: tuple[Other, ...] = ()

    @property
    def count(self) -> int:
        return self.genes.count + len(self.others)

    def labels(self) -> Array:
        labels = self.genes.labels()
        names = [other.name for other in self.others]
        return np.array([*labels.tolist(), *names], dtype=object) if names else labels

    def find(self, values: list[Any]) -> Array:
        found = self.genes.find(values)
        others = {other.name: at for at, other in enumerate(self.others, self.genes.count)}
        for at in np.flatnonzero(found == UNKNOWN) if others else ():
            found[at] = others.get(str(values[at]), UNKNOWN)
        return found

    def extended(self, of_genes: Array, of_others: Any) -> Array:
        """Return a value for each source."""
        return np.r_[of_genes, np.broadcast_to(of_others, len(self.others)).astype(of_genes.dtype)]

    @cached_property
    def treatments(self) -> Array:
        return self.extended(np.zeros(self.genes.count, bool), [o.treatment for o in self.others])

    @cached_property
    def parts(self) -> sparse.csr_array:
        """Mark, for each combination, the sources in it."""
        parts = sparse.lil_array((self.count, self.count), dtype=bool)
        for at, other in enumerate(self.others, self.genes.count):
            parts[at, list(other.parts)] = True
        return parts.tocsr()

    def own(self, sources: Array, columns: slice = slice(None)) -> Array:
        """Mark the genes that each of ``sources`` perturbs itself; a wild type has none."""
        genes = np.arange(self.genes.count)[columns]
        own = sources[:, None] == genes
        if len(rows := np.flatnonzero(sources >= self.genes.count)):
            own[rows] = self.parts[sources[rows]][:, genes].toarray()
        return own
