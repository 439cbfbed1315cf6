"""Output on a stream whose encoding lacks some characters, as Windows-1252 lacks ≤ and σ."""

import codecs
import io
import sys
import unicodedata

#: The signs of nearfar's own messages, in ASCII.
SPELLINGS = {
    **{"≤": "<=", "≥": ">=", "±": "+/-", "×": "x", "·": "*", "√": "sqrt ", "²": "^2", "³": "^3"},
    **{"−": "-", "–": "-", "—": "-", "’": "'", "…": "...", "‖": "||"},
}


def spell_out_what_cannot_be_printed() -> None:
    codecs.register_error("nearfar", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="nearfar")


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_spelling, error.object[error.start : error.end])), error.end


def _spelling(character: str) -> str:
    """A Greek letter gives its name. Any other is escaped, so that distinct names stay distinct."""
    name = unicodedata.name(character, "")
    if name.startswith("GREEK") and len(words := name.split()) == 4 and words[2] == "LETTER":
        letter = words[3].replace("LAMDA", "LAMBDA")
        return letter.lower() if words[1] == "SMALL" else letter.title()
    return SPELLINGS.get(character) or character.encode("ascii", "backslashreplace").decode()
