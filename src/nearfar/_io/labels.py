"""Taking the outcome and other annotations from a table whose rows are samples."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._data.outcome import is_numeric_target, missing_codes, one_spelling
from nearfar._data.survival import as_events, as_times
from nearfar._io.names import position, positions
from nearfar._io.options import Options
from nearfar._io.table import Table, as_texts
from nearfar._io.text.numbers import GARBLED, NO_LABEL, WORD, interpret
from nearfar._io.vocabulary import CLASSES, GENOTYPE, PLACEHOLDER, is_id_name, says

#: The name under which "WT" is offered as the label of the samples WT_1, WT_2 and WT_rep3.
NAME_PREFIX = "name_prefix"
REPLICATE = re.compile(r"([\W_]+(rep(licate)?|r)[\W_]*|[\W_]*)\d+$", re.IGNORECASE)
#: These are gaps wherever two classes or values are left without them.
NO_ANSWER = re.compile(
    r"\[[a-z ]+\]|not[ _](available|applicable|reported|evaluated|collected|provided)|unknown|"
    r"missing|n\.a\.?|--+|\.|#\w+[!?]|#div/0!"
)


def take_annotation(table: Table, name: str) -> tuple[Table, str, Array]:
    """Return the table without that name among its features, the name as stored, and its text."""
    table, stored, texts = column_texts(table, name)
    return table, stored, _without(texts, {t for t in set(texts) if t and t.lower() in NO_LABEL})


def column_texts(table: Table, name: str) -> tuple[Table, str, Array]:
    """As ``take_annotation``, with every word as it is written."""
    rows, features = table.rows, table.columns.names
    stored = position(name, rows.annotations)
    if stored is not None:
        title, texts = list(rows.annotations.items())[stored]
        comparable = table.free_form and table.columns.named and not says(PLACEHOLDER, title)
        twins = positions(title, features) if comparable else []
        note = "Left out, as a second column of that name: {}."
        return table.set_aside(twins, note), title, texts
    column = position(name, features)
    if column is not None:
        texts = as_texts(dense(table.values[:, [column]]).ravel())
        if table.unread is not None:
            texts = np.where(table.unread[:, column].astype(bool), table.unread[:, column], texts)
        table = replace(table, rows=rows.annotated(features[column], texts))
        return table.without_columns([column]), features[column], texts
    if rows.named and positions(name, [rows.title]):
        return table, rows.title, as_texts(rows.names)
    if rows.named and positions(name, [NAME_PREFIX]):
        return table, NAME_PREFIX, name_prefixes(rows.names)
    raise _not_found(table, name)


def take_y(table: Table, options: Options) -> tuple[Table, dict[str, Array]]:
    """Return the table without the columns of its outcome, and those by name."""
    if options.time is not None:
        return _take_survival(table, options)
    asked = options.y_names or ([] if table.y_name is None else [table.y_name])
    columns = {}
    for name in asked:
        table, stored, texts = column_texts(table, name)
        texts, notes = without_gaps(texts, stored, options.missing_label, bool(options.target))
        numeric = bool(options.target) or (not options.y_names and _is_quantity(texts, stored))
        if not options.y_names:
            notes.append(f"Took {stored} as the {'target' if numeric else 'label'}.")
        y, merged = (_as_numbers(texts, stored, table), []) if numeric else one_spelling(texts)
        columns[stored], table = y, table.noted(*notes, *merged, *_gaps(y, stored, table))
    return table, columns


def _take_survival(table: Table, options: Options) -> tuple[Table, dict[str, Array]]:
    columns, codes = dict[str, Array](), options.missing_label
    for name, is_time in zip(options.y_names, (True, False), strict=True):
        table, stored, texts = column_texts(table, name)
        if stored in columns:
            raise InputError(f"--time and --event both name {stored}. Give a column for each.")
        texts, notes = without_gaps(texts, stored, codes, is_time)
        if is_time:
            cells = [text if (number := as_number(text)) is None else number for text in texts]
            y = as_times(np.array(cells, dtype=object), stored, table.rows.names)
        else:
            y, assumed = as_events(texts, stored, options.event_value)
            notes += assumed
        columns[stored], table = y, table.noted(*notes, *_gaps(y, stored, table))
    return table, columns


def take_covariate(table: Table, name: str, options: Options) -> tuple[Table, str, Array]:
    """As ``take_annotation``, with gaps found as in an outcome."""
    table, stored, texts = take_annotation(table, name)
    texts, notes = without_gaps(texts, stored, options.missing_label, False)
    if (numbers := _numbers(texts)) is not None:
        texts = as_texts(np.where(np.isfinite(numbers), numbers, np.nan))
    table = replace(table, rows=table.rows.annotated(stored, texts))
    return table.noted(*notes, *_gaps(texts, stored, table)), stored, texts


def name_prefixes(names: list[str]) -> Array:
    return as_texts(name[:-30] + REPLICATE.sub("", name[-30:]) for name in names)


def _without(texts: Array, gaps: set[str]) -> Array:
    return np.array([None if text in gaps else text for text in texts], dtype=object)


def without_gaps(
    texts: Array, name: str, codes: tuple[str, ...], target: bool
) -> tuple[Array, list[str]]:
    """Return the outcome with None for the ``codes``, or else for those that it seems to use."""
    # A column with gaps is written as 0.0 and 1.0 by pandas; those are the classes 0 and 1.
    plain = {text: text and re.sub(r"^(-?\d+)\.0+(e\+00)?$", r"\1", text) for text in set(texts)}
    texts = np.array([plain[text] for text in texts], dtype=object)
    sizes = Counter(filter(None, texts))
    if codes:
        return _without(texts, {*codes, *as_texts(interpret(code)[0] for code in codes)}), []
    gaps = {text for text in sizes if text.lower() in NO_LABEL}
    worded = {text for text in sizes if NO_ANSWER.fullmatch(text.lower())}
    worded -= {"--"} if "++" in sizes else set()
    gaps |= worded if len(sizes.keys() - gaps - worded) > 1 or target else set()
    values = _numbers(_without(texts, gaps))
    # Beside "wt" and "het", or as common as the other classes, "null" is a genotype.
    rest = [size for text, size in sizes.items() if text not in gaps]
    for null in {"null", "Null"} & gaps if values is None else ():
        common = sizes[null] > 2 / 3 * np.mean(rest)
        gaps -= {null} if common or any(says(GENOTYPE, text) for text in sizes) else set()
    if values is not None:
        gaps |= {*texts[np.isin(values, missing_codes(values, name))]}
    coded = [text for text in sizes if text in gaps and text.lower() not in ("na", "nan")]
    note = f"Took {examples(coded)} under {name} for missing. If wrong, give --missing-label none."
    return _without(texts, gaps), [note] * bool(coded)


def _numbers(texts: Array) -> Array | None:
    """Return texts as numbers, with NaN for gaps; None if any is a word."""
    read = {text: as_number(text) for text in set(texts)}
    return None if None in read.values() else np.array([read[text] for text in texts])


def as_number(text: str | None) -> float | None:
    readings = (interpret(text or "", mark) for mark in ".,")
    return next((value for value, kind in readings if kind not in (GARBLED, WORD)), None)


def _as_numbers(texts: Array, name: str, table: Table) -> Array:
    if (values := _numbers(texts)) is None:
        first = next(at for at, text in enumerate(texts) if as_number(text) is None)
        raise InputError(
            f"The target {name} must be numbers, but is {texts[first]!r} for sample "
            f"{table.rows.names[first]}. For classes, use --label; for a gap, --missing-label."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _is_quantity(texts: Array, name: str) -> bool:
    if (values := _numbers(texts)) is None:
        return False
    hint = False if says(CLASSES, name) or (name and is_id_name(name)) else None
    return is_numeric_target(values[~np.isnan(values)], unclear=hint)


def _gaps(y: Array, name: str, table: Table) -> list[str]:
    lacking = [table.rows.names[at] for at in np.flatnonzero(pd.isna(y))]
    if len(lacking) == len(y):
        raise InputError(f"No sample has a value for {name}. Choose another column.")
    count = counted(len(lacking), "sample")
    note = f"No {name} for {count}, which supervised steps leave out: {examples(lacking)}."
    return [note] if lacking else []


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
