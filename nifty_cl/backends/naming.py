"""Names for NumPy's functions, by which their counterparts on a device are found."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .cupy_api import WITHHELD


@functools.lru_cache(maxsize=2048)
def qualified_name(function: Callable[..., Any]) -> str:
    """Return a name such as "exp", "add.reduce", "fft.fftn" or "scipy.special.erf"."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{qualified_name(owner)}.{function.__name__}"
    name = function.__name__
    if vars(np).get(name) is function:
        return name
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is function:
        return f"scipy.special.{name}"
    return f"{getattr(function, '__module__', None) or 'ufunc'}.{name}".removeprefix("numpy.")


def unavailable(name: str, device: str) -> NotImplementedError:
    """The error for a function that a device does not offer."""
    full_name = name if name.startswith(("scipy.", "ufunc.")) else f"numpy.{name}"
    return NotImplementedError(
        f"{full_name} is not available on {device}, because {WITHHELD.get(name, 'CuPy lacks it')}."
        " Use other functions, or compute on the host after .asnumpy()"
    )
