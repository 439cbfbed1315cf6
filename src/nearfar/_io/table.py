"""A matrix as its file has it, before it is known which way the samples run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearfar._compute.slabs import per_column
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, examples
from nearfar._core.numbered import numbered
from nearfar._core.types import Array, Matrix
from nearfar._data.meaning import Meaning

#: This many independent numbers are in order by chance once in 20,000 times.
FEWEST_IN_ORDER = 8
#: More columns than this are measurements that are not wanted, and are not kept when set aside.
MOST_SET_ASIDE = 40


@dataclass(frozen=True)
class Axis:
    """The rows or the columns. Where the file has no names, ``names`` count from "1".

    ``title`` heads the names, and ``annotations`` hold text or None for each position.
    ``set_aside`` holds numbers that were found not to be measurements.
    """

    names: list[str]
    named: bool = True
    title: str = ""
    annotations: dict[str, Array] = field(default_factory=dict)
    set_aside: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def unnamed(cls, size: int, annotations: dict[str, Array] | None = None) -> "Axis":
        return cls(numbered("", range(1, size + 1)), False, annotations=annotations or {})

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Axis":
        annotations = {str(name): as_texts(column) for name, column in frame.items()}
        return cls(as_names(frame.index), annotations=annotations)

    def __len__(self) -> int:
        return len(self.names)

    def take(self, kept: Array) -> "Axis":
        annotations, set_aside = (
            {name: values[kept] for name, values in known.items()}
            for known in (self.annotations, self.set_aside)
        )
        return Axis(
            [self.names[at] for at in kept.tolist()], self.named, self.title, annotations, set_aside
        )

    def annotated(self, name: str, values: Array) -> "Axis":
        return replace(self, annotations={**self.annotations, name: values})


@dataclass(frozen=True)
class Table:
    """Numbers with their two axes.

    ``samples_in`` is set where the format fixes it, and ``y_name`` where the format marks an
    annotation as the label. A ``free_form`` table was laid out by a person, so any column may be
    an annotation. ``unread`` describes the cells that hold words, and has None elsewhere; they
    are an error only if they end up among the features.
    """

    values: Any
    rows: Axis
    columns: Axis
    samples_in: str | None = None
    y_name: str | None = None
    notes: tuple[str, ...] = ()
    free_form: bool = False
    from_array: bool = False
    #: Whether the reader has dealt with ``layer``, and whether the file says that it is logged.
    layered: bool = False
    logged: bool = False
    unread: Array | None = None
    meaning: Meaning = field(default_factory=Meaning)

    def meaning_also(self, **facts: Any) -> "Table":
        return replace(self, meaning=replace(self.meaning, **facts))

    def noted(self, *notes: str) -> "Table":
        return replace(self, notes=(*self.notes, *notes))

    def turned(self) -> "Table":
        unread = None if self.unread is None else self.unread.T
        return replace(
            self, values=self.values.T, rows=self.columns, columns=self.rows, unread=unread
        )

    def without_rows(self, dropped: Sequence[int]) -> "Table":
        if not len(dropped):
            return self
        kept = np.delete(np.arange(len(self.rows)), dropped)
        unread = None if self.unread is None else self.unread[kept]
        return replace(self, values=self.values[kept], rows=self.rows.take(kept), unread=unread)

    def without_columns(self, dropped: Sequence[int]) -> "Table":
        return self.turned().without_rows(dropped).turned() if len(dropped) else self

    def set_aside(self, columns: list[int], note: str) -> "Table":
        """Move some columns to what is known of the rows; their names fill ``{}`` in the note."""
        if not columns:
            return self
        few = columns if len(columns) <= MOST_SET_ASIDE else []
        known = {self.columns.names[at]: dense(self.values[:, [at]]).ravel() for at in few}
        rows = replace(self.rows, set_aside=self.rows.set_aside | known)
        note = note.replace("{}", self.listed(columns))
        return replace(self, rows=rows).without_columns(columns).noted(note)

    def listed(self, columns: list[int]) -> str:
        prefix = "" if self.columns.named else "column "
        return examples((prefix + self.columns.names[at] or "one unnamed" for at in columns), 20)

    def empty_columns(self) -> list[int]:
        if sparse.issparse(self.values) or not all(self.values.shape):
            return []
        empty = np.isnan(dense(self.values[:1])[0])
        if empty.any():
            greatest = per_column(lambda X, *_: np.fmax.reduce(X), self.values[:, empty], np.fmax)
            empty[empty] = np.isnan(greatest)
        if self.unread is not None:
            empty[empty] = ~self.unread[:, empty].astype(bool).any(axis=0)
        return np.flatnonzero(empty).tolist()


def some_rows(values: Matrix, cells: int = 10**5, *, spaced: bool = True) -> Array:
    """Return rows to judge a table by. Of one on disk they are the first, which are cheap."""
    count = max(cells // max(values.shape[1], 1), 2 * FEWEST_IN_ORDER)
    spaced = spaced and isinstance(values, np.ndarray)
    return dense(spread(values, count) if spaced else values[:count])


def spread(items: Any, count: int) -> Any:
    """Return about ``count`` items, evenly spaced; an odd step suits classes that alternate."""
    return items[:: len(items) // count | 1]


def is_whole(values: Array) -> Array:
    """Return whether each column holds only whole numbers, where it is not missing."""
    return np.all((values == np.round(values)) | np.isnan(values), axis=0)


def in_order(rows: Array) -> Array:
    """Return whether each row only rises or only falls, and is too long to do so by chance."""
    rising, falling = rows[:, 1:] > rows[:, :-1], rows[:, 1:] < rows[:, :-1]
    return (rising.all(axis=1) | falling.all(axis=1)) & (rows.shape[1] >= FEWEST_IN_ORDER)


def as_texts(values: Iterable[Any]) -> Array:
    """Return values of any type as text, with None for the missing; 1.0 becomes "1"."""
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    return np.fromiter(map(_as_text, items), dtype=object, count=len(items))


def as_names(values: Iterable[Any]) -> list[str]:
    return [text or "" for text in as_texts(values)]


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeError as error:
            raise InputError(f"The name {value!r} is not UTF-8 text. Save it as that.") from error
    if isinstance(value, str):
        return value.strip() or None
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
