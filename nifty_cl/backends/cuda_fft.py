"""Fourier transforms on a GPU: pyvkfft where it is usable, else cuFFT."""

import atexit
import functools
import math
import os
import threading
from collections import OrderedDict
from typing import Any

from .protocol import Raw, Transform

_PLANS_PER_THREAD = 32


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


class CudaFourier:
    """The transforms of one GPU, which must be the current one."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._per_thread = threading.local()  # A plan owns its scratch memory.
        # Plans cannot be freed once pyvkfft's module is torn down.
        atexit.register(lambda: vars(self._per_thread).clear())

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
        trailing = math.prod(grid[axes[-1] + 1 :])
        if engine() == "vkfft" and (trailing == 1 or kind in ("forward", "backward")):
            self._vkfft(transform, source, out, grid)
        else:  # VkFFT's real transforms need the fastest axis.
            self._cufft(transform, source, out)

    def plans(self) -> list[Any]:
        """This thread's cached plans, for a CUDA graph to keep alive."""
        return list(vars(self._per_thread).get("plans", {}).values())

    def _vkfft(self, transform: Transform, source: Raw, out: Raw, grid: tuple[int, ...]) -> None:
        kind = transform.kind
        kept = [axis for axis, length in enumerate(grid) if length > 1]
        shape = tuple(grid[axis] for axis in kept)
        axes = tuple(kept.index(axis) for axis in transform.axes)
        real, dtype = kind in ("r2c", "c2r"), (out if kind == "c2r" else source).dtype
        stream = self._cupy.cuda.get_current_stream()
        plans = vars(self._per_thread).setdefault("plans", OrderedDict())
        key = (shape, axes, real, dtype, stream.ptr)
        if key not in plans:
            odd = real and shape[-1] % 2 == 1
            plans[key] = _vkfft_plan_class()(
                shape,
                dtype.type,
                inplace=False,
                stream=stream,
                norm=0,
                r2c=real,
                axes=axes,
                r2c_odd=odd,
            )
            if len(plans) > _PLANS_PER_THREAD:
                plans.popitem(last=False)
        plans.move_to_end(key)
        source, out = (
            array.reshape([array.shape[axis] for axis in kept]) for array in (source, out)
        )
        (plans[key].fft if kind in ("forward", "r2c") else plans[key].ifft)(source, out)

    def _cufft(self, transform: Transform, source: Raw, out: Raw) -> None:
        from cupyx.scipy import fft

        kind, axes, _ = transform
        if kind == "c2r":
            lengths = [out.shape[axis] for axis in axes]
            out[...] = fft.irfftn(source, lengths, axes, norm="forward", overwrite_x=True)
        elif kind == "backward":
            out[...] = fft.ifftn(source, axes=axes, norm="forward")
        else:
            out[...] = (fft.rfftn if kind == "r2c" else fft.fftn)(source, axes=axes)
