"""Gene networks from perturbation experiments, or from co-variation alone."""

from nearfar._networks.infer import infer_network

__all__ = ["infer_network"]
