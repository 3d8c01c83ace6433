"""Fast Bayesian inference on fields, on CPU and GPU. Use it as ``import nifty_cl as ift``."""

# Each layer's `__all__` lists its public names.
# ruff: noqa: F401, F403

import builtins as _builtins
import typing as _typing
from types import ModuleType as _Module

from . import extra, utilities
from .algebra import *
from .arrays import *
from .arrays import pointwise
from .backends.devices import device_available, device_count
from .base import config, random
from .base.containers import frozendict, memo
from .base.dtypes import to_complex, to_real
from .base.log import logger, logger_init
from .base.threads import nthreads, set_nthreads
from .domains import *
from .energies import *
from .fields import *
from .inference import *
from .models import *
from .objectives import *
from .operators import *
from .plotting import *
from .solvers import *
from .spaces import *
from .testing import *
from .utilities import myassert

__version__ = "0.1.0"

# Type checkers cannot read a computed list, and would take it to be empty.
if not _typing.TYPE_CHECKING:
    # `from nifty_cl import *` leaves the built-in `abs` and `compile` alone.
    __all__ = ["config", "extra", "pointwise", "random", "utilities"] + [
        name
        for name, thing in sorted(globals().items())
        if name[0] != "_" and not isinstance(thing, _Module) and not hasattr(_builtins, name)
    ]
