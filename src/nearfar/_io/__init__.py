"""Reading the files that researchers have, and writing tables."""

from nearfar._data.dataset import Dataset
from nearfar._io.reading import read

__all__ = ["Dataset", "read"]
