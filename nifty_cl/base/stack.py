"""Room on the call stack for work that wraps each level of a user's model in calls of its own."""

import sys

from .locks import fork_safe_lock

_FACTOR = 4  # A level of a model takes four frames or more, and an interceptor adds up to ten.

_lock = fork_safe_lock()
_holders: set[object] = set()
_limits = [0, 0]  # The user's, and the raised one.


class deeper_stack:
    """Raise Python's recursion limit within a ``with`` block.

    The limit belongs to the process, so it is put back when the last such block has ended.
    """

    def __enter__(self) -> None:
        with _lock:
            if (limit := sys.getrecursionlimit()) != _limits[1]:
                _limits[:] = limit, min(limit * _FACTOR, 2**31 - 1)
                sys.setrecursionlimit(_limits[1])
            _holders.add(self)

    def __exit__(self, *error: object) -> None:
        with _lock:
            _holders.discard(self)
            if not _holders and sys.getrecursionlimit() == _limits[1]:
                sys.setrecursionlimit(_limits[0])
                _limits[1] = 0
