"""The data sets that a user passes, joined, with what is known of their rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.stored import in_memory
from nearfar._compute.validation import Names, as_frame, as_matrix
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import InMemory, is_sparse
from nearfar._data.dataset import Dataset, Roles, is_numbering
from nearfar._data.joining import aligned, row_index
from nearfar._io.inputs import as_dataset
from nearfar._methods.estimator import match_features
from nearfar._methods.fitting import preprocessed
from nearfar._networks.genes import Genes


@dataclass(frozen=True)
class Part:
    """One data set, with the labels of its rows and columns as the user passed them."""

    title: str
    data: Dataset
    rows: pd.Index | None
    columns: pd.Index

    @classmethod
    def of(cls, title: object, X: Any, roles: tuple[Any, ...], names: Names) -> "Part":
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


def is_table(X: Any) -> bool:
    return isinstance(X, Dataset) or len(getattr(X, "shape", ())) == 2


def expression(parts: list[Part], steps: Sequence[Any]) -> tuple[InMemory, Genes]:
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


def with_samples(X: InMemory, parts: list[Part], groups: Any) -> Dataset:
    """Return the joined values with the samples' names and columns, and any groups as a role."""
    samples, roles = pd.concat([part.data.samples for part in parts]), Roles(groups=False)
    if groups is None:
        declared = {part.data.roles.groups for part in parts}
        roles = Roles(groups=declared.pop() if len(declared) == 1 else None)
    elif groups is not False:
        samples = samples.assign(groups=sample_values("groups", groups, parts).to_numpy())
        roles = Roles(groups="groups")
    known = {name for part in parts for name in (*part.data.y_names, part.data.roles.batch)}
    return Dataset(X, samples.drop(columns=list(known & {*samples} - {roles.groups})), roles=roles)


def sample_values(role: str, given: Any, parts: list[Part]) -> pd.Series:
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
