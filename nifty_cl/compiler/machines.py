"""Running kernels on each kind of device."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.indexing import around
from ..backends import cuda_kernels, host_kernels
from ..backends.cuda import CudaBackend
from ..backends.protocol import Backend, Raw
from ..backends.simulated import SimulatedArray, SimulatedBackend
from ..base import config
from ..base.memory import encourage_reuse
from . import cuda_source, llvm_source
from .calls import Spec
from .kernel import Kernel
from .placement import Place
from .schedule import Step

Placed = tuple[Kernel, list[Place]]
#: The most buffers that a kernel can have.
TABLE_ROOM = 512


class Addresses:
    """The addresses of a program's regions, in a form that native code can read."""

    def __init__(self, addresses: np.ndarray) -> None:
        self.table = np.concatenate([addresses, np.empty(TABLE_ROOM, np.int64)])
        self.pointer = self.table.ctypes.data
        self.room = self.pointer + addresses.nbytes


Runner = Callable[[Addresses], None]


@functools.cache
def _launcher() -> tuple[Any, Any]:
    library = host_kernels.load(llvm_source.LAUNCHER)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(library["kernel"]), library


@functools.lru_cache(maxsize=1024)
def _host_library(kernel: Kernel, buffers: int) -> Any:
    return host_kernels.load(llvm_source.kernel_source(kernel, buffers))


class _HostRunner:
    def __init__(self, kernels: Sequence[Placed]) -> None:
        self._libraries = [_host_library(kernel, len(places)) for kernel, places in kernels]
        self._plan = llvm_source.launch_plan(
            [(library["kernel"], places) for library, (_, places) in zip(self._libraries, kernels)]
        )
        self._pointer = self._plan.ctypes.data
        # Threads that miss the cache together each link a launcher, and it keeps only one.
        self._launch, self._launcher_library = _launcher()

    def __call__(self, addresses: Addresses) -> None:
        self._launch(self._pointer, addresses.pointer, addresses.room)


class HostMachine:
    """The CPU, through LLVM."""

    #: Where work is queued: a function that names the queue. Work in one queue runs in order.
    queue: Callable[[], Any] | None = None

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        if config.get("tune_allocator"):
            encourage_reuse()

    def scratch_bytes(self, step: Step) -> int:
        """The work space that a step's kernel needs for itself."""
        return 0

    def runners(self, runs: Sequence[Sequence[Placed]]) -> list[Runner]:
        """For each run of kernels, a function that launches them in turn."""
        return [_HostRunner(kernels) for kernels in runs]

    def alias(self, raw: Raw, offset: int, spec: Spec) -> Raw:
        """An array inside the memory of a contiguous one."""
        return np.ndarray(spec.shape, spec.dtype, raw, offset)


class SimulatedMachine(HostMachine):
    """A simulated device runs the host's kernels on its own memory."""

    def alias(self, raw: Raw, offset: int, spec: Spec) -> Raw:
        return SimulatedArray(super().alias(raw.memory, offset, spec), self.backend)


class CudaMachine(HostMachine):
    """A GPU, through NVRTC."""

    def __init__(self, backend: CudaBackend) -> None:
        super().__init__(backend)
        self.queue = functools.partial(cuda_kernels.current_queue, backend)

    def scratch_bytes(self, step: Step) -> int:
        root = step.roots[0]
        scanned = around(root.shape, root.attr) if root.op == "scan" else None
        return cuda_source.scratch_bytes(sum(n.op == "sum" for n in step.writes), scanned)

    def runners(self, runs: Sequence[Sequence[Placed]]) -> list[Runner]:
        planned = [
            [(launch, places) for kernel, places in run for launch in cuda_source.launches(kernel)]
            for run in runs
        ]
        texts = dict.fromkeys(launch.text for run in planned for launch, _ in run)
        if not texts:
            return []
        names = {text: f"fused_{k}" for k, text in enumerate(texts)}
        source = "".join(f'extern "C" __global__ void {name}{text}' for text, name in names.items())
        module = cuda_kernels.load(self.backend, cuda_source.PRELUDE + source)
        with self.backend.entered():
            functions = {text: module.get_function(name) for text, name in names.items()}
        return [
            functools.partial(self._launch, [(functions[text], n, p) for (text, n), p in run])
            for run in planned
        ]

    def _launch(self, launches: list[tuple[Any, int, list[Place]]], addresses: Addresses) -> None:
        starts = addresses.table[:-TABLE_ROOM].tolist()
        with self.backend.entered():
            for function, blocks, places in launches:
                pointers = tuple(starts[region] + offset for region, offset in places)
                function((blocks,), (cuda_source.BLOCK,), pointers)

    def alias(self, raw: Raw, offset: int, spec: Spec) -> Raw:
        return self.backend.cupy.ndarray(spec.shape, spec.dtype, raw.data + offset)


def machine_for(backend: Backend) -> HostMachine:
    """The way in which a device runs kernels."""
    if isinstance(backend, CudaBackend):
        return CudaMachine(backend)
    return (SimulatedMachine if isinstance(backend, SimulatedBackend) else HostMachine)(backend)
