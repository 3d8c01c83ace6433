"""Calling operators that may hold state, and so must not run in two threads at once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ..algebra.interception import intercepted_call
from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..base.locks import lock_of
from ..base.threads import in_turn

Result = TypeVar("Result")

_INVERSE_MODES = (LinearOperator.INVERSE_TIMES, LinearOperator.ADJOINT_INVERSE_TIMES)


def apply_alone(
    op: Operator, apply: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result:
    """Return ``apply(op, *args, **kwargs)``, with locks that an operator's own threads can pass.

    Operators may share state with each other, so the samples of a run take turns. Runs in users'
    threads wait only for the operators that they share.
    """
    mode = args[1] if args[1:] else kwargs.get("mode")
    # An inverse may have its own threads solve with the operator itself.
    lock = lock_of(op, isinstance(op, LinearOperator) and mode in _INVERSE_MODES)

    def call() -> Result:
        with lock:
            return guarded(functools.partial(apply, op, *args, **kwargs))

    return in_turn(call)


def _alone_unless_thread_safe(
    op: Operator, apply: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result:
    if op._is_thread_safe:
        return apply(op, *args, **kwargs)
    return apply_alone(op, apply, args, kwargs)


def guarded(function: Callable[..., Result], *args: object) -> Result:
    """Call `function`, with `apply_alone` for each operator in it that may hold state."""
    return intercepted_call(_alone_unless_thread_safe, function, *args)
