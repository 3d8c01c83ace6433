"""NVIDIA GPUs, through CuPy."""

import atexit
import functools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from ..base.log import logger
from . import cuda_calls, cuda_sparse
from .cuda_context import Current
from .cuda_fft import CudaFourier
from .cuda_graphs import CudaGraph, Recorder
from .cuda_memory import Shelf
from .naming import qualified_name, unavailable
from .protocol import GPU, Backend, Captured, Raw, Shape, Transform, check_alignment

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_INSTALL = "install the extra that matches your driver: nifty_cl[cuda12] or nifty_cl[cuda13]"
_PER_THREAD_STREAM = 2  # One handle, which means another stream in each thread.


@functools.cache
def probe() -> tuple[int, str]:
    """Return the number of usable GPUs and, if it is 0, the reason and the remedy."""
    try:
        import cupy
    except Exception as error:  # A broken install can fail in any way.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return 0, f"CuPy is not installed; {_INSTALL}"
        return 0, f"CuPy fails to import ({error!r}); uninstall it and {_INSTALL}"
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

    raw = cupy.from_dlpack(foreign) if hasattr(foreign, "__dlpack__") else cupy.asarray(foreign)
    check_alignment(raw.data.ptr, raw.dtype)
    return raw


def _extent(raw: Raw) -> tuple[int, int]:
    """The first address of an array's elements, and the one after the last."""
    start = raw.data.ptr
    if raw.flags.c_contiguous or not raw.size:
        return start, start + raw.nbytes
    reaches = [(length - 1) * stride for length, stride in zip(raw.shape, raw.strides)]
    backwards = sum(reach for reach in reaches if reach < 0)
    return start + backwards, start + sum(reaches) - backwards + raw.itemsize


class _PerThread(threading.local):
    def __init__(self, cupy: ModuleType, transforms: CudaFourier) -> None:
        self.shelf, self.recorder = Shelf(cupy), Recorder(cupy, transforms)
        self.is_recording = False


def _on_device(
    method: Callable[Concatenate["CudaBackend", Arguments], Result],
) -> Callable[Concatenate["CudaBackend", Arguments], Result]:
    """Enter the GPU, and try again with empty caches if its memory runs out."""

    def entered(
        self: "CudaBackend", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        with Current(self.cupy, self.device_id):
            try:
                return method(self, *args, **kwargs)
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error) or self._own.is_recording:
                    raise
            self.free_caches()
            return method(self, *args, **kwargs)

    return entered


def _is_out_of_memory(error: Exception) -> bool:
    """The driver, the runtime, cuFFT and VkFFT each have words of their own for it."""
    words = "OUT_OF_MEMORY", "MemoryAllocation", "ALLOC_FAILED", "FAILED_TO_ALLOCATE"
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


@functools.lru_cache(maxsize=256)
def _module(backend: "CudaBackend", source: str) -> Any:
    """CuPy keeps the binary on disk."""
    module = backend.cupy.RawModule(code=source)
    module.compile()
    return module


class CudaBackend(Backend):
    """One GPU. CuPy works on the current device, so every call enters this one first."""

    capabilities = GPU

    def __init__(self, device_id: int) -> None:
        import cupy

        self.cupy = cupy
        self.device_id, self.name = device_id, f"cuda:{device_id}"
        self.transforms = CudaFourier(cupy, self.queue)
        self._own = _PerThread(cupy, self.transforms)
        # Graphs hold plans, which cannot be freed once pyvkfft's module is torn down.
        atexit.register(lambda: self._own.recorder.release_all())

    def entered(self) -> Current:
        return Current(self.cupy, self.device_id)

    @functools.cached_property
    def fault(self) -> str | None:
        # CuPy imports and counts GPUs even where it finds no compiler and no FFT library.
        try:
            ones = self.full((4,), 1.0, np.dtype(float))
            spectrum = self.fourier(Transform("r2c", (0,)), self.call(np.add, (ones, ones), {}))
            found = self.download(spectrum)
        except Exception as error:
            return f"a kernel or an FFT fails on {self} ({error!r}); {_INSTALL}"
        is_right = np.allclose(found, [8, 0, 0])
        return None if is_right else f"a kernel and an FFT on {self} gave {found} for [8, 0, 0]"

    def free_caches(self) -> None:
        """Give this thread's graphs, plans and spare blocks, and CuPy's, back to the driver."""
        logger.info(f"{self} frees its graphs, FFT plans and spare memory.")
        with self.entered():
            self._own.recorder.release_all()
            self._own.shelf.clear()
            self.transforms.forget_plans()
            self.cupy.get_default_memory_pool().free_all_blocks()

    def describe(self) -> str:
        model = self.cupy.cuda.runtime.getDeviceProperties(self.device_id)["name"].decode()
        return f"{self.name}, {model}"

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.cupy.ndarray)

    @_on_device
    def empty(self, shape: Shape, dtype: np.dtype) -> Raw:
        return self.cupy.empty(shape, dtype)

    @_on_device
    def reusable(self, role: Hashable, shape: Shape, dtype: np.dtype) -> Raw:
        pointer = self._own.shelf.take((role, self.queue()), math.prod(shape) * dtype.itemsize)
        return self.cupy.ndarray(shape, dtype, pointer)

    @_on_device
    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        return self.cupy.full(shape, value, dtype)

    def copy_from(self, raw: Raw, source: Backend) -> Raw:
        result = self.empty(raw.shape, raw.dtype)
        if isinstance(source, CudaBackend):
            dense = raw if raw.flags.c_contiguous else source.call(np.copy, (raw, "C"), {})
            source.synchronize()
            with self.entered():
                stream = self.cupy.cuda.get_current_stream()
                result.data.copy_from_device_async(dense.data, dense.nbytes, stream)
                stream.synchronize()  # `dense` may be freed and reused as soon as this returns.
        else:
            with self.entered():
                result.set(np.require(raw, requirements="C"))
        return result

    @_on_device
    def download(self, raw: Raw, out: np.ndarray | None = None) -> np.ndarray:
        return raw.get(out=out)

    @_on_device
    def pinned(self, nbytes: int) -> np.ndarray:
        return np.frombuffer(self.cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)

    @_on_device
    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        counterpart = cuda_calls.counterpart(function)
        if counterpart is None:
            raise unavailable(qualified_name(function), self.name)
        return counterpart(*args, **kwargs)

    def may_share_memory(self, first: Raw, second: Raw) -> bool:
        # Addresses, because two imports of another library's array have different owners.
        (start, stop), (other_start, other_stop) = _extent(first), _extent(second)
        return max(start, other_start) < min(stop, other_stop)

    @_on_device
    def fourier(
        self, transform: Transform, raw: Raw, out: Raw = None, destroy: bool = False
    ) -> Raw:
        if out is None:
            out = self.cupy.empty(*transform.result(raw.shape, raw.dtype))
        if out.size:
            self.transforms.run(transform, raw, out, destroy)
        return out

    @_on_device
    def sparse_product(
        self, starts: Raw, columns: Raw, weights: Raw, raw: Raw, out: Raw = None
    ) -> Raw:
        return cuda_sparse.product(self.cupy, starts, columns, weights, raw, out)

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
        handle = self.cupy.cuda.get_current_stream(self.device_id).ptr
        return handle, threading.get_ident() if handle == _PER_THREAD_STREAM else 0

    @_on_device
    def kernels(self, source: str, names: Sequence[str]) -> list[Callable[..., None]]:
        module = _module(self, source)
        return [module.get_function(name) for name in names]

    def captured(self, work: Callable[[], None], like: Captured | None = None) -> CudaGraph:
        own = self._own
        with self.entered():
            own.is_recording = True
            try:
                model = cast(CudaGraph | None, like)
                return own.recorder.record(work, self.queue(), self.free_caches, model)
            finally:
                own.is_recording = False

    def free_memory(self) -> int:
        with self.entered():
            pooled = self.cupy.get_default_memory_pool().free_bytes()
            return int(self.cupy.cuda.runtime.memGetInfo()[0] + pooled)

    def synchronize(self) -> None:
        with self.entered():
            self.cupy.cuda.get_current_stream().synchronize()
