"""Normal draws that worker threads make for coming tasks, while a device works on the current one.

The tasks have a stream each, and as a rule ask for the same draws. So workers repeat each request
of the first task on the later tasks' streams, as soon as it is made. A task takes such an array
only if its request and its generator's state are the worker's, so no bit depends on the workers.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from .memory import free_memory
from .random import NormalDraw, PrivateContext
from .threads import threads_here
from .workers import Offer

Stream = AbstractContextManager[None]

MOST_WORKERS = 8
SHARE_OF_MEMORY = 0.25


class _Drawn(NamedTuple):
    request: NormalDraw
    values: np.ndarray
    before: Mapping[str, object]
    after: Mapping[str, object]


class _Worker:
    """Draws on a copy of one task's stream, until its arrays would exceed `room` bytes."""

    def __init__(self, seed: np.random.SeedSequence, room: float) -> None:
        self._seed, self._room = seed, room
        self.requests: SimpleQueue[NormalDraw | None] = SimpleQueue()
        self._drawn: deque[_Drawn] = deque()
        self._offer = Offer(self._work)
        self._offer.submit()

    def _work(self) -> None:
        rng, used = np.random.default_rng(self._seed), 0
        # The task draws what is missing, and so meets any error itself.
        with suppress(Exception):
            while (request := self.requests.get()) is not None:
                if (used := used + request.nbytes) > self._room:
                    return
                before = rng.bit_generator.state
                self._drawn.append(_Drawn(request, request(rng), before, rng.bit_generator.state))

    def finish(self) -> None:
        """Wait for the draws that were requested."""
        self.requests.put(None)
        self._offer.close()

    def cancel(self) -> None:
        """Stop after the current draw, and drop all arrays."""
        self._room = -1
        self.finish()
        self._drawn.clear()

    def hand_out(self, request: NormalDraw, rng: np.random.Generator) -> np.ndarray:
        if self._drawn:
            drawn = self._drawn.popleft()
            # The texts also tell the two zeros apart.
            if repr(drawn.request) == repr(request) and drawn.before == rng.bit_generator.state:
                rng.bit_generator.state = drawn.after
                return drawn.values
            self._drawn.clear()
        return request(rng)


class _Streams:
    """The streams of tasks that run in order, with workers for the next `depth` of them."""

    def __init__(self, seeds: Sequence[np.random.SeedSequence], depth: int) -> None:
        self._seeds, self._depth = seeds, depth
        self._room = SHARE_OF_MEMORY * free_memory() / (depth + 1)
        self._requests: list[NormalDraw] = []
        self.workers: dict[int, _Worker] = {}

    def _lead(self, request: NormalDraw, rng: np.random.Generator) -> np.ndarray:
        self._requests.append(request)
        for worker in self.workers.values():
            worker.requests.put(request)
        return request(rng)

    @contextmanager
    def stream(self, index: int) -> Iterator[None]:
        if index:
            self.workers[index].finish()
        for later in range(index + 1, min(index + 1 + self._depth, len(self._seeds))):
            if later not in self.workers:
                self.workers[later] = worker = _Worker(self._seeds[later], self._room)
                for request in self._requests:
                    worker.requests.put(request)
        draw = self.workers[index].hand_out if index else self._lead
        with PrivateContext(self._seeds[index], draw):
            yield
        if index:
            self.workers.pop(index).cancel()


@contextmanager
def streams_of(seeds: Sequence[np.random.SeedSequence], ahead: bool) -> Iterator[list[Stream]]:
    """A `PrivateContext` for each seed. With `ahead`, one thread must enter them once, in order."""
    depth = min(threads_here() - 1, len(seeds) - 1, MOST_WORKERS) if ahead else 0
    if depth < 1:
        yield [*map(PrivateContext, seeds)]
        return
    streams = _Streams(seeds, depth)
    try:
        yield [*map(streams.stream, range(len(seeds)))]
    finally:
        for worker in streams.workers.values():
            worker.cancel()
