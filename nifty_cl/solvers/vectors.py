"""Small questions that solvers ask about fields."""

from typing import Any

import numpy as np

from ..arrays.primitives import filled
from ..base.dtypes import inexact
from ..fields.multi_field import AnyField, arrays_of, from_arrays


def zeros_as(x: AnyField) -> Any:
    """Zeros with the domain, devices and floating dtypes of `x`."""
    if x._whole is not None:
        return x._whole.packing.unpack(np.zeros_like(x._whole.vector))
    zeros = (filled(a.shape, 0, inexact(a.dtype), a.backend) for a in arrays_of(x))
    return from_arrays(x.domain, zeros)


def device_of(x: AnyField) -> Any:
    """A device that holds a part of `x`; the host only if all of it is there."""
    return max((array.device_id for array in arrays_of(x)), default=-1)


def epsilon_of(x: AnyField) -> float:
    """The relative rounding error of the least precise part of `x`."""
    return float(max(np.finfo(inexact(array.dtype)).eps for array in arrays_of(x)))


def real_dot(a: AnyField, b: Any) -> float:
    """The scalar product that takes real and imaginary parts as separate coordinates."""
    return float(a.s_vdot(b).real)
