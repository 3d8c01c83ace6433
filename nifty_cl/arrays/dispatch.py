"""Run a NumPy call on the device where its arguments live."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import array_methods
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw
from . import gate
from .storage import Storage, numeric_ndarray

Wrap = Callable[[Raw, Backend], Any]

_WRITE_TO_FIRST = frozenset(
    {
        array_methods.setitem,
        array_methods.sort,
        np.copyto,
        np.put,
        np.putmask,
        np.place,
        np.fill_diagonal,
        np.put_along_axis,
    }
)


def leaves(value: Any, found: list[Any]) -> list[Any]:
    """Append the wrapped arrays inside nested lists and tuples to `found`."""
    if isinstance(value, Storage):
        found.append(value)
    elif type(value) in (list, tuple):
        for item in value:
            leaves(item, found)
    return found


def common_backend(arrays: list[Any]) -> Backend:
    """The device on which work with these arrays runs: the one that is not the host."""
    backend: Backend = HOST
    for array in arrays:
        if array._backend is not backend and array._backend is not HOST:
            if backend is not HOST:
                raise ValueError(
                    f"operands must be on one device, got {backend} and {array._backend};"
                    " move one with .at(device_id)"
                )
            backend = array._backend
    return backend


def written_by(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a call changes."""
    out = kwargs.get("out")
    targets = list(out) if isinstance(out, tuple) else [out]
    if args and (function in _WRITE_TO_FIRST or function.__name__ == "at"):
        targets.append(args[0])
    return [target for target in targets if target is not None]


def _unwrap(value: Any, backend: Backend) -> Any:
    if isinstance(value, Storage):
        if value._backend is backend:
            return value._raw
        value = value._raw
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, backend) for item in value)
    if backend is not HOST and isinstance(value, np.ndarray):
        return gate.transfer(numeric_ndarray(value), HOST, backend)
    return value


def _lists_as_arrays(function: Callable[..., Any], args: Any) -> Any:
    """Turn lists that stand for arrays into ndarrays, so that they pass the gate."""

    def convert(value: Any) -> Any:
        plain = isinstance(value, list | range) and not leaves(value, [])
        return np.asarray(value) if plain else value

    if function in (array_methods.getitem, array_methods.setitem):
        index = tuple(map(convert, args[1])) if isinstance(args[1], tuple) else convert(args[1])
        return (args[0], index, *map(convert, args[2:]))
    return tuple(map(convert, args)) if isinstance(function, np.ufunc) else args


def execute(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], wrap: Wrap) -> Any:
    """Call `function` on raw arrays and wrap the arrays that it returns."""
    arrays = leaves(args, [])
    for value in kwargs.values():
        leaves(value, arrays)
    backend = common_backend(arrays)
    targets = written_by(function, args, kwargs)
    for target in targets:
        if isinstance(target, Storage) and target.readonly:
            raise ValueError("the array is read-only; write to a .copy() of it")
        if getattr(target, "_backend", HOST) is not backend:
            raise TypeError(f"a result on {backend} is not written to a host array; use .asnumpy()")
    if backend is not HOST:
        args = _lists_as_arrays(function, args)
    raw_kwargs = {key: _unwrap(value, backend) for key, value in kwargs.items()}
    result = backend.call(function, _unwrap(args, backend), raw_kwargs)

    def finish(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(finish, value))
        if not backend.is_array(value):
            return value
        for target in targets:
            if value is getattr(target, "_raw", target):
                return target
        wrapped = wrap(value, backend)
        if getattr(value, "base", True) is not None or any(value is a._raw for a in arrays):
            for array in arrays:
                if array._backend is backend and backend.may_share_memory(value, array._raw):
                    if array.readonly:
                        wrapped.lock()
                    else:
                        wrapped._aliased = array._aliased = True
        return wrapped

    return finish(result)
