"""The user's functions that run after each iteration."""

import inspect
from typing import Any

from ...base import mpi
from ...base.checks import describe


def _accepted_count(name: str, function: Any, counts: tuple[int, ...], wanted: str) -> int:
    """The first of `counts` that `function` accepts as its number of arguments."""
    if not callable(function):
        raise TypeError(f"{name} must be None or a function of {wanted}, got {describe(function)}")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions do not tell.
        return counts[-1]
    for count in counts:
        try:
            if count <= len(signature.parameters) or count == counts[-1]:
                signature.bind(*range(count))
                return count
        except TypeError:
            continue
    raise TypeError(f"{name} must take {wanted}, got a function of {signature}")


class Callbacks:
    """`inspect_callback` and `terminate_callback`, checked before the first iteration."""

    def __init__(self, inspecting: Any, terminating: Any) -> None:
        self._inspecting, self._terminating = inspecting, terminating
        if inspecting is not None:
            wanted = "the samples, and optionally the iteration's index"
            self._count = _accepted_count("inspect_callback", inspecting, (2, 1), wanted)
        if terminating is not None:
            _accepted_count("terminate_callback", terminating, (1,), "the iteration's index")

    def want_to_stop(self, samples: Any, index: int, comm: Any) -> bool:
        """Call both. One rank that wants to stop, as by its own clock, stops all."""
        if self._inspecting is not None:
            self._inspecting(*(samples, index)[: self._count])
        if self._terminating is None:
            return False
        return any(mpi.gather_integers(bool(self._terminating(index)), comm))
