"""How many free parameters the samples vary in."""

from nearfar._diagnose.dimension.estimate import IntrinsicDimension, intrinsic_dimension

__all__ = ["IntrinsicDimension", "intrinsic_dimension"]
