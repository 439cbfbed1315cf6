"""The model file, and the pipeline that is stored in it."""

from nearfar._persistence.archive import load, save
from nearfar._persistence.pipeline import apply_model, assemble_model

__all__ = ["apply_model", "assemble_model", "load", "save"]
