"""Which NumPy calls a simulated device accepts: those that work, and mean the same, in CuPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import cupy_api

_ALLOWED = frozenset().union(
    cupy_api.UFUNCS,
    cupy_api.FUNCTIONS,
    cupy_api.SPECIAL,
    cupy_api.UFUNC_METHODS,
    cupy_api.AT_DTYPES,
    (f"{name}.outer" for name in (cupy_api.UFUNCS | cupy_api.SPECIAL) - {"matmul"}),
)
_UFUNC_KEYWORDS = frozenset({"out", "dtype", "casting"})


def is_allowed(name: str) -> bool:
    """Whether a device has the function with this `qualified_name`."""
    return name in _ALLOWED


def check_call(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Refuse keywords and dtypes for which CuPy's counterpart has no code."""
    if isinstance(function, np.ufunc) and name != "matmul":
        refused = kwargs.keys() - _UFUNC_KEYWORDS
    else:
        refused = kwargs.keys() & cupy_api.missing_parameters(name)
    if refused:
        raise TypeError(f"{name} takes no {min(refused)}= on a device, because CuPy's does not")
    if name in cupy_api.REAL_ONLY and any(map(np.iscomplexobj, args)):
        raise TypeError(f"{name} takes no complex values on a device, because CuPy's does not")
    if name in cupy_api.ONE_DIMENSIONAL and any(np.ndim(value) > 1 for value in args):
        raise ValueError(f"{name} takes only one-dimensional arrays on a device, as CuPy's does")
    if name in ("quantile", "percentile"):
        cupy_api.check_quantile_method(kwargs.get("method", "linear"))
    if name in cupy_api.AT_DTYPES and args[0].dtype.char not in cupy_api.AT_DTYPES[name]:
        raise TypeError(f"{name} takes no {args[0].dtype} on a device, because CuPy's does not")
