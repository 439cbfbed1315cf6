"""The only classes that a model file can name. The names are part of the format."""

from importlib import import_module
from typing import Any

from nearfar._core.errors import InputError

HOMES = {
    "Autoencoder": "_methods.neural.autoencoder",
    "BayesianLogisticRegression": "_methods.linear.bayesian_logistic",
    "ClassicalMDS": "_methods.manifold.classical_mds",
    "DropMissing": "preprocessing",
    "FisherLDA": "_methods.linear.fisher_lda",
    "Impute": "preprocessing",
    "Isomap": "_methods.manifold.isomap",
    "LatentFactor": "_methods.linear.latent_factor",
    "LocalScaling": "_methods.manifold.local_scaling",
    "LocallyLinearEmbedding": "_methods.manifold.locally_linear",
    "Log": "preprocessing",
    "LogisticPCA": "_methods.neural.logistic_pca",
    "MatchFeatures": "_methods.steps",
    "MedianOfRatios": "preprocessing",
    "MutualProximity": "_methods.manifold.mutual_proximity",
    "NeighborVote": "_methods.linear.neighbor_vote",
    "OffDataCheck": "_methods.steps",
    "PCA": "_methods.linear.pca",
    "ProjectionPursuit": "_methods.linear.projection_pursuit",
    "RandomProjection": "_methods.linear.random_projection",
    "ScreenedLDA": "_methods.linear.screened_lda",
    "ScreenedRegressor": "_methods.linear.screened_regressor",
    "Screening": "_methods.selection",
    "SharedNeighbors": "_methods.manifold.shared_neighbors",
    "StandardizeFeatures": "preprocessing",
    "StandardizeSamples": "preprocessing",
    "UnitLength": "preprocessing",
    "WidestColumns": "_methods.linear.neighbor_vote",
}


def model_class(name: str) -> Any:
    if name not in HOMES:
        raise InputError(
            f"The model holds a step of type {name!r}, which this version of nearfar does not "
            "have. Upgrade nearfar."
        )
    return getattr(import_module(f"nearfar.{HOMES[name]}"), name)


def type_name(value: object) -> str:
    """Return the name under which an estimator is stored. A namesake or a subclass has none."""
    kind = type(value)
    if kind.__name__ not in HOMES or model_class(kind.__name__) is not kind:
        raise InputError(
            f"A {kind.__module__}.{kind.__name__} cannot be saved. A model file holds only "
            "nearfar's estimators, or a scikit-learn Pipeline of them."
        )
    return kind.__name__
