"""Names for NumPy's functions, by which their counterparts on a device are found."""

from collections.abc import Callable
from typing import Any

import numpy as np


def qualified_name(function: Callable[..., Any]) -> str:
    """Return a name such as "exp", "add.reduce", "fft.fftn" or "scipy.special.erf"."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{qualified_name(owner)}.{function.__name__}"
    name = function.__name__
    if getattr(np, name, None) is function:
        return name
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, np.ufunc) and not module.startswith("numpy"):
        return f"scipy.special.{name}"
    return f"{module}.{name}".removeprefix("numpy.")


def unavailable(name: str, device: str) -> NotImplementedError:
    """The error for a function that CuPy lacks."""
    full_name = name if name.startswith("scipy.") else f"numpy.{name}"
    return NotImplementedError(
        f"{full_name} is not available on {device}, because CuPy lacks it."
        " Use other functions, or compute on the host after .asnumpy()"
    )
