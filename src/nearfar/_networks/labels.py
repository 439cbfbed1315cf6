"""What the labels of a screen mean: controls, genes, guides, combinations and treatments."""

import os
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, counted, examples
from nearfar._core.types import Array
from nearfar._networks.files import guide_pairs, read_guide_table
from nearfar._networks.genes import UNKNOWN, WILD_TYPE, Genes, Other, Sources
from nearfar._networks.spelling import bare, query_names

#: Labels that say nothing. Among single cells, they mean that no guide was found.
BLANK = re.compile(r"|na|nan|none|unassigned|noguide")
#: Labels of wild types, without their case and punctuation, unless a gene is so named.
CONTROL = re.compile(
    r"((sg|sh|si)?(wt|wildtype|(neg(ative)?)?(control|ctrl)|ntc?|non?target(ing)?|nosite|aavs1|"
    r"safe(targeting|harbou?r)|intergenic|scr(ambled?)?|mock|emptyvector|untreated|unperturbed|"
    r"vehicle|dmso)((sg(rna)?|g(rna)?|guide|rep)?\d+)?)+|(sg|sh|si)(e?gfp|lacz|luc(iferase)?)\d*"
)
#: The strand in G1_+_7590.23-P1 and the comma in "0,5 uM" join nothing.
JOINED = re.compile(r"\s*(?:[;|&]|\+(?!_)|,(?!\d+(?:\s?[nuµμm]M|-)))\s*")
GUIDE = r"(?i:sg(?:rna)?|g(?:rna)?|guide|sh(?:rna)?|si(?:rna)?)"
#: The ways to name a guide after its gene. These leave no doubt: G1_sg2, G1_sgA, sgG1_2, G1_KO, and
#: G1 before a sequence, a position or a promoter.
GUIDES = (
    re.compile(rf"(.+?)[\W_]+(?:{GUIDE}[\W_]*\d+(?:\.\d+|[\W_]*rep\d+)?|sg[A-Z])"),
    re.compile(r"(?:s[ghi]RNA(?=[\W_])|sg|sh|si)[\W_]*([A-Z].*?)(?:[_#.]\d+)?"),
    re.compile(r"(.+?)(?:[\W_]+(?i:ko|kd|oe|crispr[ia]?)(?:[\W_]*\d+)?|-/-)"),
    re.compile(r"(.+?)_(?:[ACGT]{17,}|[+-]_\d.*|P1P2)"),
)
#: These could be doses or other genes: G1_2, G1-2, sgG1-2, G1g2.
NUMBERED = re.compile(
    r"(?:(?:s[ghi]|g)[\W_]?(?=[A-Z]))?(.+?)(?:[\W_]+(?:rep)?|(?<=[A-Z\d])s?g)(\d+)"
)
#: A gene that was raised, which is no replicate of its knockout.
GAIN = re.compile(r"(.+?)[\W_]+(?i:oe|crispra)(?=[\W_]*\d*$)")
#: No gene's symbol has a long word, a space or a dose in it.
TREATMENT = re.compile(r"[a-z]{6}|(?i:drug|compound)|\s|\d[nuµμm]M")
REMEDY = (
    "Name one gene for each sample, or several as 'A+B'; a wild type is None, an empty cell, or "
    "the label given as control (--control)."
)


@dataclass(frozen=True)
class Vocabulary:
    """What the user has said of the labels; see ``infer_network``."""

    control: Any = None
    guides: Any = None
    unmeasured: Any = None
    drugs: Any = None

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]


@dataclass(frozen=True)
class Labels:
    """Each row's source, its guide if any source has several, and whether it had no label."""

    sources: Sources
    perturbed: Array
    guide: Array | None
    blank: Array
    notes: list[str]


def read_labels(
    labels: pd.Series, guides: pd.Series | None, vocabulary: Vocabulary, genes: Genes
) -> Labels:
    """Read each distinct label once. ``guides`` names each row's guide, if a column does."""
    if odd := [label for label in labels if not isinstance(label, Hashable)]:
        genes.require(odd, "perturbed gene", REMEDY)
    codes, distinct = pd.factorize(labels)
    table = _guide_table(vocabulary.guides if guides is None else None, distinct)
    reader = _Reader(genes, vocabulary, table, list(distinct))
    read = [reader.parts(label) for label in distinct]
    names = list(dict.fromkeys(name for parts in read for name in parts))
    _require_used(vocabulary, [*distinct, *table.values(), *names, *reader.controls_met])

    number, others, notes = _numbered(names, reader, vocabulary)
    known = {frozenset([at]): at for at in number.values()}
    known[frozenset()] = WILD_TYPE
    for parts in read:
        if (members := frozenset(map(number.__getitem__, parts))) not in known:
            known[members] = genes.count + len(others)
            treated = any(others[at - genes.count].treatment for at in members if at >= genes.count)
            others.append(Other("+".join(map(_text, parts)), treated, tuple(sorted(members))))
    of_label = [known[frozenset(map(number.__getitem__, parts))] for parts in read]
    perturbed = np.array([*of_label, WILD_TYPE], dtype=np.intp)[codes]
    blank = np.array([*map(reader.is_blank, distinct), True])[codes]

    # The order of a combination's parts makes no other guide.
    texts = ["+".join(sorted(reader.pieces(label), key=str)) for label in map(_text, distinct)]
    guide = np.array([*texts, ""], dtype=object)[codes]
    guide = guide if guides is None else guides.fillna("").astype(str).to_numpy(object)
    several = pd.Series(guide).groupby(perturbed).nunique().drop(WILD_TYPE, errors="ignore") > 1
    sources = Sources(genes, tuple(others))
    return Labels(
        sources, perturbed, guide if several.any() else None, blank, notes + _notes(others)
    )


def _numbered(
    names: list[Any], reader: "_Reader", vocabulary: Vocabulary
) -> tuple[dict[Any, int], list[Other], list[str]]:
    """Give each name its source's number, and return those that are no measured gene, and notes."""
    genes, drugs, vouched = reader.genes, _listed(vocabulary.drugs), _listed(vocabulary.unmeasured)
    absent = dict.fromkeys(
        name
        for name in names
        if (isinstance(name, str) or (genes.numbered and _is_id(name))) and not reader.is_gene(name)
    )
    measured = [name for name in names if name not in absent]
    number = dict(zip(measured, genes.require(measured, "perturbed gene", REMEDY), strict=True))
    unsure = [name for name in absent if isinstance(name, str) and name not in drugs + vouched]
    unsure = [name for name in unsure if name not in reader.raised.values()]
    notes = [] if "all" in vouched else query_names(unsure, len(measured), genes)
    drugs += [name for name in unsure if reader.is_treatment(name) and name not in reader.guided]
    drugs += reader.raised.values()
    number |= {name: at for at, name in enumerate(absent, genes.count)}
    return number, [Other(_text(name), name in drugs) for name in absent], notes


class _Reader:
    """Turns a label into the genes and treatments that it names."""

    def __init__(
        self, genes: Genes, vocabulary: Vocabulary, table: dict[str, Any], labels: list[Any]
    ):
        self.genes, self.table, self.controls = genes, table, _listed(vocabulary.control)
        self.measured = set(map(str, genes.labels().tolist())) if genes.names else set()
        self.whole = {*_listed(vocabulary.drugs), *_listed(vocabulary.unmeasured)}
        if not {"WT2", "Wt2"}.intersection(labels):  # Alone, it is the gene of Wilms' tumour.
            self.whole |= {"WT1", "Wt1"}
        #: The names that were found in a guide's, and the controls that were found in any label.
        self.guided, self.controls_met = set(table.values()), set[Any]()
        self.capitals = sum(map(str.isupper, self.measured)) > 0.9 * len(self.measured)
        pieces = [piece for label in labels for piece in self.pieces(_text(label))]
        unknown = (p for p in pieces if not self.is_gene(p) and not self.is_control(p))
        stems = [found.groups() for found in map(NUMBERED.fullmatch, unknown) if found]
        # Numbers are guides where most are so, or where a measured gene's guides have the same.
        known = [number for stem, number in stems if self.is_gene(stem)]
        alike = {stem for stem, n in stems if 2 * len(known) > len(stems) or n in known}
        self.numbered = {s for s in alike if not (s.islower() and self.is_treatment(s))}
        # A gain goes by its own name, unless its gene's transcript can show what was done.
        gains = {p: found for p in pieces if p not in self.whole and (found := GAIN.match(p))}
        lost = {self._gene_of(piece) for piece in pieces if piece not in gains} if gains else ()
        self.raised = {
            piece: found[0]
            for piece, found in gains.items()
            if not self.is_control(found[1]) and (found[1] in lost or not self.is_gene(found[1]))
        }

    def is_treatment(self, name: str) -> bool:
        """Where the genes are in capitals, small letters mark a treatment too: Taxol, CDK4i."""
        small = self.capitals and re.search("[a-z]", name.replace("orf", ""))
        return bool(small or TREATMENT.search(name))

    def is_gene(self, name: Any) -> bool:
        return (
            name in self.measured
            if isinstance(name, str)
            else self.genes.find([name])[0] != UNKNOWN
        )

    def is_blank(self, name: Any) -> bool:
        plain = isinstance(name, str) and name not in self.measured and name not in self.controls
        return plain and BLANK.fullmatch(bare(name)) is not None

    def is_control(self, name: Any) -> bool:
        if name in self.controls:
            self.controls_met.add(name)
            return True
        if not isinstance(name, str) or name in self.measured or name in self.whole:
            return False
        return self.is_blank(name) or CONTROL.fullmatch(bare(name)) is not None

    def pieces(self, label: str) -> list[str]:
        if label in self.measured or label in self.whole or label in self.table:
            return [label]
        if len(pieces := JOINED.split(label.strip())) > 1 and all(pieces):
            return pieces
        if len(pair := re.findall(rf"([^_]+_{GUIDE}\d+)(?:_|$)", label)) > 1:
            return pair if "_".join(pair) == label else [label]
        pieces = re.split("[_/]", label)
        joined = all(p in self.measured or (bare(p) and self.is_control(p)) for p in pieces)
        return pieces if joined and self.measured.intersection(pieces) else [label.strip()]

    def parts(self, label: Any) -> list[Any]:
        if self.is_control(label):
            return []
        if not isinstance(label, str) and _text(label) not in self.table:
            return [label]
        found = []
        for piece in self.pieces(_text(label)):
            target = self.table.get(piece, piece)
            names = (
                self.pieces(target) if piece in self.table and isinstance(target, str) else [target]
            )
            found += [self.raised.get(n) or self._gene_of(n) for n in names if not pd.isna(n)]
        return list(dict.fromkeys(name for name in found if not self.is_control(name)))

    def _gene_of(self, name: Any) -> Any:
        if not isinstance(name, str) or name in self.measured or name in self.whole:
            return name
        if name in self.guided or self.is_control(name):
            return self._indexed(name)
        clear = [found[1] for pattern in GUIDES if (found := pattern.fullmatch(name))]
        loose = [found[1]] if (found := NUMBERED.fullmatch(name)) else []
        known = [
            s for s in clear + loose if s in self.measured or s in self.whole or self.is_control(s)
        ]
        if not (stems := known + sorted([*clear, *self.numbered.intersection(loose)], key=len)):
            return self._indexed(name)
        self.guided.add(stems[0])
        return self._indexed(stems[0])

    def _indexed(self, name: str) -> Any:
        """Where the columns have no names, the 3 of "3+7" is an index."""
        return int(name) if self.genes.names is None and name.isdecimal() else name


def _guide_table(given: Any, labels: Iterable[Any]) -> dict[str, Any]:
    """Return each guide's gene, from a mapping, a table or a file."""
    texts = list(map(_text, labels))
    if given is None:
        return {}
    if isinstance(given, Mapping | pd.Series):
        pairs = list(given.items())
    elif isinstance(given, str | os.PathLike):
        pairs = read_guide_table(Path(given), texts)
    elif isinstance(given, pd.DataFrame):
        table = given if given.index.dtype.kind in "iu" else given.reset_index()
        pairs = guide_pairs(np.vstack([table.columns, table.to_numpy(object)]), texts, "guides")
    else:
        raise InputError(
            "guides must be a dict, table or file that gives each guide's gene, or the name of "
            "the column that holds each sample's guide."
        )
    found: dict[str, Any] = {}
    for guide, gene in pairs:
        if str(found.setdefault(_text(guide), gene)) != str(gene) and _text(guide) in texts:
            raise InputError(
                f"The guide {guide} is listed for both {found[_text(guide)]} and {gene}. List it "
                f"once; if it hits both, as '{found[_text(guide)]}+{gene}'."
            )
    pieces = {*texts, *(piece for text in texts for piece in JOINED.split(text))}
    if not pieces.intersection(found):
        raise InputError(
            f"No sample is labelled with a guide of the table ({examples(found)}). The labels are "
            f"{examples(texts)}. Give the column of guides as perturbed (--perturbed)."
        )
    return {guide: gene for guide, gene in found.items() if guide in pieces}


def _require_used(vocabulary: Vocabulary, present: list[Any]) -> None:
    flags = {"control": "--control", "unmeasured": "--unmeasured", "drugs": "--drug"}
    for option, flag in flags.items():
        listed = _listed(getattr(vocabulary, option))
        if unused := [
            n for n in listed if n not in present and (option, n) != ("unmeasured", "all")
        ]:
            raise InputError(
                f"No sample is labelled {examples(unused)} ({option}, {flag}). The labels are "
                f"{examples(dict.fromkeys(filter(None, map(str, present))))}."
            )


def _notes(others: list[Other]) -> list[str]:
    single = [other for other in others if not other.parts]
    genes = [other.name for other in single if not other.treatment]
    drugs = [other.name for other in single if other.treatment]
    notes = [
        f"Read {counted(len(genes), 'label')} as naming a gene that was not measured: "
        f"{examples(genes)}. Its signs are those of a lost gene. If one is a drug or a control, "
        "give it as --drug or --control.",
        f"Read {counted(len(drugs), 'label')} as naming a treatment: {examples(drugs)}. A "
        "treatment activates the genes that rise under it. If one is a gene or a control, give it "
        "as --unmeasured or --control.",
    ]
    return [note for note, names in zip(notes, (genes, drugs), strict=True) if names]


def _listed(given: Any) -> list[Any]:
    return [] if given is None else [given] if np.isscalar(given) else list(given)


def _is_id(name: Any) -> bool:
    return isinstance(name, Real) and not isinstance(name, bool) and float(name) > 0


def _text(label: Any) -> str:
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
