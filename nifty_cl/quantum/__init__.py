"""Time evolution of quantum systems, on the host or on a GPU.

``import nifty_cl.quantum.qutip`` also lets QuTiP keep its matrices on a device.
"""

from .homodyne import smesolve
from .lindblad import mesolve
from .result import Result, TrajectoryResult
from .schroedinger import sesolve

__all__ = ["Result", "TrajectoryResult", "mesolve", "sesolve", "smesolve"]
