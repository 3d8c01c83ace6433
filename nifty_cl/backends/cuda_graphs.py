"""Recording work on a GPU as a CUDA graph."""

import gc
import weakref
from collections.abc import Callable, Hashable
from types import ModuleType

from .cuda_fft import CudaFourier, Plan
from .cuda_memory import Block
from .protocol import Raw

Action = Callable[[], None]


class CudaGraph:
    """A recording, with the plans and the temporaries that it uses."""

    def __init__(self, graph: Raw, plans: dict[Hashable, Plan], blocks: set[Block]) -> None:
        self._graph, self.plans, self.blocks = graph, plans, blocks

    @property
    def is_valid(self) -> bool:
        return self._graph is not None

    def release(self) -> None:
        """Give up its memory. Launches that are under way are not affected."""
        self._graph, self.plans, self.blocks = None, {}, set()

    def launch(self) -> None:
        """Repeat the work, in the current stream. Its device must be the current one."""
        self._graph.launch()


class Recorder:
    """Makes the graphs of one thread on one GPU, which must be the current one.

    Graphs for the same queue run one after the other, so they share their temporaries.
    """

    def __init__(self, cupy: ModuleType, transforms: CudaFourier) -> None:
        self._cupy, self._transforms = cupy, transforms
        self._graphs: weakref.WeakKeyDictionary[CudaGraph, Hashable] = weakref.WeakKeyDictionary()
        self._stream: Raw = None

    def release_all(self) -> None:
        """Make all graphs give up their memory."""
        for graph in list(self._graphs):
            graph.release()

    def record(
        self, work: Action, queue: Hashable, free_caches: Action, like: CudaGraph | None
    ) -> CudaGraph:
        """Do `work` once, and record it. It must neither copy to or from the host nor wait.

        A capture cannot make plans or upload tables. So the work runs once before it, unless a
        graph `like` it has done so.
        """
        cuda = self._cupy.cuda
        home, allocate = cuda.get_current_stream(), cuda.get_allocator()
        others = [graph for graph, own in self._graphs.items() if own == queue]
        known = {block for graph in others for block in graph.blocks}
        plans, used = (dict(like.plans), set(like.blocks)) if like else ({}, set())

        def allocated(size: int) -> Raw:
            with home:  # CuPy sorts free memory by the stream that used it.
                try:
                    pointer = allocate(size)
                except MemoryError:
                    free_caches()
                    pointer = allocate(size)
            home.synchronize()
            return pointer

        def temporary(size: int) -> Raw:
            fitting = (own for own in known if own.is_free and size <= own.size <= 2 * size)
            block = min(fitting, key=lambda own: (own not in used, own.size), default=None)
            if block is None:
                known.add(block := Block(self._cupy, allocated(size), size))
            used.add(block)
            return block.lend()

        # The default stream cannot be captured.
        side = self._stream = self._stream or cuda.Stream(non_blocking=True)
        try:
            with side, cuda.using_allocator(temporary), self._transforms.recording(queue, plans):
                if like is None:
                    home.synchronize()
                    work()
                graph = CudaGraph(_captured(side, work), plans, used)
            if like is not None:
                graph.launch()
        finally:
            if like is None:
                side.synchronize()
            # What outlives the work, such as a table, must not be anybody's temporary.
            kept = {block for block in used if not block.is_free}
            for other in others:
                if other.blocks & kept:
                    other.release()
        if kept:
            graph.release()
        self._graphs[graph] = queue
        return graph


def _captured(stream: Raw, work: Action) -> Raw:
    collects = gc.isenabled()
    gc.disable()  # Freeing a plan or a module waits for the device, which spoils a capture.
    try:
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
        return graph
    finally:
        if collects:
            gc.enable()
