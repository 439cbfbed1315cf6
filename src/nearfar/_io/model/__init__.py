"""The model file, and the pipeline that is stored in it."""

from nearfar._io.model.archive import load, save
from nearfar._io.model.pipeline import assemble_model

__all__ = ["assemble_model", "load", "save"]
