"""The goal ``search``: the fewest bytes in which queries still find their neighbours."""

from nearfar._goals.search.goal import Search

__all__ = ["Search"]
