"""Keep a call from reading what it is writing.

An input that shares memory with the output is copied first. A GPU's threads run in no order, and
NumPy guards against overlap only in its ufuncs and in some of its other functions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import array_methods
from ..backends.protocol import Backend, Raw

_BASIC = (int, slice, type(None), type(...))


def _selection(array: Raw, index: Any, backend: Backend) -> Raw | None:
    """The view that an index of slices and numbers selects; None for any other index."""
    parts = index if isinstance(index, tuple) else (index,)
    if not all(type(part) in _BASIC or isinstance(part, np.integer) for part in parts):
        return None
    as_view = parts if any(part is ... for part in parts) else (*parts, ...)
    return backend.call(array_methods.getitem, (array, as_view), {})


def _same_view(first: Raw, second: Raw, backend: Backend) -> bool:
    layouts = ((a.shape, a.strides, a.dtype, backend.address(a)) for a in (first, second))
    return first is second or next(layouts) == next(layouts)


def _each(function: Callable[[Raw], Raw], value: Raw) -> Raw:
    """Not a closure: one that calls itself is a cycle, which would keep the arrays alive."""
    if type(value) in (list, tuple):
        return type(value)(_each(function, part) for part in value)
    return function(value)


def separated(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], backend: Backend
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The raw arguments of a call that writes to ``out``, or else to its first argument."""
    out = kwargs.get("out")
    written = args[:1] if out is None else out if isinstance(out, tuple) else (out,)
    targets = [target for target in written if target is not None]
    # These read each element just before they write it.
    in_step = isinstance(function, np.ufunc) and function.signature is None

    def is_safe(value: Raw, target: Raw) -> bool:
        if not backend.may_share_memory(value, target):
            return True
        if function is array_methods.setitem:
            view = _selection(target, args[1], backend)
            return view is not None and (
                not backend.may_share_memory(value, view) or _same_view(value, view, backend)
            )
        return in_step and _same_view(value, target, backend)

    def safe(value: Raw) -> Raw:
        if not backend.is_array(value) or all(is_safe(value, target) for target in targets):
            return value
        return backend.call(array_methods.astype, (value, value.dtype), {})

    kept = int(out is None)
    named = {name: value if name == "out" else _each(safe, value) for name, value in kwargs.items()}
    return (*args[:kept], *_each(safe, args[kept:])), named
