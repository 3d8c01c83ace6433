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


def epsilon_of(x: Any) -> float:
    """The relative rounding error of the least precise part of `x`."""
    return float(max(np.finfo(inexact(array.dtype)).eps for array in arrays_of(x)))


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


class RealCoordinates:
    """Fields like `model` as float64 vectors on the host, with two entries for a complex pixel."""

    def __init__(self, model: Any) -> None:
        self._domain, self._models = model.domain, arrays_of(model)
        self._dtypes = [complex if a.dtype.kind == "c" else float for a in self._models]
        self.size = sum(a.size * (2 if a.dtype.kind == "c" else 1) for a in self._models)

    def vector(self, field: Any) -> np.ndarray:
        """The coordinates of a field."""
        parts = []
        for array, dtype in zip(arrays_of(field), self._dtypes):
            values = array.asnumpy() if dtype is complex else array.asnumpy().real
            parts.append(values.astype(dtype).ravel().view(float))
        return np.concatenate(parts)

    def field(self, vector: np.ndarray) -> Any:
        """The field of some coordinates, with the devices and dtypes of the model."""
        vector = np.ascontiguousarray(vector, float).ravel()
        arrays, start = [], 0
        for model, dtype in zip(self._models, self._dtypes):
            stop = start + model.size * (2 if dtype is complex else 1)
            values = vector[start:stop].view(dtype).reshape(model.shape)
            arrays.append(AnyArray(values.astype(inexact(model.dtype))).at(model.backend))
            start = stop
        return from_arrays(self._domain, arrays)
