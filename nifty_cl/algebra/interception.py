"""A scoped hook around every operator's `apply`, for recording, locking and diagnosis."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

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
        yield
    finally:
        _active.reset(token)


def intercepted_call(
    interceptor: Interceptor | None, function: Callable[..., Result], *args: object
) -> Result:
    """Call `function` as under `intercepting`. No Ctrl-C can leave the interceptor active."""
    context = contextvars.copy_context()
    context.run(_active.set, interceptor)
    return context.run(function, *args)


def interceptable(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an `apply` method, unless it is wrapped already."""
    if getattr(apply, "_intercepted", False):
        return apply

    @functools.wraps(apply)
    def intercepted(self: Any, *args: Any, **kwargs: Any) -> Any:
        interceptor = _active.get()
        if interceptor is None:
            return apply(self, *args, **kwargs)
        return interceptor(self, apply, args, kwargs)

    intercepted._intercepted = True  # type: ignore[attr-defined]
    return intercepted
