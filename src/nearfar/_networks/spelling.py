"""Telling a misspelt gene from one that was not measured.

Genes come in families, so STAT2 is no misspelling of STAT1, nor RELB of RELA.
"""

import re
import string
from collections import Counter
from collections.abc import Iterator

from nearfar._core.errors import InputError, counted, examples
from nearfar._networks.genes import Genes

LOOK_ALIKE = str.maketrans("Ol", "01")
#: What a spreadsheet makes of SEPT2 and MARCH1.
DATE = re.compile(r"(\d\d?)-(sep|mar|dec|oct)|(sep|mar|dec|oct)-(\d\d?)", re.IGNORECASE)
MONTHS = {
    "sep": ("sept", "septin"),
    "mar": ("march", "marchf", "marc"),
    "dec": ("dec",),
    "oct": ("oct",),
}
#: Shorter names are all one slip apart.
SHORTEST = 4
#: In a family of this size, such as the RPL genes, swapped digits name another member.
LARGE_FAMILY = 5
#: Where more of the perturbed genes than this were not measured, one more is no surprise.
RARE = 0.25


def bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def query_names(names: list[str], n_measured: int, genes: Genes) -> list[str]:
    """Refuse the ``names`` that are probably measured genes, and return notes on the less sure."""
    if not names or genes.names is None:
        return []
    measured = {bare(gene): gene for gene in genes.names}
    alike = {bare(gene.translate(LOOK_ALIKE)): gene for gene in genes.names}
    families = Counter(gene.rstrip(string.digits) for gene in measured)
    sure, near = {}, {}
    for name in names:
        spelt = [measured.get(form) for form in (bare(name), *_dates(name))]
        slips = (measured.get(form) for form in _slips(bare(name), families))
        if gene := next(filter(None, [*spelt, alike.get(bare(name.translate(LOOK_ALIKE)))]), None):
            sure[name] = gene
        elif gene := next(filter(None, slips), None):
            near[name] = gene
    if len(names) <= max(2, RARE * (len(names) + n_measured)):
        sure |= near
    if sure:
        raise InputError(
            f"No gene of the data matches {counted(len(sure), 'perturbed gene')}: "
            f"{examples(sure)}. Did you mean {examples(sure.values())}? {genes.describe()} Spell "
            "them as in the data. If a name is right, and its gene was not measured, give it as "
            "--unmeasured NAME, or give --unmeasured all. Give a treatment as --drug NAME."
        )
    pairs = examples(f"{name} ({gene})" for name, gene in near.items())
    return [f"Check these labels, which are nearly a measured gene's name: {pairs}."] * bool(near)


def _dates(name: str) -> list[str]:
    if not (date := DATE.fullmatch(name)):
        return []
    return [f"{stem}{int(date[1] or date[4])}" for stem in MONTHS[(date[2] or date[3]).lower()]]


def _slips(name: str, families: Counter[str]) -> Iterator[str]:
    """Yield the names that are one swap, or one letter, from this, apart from its own family."""
    if len(name) < SHORTEST:
        return
    numerous = families[name.rstrip(string.digits)] >= LARGE_FAMILY
    for at, letter in enumerate(name):
        before, after = name[:at], name[at + 1 :]
        if after and not (numerous and (letter + after[0]).isdigit()):
            yield before + after[0] + letter + after[1:]
        yield from (before + other + letter + after for other in string.ascii_lowercase)
        if letter.isalpha() and (after or letter == before[-1]):
            yield before + after
        if letter.isalpha() and after:
            yield from (before + other + after for other in string.ascii_lowercase)
    if name[-1].isalpha():
        yield from (name + other for other in string.ascii_lowercase)
