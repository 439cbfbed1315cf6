"""The only classes that a model file can name. The names are part of the format."""

from importlib import import_module
from typing import Any

from nearfar._core.errors import InputError

HOMES = {
    "Autoencoder": "_neural.autoencoder",
    "BayesianLogisticRegression": "_linear.bayesian_logistic",
    "ClassicalMDS": "_manifold.classical_mds",
    "DropMissing": "preprocessing",
    "FisherLDA": "_linear.fisher_lda",
    "Impute": "preprocessing",
    "Isomap": "_manifold.isomap",
    "LatentFactor": "_linear.latent_factor",
    "LocalScaling": "_manifold.local_scaling",
    "LocallyLinearEmbedding": "_manifold.locally_linear",
    "Log": "preprocessing",
    "LogisticPCA": "_neural.logistic_pca",
    "MatchFeatures": "_persistence.steps",
    "MedianOfRatios": "preprocessing",
    "MutualProximity": "_manifold.mutual_proximity",
    "NeighborVote": "_linear.neighbor_vote",
    "OffDataCheck": "_persistence.steps",
    "PCA": "_linear.pca",
    "ProjectionPursuit": "_linear.projection_pursuit",
    "RandomProjection": "_linear.random_projection",
    "ScreenedLDA": "_linear.screened_lda",
    "ScreenedRegressor": "_linear.screened_regressor",
    "Screening": "_selection",
    "SharedNeighbors": "_manifold.shared_neighbors",
    "StandardizeFeatures": "preprocessing",
    "StandardizeSamples": "preprocessing",
    "UnitLength": "preprocessing",
    "WidestColumns": "_linear.neighbor_vote",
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
