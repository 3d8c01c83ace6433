"""cupy.cuda.cufft: single-device plans in cuFFT's batched, strided layout."""

import math
import sys
import threading

import numpy as np

from .. import device
from . import enqueue

CUFFT_FORWARD, CUFFT_INVERSE = -1, 1
CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D = (
    0x29,
    0x2A,
    0x2C,
    0x69,
    0x6A,
    0x6C,
)
_DTYPES = {
    CUFFT_C2C: "FF",
    CUFFT_R2C: "fF",
    CUFFT_C2R: "Ff",
    CUFFT_Z2Z: "DD",
    CUFFT_D2Z: "dD",
    CUFFT_Z2D: "Dd",
}
__all__ = [name for name in dir() if name.startswith("CUFFT_")] + [
    "CuFFTError",
    "Plan1d",
    "PlanNd",
    "get_current_plan",
    "getVersion",
]
_thread = threading.local()


class CuFFTError(RuntimeError):
    pass


def get_current_plan():
    return getattr(_thread, "plan", None)


def getVersion():
    return 12000


def transform(source, target, axes, inverse):
    """The unnormalised transform that the dtypes call for. The last of `axes` is the halved one."""
    if source.dtype.kind == "f":
        return np.fft.rfftn(source, axes=axes)
    if target.dtype.kind == "f":
        return np.fft.irfftn(source, [target.shape[axis] for axis in axes], axes, norm="forward")
    return (
        np.fft.ifftn(source, axes=axes, norm="forward")
        if inverse
        else np.fft.fftn(source, axes=axes)
    )


class _Plan:
    gpus = work_area = None

    def __init__(
        self,
        shape,
        inembed,
        istride,
        idist,
        onembed,
        ostride,
        odist,
        fft_type,
        batch,
        order,
        last_axis,
        last_size,
    ):
        if batch and (not 1 <= len(shape) <= 3 or min(shape) < 1):
            raise CuFFTError(f"CUFFT_INVALID_SIZE: {shape}")
        self.shape, self.fft_type, self.batch = tuple(shape), fft_type, batch
        self.order, self.last_axis, self.last_size = order, last_axis, last_size
        self.handle, self._device, self._dtypes = (
            device.new_handle(),
            device.current.device,
            _DTYPES[fft_type],
        )
        self._layouts = (inembed, istride, idist), (onembed, ostride, odist)

    def __enter__(self):
        _thread.plan = self
        return self

    def __exit__(self, *exception):
        _thread.plan = None

    def _view(self, side, pointer):
        dtype, (embed, stride, distance), shape = (
            self._dtypes[side],
            self._layouts[side],
            self.shape,
        )
        if dtype.isupper() and not self._dtypes.isupper():
            shape = (*shape[:-1], shape[-1] // 2 + 1)
        if embed is None:
            embed, stride, distance = shape, 1, math.prod(shape)
        strides = [stride * math.prod(embed[axis + 1 :]) for axis in range(len(shape))]
        return device.view(pointer, dtype, (self.batch, *shape), (distance, *strides))

    def fft(self, a, out, direction):
        pointers = a.data.ptr, out.data.ptr
        if self._device != device.current.device:
            raise CuFFTError("CUFFT_EXEC_FAILED: the plan belongs to another device")
        if not self._dtypes.isupper():
            if pointers[0] == pointers[1]:
                device.refusal("in-place real transforms of cuFFT")()
            if any(pointer % np.dtype(self._dtypes[0].upper()).itemsize for pointer in pointers):
                raise CuFFTError("CUFFT_INVALID_VALUE: real data must be aligned like complex data")

        def work():
            source, target = map(self._view, (0, 1), pointers)
            target[...] = transform(
                source, target, range(1, source.ndim), direction == CUFFT_INVERSE
            )
            if target.dtype.kind == "f":  # cuFFT may overwrite the input of these
                source[...] = np.nan

        enqueue(device.current_stream(), work)

    def _output(self, a):
        shape = list(a.shape)
        if not self._dtypes.isupper():
            shape[self.last_axis] = self.last_size
        return tuple(shape), np.dtype(self._dtypes[1])

    def get_output_array(self, a, order="C"):
        return sys.modules["cupy"].empty(*self._output(a), order=order)

    def check_output_array(self, a, out):
        if (out.shape, out.dtype) != self._output(a):
            raise ValueError(f"the output should have shape and dtype {self._output(a)}")


class PlanNd(_Plan):
    def check_output_array(self, a, out):
        super().check_output_array(a, out)
        if any(a.flags[flag] != out.flags[flag] for flag in ["C_CONTIGUOUS", "F_CONTIGUOUS"]):
            raise ValueError("the output should be laid out like the input")


class Plan1d(_Plan):
    def __init__(self, nx, fft_type, batch, *, devices=None, out=None):
        if devices is not None:
            device.refusal("FFTs across several devices")()
        self.nx = nx
        length = nx // 2 + 1 if fft_type in (CUFFT_R2C, CUFFT_D2Z) else nx
        super().__init__((nx,), None, 1, 0, None, 1, 0, fft_type, batch, "C", -1, length)
