"""The model file, and the pipeline that is stored in it."""

from nearfar._persistence.archive import load, save
from nearfar._persistence.pipeline import assemble_model

__all__ = ["assemble_model", "load", "save"]
