"""Steps that prepare raw measurements. Each learns from the training samples alone."""

from nearfar.preprocessing._counts import Log
from nearfar.preprocessing._depth import MedianOfRatios
from nearfar.preprocessing._missing import DropMissing, Impute
from nearfar.preprocessing._scaling import StandardizeFeatures, StandardizeSamples, UnitLength
from nearfar.preprocessing._spectra import SavitzkyGolay

__all__ = [
    "DropMissing",
    "Impute",
    "Log",
    "MedianOfRatios",
    "SavitzkyGolay",
    "StandardizeFeatures",
    "StandardizeSamples",
    "UnitLength",
]
