"""Simulated data, and downloads of public data sets."""

from nearfar.datasets._downloads import fetch
from nearfar.datasets._factor import make_factor_data

__all__ = ["fetch", "make_factor_data"]
