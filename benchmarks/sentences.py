"""Real sentence embeddings: lines of documentation, through two sentence models."""

import ast
import re
import sysconfig
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

MINILM, MPNET = "all-MiniLM-L6-v2", "all-mpnet-base-v2"
N_SENTENCES = 8000
LIBRARIES = ("matplotlib", "networkx", "numpy", "pandas", "scipy", "sklearn")


def embedded(name: str, texts: Callable[[], list[str]], model: str = MINILM) -> np.ndarray:
    """Return the vectors of some texts, which are kept under ``name`` in the temporary folder."""
    kept = Path(tempfile.gettempdir()) / f"nearfar-{name}.npy"
    if not kept.exists():
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(f"sentence-transformers/{model}", device="cpu")
        np.save(kept, encoder.encode(texts(), batch_size=64))
    return np.load(kept)


def sentence_embeddings() -> np.ndarray:
    def texts() -> list[str]:
        return np.random.default_rng(0).permutation(docstring_sentences())[:N_SENTENCES].tolist()

    return embedded(f"sentences-{N_SENTENCES}", texts)


def docstring_sentences() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    files = [*library.glob("*.py"), *library.glob("*/*.py")]
    return _sentences(file for file in files if file.parent.name not in ("test", "site-packages"))


@cache
def short_texts() -> list[str]:
    """Return sentences of up to 70 letters from Python and our dependencies, in a random order."""
    packages = Path(np.__file__).parents[1]
    files = (file for name in LIBRARIES for file in (packages / name).rglob("*.py"))
    texts = {*docstring_sentences(), *_sentences(f for f in files if "tests" not in f.parts)}
    return np.random.default_rng(0).permutation(sorted(t for t in texts if len(t) <= 70)).tolist()


def single_words() -> list[str]:
    """Return the words of those sentences, in a random order."""
    words = set(re.findall(r"\b[a-z]{4,}\b", " ".join(short_texts())))
    return np.random.default_rng(0).permutation(sorted(words)).tolist()


def _sentences(files) -> list[str]:
    sentences = set()
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text = " ".join((ast.get_docstring(node) or "").split())
                sentences.update(re.findall(r"[A-Z][A-Za-z ,'-]{30,120}\.", text))
    return sorted(sentences)
