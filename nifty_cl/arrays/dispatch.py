"""Run a NumPy call on the device where its arguments live."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import array_methods, cupy_api
from ..backends.devices import owner_of
from ..backends.hidden_reads import hidden_reads, reader_name
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw
from ..base.units import warn_of_unit
from . import arguments, gate, overlap
from .storage import Storage, leaves

Wrap = Callable[[Raw, Backend], Any]

_WRITE_TO_FIRST = frozenset(
    {
        array_methods.setitem,
        np.copyto,
        np.put,
        np.putmask,
        np.place,
        np.fill_diagonal,
        np.put_along_axis,
    }
)
# These write to no argument, so a call on one host array needs no checks.
_FREQUENT = frozenset(
    {array_methods.getitem, array_methods.astype, np.reshape, np.transpose, np.ravel}
    | {np.real, np.imag, np.broadcast_to}
)
_READ_ONLY_VIEWS = (np.broadcast_to, np.diagonal, np.lib.stride_tricks.sliding_window_view)
# These hand views of their second or third argument to a function of the user's.
_CALL_BACK = (np.apply_along_axis, np.apply_over_axes)
_VERDICTS = tuple(getattr(np, name) for name in cupy_api.VERDICTS)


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
    in_place = function is np.nan_to_num and not kwargs.get("copy", True)
    if args and (in_place or function in _WRITE_TO_FIRST or function.__name__ == "at"):
        targets.append(args[0])
    return [target for target in targets if target is not None]


def _raw_on_host(value: Any) -> Any:
    if isinstance(value, Storage):
        return value._raw
    if type(value) in (list, tuple):
        return type(value)([_raw_on_host(item) for item in value])
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and hasattr(value, "unit"):
        warn_of_unit(value, "an operand")
        return np.asarray(value) if value.ndim else np.asarray(value).item()
    return value


def _refuse_read_only(array: Any) -> None:
    if isinstance(array, Storage) and array.readonly:
        raise ValueError("the array is read-only; write to a .copy() of it")


def _check_targets(targets: list[Any], backend: Backend) -> None:
    for target in targets:
        _refuse_read_only(target)
        if getattr(target, "_backend", None) is not backend and backend is not owner_of(target):
            raise TypeError(f"a result on {backend} is not written to a host array; use .asnumpy()")


def _run_on_device(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], backend: Backend, writes: bool
) -> Any:
    # A raw array on a device has no read-only flag, so nothing may get the chance to write to it.
    if kwargs.pop("overwrite_input", False):
        _refuse_read_only(args[0])
    if function in _CALL_BACK:
        args = [np.copy(a) if isinstance(a, Storage) and a.readonly else a for a in args]
    args, kwargs = arguments.for_device(function, args, kwargs, backend)
    if writes:
        args, kwargs = overlap.separated(function, args, kwargs, backend)
    for nbytes in hidden_reads(function, args, kwargs):
        gate.announce((), nbytes, backend, HOST, scalar=True, hidden_in=reader_name(function))
    return backend.call(function, args, kwargs)


def _wrapped(value: Any, arrays: list[Any], backend: Backend, wrap: Wrap) -> Any:
    """Wrap the arrays in a result. A view inherits its parent's lock."""
    if isinstance(value, (list, tuple)):
        items = [_wrapped(item, arrays, backend, wrap) for item in value]
        return getattr(value, "_make", type(value))(items)
    if backend is HOST:
        if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
            return value
    elif not backend.is_array(value):
        return value
    for array in arrays:
        if value is array._raw:
            return array
    wrapped = wrap(value, backend)
    if getattr(value, "base", True) is None:
        return wrapped
    for array in arrays:
        if array._backend is backend and backend.may_share_memory(value, array._raw):
            if array.readonly:
                wrapped.lock()._aliased = array._aliased
            else:
                wrapped._aliased = array._aliased = True
    return wrapped


def execute(
    function: Callable[..., Any],
    args: Any,
    kwargs: dict[str, Any],
    wrap: Wrap,
    arrays: list[Any] | None = None,
) -> Any:
    """Call `function` on raw arrays and wrap its result. `arrays` are the arguments' `leaves`."""
    if arrays is None:
        arrays = leaves((*args, *kwargs.values()), [])
    if len(arrays) == 1 and not kwargs and function in _FREQUENT:
        array = arrays[0]
        if array is args[0] and array._backend is HOST:
            return _wrapped(function(array._raw, *args[1:]), arrays, HOST, wrap)
    backend = common_backend(arrays)
    if backend is not HOST:
        function, args, kwargs = arguments.canonical(function, args, kwargs)
    if targets := written_by(function, args, kwargs):
        _check_targets(targets, backend)
    if backend is HOST:
        raw_kwargs = {key: _raw_on_host(value) for key, value in kwargs.items()}
        raw_args = _raw_on_host(args)
        if targets and len(arrays) > 1 and not isinstance(function, np.ufunc):
            raw_args, raw_kwargs = overlap.separated(function, raw_args, raw_kwargs, HOST)
        result = function(*raw_args, **raw_kwargs)
    else:
        result = _run_on_device(function, args, kwargs, backend, bool(targets))
    out = kwargs.get("out")
    if isinstance(out, tuple):
        return tuple(
            _wrapped(value, arrays, backend, wrap) if given is None else given
            for given, value in zip(out, result)
        )
    if out is not None:
        return out
    result = _wrapped(result, arrays, backend, wrap)
    if backend is not HOST:
        if function in _READ_ONLY_VIEWS or (function is np.diag and result.ndim == 1):
            view = wrap(result._raw, backend).lock()  # `result` may be the argument itself.
            view._aliased = result._aliased = result._aliased or not result.readonly
            return view
        if function in _VERDICTS:
            return bool(result)
    return result
