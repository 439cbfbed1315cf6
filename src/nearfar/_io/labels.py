"""Taking the label, the target and other annotations from a table whose rows are samples."""

import re
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from nearfar._compute.kernels.cells import GARBLED, WORD
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.outcome import is_numeric_target
from nearfar._io.names import key, position, positions
from nearfar._io.non_features import leave_out
from nearfar._io.options import Options
from nearfar._io.table import Table, as_texts
from nearfar._io.text.numbers import NO_LABEL, interpret
from nearfar._io.vocabulary import PLACEHOLDER, says

#: The name under which "WT" is offered as the label of the samples WT_1, WT_2 and WT_rep3.
NAME_PREFIX = "name_prefix"
REPLICATE = re.compile(r"([\W_]+(rep(licate)?|r)[\W_]*|[\W_]*)\d+$", re.IGNORECASE)


def take_annotation(table: Table, name: str) -> tuple[Table, str, Array]:
    """Return the table without that name among its features, the name as stored, and its text."""
    rows, features = table.rows, table.columns.names
    stored = position(name, rows.annotations)
    if stored is not None:
        title, texts = list(rows.annotations.items())[stored]
        comparable = table.free_form and table.columns.named and not says(PLACEHOLDER, title)
        twins = positions(title, features) if comparable else []
        note = "Left out, as a second column of that name: {}."
        return leave_out(table, twins, note), title, _known(texts)
    column = position(name, features)
    if column is not None:
        texts = as_texts(dense(table.values[:, [column]]).ravel())
        if table.unread is not None:
            texts = np.where(table.unread[:, column].astype(bool), table.unread[:, column], texts)
        table = replace(table, rows=rows.annotated(features[column], texts))
        return table.without_columns([column]), features[column], _known(texts)
    if rows.named and positions(name, [rows.title]):
        return table, rows.title, as_texts(rows.names)
    if rows.named and positions(name, [NAME_PREFIX]):
        return table, NAME_PREFIX, name_prefixes(rows.names)
    raise _not_found(table, name)


def take_y(table: Table, options: Options) -> tuple[Table, dict[str, Array]]:
    """Return the table without its label or targets, and those by name."""
    asked = options.y_names or ([] if table.y_name is None else [table.y_name])
    columns = {}
    for name in asked:
        table, stored, texts = take_annotation(table, name)
        numeric = bool(options.target) or (not options.y_names and _is_quantity(texts))
        columns[stored] = _as_numbers(texts, stored, table) if numeric else _as_classes(texts)
        if not options.y_names:
            table = table.noted(f"Took {stored} as the {'target' if numeric else 'label'}.")
        table = table.noted(*_gaps(columns[stored], stored, table))
        table = table.noted(*([] if numeric else _near_twins(columns[stored])))
    return table, columns


def name_prefixes(names: list[str]) -> Array:
    return as_texts(REPLICATE.sub("", name) for name in names)


def _known(texts: Array) -> Array:
    gaps = {text for text in set(texts) if text is None or text.lower() in NO_LABEL}
    return np.array([None if text in gaps else text for text in texts], dtype=object)


def _as_classes(texts: Array) -> Array:
    """A column with gaps is written as 0.0 and 1.0 by pandas; those are the classes 0 and 1."""
    plain = {text: text and re.sub(r"^(-?\d+)\.0+(e\+00)?$", r"\1", text) for text in set(texts)}
    return np.array([plain[text] for text in texts], dtype=object)


def _as_numbers(texts: Array, name: str, table: Table) -> Array:
    values, kinds = np.array([interpret(text or "") for text in texts]).reshape(-1, 2).T
    if (wrong := np.isin(kinds, (GARBLED, WORD))).any():
        first = int(wrong.argmax())
        raise InputError(
            f"The target {name} must be numbers, but is {texts[first]!r} for sample "
            f"{table.rows.names[first]}. For classes, use --label."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _is_quantity(texts: Array) -> bool:
    values, kinds = np.array([interpret(text) for text in texts if text] or [(0, WORD)]).T
    return not np.isin(kinds, (GARBLED, WORD)).any() and is_numeric_target(values)


def _gaps(y: Array, name: str, table: Table) -> list[str]:
    lacking = [table.rows.names[at] for at in np.flatnonzero(pd.isna(y))]
    if len(lacking) == len(y):
        raise InputError(f"No sample has a value for {name}. Choose another label or target.")
    count = counted(len(lacking), "sample")
    note = f"No {name} for {count}, which supervised steps leave out: {examples(lacking)}."
    return [note] if lacking else []


def _near_twins(y: Array) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for label in filter(None, dict.fromkeys(y)):
        spellings.setdefault(key(label).rstrip("."), []).append(label)
    twins = [" and ".join(group) for group in spellings.values() if len(group) > 1]
    note = f"Counted as different classes, though spelled almost alike: {examples(twins)}."
    return [note] if twins else []


def _not_found(table: Table, name: str) -> InputError:
    annotations = [*table.rows.annotations, *table.columns.annotations]
    if positions(name, table.columns.annotations):
        return InputError(f"{name} describes the features, not the samples. Check --samples-in.")
    features = table.columns.names if table.columns.named else []
    close = get_close_matches(name, [*annotations, *features[:1000]], n=1)
    offers = [
        f"Did you mean {close[0]!r}?" if close else "",
        f"It has {examples(annotations, 15)}." if annotations else "",
        f"Its columns of numbers are {examples(features)}." if features else "",
        "" if table.columns.named else "Columns with no header go by number, from 1.",
        "Labels in another file are given with --labels-from.",
    ]
    return InputError(f"The data has no column or row {name!r}. {' '.join(filter(None, offers))}")
