"""The model file."""

from nearfar._io.model.archive import load, save

__all__ = ["load", "save"]
