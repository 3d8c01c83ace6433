"""Running kernels: in index ranges on the host, and for many samples at once on a device."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import host_kernels
from ..backends.protocol import Backend, Raw
from ..base import config
from ..base.memory import encourage_reuse
from ..base.threads import parallel_map, threads_here
from . import llvm_source
from .cuda_text import BLOCK, PRELUDE
from .kernel import Kernel
from .placement import Place

_ALL_PARTS = 1 << 30


class Memory:
    """The regions of one replay, which it keeps alive for as long as a thread may use them."""

    def __init__(self, raws: list[Raw], addresses: np.ndarray, samples: int) -> None:
        self.raws, self.addresses, self.samples = raws, addresses, samples
        self.pointer: int = addresses.ctypes.data
        #: For inputs and outputs that have a row for each sample: the bytes between the rows.
        self.strides: dict[int, int] = {}

    def stride_of(self, place: Place) -> int:
        return place.stride or self.strides.get(place.region, 0)


class PlacedKernel(NamedTuple):
    kernel: Kernel
    #: The places of its buffers, and of its scratch memory if it has any.
    buffers: list[Place]
    scratch: list[Place]


Runner = Callable[[Memory], None]


@functools.cache
def _launcher() -> tuple[Callable[[int, int, int, int], None], object]:
    library = host_kernels.load(llvm_source.LAUNCHER)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)
    return signature(library["kernel"]), library


@functools.lru_cache(maxsize=1024)
def _host_library(kernel: Kernel, buffers: int) -> host_kernels.Library:
    return host_kernels.load(llvm_source.kernel_source(kernel, buffers))


class _NativeRun:
    """Kernels that one call runs in a row."""

    def __init__(self, kernels: Sequence[PlacedKernel]) -> None:
        self.parts = max(own.kernel.parts for own in kernels)
        self._libraries = [_host_library(own.kernel, len(own.buffers)) for own in kernels]
        places = ([(p.region, p.byte()) for p in own.buffers + own.scratch] for own in kernels)
        self._plan = llvm_source.launch_plan(
            [*zip((own["kernel"] for own in self._libraries), places)]
        )
        self._pointer = self._plan.ctypes.data
        # Threads that miss the cache together each link a launcher, and it keeps only one.
        self._launch, self._launcher_library = _launcher()

    def __call__(self, memory: Memory, parts: tuple[int, int] = (0, _ALL_PARTS)) -> None:
        self._launch(self._pointer, memory.pointer, *parts)


class _HostRunner:
    """Threads share out the parts of large kernels. The parts are the same for any number."""

    def __init__(self, kernels: Sequence[PlacedKernel]) -> None:
        self._whole, self._runs = _NativeRun(kernels), []
        for is_split, group in itertools.groupby(kernels, lambda own: own.kernel.parts > 1):
            run = list(group)
            self._runs += [_NativeRun([own]) for own in run] if is_split else [_NativeRun(run)]

    def __call__(self, memory: Memory) -> None:
        if self._whole.parts == 1 or (threads := threads_here()) == 1:
            return self._whole(memory)
        # After a second Ctrl-C a thread may still be at work when the replay is used again.
        memory = Memory(memory.raws.copy(), memory.addresses.copy(), 1)
        for run in self._runs:
            count = min(threads, run.parts)
            edges = (run.parts * k // count for k in range(count + 1))
            parallel_map(functools.partial(run, memory), itertools.pairwise(edges))
            run(memory, (run.parts, _ALL_PARTS))  # This adds up the parts' sums.
        return None


class Machine:
    """The host, through LLVM."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        if config.get("tune_allocator"):
            encourage_reuse()

    def scratch_bytes(self, kernel: Kernel) -> int:
        """The work space that a kernel needs for itself."""
        return llvm_source.scratch_bytes(kernel)

    def runners(self, runs: Sequence[Sequence[PlacedKernel]]) -> list[Runner]:
        """For each run of kernels, a function that launches them in turn."""
        return [_HostRunner(kernels) for kernels in runs]


def _located(places: Sequence[Place], memory: Memory) -> list[tuple[int, int]]:
    """The address of each buffer's first sample, and its stride."""
    starts = memory.addresses.tolist()
    return [(starts[p.region] + p.byte(memory.samples), memory.stride_of(p)) for p in places]


class _SimulatedMachine(Machine):
    """The host's kernels, launched with a GPU's addresses and strides."""

    def runners(self, runs: Sequence[Sequence[PlacedKernel]]) -> list[Runner]:
        def own_regions(own: PlacedKernel) -> _NativeRun:
            return _NativeRun([own._replace(buffers=[*map(Place, range(len(own.buffers)))])])

        launches = ([(own_regions(own), own.buffers) for own in run] for run in runs)
        return [functools.partial(self._launch, own) for own in launches]

    @staticmethod
    def _launch(launches: list[tuple[_NativeRun, list[Place]]], memory: Memory) -> None:
        for kernel, places in launches:
            starts, strides = np.array(_located(places, memory), np.int64).T
            for sample in range(memory.samples):
                kernel(Memory(memory.raws, starts + sample * strides, 1))


class _CudaMachine(Machine):
    """A GPU, through NVRTC."""

    def scratch_bytes(self, kernel: Kernel) -> int:
        return kernel.cuda_scratch_bytes()

    def runners(self, runs: Sequence[Sequence[PlacedKernel]]) -> list[Runner]:
        planned = [
            [(launch, k.buffers + k.scratch) for k in run for launch in k.kernel.cuda_launches()]
            for run in runs
        ]
        texts = dict.fromkeys(launch.text for run in planned for launch, _ in run)
        if not texts:
            return []
        names = {text: f"fused_{k}" for k, text in enumerate(texts)}
        source = "".join(f'extern "C" __global__ void {name}{text}' for text, name in names.items())
        functions = dict(zip(names, self._backend.kernels(PRELUDE + source, [*names.values()])))
        return [
            functools.partial(self._launch, [(functions[text], n, p) for (text, n), p in run])
            for run in planned
        ]

    def _launch(
        self, launches: list[tuple[Callable[..., None], int, list[Place]]], memory: Memory
    ) -> None:
        with self._backend.entered():
            for function, blocks, places in launches:
                arguments = tuple(itertools.chain(*_located(places, memory)))
                function((blocks, memory.samples), (BLOCK,), arguments)


def machine_for(backend: Backend) -> Machine:
    """The way in which a device runs kernels."""
    if backend.capabilities.compiles_cuda:
        return _CudaMachine(backend)
    return (_SimulatedMachine if backend.capabilities.batches_samples else Machine)(backend)
