"""Matching two lists of names: the one way, for sample sheets, regulators and models."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array

#: What aligners and counters add to a sample's name when they name its file.
FILE_ENDING = re.compile(
    r"([._-]?(Aligned(\.\w+)*|ReadsPerGene)\.out|"
    r"[._-](sorted|counts?|htseq|[bs]am|cram|cel|txt|tsv|csv|tab|gz))+$",
    re.IGNORECASE,
)
VERSION = re.compile(r"^([A-Z]\w*\d{5})\.\d\d?$")
NUMBER = re.compile(r"x?([+-]?\d+(\.\d*)?(e[+-]?\d\d?)?)")


@dataclass(frozen=True)
class Match:
    """``at[i]`` is where name i stands among the others, or -1.

    ``respelled`` are the pairs that differ, and ``confused`` names that nothing else tells apart.
    """

    at: Array
    respelled: list[tuple[str, str]]
    confused: list[str]

    def notes(self) -> list[str]:
        pairs = examples((f"{ours} = {theirs}" for ours, theirs in self.respelled), 2)
        return [
            f"Matched {counted(len(self.respelled), 'name')} spelled otherwise: {pairs}."
        ] * bool(pairs)

    def require_clear(self) -> "Match":
        if self.confused:
            raise InputError(
                f"The names {examples(self.confused, 6)} differ too little to tell which is meant. "
                "Spell them exactly alike on both sides."
            )
        return self


def match(ours: Sequence[str], theirs: Sequence[str], *, files: bool = False) -> Match:
    """Match exactly, and then ever more loosely wherever that confuses no two names.

    Samples may be named as ``files`` or as the columns of a program's report. Features may not:
    "area_mean" is not "area_sd".

    >>> match(["007", "wt-1", "CD4+"], ["WT_1", "CD4-", "7"]).at.tolist()
    [2, 0, -1]
    """
    where = dict(zip(reversed(theirs), range(len(theirs) - 1, -1, -1), strict=True))
    sides = tuple(filter(None, dict.fromkeys(ours))), tuple(filter(None, dict.fromkeys(theirs)))
    found, clashes = {name: name for name in sides[0] if name in where}, []
    for step in (key, _value, _spelling, _stems, _within)[: 5 if files else 3]:
        if len(found) == min(map(len, sides)):
            break
        own, other = (_forms(side, _stems if step is _within else step) for side in sides)
        if step is _within:
            own, other = (
                (cores, other) if (cores := _within(own, other)) else (own, _within(other, own))
            )
        used = set(found.values())
        for form in filter(other.__contains__, own):
            if len(own[form]) + len(other[form]) > 2:
                clashes.append((own[form], other[form]))
            elif other[form][0] not in used:
                found.setdefault(own[form][0], other[form][0])
    used = set(found.values())
    confused = (a + b for a, b in clashes if set(a) - found.keys() and set(b) - used)
    at = np.array([where[found[name]] if name in found else -1 for name in ours], dtype=np.intp)
    return Match(at, [pair for pair in found.items() if pair[0] != pair[1]], next(confused, []))


def key(name: str) -> str:
    """Return a name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def without_file_parts(name: str) -> str:
    """Return "WT_1" for "/data/WT_1.sorted.bam"."""
    return FILE_ENDING.sub("", re.split(r"[/\\]", name)[-1]) or name


Forms = dict[str, list[str]]


@lru_cache(16)  # Each column of a sheet is tried against the same names.
def _forms(names: tuple[str, ...], step: Any) -> Forms:
    forms: Forms = {}
    texts = _stems(names) if step is _stems else map(step, names)
    for name, form in zip(names, texts, strict=True):
        forms.setdefault(form or name, []).append(name)
    return forms


def _value(name: str) -> str:
    """Instruments print 1100 as 1100.0, R as X1100, and single precision keeps seven digits."""
    number = NUMBER.fullmatch(key(name))
    return f"{float(number[1]):.7g}" if number and abs(float(number[1])) < 1e7 else key(name)


def _spelling(name: str) -> str:
    """R makes "1-a" into "X1.a", and a spreadsheet "007" into "7". CD4+ and CD4- stay apart."""
    bare = re.sub(r"^x(?=\d)|(?<!\d)(?<!\d\.)0+(?=\d)", "", key(VERSION.sub(r"\1", name)))
    return "_".join(re.findall(r"[^\W_]+|\+|^-|-(?![^\W_]|\s)", bare))


def _stems(names: tuple[str, ...]) -> list[str]:
    """Any ending that most names share is a file's."""
    endings = Counter(end for n in names for end in re.findall(r"(?=(\.[^\W\d][^/\\]*)$)", n))
    shared = max((end for end, n in endings.items() if 2 * n > len(names) > 1), key=len, default="")
    bare = [name.removesuffix(shared) for name in names]
    short = [without_file_parts(n) if shared or FILE_ENDING.search(n) else n for n in bare]
    # In "a/quant.sf" the folder is the name.
    return [*map(_spelling, short if len({*short}) > 1 else bare)]


def _within(outer: Forms, inner: Forms) -> Forms:
    """Find names within others, in a shared frame such as "Intensity …" or "…_S1_L001"."""
    hits = []
    for form in (form for form in outer if form not in inner):
        words = form.split("_")[:20]
        for a, b in combinations(range(len(words) + 1), 2):
            if (core := "_".join(words[a:b])) in inner and not core.isdigit():
                frame = re.sub(r"\d+", "#", "_".join([*words[:a], "…", *words[b:]]))
                hits.append((frame, form, core))
    frames, cores, done = Counter(frame for frame, *_ in hits), Forms(), set()
    for frame, form, core in sorted(hits, key=lambda hit: -frames[hit[0]]):
        if 2 * frames[frame] > max(len(inner), 2) and form not in done:
            cores.setdefault(core, []).extend(outer[form])
            done.add(form)
    return cores
