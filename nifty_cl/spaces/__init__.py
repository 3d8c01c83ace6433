"""Regular grids, the sphere and power bins."""

from .dof_space import DOFSpace
from .power_space import PowerSpace
from .rg_space import RGSpace
from .sphere import GLSpace, HPSpace, LMSpace

__all__ = ["DOFSpace", "GLSpace", "HPSpace", "LMSpace", "PowerSpace", "RGSpace"]
