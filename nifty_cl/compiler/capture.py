"""Running launches as CUDA graphs, which are found again by the addresses that they use."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from ..backends.protocol import Backend, Captured

_MOST_GRAPHS = 64
# After this many graphs in a row that were not used again, addresses have to come twice.
_MOST_UNUSED = 8


class Graphs(threading.local):
    """The graphs of one program. They end with their thread, which looks after their temporaries.

    A graph holds none of the arrays that it works on. It is launched only for the same work at the
    same addresses. So it serves every later solve that gets the same memory.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._unused = backend, 0
        #: None stands for work that was done without a graph.
        self._known: OrderedDict[tuple[Hashable, Hashable], Captured | None] = OrderedDict()

    def run(self, kind: Hashable, addresses: Hashable, work: Callable[[], None]) -> None:
        """Do `work` as one graph. Works of one `kind` differ only in their `addresses`."""
        backend, known = self._backend, self._known
        key = (kind, backend.queue()), addresses
        is_seen, graph = key in known, known.pop(key, None)
        if graph is not None and graph.is_valid:
            self._unused = 0
            with backend.entered():
                graph.launch()
        elif is_seen or self._unused < _MOST_UNUSED:
            self._unused += 1
            graph = backend.captured(work, self._any_of(key[0]))
        else:
            work()
        known[key] = graph
        if len(known) > _MOST_GRAPHS:
            known.popitem(last=False)

    def _any_of(self, kind: Hashable) -> Captured | None:
        graphs = (graph for (own, _), graph in self._known.items() if own == kind)
        return next((graph for graph in graphs if graph and graph.is_valid), None)
