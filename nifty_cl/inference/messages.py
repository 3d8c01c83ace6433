"""Fields and arrays as messages between MPI ranks.

A message is an outline, and then the bytes of each array in C order. That holds on any device, so
ranks need not know where the others work. A device's arrays pass the transfer gate and a pinned
buffer, unless the setting ``mpi_is_cuda_aware`` lets MPI at the device's memory.
"""

import ctypes
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import gate
from ..arrays.any_array import AnyArray, wrap
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw, Shape
from ..base import config
from ..base.mpi import Link
from ..domains.multi_domain import AnyDomain
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of, from_arrays


class _Outline(NamedTuple):
    """A field, or without a domain an AnyArray, less its values."""

    domain: AnyDomain | None
    layouts: list[tuple[Shape, np.dtype]]


class _PinnedBuffers(threading.local):
    """One for each device, as long as its longest array so far. Pinning memory is slow."""

    def __init__(self) -> None:
        self._buffers: dict[Backend, np.ndarray] = {}

    def view(self, backend: Backend, shape: Shape, dtype: np.dtype) -> np.ndarray:
        nbytes = math.prod(shape) * dtype.itemsize
        if len(self._buffers.get(backend, ())) < nbytes:
            self._buffers[backend] = backend.pinned(nbytes)
        return self._buffers[backend][:nbytes].view(dtype).reshape(shape)


_pinned = _PinnedBuffers()


def _arrays(value: object) -> list[AnyArray] | None:
    if isinstance(value, Field | MultiField):
        return arrays_of(value)
    return [value] if isinstance(value, AnyArray) else None


def _outline(value: object, found: list[AnyArray]) -> object:
    """`value` without its arrays, which are added to `found`."""
    if type(value) is tuple:
        return tuple(_outline(part, found) for part in value)
    if (arrays := _arrays(value)) is None:
        return value
    found += arrays
    return _Outline(getattr(value, "domain", None), [(a.shape, a.dtype) for a in arrays])


def _filled(outline: object, like: object, take: Callable[[Backend, Shape, np.dtype], Raw]) -> Any:
    """Undo `_outline`, with arrays that `take` puts on the devices of `like`."""
    if type(outline) is tuple:
        models = like if type(like) is tuple else itertools.repeat(like)
        return tuple(_filled(part, model, take) for part, model in zip(outline, models))
    if not isinstance(outline, _Outline):
        return outline
    backends = [array.backend for array in _arrays(like) or []]
    if len(backends) != len(outline.layouts):
        backends = [max(backends, key=lambda b: b.device_id, default=HOST)] * len(outline.layouts)
    arrays = [wrap(take(b, *layout), b) for b, layout in zip(backends, outline.layouts)]
    return arrays[0] if outline.domain is None else from_arrays(outline.domain, arrays)


def on_host(value: object) -> Any:
    """`value` as a rank on the host would receive it."""
    arrays: list[AnyArray] = []
    outline = _outline(value, arrays)
    return _filled(outline, None, lambda *_: np.asarray(arrays.pop(0).asnumpy(), order="C"))


def _move(link: Link, raw: Raw, backend: Backend, blocking: bool) -> None:
    """Let MPI read or write the memory of a contiguous array."""
    # MPI knows no streams. Even a new array may lie where queued kernels still use an old one.
    backend.synchronize()
    with backend.entered():
        memory = (ctypes.c_ubyte * raw.nbytes).from_address(backend.address(raw))
        link.move(memoryview(memory).cast("B"), blocking)


def put(link: Link, value: object) -> None:
    """Send a field, an array, anything that can be pickled, or a tuple of these."""
    arrays: list[AnyArray] = []
    # Not every CUDA-aware MPI takes device memory in a non-blocking broadcast, and all ranks of a
    # broadcast must use the same kind. So the sender's setting chooses the kind for all.
    direct = config.get("mpi_is_cuda_aware")
    link.put((_outline(value, arrays), direct))
    for array in (array for array in arrays if array.size):
        backend = array.backend
        if backend is HOST or direct:
            _move(
                link, (array if array.flags.c_contiguous else array.copy("C")).val, backend, direct
            )
        else:
            staged = _pinned.view(backend, array.shape, array.dtype)
            _move(link, gate.download(array.val, backend, staged), HOST, direct)


def get(link: Link, like: object = None) -> Any:
    """Receive what `put` sends. Fields and arrays arrive on the devices of `like`."""
    outline, blocking = link.get()
    direct = blocking and config.get("mpi_is_cuda_aware")

    def take(backend: Backend, shape: Shape, dtype: np.dtype) -> Raw:
        if not math.prod(shape):
            return backend.empty(shape, dtype)
        if backend is HOST or direct:
            _move(link, raw := backend.empty(shape, dtype), backend, blocking)
            return raw
        _move(link, staged := _pinned.view(backend, shape, dtype), HOST, blocking)
        raw = gate.transfer(staged, HOST, backend)
        backend.synchronize()  # An upload from pinned memory returns before it has read it.
        return raw

    return _filled(outline, like, take)
