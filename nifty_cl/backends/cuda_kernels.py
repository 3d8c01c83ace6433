"""Generated kernels on a GPU: compiling them with NVRTC, and replaying steps as a CUDA graph."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cuda import CudaBackend

_PER_THREAD_STREAM = 2  # One handle, which means another stream in each thread.
_per_thread = threading.local()


@functools.lru_cache(maxsize=256)
def load(backend: "CudaBackend", source: str) -> Any:
    """Compile a module. CuPy keeps the binary on disk."""
    with backend.entered():
        module = backend.cupy.RawModule(code=source)
        module.compile()
        return module


def current_queue(backend: "CudaBackend") -> tuple[int, int]:
    """What tells the current stream from others."""
    with backend.entered():
        handle = backend.cupy.cuda.get_current_stream().ptr
    return handle, threading.get_ident() if handle == _PER_THREAD_STREAM else 0


@contextmanager
def _on_side_stream(backend: "CudaBackend") -> Iterator[Any]:
    """The default stream cannot be captured. FFT plans belong to a stream, so it is reused."""
    streams = vars(_per_thread).setdefault("streams", {})
    if backend not in streams:
        streams[backend] = backend.cupy.cuda.Stream(non_blocking=True)
    backend.synchronize()
    with streams[backend] as stream:
        yield stream
    stream.synchronize()


class CapturedWork:
    """Runs `work` once, and repeats it at each call as one CUDA graph.

    `work` must neither copy to or from the host nor wait for the device.
    """

    def __init__(self, backend: "CudaBackend", work: Callable[[], None]) -> None:
        self._backend, cupy = backend, backend.cupy
        # The graph keeps using the temporaries of library calls, so nobody else may get them.
        self._pool = cupy.cuda.MemoryPool()
        with (
            backend.entered(),
            _on_side_stream(backend) as stream,
            cupy.cuda.using_allocator(self._pool.malloc),
        ):
            work()  # This makes the plans and the allocations, which a capture forbids.
            stream.begin_capture()
            try:
                work()
            finally:
                self._graph = stream.end_capture()
            cached = (node.plan for _, node in cupy.fft.config.get_plan_cache())
            self._plans = [*backend.transforms.plans(), *cached]

    def __call__(self) -> None:
        with self._backend.entered():
            self._graph.launch(self._backend.cupy.cuda.get_current_stream())
