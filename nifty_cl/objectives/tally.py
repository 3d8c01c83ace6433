"""Counts of how often models are evaluated."""

import contextvars
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_active: contextvars.ContextVar[Counter[str] | None] = contextvars.ContextVar(
    "nifty_cl.tally", default=None
)
_counting = threading.Lock()


@contextmanager
def tally() -> Iterator[Counter[str]]:
    """Count "linearisations" and "metric products" inside the block, on this rank."""
    token = _active.set(counts := Counter[str]())
    try:
        yield counts
    finally:
        _active.reset(token)


def count(what: str, times: int = 1) -> None:
    """Add to the tally, if one is being kept."""
    if (counts := _active.get()) is not None:
        with _counting:
            counts[what] += times
