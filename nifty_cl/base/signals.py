"""Keeping Ctrl-C out of code that cannot recover from it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Run the handlers of SIGINT and SIGTERM only at the end of the block.

    The block gets a function that runs them earlier, at a safe place.
    """
    waiting: list[tuple[int, FrameType | None]] = []
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}

    def deliver() -> None:
        while waiting:
            number, frame = waiting.pop(0)
            handlers[number](number, frame)

    with ExitStack() as afterwards:
        afterwards.callback(deliver)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    afterwards.callback(signal.signal, number, handler)
                    signal.signal(number, lambda *event: waiting.append(event))
        yield deliver
