"""Do the nearest neighbours in high-dimensional data mean anything, and which reduction helps?

The names in ``__all__`` are the public interface. Each is imported on first use, so that
``import nearfar`` and ``nearfar --help`` load no numeric library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "read": "_io",
    "diagnose": "_diagnose.diagnose",
    "intrinsic_dimension": "_diagnose.dimension",
    "analyze": "_goals.analyze",
    "relative_variance": "_compute.relative_variance",
    "kneighbors": "_compute.neighbors.exact",
    "embedding_quality": "_prove.quality",
    "evaluate": "_prove",
    "infer_network": "_networks",
    "save": "_io.model",
    "load": "_io.model",
    "Screening": "_methods.selection",
    "FisherLDA": "_methods.linear.fisher_lda",
    "ScreenedLDA": "_methods.linear.screened_lda",
    "ScreenedRegressor": "_methods.linear.screened_regressor",
    "BayesianLogisticRegression": "_methods.linear.bayesian_logistic",
    "PCA": "_methods.linear.pca",
    "RandomProjection": "_methods.linear.random_projection",
    "ProjectionPursuit": "_methods.linear.projection_pursuit",
    "LatentFactor": "_methods.linear.latent_factor",
    "ClassicalMDS": "_methods.manifold.classical_mds",
    "Isomap": "_methods.manifold.isomap",
    "LocallyLinearEmbedding": "_methods.manifold.locally_linear",
    "Autoencoder": "_methods.neural.autoencoder",
    "LogisticPCA": "_methods.neural.logistic_pca",
    "SharedNeighbors": "_methods.manifold.shared_neighbors",
    "MutualProximity": "_methods.manifold.mutual_proximity",
    "LocalScaling": "_methods.manifold.local_scaling",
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
