"""Finding a name that the user typed, and telling repeated ones apart."""

import re
from collections.abc import Iterable, Sequence

from nearfar._core.errors import InputError, examples
from nearfar._data.names import key

#: A column can hold the names only if more than this share of its values are distinct.
LEAST_DISTINCT = 0.5


def word_key(name: str) -> str:
    """Return "sample_id" for "Sample ID", "sample.id" and "Sample-ID"."""
    return re.sub(r"[\W_]+", "_", key(name)).strip("_") or key(name)


def family(name: str) -> str:
    """Return what "nm1100" and "nm1102.5" have in common."""
    return re.sub(r"(^-)?\d[\d.]*", "#", name)


def positions(wanted: str, names: Iterable[str]) -> list[int]:
    """Return where a name stands: as typed if it does, else whatever its case and spacing."""
    names = list(names)
    if wanted in names or not word_key(wanted):
        return [at for at, name in enumerate(names) if name == wanted]
    # A quick test first, as a table can have a million names.
    start = word_key(wanted).partition("_")[0]
    if start not in (joined := "".join(names).lower()) and joined.isascii():
        return []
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
