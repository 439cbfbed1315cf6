"""What users call the codes of the goal ``search``. ``--help`` reads this, so it loads no NumPy."""

from typing import Any

from nearfar._core.errors import InputError

#: The files that the goal may write beside those of every goal.
CODES, IDS, INDEX = "codes.npy", "ids.csv", "index.faiss"
FORMATS, CODEBOOKS = ("float32", "float16", "8-bit", "4-bit", "sign"), ("pq", "quantizer")
REDUCTIONS = ("all", "slice", "pca")
#: Other spellings, without their hyphens and underscores.
SPELLINGS = {
    **dict.fromkeys(("8bit", "int8", "uint8", "sq8"), "8-bit"),
    **dict.fromkeys(("4bit", "int4", "sq4"), "4-bit"),
    **dict.fromkeys(("1bit", "binary", "bit", "signbits"), "sign"),
    **{"fp32": "float32", "fp16": "float16", "half": "float16", "matryoshka": "slice"},
}


def code_names(codes: Any) -> tuple[str, ...]:
    """Return the names in a list, or in a text with commas; a reduction stands for its formats."""
    if codes is None:
        return ()
    given = codes.split(",") if isinstance(codes, str) else codes
    given = list(given) if isinstance(given, list | tuple | set) else [given]
    known = {*FORMATS, *CODEBOOKS, "random+float32"}
    known |= {f"{reduction}+{kind}" for reduction in REDUCTIONS for kind in FORMATS}
    names: list[str] = []
    for name in given or [given]:
        parts = "".join(str(name).lower().replace("_", " ").replace("-", " ").split()).split("+")
        own = "+".join(SPELLINGS.get(part, part) for part in parts)
        if own not in known and own not in REDUCTIONS:
            raise InputError(
                f"{name!r} is not a code. Choose from {', '.join((*FORMATS, *CODEBOOKS))}; or put "
                f"{', '.join(f'{reduction}+' for reduction in REDUCTIONS)} before a format."
            )
        names += [f"{own}+{kind}" for kind in FORMATS] if own in REDUCTIONS else [own]
    return tuple(dict.fromkeys(names))
