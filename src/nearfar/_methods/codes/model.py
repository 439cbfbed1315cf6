"""The pipeline that ends in a code."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from nearfar._compute.stored import in_memory
from nearfar._compute.validation import as_matrix, require_finite
from nearfar._core.types import Array, InMemory, Matrix, MatrixLike
from nearfar._methods.codes.code import by_blocks
from nearfar._methods.codes.export import faiss_index
from nearfar._methods.fitting import plain_output, steps_of, through_steps


class SearchModel(Pipeline):
    """A pipeline whose ``encode``, ``search`` and ``to_faiss`` take raw rows; see ``Quantizer``."""

    #: It differs from a Pipeline only by these methods, so a model file can hold it as one.
    _only_adds_methods = True

    @plain_output()
    def encode(self, X: MatrixLike) -> Array:
        """Return uint8 codes, of shape (n, n_bytes). ``X`` may be on disk, or a Dask array."""
        X, steps = self._matched(X), steps_of(self)[1:]
        if getattr(steps[-1], "sparse", False):
            return steps[-1].encode(through_steps(steps[:-1], X))
        return by_blocks(partial(encoded, steps), X)

    @plain_output()
    def search(
        self,
        codes: Array,
        queries: MatrixLike,
        k: int = 10,
        *,
        vectors: MatrixLike | None = None,
        rerank: int | None = None,
    ) -> tuple[Array, Array]:
        """Return the distances and indices of each query's ``k`` best codes, nearest first.

        Given the ``vectors`` that were encoded, ``rerank`` candidates (by default ten times ``k``)
        are fetched, and sorted by their exact distance.
        """
        first, *steps, code = steps_of(self)
        # Exact distances are those of the preprocessed rows, which the check for odd ones sees.
        cut = 1 + max(at for at, s in enumerate(steps) if type(s).__name__ == "OffDataCheck")
        prepared = partial(through_steps, steps[:cut])
        whole = in_memory(prepared(self._matched(queries)))
        Q = in_memory(through_steps(steps[cut:], whole))
        if vectors is None:
            return code._search(codes, Q, k, rerank)
        X = first.transform(vectors)
        return code._search(codes, Q, k, rerank, (X.shape[0], lambda at: prepared(X[at]), whole))

    def to_faiss(self) -> Any:
        """Return an empty, trained faiss index, whose ``add`` and ``search`` take raw vectors."""
        return faiss_index(steps_of(self))

    def _matched(self, X: MatrixLike) -> Matrix:
        first, second = steps_of(self)[:2]
        X = first.transform(X)
        if not get_tags(second).input_tags.allow_nan:
            require_finite(X)  # A block would not know the number of the row at fault.
        return X


def encoded(steps: Sequence[Any], X: InMemory) -> Array:
    """Return the codes of some rows, by steps of which the last is a code."""
    return steps[-1].encode(as_matrix(through_steps(steps[:-1], X), finite=False))
