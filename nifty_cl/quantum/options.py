"""The `options` argument of the solvers."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.checks import check_integer, check_real, check_type, describe
from ..base.dtypes import COMPLEX64, COMPLEX128, to_complex, weak

_COMMON = ("device", "dtype", "max_steps", "progress", "save_states")
ADAPTIVE = (*_COMMON, "rtol", "atol", "max_step")
STOCHASTIC = (*_COMMON, "dt")
_DEFAULT_TOLERANCES = {COMPLEX64: (1e-5, 1e-7), COMPLEX128: (1e-8, 1e-10)}


@dataclass(frozen=True)
class Options:
    """Checked options. None leaves a choice to the solver."""

    device: Any = None
    dtype: np.dtype | None = None
    max_steps: int = 1_000_000
    progress: bool = True
    save_states: bool = True
    rtol: float | None = None
    atol: float | None = None
    max_step: float | None = None
    dt: float | None = None

    def tolerances(self, dtype: np.dtype) -> tuple[float, float]:
        """The relative and the absolute tolerance of a solve in the precision of `dtype`."""
        dtype = to_complex(dtype)
        rtol, atol = _DEFAULT_TOLERANCES[dtype]
        rtol = rtol if self.rtol is None else self.rtol
        if rtol < (eps := float(np.finfo(dtype).eps)):
            raise ValueError(f"options['rtol'] must be at least {eps:.2g} for {dtype}, got {rtol}")
        return rtol, atol if self.atol is None else self.atol


def complex_dtype(name: str, value: Any) -> np.dtype:
    """Return `value` as one of the two complex dtypes."""
    for dtype in (COMPLEX64, COMPLEX128):
        try:
            if np.dtype(value) == dtype:
                return dtype
        except TypeError:
            break
    raise ValueError(f"{name} must be complex64 or complex128, got {value!r}")


def _checked(key: str, value: Any) -> Any:
    name = f"options[{key!r}]"
    if key == "device":
        return value
    if key == "dtype":
        return complex_dtype(name, value)
    if key == "max_steps":
        return check_integer(name, value, 1)
    if key in ("progress", "save_states"):
        return check_type(name, weak(value), bool)
    if key == "max_step" and isinstance(value, float) and value == math.inf:
        return value
    return check_real(name, value, positive=key != "atol", signed=False)


def parse_options(options: Mapping[str, Any] | None, known: tuple[str, ...]) -> Options:
    """Check a user's dict against the keys that a solver knows."""
    if options is None:
        return Options()
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, got {describe(options)}")
    for key in options:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"options takes the keys {sorted(known)}, got {key!r}{hint}")
    return Options(**{k: _checked(k, value) for k, value in options.items() if value is not None})
