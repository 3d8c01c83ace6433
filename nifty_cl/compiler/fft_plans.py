"""Generated Fourier transforms for the host, where they beat ducc0's portable code."""

import ctypes
import functools
import itertools
import math

import numpy as np

from ..arrays.indexing import around
from ..backends import host_kernels
from ..backends.protocol import Shape, Transform
from ..base.dtypes import to_real
from ..base.memory import CACHE_LINE
from ..base.threads import parallel_map, threads_here
from .fft_butterflies import radices
from .fft_source import AxisPass, axis_source, tables

# Smaller arrays do not repay the compilation. Longer lines would push the buffer out of the cache.
_SMALLEST = 1 << 13
_LONGEST = 4096
_PIXELS_PER_THREAD = 1 << 16
_Kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, ctypes.c_int64, ctypes.c_int64)


class _CompiledPass:
    """Batches are independent, so the bits do not depend on how threads share them."""

    def __init__(self, axis: AxisPass) -> None:
        self._library, self._tables = host_kernels.load(axis_source(axis)), tables(axis)
        self._kernel = _Kernel(self._library["kernel"])
        self._addresses = [table.ctypes.data for table in self._tables]
        self._batches, self._scratch_bytes = axis.batches, axis.scratch_bytes + CACHE_LINE
        self._idle_scratch: list[tuple[np.ndarray, int]] = []
        self._most_threads = axis.before * axis.length * axis.after // _PIXELS_PER_THREAD

    def _run(self, source: np.ndarray, target: np.ndarray, batches: tuple[int, int]) -> None:
        """It gets arrays and not addresses, because after Ctrl-C it may outlast their owner."""
        try:
            scratch, address = self._idle_scratch.pop()
        except IndexError:
            scratch = np.empty(self._scratch_bytes, np.uint8)
            address = scratch.ctypes.data + -scratch.ctypes.data % CACHE_LINE
        start = source.ctypes.data
        end = start if target is source else target.ctypes.data
        self._kernel(start, end, *self._addresses, address, *batches)
        self._idle_scratch.append((scratch, address))

    def __call__(self, source: np.ndarray, target: np.ndarray) -> None:
        if self._most_threads < 2 or (threads := min(self._most_threads, threads_here())) == 1:
            return self._run(source, target, (0, self._batches))
        edges = (self._batches * k // threads for k in range(threads + 1))
        parallel_map(functools.partial(self._run, source, target), itertools.pairwise(edges))
        return None


_compiled_pass = functools.lru_cache(maxsize=64)(_CompiledPass)


class GeneratedTransform:
    """Does what `Backend.fourier` does, for contiguous arrays of one shape."""

    def __init__(self, passes: list[AxisPass]) -> None:
        self._passes = [*map(_compiled_pass, passes)]
        self._ends_real = passes[-1].kind == "c2r"

    def __call__(self, source: np.ndarray, out: np.ndarray, destroy: bool) -> None:
        between = out
        if self._ends_real and len(self._passes) > 1:
            between = source if destroy else np.empty_like(source)
        for early in self._passes[:-1]:
            early(source, between)
            source = between
        self._passes[-1](source, out)


def _is_covered(axis: AxisPass) -> bool:
    if axis.kind in ("r2c", "c2r") and (axis.after > 1 or axis.length % 2):
        return False
    lines = axis.before if axis.after == 1 else axis.after
    return lines >= axis.lanes and axis.points <= _LONGEST and radices(axis.points) is not None


def axis_passes(transform: Transform, shape: Shape, dtype: np.dtype) -> list[AxisPass] | None:
    """The passes that make up a transform, or None if one of them is left to ducc0."""
    kind, (*outer, last), _ = transform
    result = transform.result(shape, dtype)[0]
    pixels, spectrum = (result, shape) if kind == "c2r" else (shape, result)
    direction = "forward" if kind in ("forward", "r2c") else "backward"
    passes = [AxisPass(kind, *around(pixels, last), to_real(dtype))]
    passes += [AxisPass(direction, *around(spectrum, a), to_real(dtype)) for a in outer[::-1]]
    passes = [axis for axis in passes if axis.length > 1 or axis.kind != direction]
    if not passes or not all(map(_is_covered, passes)):
        return None
    return passes[::-1] if kind == "c2r" else passes


def generated_transform(
    transform: Transform, shape: Shape, dtype: np.dtype
) -> GeneratedTransform | None:
    """The transform of arrays of this kind, if it is worth generating."""
    passes = axis_passes(transform, shape, dtype) if math.prod(shape) >= _SMALLEST else None
    return GeneratedTransform(passes) if passes else None
