"""Making a GPU the current one, without leaving a context on one that nobody uses."""

from types import ModuleType

_in_use: set[int] = set()


class Current:
    """A block in which a GPU is the current one.

    Going back to the previous GPU would create a context there, which takes about 500 MiB. Each
    thread starts on GPU 0 without having chosen it, so it is not sent back while that is unused.
    """

    __slots__ = ("_cupy", "_index", "_previous")

    def __init__(self, cupy: ModuleType, index: int) -> None:
        self._cupy, self._index = cupy, index

    def __enter__(self) -> None:
        cupy, index = self._cupy, self._index
        _in_use.add(index)
        self._previous = cupy.cuda.runtime.getDevice()
        if self._previous != index:
            if self._previous == 0 and not (
                0 in _in_use or cupy.get_default_memory_pool().total_bytes()
            ):
                self._previous = index
            cupy.cuda.runtime.setDevice(index)

    def __exit__(self, *error: object) -> None:
        if self._previous != self._index:
            self._cupy.cuda.runtime.setDevice(self._previous)
