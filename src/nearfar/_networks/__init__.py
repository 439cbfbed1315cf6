"""Gene networks from perturbation experiments, or from co-variation alone."""

from nearfar._networks.gold import Recovery
from nearfar._networks.infer import infer_network
from nearfar._networks.result import Network

__all__ = ["Network", "Recovery", "infer_network"]
