"""NVIDIA GPUs, through CuPy."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from . import cuda_calls, cuda_kernels, cuda_sparse
from .cuda_fft import CudaFourier
from .naming import qualified_name, unavailable
from .protocol import GPU, Backend, Raw, Shape, Transform


@functools.cache
def probe() -> tuple[int, str]:
    """Return the number of usable GPUs and, if it is 0, the reason and the remedy."""
    install = "install the extra that matches your driver: nifty_cl[cuda12] or nifty_cl[cuda13]"
    try:
        import cupy
    except Exception as error:  # A broken install can fail in any way.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return 0, f"CuPy is not installed; {install}"
        return 0, f"CuPy fails to import ({error!r}); uninstall it and {install}"
    try:
        count = int(cupy.cuda.runtime.getDeviceCount())
    except Exception as error:
        return 0, f"CuPy finds no working NVIDIA driver or GPU ({error}); install the driver"
    return count, "" if count else "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES"


def adopt(foreign: Any) -> Raw:
    """View another library's GPU array, such as PyTorch's or JAX's, as a CuPy array."""
    count, reason = probe()
    if not count:
        raise RuntimeError(f"a {type(foreign).__name__} on a GPU cannot be used: {reason}")
    import cupy

    return cupy.from_dlpack(foreign) if hasattr(foreign, "__dlpack__") else cupy.asarray(foreign)


def _extent(raw: Raw) -> tuple[int, int]:
    """The first address of an array's elements, and the one after the last."""
    start = raw.data.ptr
    if raw.flags.c_contiguous or not raw.size:
        return start, start + raw.nbytes
    reaches = [(length - 1) * stride for length, stride in zip(raw.shape, raw.strides)]
    backwards = sum(reach for reach in reaches if reach < 0)
    return start + backwards, start + sum(reaches) - backwards + raw.itemsize


class CudaBackend(Backend):
    """One GPU. CuPy works on the current device, so every call enters this one first."""

    capabilities = GPU

    def __init__(self, device_id: int) -> None:
        import cupy

        self.cupy = cupy
        self.device_id, self.name = device_id, f"cuda:{device_id}"
        self.transforms = CudaFourier(cupy)

    def entered(self) -> Any:
        return self.cupy.cuda.Device(self.device_id)

    def describe(self) -> str:
        model = self.cupy.cuda.runtime.getDeviceProperties(self.device_id)["name"].decode()
        return f"{self.name}, {model}"

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.cupy.ndarray)

    def empty(self, shape: Shape, dtype: np.dtype) -> Raw:
        with self.entered():
            return self.cupy.empty(shape, dtype)

    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        with self.entered():
            return self.cupy.full(shape, value, dtype)

    def copy_from(self, raw: Raw, source: Backend) -> Raw:
        result = self.empty(raw.shape, raw.dtype)
        if isinstance(source, CudaBackend):
            with source.entered():
                dense = raw if raw.flags.c_contiguous else raw.copy()
            source.synchronize()
            with self.entered():
                result.data.copy_from_device(dense.data, dense.nbytes)
            self.synchronize()  # `dense` may be freed and reused as soon as this returns.
        else:
            with self.entered():
                result.set(np.require(raw, requirements="C"))
        return result

    def download(self, raw: Raw) -> np.ndarray:
        with self.entered():
            return raw.get()

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        counterpart = cuda_calls.counterpart(function)
        if counterpart is None:
            raise unavailable(qualified_name(function), self.name)
        with self.entered():
            return counterpart(*args, **kwargs)

    def may_share_memory(self, first: Raw, second: Raw) -> bool:
        # Addresses, because two imports of another library's array have different owners.
        (start, stop), (other_start, other_stop) = _extent(first), _extent(second)
        return max(start, other_start) < min(stop, other_stop)

    def fourier(
        self, transform: Transform, raw: Raw, out: Raw = None, destroy: bool = False
    ) -> Raw:
        with self.entered():
            if out is None:
                out = self.cupy.empty(*transform.result(raw.shape, raw.dtype))
            if out.size:
                self.transforms.run(transform, raw, out, destroy)
            return out

    def sparse_product(self, starts: Raw, columns: Raw, weights: Raw, raw: Raw) -> Raw:
        with self.entered():
            return cuda_sparse.product(self.cupy, starts, columns, weights, raw)

    def dlpack(self, raw: Raw, **options: Any) -> Any:
        with self.entered():
            return raw.__dlpack__(**options)

    def cuda_array_interface(self, raw: Raw) -> dict[str, Any]:
        with self.entered():
            return dict(raw.__cuda_array_interface__)

    def address(self, raw: Raw) -> int:
        return int(raw.data.ptr)

    def alias(self, raw: Raw, offset: int, shape: Shape, dtype: np.dtype) -> Raw:
        return self.cupy.ndarray(shape, dtype, raw.data + offset)

    def queue(self) -> Hashable:
        return cuda_kernels.current_queue(self)

    def kernels(self, source: str, names: Sequence[str]) -> list[Callable[..., None]]:
        module = cuda_kernels.load(self, source)
        with self.entered():
            return [module.get_function(name) for name in names]

    def captured(self, work: Callable[[], None]) -> Callable[[], None]:
        return cuda_kernels.CapturedWork(self, work)

    def free_memory(self) -> int:
        with self.entered():
            pooled = self.cupy.get_default_memory_pool().free_bytes()
            return int(self.cupy.cuda.runtime.memGetInfo()[0] + pooled)

    def synchronize(self) -> None:
        with self.entered():
            self.cupy.cuda.get_current_stream().synchronize()
