"""A scoped hook around every operator's `apply`, for recording, locking and diagnosis."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from ..base.origin import is_built_in
from ..base.stack import deeper_stack
from .host_calls import with_host_fallback

if TYPE_CHECKING:
    from .operator import Operator

Result = TypeVar("Result")
Interceptor = Callable[[Any, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_active: contextvars.ContextVar[Interceptor | None] = contextvars.ContextVar(
    "nifty_cl.interceptor", default=None
)


@contextmanager
def intercepting(interceptor: Interceptor | None) -> Iterator[None]:
    """Replace each ``op.apply(*args)`` by ``interceptor(op, apply, args, kwargs)``."""
    token = _active.set(interceptor)
    try:
        with deeper_stack():
            yield
    finally:
        _active.reset(token)


def intercepted_call(
    interceptor: Interceptor | None, function: Callable[..., Result], *args: object
) -> Result:
    """Call `function` as under `intercepting`. No Ctrl-C can leave the interceptor active."""
    context = contextvars.copy_context()
    context.run(_active.set, interceptor)
    with deeper_stack():
        return context.run(function, *args)


def is_intercepting() -> bool:
    """Whether the caller runs under an interceptor."""
    return _active.get() is not None


def interceptable(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an `apply` method."""
    if not is_built_in(apply):
        apply = with_host_fallback(apply)

    @functools.wraps(apply)
    def intercepted(self: "Operator", *args: object, **kwargs: object) -> Any:
        interceptor = _active.get()
        if interceptor is None:
            return apply(self, *args, **kwargs)
        return interceptor(self, apply, args, kwargs)

    return intercepted


_WRAPPER = interceptable(print).__code__


def is_interceptable(apply: Callable[..., Any]) -> bool:
    """Whether `interceptable` made this function. `functools.wraps` would copy a mere mark."""
    return getattr(apply, "__code__", None) is _WRAPPER


@with_host_fallback
def _current_apply(op: "Operator", *args: object, **kwargs: object) -> Any:
    return op.apply(*args, **kwargs)


_patched_apply = interceptable(_current_apply)


def apply_of(op: "Operator") -> Callable[..., Any]:
    """``op.apply``, which passes the interceptor even if it was put there by a patch."""
    apply = op.apply
    return apply if is_interceptable(apply) else functools.partial(_patched_apply, op)
