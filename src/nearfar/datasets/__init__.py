"""Simulated data, and downloads of public data sets."""

from nearfar.datasets._downloads import fetch
from nearfar.datasets._factor import make_factor_data
from nearfar.datasets._gene_network import make_gene_network

__all__ = ["fetch", "make_factor_data", "make_gene_network"]
