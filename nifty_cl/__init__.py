"""Fast Bayesian inference on fields, on CPU and GPU. Use it as ``import nifty_cl as ift``."""

# Each layer's `__all__` lists its public names.
# ruff: noqa: F401, F403

from . import extra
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
from .operators import *
from .plotting import *
from .solvers import *
from .spaces import *
from .testing import *

__version__ = "0.1.0"
