"""Ranking features by how much they say about labels or a target."""

from nearfar._selection.screening import Screening

__all__ = ["Screening"]
