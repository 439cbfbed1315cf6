"""Simulated data, and downloads of public data sets."""

from nearfar.datasets._catalogue import fetch
from nearfar.datasets._simulations import GeneExperiment, make_factor_data, make_gene_network

__all__ = ["GeneExperiment", "fetch", "make_factor_data", "make_gene_network"]
