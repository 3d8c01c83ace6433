"""Calling operators that may hold state, and so must not run in two threads at once."""

import contextvars
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ..algebra.host_calls import returned_to_device
from ..algebra.interception import intercepted_call
from ..algebra.linear_operator import INVERSE_MODES, LinearOperator
from ..algebra.operator import Operator
from ..base.locks import lock_of
from ..base.threads import in_turn
from .stopwatch import timed

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.001
#: For the id of each operator that is in an inverse mode: the thread that applies it.
_inverting: dict[int, int] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inverting.clear)
_notice: contextvars.ContextVar[Callable[[Operator], None] | None] = contextvars.ContextVar(
    "nifty_cl.notice", default=None
)


@contextmanager
def noticing(notice: Callable[[Operator], None]) -> Iterator[None]:
    """Tell `notice` of each operator that may hold state, before it is applied."""
    token = _notice.set(notice)
    try:
        yield
    finally:
        _notice.reset(token)


def _waits_for_threads(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    return frame is not None and frame.f_globals.get("__name__") == "threading"


def _lock_for_this_thread(op: Operator) -> "threading.RLock":
    """An inverse may have threads of its own solve with the operator. They share a second lock."""
    while (holder := _inverting.get(id(op))) not in (None, threading.get_ident()):
        if holder is not None and _waits_for_threads(holder):
            return lock_of(op, "own threads")
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return lock_of(op)


def apply_locked(
    op: Operator, apply: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result:
    """Return ``apply(op, *args, **kwargs)``, once no run in another thread is applying `op`."""
    mode = args[1] if args[1:] else kwargs.get("mode")
    if not (isinstance(op, LinearOperator) and isinstance(mode, int) and mode & INVERSE_MODES):
        with _lock_for_this_thread(op):
            return apply(op, *args, **kwargs)
    with lock_of(op):
        is_outermost = id(op) not in _inverting
        try:
            _inverting[id(op)] = threading.get_ident()
            return apply(op, *args, **kwargs)
        finally:
            if is_outermost:
                _inverting.pop(id(op), None)


def apply_alone(
    op: Operator, apply: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result:
    """`apply_locked`, and in turn with the other samples of the run, as operators may share state.

    Threads that the operator starts itself belong to no run, so they do not wait for its turn.
    """
    if (notice := _notice.get()) is not None:
        notice(op)
    result = in_turn(timed, op, functools.partial(guarded, apply_locked, op, apply, args, kwargs))
    return result if op._is_pure_call else returned_to_device(op, args[0] if args else None, result)


def alone_unless_thread_safe(
    op: Operator, apply: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result:
    """The interceptor of `guarded`."""
    if op._is_thread_safe:
        return apply(op, *args, **kwargs)
    return apply_alone(op, apply, args, kwargs)


def guarded(function: Callable[..., Result], *args: object) -> Result:
    """Call `function`, with `apply_alone` for each operator in it that may hold state."""
    return intercepted_call(alone_unless_thread_safe, function, *args)
