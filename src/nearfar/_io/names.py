"""Comparing names as people do, and telling repeated ones apart."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from nearfar._core.errors import InputError, examples

#: A column can hold the names only if more than this share of its values are distinct.
LEAST_DISTINCT = 0.5
#: What aligners and counters add to a sample's name when they name its file.
FILE_ENDING = re.compile(
    r"([._-]?Aligned(\.\w+)*\.out|[._-](sorted|counts?|htseq|[bs]am|cram|cel|txt|tsv|csv|tab|gz))+$",
    re.IGNORECASE,
)


def key(name: str) -> str:
    """Return a name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def word_key(name: str) -> str:
    """Return "sample_id" for "Sample ID", "sample.id" and "Sample-ID"."""
    return re.sub(r"[\W_]+", "_", key(name)).strip("_") or key(name)


def without_file_parts(name: str) -> str:
    """Return "WT_1" for "/data/WT_1.sorted.bam"."""
    return FILE_ENDING.sub("", re.split(r"[/\\]", name)[-1]) or name


def loose_key(name: str) -> str:
    """Return a sample's name without what tools do to it.

    R makes "1-a.bam" into "X1.a.bam", and a spreadsheet makes "007" into "7".
    """
    bare = without_file_parts(name) if FILE_ENDING.search(name) else name
    return re.sub(r"^x(?=\d)|(?<!\d)0+(?=\d)", "", word_key(bare))


def positions(wanted: str, names: Iterable[str]) -> list[int]:
    """Return where a name stands: as typed if it does, else whatever its case and spacing."""
    names = list(names)
    found = [at for at, name in enumerate(names) if name == wanted]
    loose = word_key(wanted)
    if found or not loose:
        return found
    # A quick test first, as a table can have a million names.
    start = loose.partition("_")[0]
    near = [at for at, name in enumerate(names) if start in name.lower() or not name.isascii()]
    return [at for at in near if key(names[at]) == key(wanted)] or [
        at for at in near if _spaced(names[at]) == _spaced(wanted)
    ]


def position(wanted: str, names: Iterable[str]) -> int | None:
    """Return the one place where a name stands, or None."""
    names = list(names)
    found = positions(wanted, names)
    if len(found) > 1:
        raise InputError(
            f"{wanted!r} could mean any of {examples(repr(names[at]) for at in found)}. "
            "Give the name exactly, or rename one of them in the file."
        )
    return found[0] if found else None


def made_unique(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name as R and pandas do: TP53, TP53.1, TP53.2."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names)
    repeats: dict[str, int] = {}
    unique = []
    for name in names:
        numbered = name
        while name in repeats and numbered in taken:
            repeats[name] += 1
            numbered = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(numbered)
        unique.append(numbered)
    return unique


def _spaced(name: str) -> str:
    """R turns the spaces of a name into points; "CD4+" and "CD4-" must stay apart."""
    return re.sub(r"[ ._]+", " ", key(name))
