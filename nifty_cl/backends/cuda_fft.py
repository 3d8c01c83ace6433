"""Fourier transforms on a GPU: pyvkfft where it is usable, else cuFFT."""

import atexit
import functools
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from .protocol import Raw, Shape, Transform

_PLANS_PER_THREAD = 32
_MOST_AXES_OF_CUFFT = 3

#: One of cuFFT or VkFFT. It owns scratch memory, so it serves one thread and one stream.
Plan = Any


@functools.cache
def _vkfft_plan_class() -> Any:
    try:
        import pyvkfft.cuda
        import pyvkfft.fft
    except Exception:  # Without its CUDA library it fails in several ways.
        return None
    return pyvkfft.cuda.VkFFTApp if getattr(pyvkfft.fft, "has_cupy", False) else None


def engine() -> str:
    """Return "vkfft" or "cufft". The variable ``NIFTY_CL_GPU_FFT`` can demand either."""
    wanted = os.environ.get("NIFTY_CL_GPU_FFT", "").lower()
    if wanted not in ("", "vkfft", "cufft"):
        raise ValueError(f"NIFTY_CL_GPU_FFT must be vkfft or cufft, got {wanted!r}")
    usable = wanted != "cufft" and _vkfft_plan_class() is not None
    if wanted == "vkfft" and not usable:
        raise RuntimeError(
            "NIFTY_CL_GPU_FFT is vkfft, but no pyvkfft with CUDA support is installed"
        )
    return "vkfft" if usable else "cufft"


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.plans: OrderedDict[Hashable, Plan] = OrderedDict()
        #: While a graph is recorded: the queue in which it will run, and the plans that it uses.
        self.recording: tuple[Hashable, dict[Hashable, Plan]] | None = None


class CudaFourier:
    """The transforms of one GPU, which must be the current one. `queue` tells the streams apart.

    CuPy's own cache of plans would share one among streams, and could drop it under a graph.
    """

    def __init__(self, cupy: Any, queue: Callable[[], Hashable]) -> None:
        self._cupy, self._queue, self._own = cupy, queue, _PerThread()
        # Plans cannot be freed once pyvkfft's module is torn down.
        atexit.register(self.forget_plans)

    def forget_plans(self) -> None:
        """Free those of this thread, except where a graph uses them."""
        self._own.plans.clear()

    @contextmanager
    def recording(self, queue: Hashable, plans: dict[Hashable, Plan]) -> Iterator[None]:
        """A block that works on behalf of `queue`, prefers `plans`, and adds those that it uses."""
        self._own.recording = queue, plans
        try:
            yield
        finally:
            self._own.recording = None

    def _plan(self, key: Hashable, make: Callable[[], Plan]) -> Plan:
        plans, used = self._own.plans, self._own.recording[1] if self._own.recording else {}
        used[key] = plans[key] = used.get(key) or plans.get(key) or make()
        plans.move_to_end(key)
        while len(plans) > _PLANS_PER_THREAD and not self._own.recording:
            plans.popitem(last=False)
        return used[key]

    def run(self, transform: Transform, source: Raw, out: Raw, destroy: bool) -> None:
        """Write the transform of `source` into the C-ordered `out`."""
        kind, axes, length = transform
        grid = out.shape if kind == "c2r" else source.shape
        if kind in ("r2c", "c2r") and grid[axes[-1]] == 1:
            # There is nothing to halve, so this is a complex transform of the other axes.
            spectrum = source.astype(source.dtype.char.upper(), order="C")
            result = self._cupy.empty_like(spectrum)
            self.run(
                Transform("forward" if kind == "r2c" else "backward", axes), spectrum, result, True
            )
            out[...] = result if kind == "r2c" else result.real
            return
        axes = tuple(axis for axis in axes if grid[axis] > 1)
        if not axes:
            out[...] = source
            return
        if not source.flags.c_contiguous or source.data.ptr % 16 or (kind == "c2r" and not destroy):
            source = source.copy()
        transform = Transform(kind, axes, length)
        target = self._cupy.empty_like(out) if out.data.ptr % 16 else out
        trailing = math.prod(grid[axes[-1] + 1 :])
        if engine() == "vkfft" and (trailing == 1 or kind in ("forward", "backward")):
            self._vkfft(transform, source, target, grid)
        else:  # VkFFT's real transforms need the fastest axis.
            self._cufft(transform, source, target, grid)
        if target is not out:
            out[...] = target

    def _vkfft(self, transform: Transform, source: Raw, out: Raw, grid: Shape) -> None:
        kind = transform.kind
        kept = [axis for axis, length in enumerate(grid) if length > 1]
        shape = tuple(grid[axis] for axis in kept)
        axes = tuple(kept.index(axis) for axis in transform.axes)
        real, dtype = kind in ("r2c", "c2r"), (out if kind == "c2r" else source).dtype

        def make() -> Plan:
            options = {"norm": 0, "r2c": real, "axes": axes, "r2c_odd": real and shape[-1] % 2 == 1}
            # It does not recognise every class of stream, and would then take the default one.
            stream = self._cupy.cuda.get_current_stream().ptr
            return _vkfft_plan_class()(shape, dtype.type, inplace=False, stream=stream, **options)

        # Such a plan is tied to the stream that records, and its memory to the one that replays.
        later = self._own.recording and self._own.recording[0]
        plan = self._plan((shape, axes, real, dtype, self._queue(), later), make)
        source, out = (
            array.reshape([array.shape[axis] for axis in kept]) for array in (source, out)
        )
        (plan.fft if kind in ("forward", "r2c") else plan.ifft)(source, out)

    def _cufft(self, transform: Transform, source: Raw, out: Raw, grid: Shape) -> None:
        kind, axes, length = transform
        others = [axis for axis in range(len(grid)) if axis not in axes]
        if len(axes) > _MOST_AXES_OF_CUFFT:
            outer, inner = axes[:-_MOST_AXES_OF_CUFFT], axes[-_MOST_AXES_OF_CUFFT:]
            sign: Any = "forward" if kind in ("forward", "r2c") else "backward"
            steps = [Transform(kind, inner, length), Transform(sign, outer)]
            first, second = reversed(steps) if kind == "c2r" else steps
            between = self._cupy.empty(*first.result(source.shape, source.dtype))
            self.run(first, source, between, True)
            self.run(second, between, out, True)
        elif any(grid[axis] > 1 for axis in others if axis > axes[0]):
            order, last = (*others, *axes), tuple(range(len(others), len(grid)))
            moved = self._cupy.empty_like(target := out.transpose(order), order="C")
            self.run(Transform(kind, last, length), source.transpose(order), moved, True)
            target[...] = moved
        else:
            lengths = tuple(grid[axis] for axis in axes)
            self._cufft_of_last_axes(kind, lengths, math.prod(grid[a] for a in others), source, out)

    def _cufft_of_last_axes(
        self, kind: str, shape: Shape, batch: int, source: Raw, out: Raw
    ) -> None:
        from cupy.cuda import cufft

        ends = source.dtype.char + out.dtype.char
        names = {"FF": "C2C", "fF": "R2C", "Ff": "C2R", "DD": "Z2Z", "dD": "D2Z", "Dd": "Z2D"}

        def make() -> Plan:
            code = getattr(cufft, f"CUFFT_{names[ends]}")
            if len(shape) == 1:
                return cufft.Plan1d(shape[0], code, batch)
            half = (*shape[:-1], shape[-1] // 2 + 1)
            given, found = (half if ends[k].isupper() != ends.isupper() else shape for k in (0, 1))
            layouts = given, 1, math.prod(given), found, 1, math.prod(found)
            return cufft.PlanNd(shape, *layouts, code, batch, "C", len(shape), found[-1])

        queue = self._own.recording[0] if self._own.recording else self._queue()
        direction = cufft.CUFFT_FORWARD if kind in ("forward", "r2c") else cufft.CUFFT_INVERSE
        self._plan((shape, batch, ends, queue), make).fft(source, out, direction)
