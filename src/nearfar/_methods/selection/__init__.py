"""Ranking features by how much they say about labels or a target."""

from nearfar._methods.selection.screening import Screening

__all__ = ["Screening"]
