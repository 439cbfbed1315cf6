"""Keeping the samples that meet conditions such as "Class in GC,HE" and "age >= 50"."""

import csv
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.numbered import numbered
from nearfar._core.types import Array
from nearfar._data.outcome import spelling
from nearfar._io.labels import as_number, column_texts, without_gaps
from nearfar._io.names import positions
from nearfar._io.options import Options
from nearfar._io.table import Table

ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RELATION = re.compile(r"\s(not\s+in|in)(?=[\s(\[])|[<>!=]=|[<>=]", re.IGNORECASE)


class Condition(NamedTuple):
    name: str
    relation: str
    value: str


def readings(text: str) -> list[Condition]:
    """Return each way to split a condition, since a name may hold "in" or a sign too."""
    found = [
        Condition(
            _unquoted(text[: at.start()]), " ".join(at[0].lower().split()), text[at.end() :].strip()
        )
        for at in RELATION.finditer(text)
    ]
    if not (found := [one for one in found if one.name and one.value]):
        raise InputError(
            f'--where takes a column, a relation and values, such as "Class in GC,HE" or '
            f'"age >= 50"; got {text!r}. The relations are in, not in, =, !=, <, <=, > and >=.'
        )
    return found


def names_in(conditions: Sequence[str]) -> list[str]:
    return [one.name for text in conditions for one in readings(text)]


def kept_where(table: Table, options: Options, *, pairwise: bool) -> tuple[Table, Options]:
    """Return the samples that meet every condition, and the options that are left to apply."""
    if not options.where:
        return table, options
    kept = np.all([_meets(table, text, options) for text in options.where], axis=0)
    asked, rows = " and ".join(options.where), table.rows
    if not kept.any():
        raise InputError(f"No sample has {asked}. Every --where must hold, so loosen or drop one.")
    dropped = np.flatnonzero(~kept).tolist()
    gone = [rows.names[at] for at in dropped] if rows.named else []
    ignore = [
        name
        for name in options.ignore
        if not 0 < len(positions(name, gone)) == len(positions(name, rows.names))
        or (not pairwise and positions(name, table.columns.names))
    ]
    if dropped and not rows.named:  # Results must lead back to the rows of the file.
        table = replace(table, rows=replace(rows, names=numbered("", range(len(rows))), named=True))
    table = table.without_rows(dropped).without_columns(dropped if pairwise else [])
    note = f"Kept {kept.sum():,} of {counted(len(kept), 'sample')} as asked: {asked}."
    return table.noted(note), replace(options, ignore=tuple(ignore))


def _meets(table: Table, text: str, options: Options) -> Array:
    known = [*table.rows.annotations, *table.columns.names, table.rows.title]
    ways = readings(text)
    name, relation, value = next((one for one in ways[::-1] if positions(one.name, known)), ways[0])
    name, texts = column_texts(table, name)[1:]
    if relation in ORDER:
        texts = without_gaps(texts, name, options.missing_label, True)[0]
        numbers = {text: as_number(text) for text in {*texts, value}}
        if words := sorted(text for text, number in numbers.items() if number is None):
            raise InputError(
                f"--where {text!r} compares numbers, but finds {examples(words)}. For words, "
                f'list those to keep: "{name} in A,B".'
            )
        values = np.array([numbers[text] for text in (value, *texts)])
        return ORDER[relation](values[1:], values[0])
    present = [text for text in dict.fromkeys(texts) if text]
    asked = [value] if "in" not in relation or value in present else _listed(value)
    matched = {text for one in asked for text in _matching(_unquoted(one), present, name)}
    return np.array([text in matched for text in texts]) != (relation in ("!=", "not in"))


def _listed(values: str) -> list[str]:
    bare = values[1:-1] if values[0] + values[-1] in ("()", "[]") else values
    return [value for value in next(csv.reader([bare], skipinitialspace=True), []) if value.strip()]


def _matching(value: str, present: list[str], name: str) -> list[str]:
    def form(text: str) -> str:
        return spelling(re.sub(r"^(-?\d+)\.0+$", r"\1", text), len(present))

    found = [text for text in present if form(text) == form(value)]
    if not found and (number := as_number(value)) is not None:
        found = [text for text in present if as_number(text) == number]
    if not found:
        raise InputError(
            f"No sample has {value!r} under {name}. For --where there is: "
            f"{examples(present, 15) or 'no value'}."
        )
    return found


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'`])(.*)\1$""", r"\2", text.strip())
