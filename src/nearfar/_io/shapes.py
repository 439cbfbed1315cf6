"""Tables that are not one plain matrix: long ones, vectors in cells, and blocks of quantities."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, examples
from nearfar._data.names import match
from nearfar._io import orientation
from nearfar._io import vocabulary as words
from nearfar._io.formats.typed import stacked
from nearfar._io.names import position, word_key
from nearfar._io.options import AbsentError, Options
from nearfar._io.profiles import OTHER_SCALE, are_chances, sizes
from nearfar._io.table import FEWEST_IN_ORDER, Axis, Table, is_whole, some_rows
from nearfar._io.text.numbers import as_vector

#: For each quantity, such as "Intensity", the column of each sample.
Blocks = dict[str, dict[str, int]]
MOST_IN_LONG, MOST_IN_BLOCKS = 12, 5000


def with_vectors_of_text(table: Table) -> Table:
    """Take a column of cells such as "[0.1, 0.2, …]" for the features, if it holds the most."""
    known = table.rows.annotations
    firsts = {name: as_vector(next(filter(None, texts), "")) for name, texts in known.items()}
    long = [name for name, first in firsts.items() if len(first) > len(table.columns)]
    for name in sorted(long, key=lambda name: bool(is_whole(firsts[name]))):
        if (values := stacked([as_vector(text or "") for text in known[name]], name)) is not None:
            note = f"Read the vectors under {name}. Left out: {{}}."
            table = table.set_aside(list(range(len(table.columns))), note)
            rows = replace(table.rows, annotations={k: v for k, v in known.items() if k != name})
            columns = Axis([f"{name}_{element}" for element in range(values.shape[1])])
            return Table(values, rows, columns, "rows", notes=table.notes)
    return table


def require_wide(table: Table, options: Options) -> None:
    """Refuse a table with a row for each sample and feature, which two of its columns name."""
    if len(table.columns) > MOST_IN_LONG or options.model_features:
        return
    numbers = dense(table.values[: 10**5])
    texts: Any = {table.rows.title: table.rows.names} if table.rows.named else {}
    texts |= table.rows.annotations
    known = pd.DataFrame({name: own[: len(numbers)] for name, own in texts.items()})
    frame = known.assign(**dict(zip(table.columns.names, numbers.T, strict=True)))
    levels = frame.nunique()
    for a, b in combinations(levels.index[levels.between(3, len(frame) / 3)], 2):
        others = [name for name in table.columns.names if name not in (a, b)]
        pairs = len(frame) - frame.duplicated([a, b]).sum()
        # Subjects at a few visits cross as well, but have several measurements.
        many = b in texts and min(levels[a], levels[b]) >= FEWEST_IN_ORDER and len(others) <= 4
        sure = many or words.matching([words.GENE_ID, words.VARIABLE, words.AXIS], [a, b])
        crossed = pairs == len(frame) and 2 * pairs >= levels[a] * levels[b]
        crossed = crossed or (sure and len(others) <= 2 and pairs > 2 * levels[[a, b]].max())
        keyed = a in texts or words.is_id_name(a) or words.is_id_name(b)
        if not (crossed and keyed) or (b in texts and frame[b].isin(frame[a]).mean() > 0.5):
            continue  # The last is a list of edges.
        varies = [frame.groupby(key)[others].nunique().max() > 1 for key in (a, b)]
        measured = [name for name in others if varies[0][name] and varies[1][name]]
        if len(measured) > 2 and not words.matching([words.GENE_ID], [a, b]):
            continue  # A trial that crosses two factors, with several readouts.
        if measured and (sure or (len(measured) == 1 and levels[[a, b]].max() >= 6)):
            raise InputError(
                f"This is a long table, with a row for each {a} and {b}. Give it a row for each "
                f"sample: in pandas, pivot(index={a!r}, columns={b!r}, values={measured[0]!r}); in "
                "R, pivot_wider. If each row is a sample already, give --features all."
            )


def with_one_block(table: Table, options: Options, in_sheet: list[str]) -> Table:
    """Of several quantities for the same samples, keep the one that ``layer`` or a sheet names."""
    way, names = orientation.settled(table, options)[0], table.columns.names
    if way == "rows" or not (blocks := _blocks(table)):
        return table
    layer, listed = None if table.layered else options.layer, match(names, in_sheet).at >= 0
    chosen = [affix for affix, block in blocks.items() if listed[[*block.values()]].any()]
    parts = (
        table.without_columns([*{*range(len(names))} - {*b.values()}]) for b in blocks.values()
    )
    turned = way or layer or chosen or orientation.suggests_features_in_rows(table)
    if not (turned or any(map(orientation.rows_have_levels, parts))) or len(chosen) > 1:
        return table
    if layer is not None:
        chosen = [affix for at, affix in enumerate(blocks) if at == position(layer, blocks)]
        if not chosen:
            raise AbsentError(
                f"The table has no block of columns {layer!r}. Its blocks are "
                f"{examples(map(repr, blocks), 12)}."
            )
    if len(chosen := chosen or [*blocks]) != 1:
        raise InputError(
            "The table has several blocks of columns for the same samples: "
            f"{examples(map(repr, blocks), 12)}. Choose one with --layer. If every column is a "
            "sample, give --features all; if every row is, --samples-in rows."
        )
    block = {at: sample for sample, at in blocks[chosen[0]].items()}
    short = [name if listed[at] else block.get(at, name) for at, name in enumerate(names)]
    table = replace(
        table, columns=replace(table.columns, names=short if not listed[[*block]].any() else names)
    )
    others = [at for at in range(len(names)) if at not in block]
    table = table.set_aside(others, f"Read the block {chosen[0]}. Left out: {{}}.")
    return replace(table, samples_in="columns", layered=True).meaning_also(layer=chosen[0])


def _blocks(table: Table) -> Blocks:
    """Return the blocks that repeat one set of names, unless they are alike, as WT and KO are."""
    names = table.columns.names if table.columns.named else []
    by_affix: Blocks = {}
    for at, name in enumerate(names if len(names) <= MOST_IN_BLOCKS else ()):
        for gap in re.finditer(r"[\s_.:|,;]+", name):
            before, after = name[: gap.start()], name[gap.end() :]
            by_affix.setdefault(before, {})[after] = by_affix.setdefault(after, {})[before] = at
    found: dict[frozenset[str], Blocks] = {}
    for affix, block in by_affix.items():
        if len(block) > 2:
            found.setdefault(frozenset(block), {})[affix] = block
    for samples in sorted(found, key=lambda own: (-len(own) * len(found[own]), -len(own))):
        blocks = found[samples]
        # "Intensity WT" and "Intensity KO" are one quantity; "Intensity" and "LFQ intensity" two.
        parts = [{*word_key(affix).split("_")} for affix in blocks]
        own = ["_".join(part - set.intersection(*parts)) for part in parts]
        named = all(words.says(words.QUANTITY, affix) for affix in blocks)
        named &= not all(own) or any(words.says(words.QUANTITY, rest) for rest in own)
        if samples <= {*names}:
            blocks["plain"] = {name: at for at, name in enumerate(names) if name in samples}
        if len(blocks) > 1 and 3 * len(samples) * len(blocks) > len(names):
            values = some_rows(table.values, 10**5)
            values = np.column_stack([values[:, [*b.values()]].ravel() for b in blocks.values()])
            size = sizes(values)
            chances = are_chances(values) & (size.max() > 2)
            apart = size.max() > OTHER_SCALE * size.min() or len({*is_whole(values)}) > 1
            if named or apart or chances.any():
                return {affix: blocks[affix] for at, affix in enumerate(blocks) if not chances[at]}
    return {}
