"""Fields seen as plain vectors, for solvers."""

from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.primitives import filled
from ..base.dtypes import inexact
from ..domains.multi_domain import MultiDomain
from ..fields.multi_field import arrays_of, from_arrays


def zeros_as(x: Any) -> Any:
    """Zeros with the domain, devices and floating dtypes of `x`."""
    zeros = (filled(a.shape, 0, inexact(a.dtype), a.backend) for a in arrays_of(x))
    return from_arrays(x.domain, zeros)


def device_of(x: Any) -> Any:
    """A device that holds a part of `x`; the host only if all of it is there."""
    return max((array.device_id for array in arrays_of(x)), default=-1)


def real_dot(a: Any, b: Any) -> float:
    """The scalar product that takes real and imaginary parts as separate coordinates."""
    return float(a.s_vdot(b).real)


def to_host_vector(x: Any) -> np.ndarray:
    """All values of a field in one new ndarray, in the order of its keys."""
    return np.concatenate([array.asnumpy().ravel() for array in arrays_of(x)])


def from_host_vector(domain: Any, vector: np.ndarray) -> Any:
    """Undo `to_host_vector`. The field is on the host and does not share `vector`."""
    parts = domain.values() if isinstance(domain, MultiDomain) else [domain]
    pieces = np.split(np.ravel(vector), np.cumsum([part.size for part in parts])[:-1])
    arrays = (AnyArray(piece.reshape(part.shape).copy()) for piece, part in zip(pieces, parts))
    return from_arrays(domain, arrays)
