"""From fitted steps to an index that stock faiss loads, fills and searches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearfar._compute.validation import dense
from nearfar._core.errors import InputError, import_optional
from nearfar._core.types import Array


def load_faiss() -> Any:
    return import_optional("faiss", "faiss", "Writing an index")


def faiss_index(steps: Sequence[Any]) -> Any:
    """Return the index of the last step, which is a code, behind the transforms of the others."""
    require_exportable(steps[:-1])
    faiss = load_faiss()
    before = [part for step in steps[:-1] for part in TRANSFORMS[type(step).__name__](faiss, step)]
    own, index = steps[-1]._faiss(faiss)
    if chain := before + own:
        index = faiss.IndexPreTransform(index)
    for transform in reversed(chain):
        index.prepend_transform(transform)
    return index


def exportable(step: Any) -> bool:
    return type(step).__name__ in TRANSFORMS and type(step).__module__.startswith("nearfar.")


def require_exportable(steps: Sequence[Any]) -> None:
    for step in (step for step in steps if not exportable(step)):
        raise InputError(
            f"faiss has no step like {type(step).__name__}. Apply that to the vectors first, and "
            "analyze the result; or use model[-1].to_faiss(), and give it model[:-1].transform(X)."
        )


def metric_type(faiss: Any, by_product: bool) -> int:
    return faiss.METRIC_INNER_PRODUCT if by_product else faiss.METRIC_L2


def linear(faiss: Any, rows: Array) -> Any:
    transform = faiss.LinearTransform(rows.shape[1], rows.shape[0], False)
    faiss.copy_array_to_vector(rows.astype(np.float32).ravel(), transform.A)
    transform.is_trained = True
    return transform


def affine(faiss: Any, mean: Array, rows: Array) -> list[Any]:
    """The mean goes first, since a bias after the product would cancel digits."""
    centring = faiss.CenteringTransform(len(mean))
    faiss.copy_array_to_vector(mean.astype(np.float32), centring.mean)
    centring.is_trained = True
    return [centring] * bool(mean.any()) + [linear(faiss, rows)]


def row_centring(faiss: Any, width: int) -> Any:
    return linear(faiss, np.eye(width) - 1 / width)


def _standardize_samples(faiss: Any, step: Any) -> list[Any]:
    width = step.n_features_in_
    stretch = linear(faiss, np.sqrt(width) * np.eye(width))
    return [row_centring(faiss, width), faiss.NormalizationTransform(width), stretch]


TRANSFORMS: dict[str, Callable[[Any, Any], list[Any]]] = {
    "MatchFeatures": lambda faiss, step: [],
    "OffDataCheck": lambda faiss, step: [],
    "UnitLength": lambda faiss, step: [faiss.NormalizationTransform(step.n_features_in_)],
    "StandardizeSamples": _standardize_samples,
    "StandardizeFeatures": lambda faiss, step: affine(faiss, step.mean_, np.diag(1 / step.scale_)),
    "PCA": lambda faiss, s: affine(faiss, s.mean_, s.components_ / s._units()[:, None]),
    "RandomProjection": lambda faiss, s: affine(faiss, s.mean_ * s.center, dense(s.components_)),
}
