"""The time that a run spends in users' operators."""

import contextvars
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..algebra.naming import name_and_line, runs_users_code
from ..algebra.operator import Operator
from .fates import is_replaced

Result = TypeVar("Result")

_SHARE_WORTH_A_HINT = 1 / 3


class Stopwatch:
    """Seconds by operator. Its calls take turns, so their sum is time on the clock."""

    def __init__(self) -> None:
        self._started, self._total = time.perf_counter(), 0.0
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def timed(self, op: Operator, call: Callable[[], Result]) -> Result:
        """Make a call of `op`. The time of users' operators inside counts as theirs."""
        started, before = time.perf_counter(), self._total
        result = call()
        seconds = time.perf_counter() - started
        self._seconds[name_and_line(op)] += seconds - (self._total - before)
        self._total = before + seconds
        return result

    def hint(self) -> str | None:
        """What to tell the user, if opaque calls have taken over a third of the time so far."""
        elapsed = time.perf_counter() - self._started
        if self._total <= _SHARE_WORTH_A_HINT * elapsed:
            return None
        name, seconds = max(self._seconds.items(), key=lambda item: item[1])
        return (
            f"Hint: {self._total / elapsed:.0%} of this run went into operators that are called as"
            f" they are, and {seconds / elapsed:.0%} into {name}."
            " print(ift.compile(likelihood).report()) says why, and what would make them fuse."
        )


_running: contextvars.ContextVar[Stopwatch | None] = contextvars.ContextVar(
    "nifty_cl.stopwatch", default=None
)


@contextmanager
def timing(stopwatch: Stopwatch | None) -> Iterator[None]:
    """Let `stopwatch` take the calls in a block."""
    token = _running.set(stopwatch)
    try:
        yield
    finally:
        _running.reset(token)


def timed(op: Operator, call: Callable[[], Result]) -> Result:
    """Make a call of `op`, and time it if it is a user's that no program replaces."""
    stopwatch = _running.get()
    if stopwatch is None or is_replaced(op) or not runs_users_code(op):
        return call()
    return stopwatch.timed(op, call)
