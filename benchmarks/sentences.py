"""Real sentence embeddings: lines of Python's own documentation, through all-MiniLM-L6-v2."""

import ast
import re
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
N_SENTENCES = 8000
CACHE = Path(tempfile.gettempdir()) / f"nearfar-sentences-{N_SENTENCES}.npy"


def sentence_embeddings() -> np.ndarray:
    if not CACHE.exists():
        from sentence_transformers import SentenceTransformer

        chosen = np.random.default_rng(0).permutation(docstring_sentences())[:N_SENTENCES]
        np.save(CACHE, SentenceTransformer(MODEL, device="cpu").encode(chosen.tolist()))
    return np.load(CACHE)


def docstring_sentences() -> list[str]:
    library, sentences = Path(sysconfig.get_path("stdlib")), set()
    for file in [*library.glob("*.py"), *library.glob("*/*.py")]:
        if file.parent.name in ("test", "site-packages"):
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text = " ".join((ast.get_docstring(node) or "").split())
                sentences.update(re.findall(r"[A-Z][A-Za-z ,'-]{30,120}\.", text))
    return sorted(sentences)
