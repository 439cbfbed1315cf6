"""Do the nearest neighbours in high-dimensional data mean anything, and which reduction helps?

The names in ``__all__`` are the public interface. Each is imported on first use, so that
``import nearfar`` and ``nearfar --help`` load no numeric library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "read": "_io",
    "diagnose": "_diagnostics.diagnose",
    "intrinsic_dimension": "_diagnostics.dimension",
    "analyze": "_workflow.analyze",
    "relative_variance": "_numerics.relative_variance",
    "kneighbors": "_numerics.neighbors",
    "embedding_quality": "_quality",
    "evaluate": "_evaluation",
    "infer_network": "_networks",
    "save": "_persistence",
    "load": "_persistence",
    "Screening": "_selection",
    "FisherLDA": "_linear.fisher_lda",
    "ScreenedLDA": "_linear.screened_lda",
    "ScreenedRegressor": "_linear.screened_regressor",
    "BayesianLogisticRegression": "_linear.bayesian_logistic",
    "PCA": "_linear.pca",
    "RandomProjection": "_linear.random_projection",
    "ProjectionPursuit": "_linear.projection_pursuit",
    "LatentFactor": "_linear.latent_factor",
    "ClassicalMDS": "_manifold.classical_mds",
    "Isomap": "_manifold.isomap",
    "LocallyLinearEmbedding": "_manifold.locally_linear",
    "Autoencoder": "_neural.autoencoder",
    "LogisticPCA": "_neural.logistic_pca",
    "SharedNeighbors": "_manifold.shared_neighbors",
    "MutualProximity": "_manifold.mutual_proximity",
    "LocalScaling": "_manifold.local_scaling",
}
_MODULES = ("datasets", "preprocessing", "theory")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nearfar' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
