"""Regular grids, the sphere and power bins."""

from .dof_space import DOFSpace
from .power_space import PowerSpace
from .rg_space import RGSpace

__all__ = ["DOFSpace", "PowerSpace", "RGSpace"]
