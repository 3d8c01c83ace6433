"""Regular grids, the sphere and power bins."""

from .rg_space import RGSpace

__all__ = ["RGSpace"]
