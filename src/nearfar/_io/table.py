"""A matrix as its file has it, before it is known which way the samples run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.numbered import numbered
from nearfar._core.types import Array, Matrix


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

    def __len__(self) -> int:
        return len(self.names)

    def take(self, kept: Array) -> "Axis":
        annotations, set_aside = (
            {name: values[kept] for name, values in known.items()}
            for known in (self.annotations, self.set_aside)
        )
        return Axis([self.names[at] for at in kept], self.named, self.title, annotations, set_aside)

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

    values: Matrix
    rows: Axis
    columns: Axis
    samples_in: str | None = None
    y_name: str | None = None
    notes: tuple[str, ...] = ()
    free_form: bool = False
    from_array: bool = False
    unread: Array | None = None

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


def as_texts(values: Iterable[Any]) -> Array:
    """Return values of any type as text, with None for the missing; 1.0 becomes "1"."""
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    return np.fromiter(map(_as_text, items), dtype=object, count=len(items))


def as_names(values: Iterable[Any]) -> list[str]:
    return [text or "" for text in as_texts(values)]


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.strip() or None
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
