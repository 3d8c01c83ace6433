"""Operators as functions of host vectors, to find out what they do."""

from contextlib import AbstractContextManager

import numpy as np

from ..algebra.types import AnyDomain
from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base import config
from ..domains.multi_domain import MultiDomain
from ..fields.multi_field import AnyField, arrays_of, from_arrays
from .inputs import host_copy


class UnknownDensity(ValueError):
    """The constants of a likelihood cannot be determined."""


def copying_freely() -> AbstractContextManager[object]:
    """Probes are no part of a model's run, and may be the first to need a constant on a device."""
    return config.override(fail_on_device_copy=False, break_on_device_copy=False)


def own_rng() -> np.random.Generator:
    """Random numbers that are always the same, and leave `ift.random` alone."""
    return np.random.default_rng(0)


def shapes_of(domain: AnyDomain) -> list[tuple[int, ...]]:
    """The shape of each array of a field on `domain`."""
    return [d.shape for d in (domain.values() if isinstance(domain, MultiDomain) else [domain])]


def backend_of(x: AnyField) -> Backend:
    """Where to probe the operators that act on `x`."""
    return max((a.backend for a in arrays_of(x)), key=lambda b: b.device_id, default=HOST)


def host_arrays(x: AnyField) -> list[np.ndarray]:
    """The arrays of a field on the host, in double precision."""
    arrays = map(host_copy, arrays_of(x))
    return [a.astype(complex if a.dtype.kind == "c" else float) for a in arrays]


def flat(x: AnyField) -> np.ndarray:
    """All of `host_arrays` in one vector."""
    return np.concatenate([a.ravel() for a in host_arrays(x)])


def pieces(domain: AnyDomain, vector: np.ndarray) -> list[np.ndarray]:
    """Cut what `flat` gives into the arrays of a field on `domain`."""
    shapes = shapes_of(domain)
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    return [piece.reshape(shape) for piece, shape in zip(np.split(vector, ends[:-1]), shapes)]


def field_of(domain: AnyDomain, arrays: list[np.ndarray], backend: Backend = HOST) -> AnyField:
    """The field with copies of host arrays."""
    return from_arrays(
        domain, [AnyArray(np.array(a)).at(backend, check_fail=False) for a in arrays]
    )


def agree(found: np.ndarray, expected: np.ndarray, scale: np.ndarray | float) -> bool:
    """Whether two results of probes differ only by rounding, which may be single precision's."""
    return bool(np.all(abs(found - expected) <= 1e-6 * scale))
