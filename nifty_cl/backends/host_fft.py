"""Fourier transforms on the host, with the same bits for any number of threads.

ducc0's own threading moves lines between its vector and scalar code, which round differently.
Large arrays are therefore cut into slabs that depend on the shape alone, and each slab is a
single-threaded call.
"""

import functools
import math

import numpy as np
from ducc0 import fft

from ..base.threads import parallel_map
from .protocol import Shape, Transform

_SLAB_SIZE = 1 << 16
_MOST_SLABS = 64
_LINES_PER_VECTOR = 16

_Index = tuple[slice, ...]


@functools.lru_cache(maxsize=256)
def _slabs(shape: Shape, axes: tuple[int, ...]) -> tuple[_Index, ...]:
    """Cut along the longest axis that is not transformed."""
    others = [axis for axis in range(len(shape)) if axis not in axes]
    if not others:
        return ((),)
    cut = max(others, key=shape.__getitem__)
    count = max(1, min(math.prod(shape) // _SLAB_SIZE, _MOST_SLABS, shape[cut]))
    width = shape[cut] // count
    if width > _LINES_PER_VECTOR:
        width -= width % _LINES_PER_VECTOR
    starts = range(0, shape[cut] - width + 1, width)
    stops = [*starts[1:], shape[cut]]
    return tuple((*[slice(None)] * cut, slice(a, b)) for a, b in zip(starts, stops))


def _whole(transform: Transform, source: np.ndarray, out: np.ndarray, destroy: bool) -> None:
    kind, axes, length = transform
    if kind == "r2c":
        fft.r2c(source, axes, True, 0, out, 1)
    elif kind == "c2r":
        fft.c2r(source, axes, length, False, 0, out, 1, destroy)
    else:
        fft.c2c(source, axes, kind == "forward", 0, out, 1)


def _in_slabs(
    transform: Transform, source: np.ndarray, out: np.ndarray, destroy: bool = False
) -> None:
    def one(slab: _Index) -> None:
        _whole(transform, source[slab], out[slab], destroy)

    parallel_map(one, _slabs(source.shape, transform.axes))


def fourier(transform: Transform, source: np.ndarray, out: np.ndarray, destroy: bool) -> None:
    """Write the transform of `source` into `out`."""
    if max(source.size, out.size) < 2 * _SLAB_SIZE:
        return _whole(transform, source, out, destroy)
    kind, axes, length = transform
    # Two passes: all axes but the first lie close together in memory, so they share one.
    first, rest = (axes[:1], axes[1:]) if len(axes) > 1 else ((), axes)
    if kind == "c2r":
        if first:
            spectrum = source if destroy else np.empty(source.shape, source.dtype)
            _in_slabs(Transform("backward", first), source, spectrum)
            source = spectrum
        return _in_slabs(Transform(kind, rest, length), source, out, bool(first))
    _in_slabs(Transform(kind, rest), source, out)
    if first:
        _in_slabs(Transform("backward" if kind == "backward" else "forward", first), out, out)
    return None
