"""Turn the arguments of a NumPy call into those that a device takes.

CuPy refuses host data in some places and uploads it silently in others. Here all of it passes the
gate, while shapes, axes and the like stay on the host.
"""

import functools
import inspect
import itertools
from typing import Any, NamedTuple

import numpy as np

from ..backends import array_methods, cupy_api
from ..backends.host import HOST
from ..backends.naming import qualified_name
from ..backends.protocol import Backend, Function
from . import gate
from .storage import Storage, leaves, numeric_ndarray

Call = tuple[Function, tuple[Any, ...], dict[str, Any]]

# Parameters of NumPy's functions, by the way in which their values are treated.
_SETTINGS = frozenset(
    {"shape", "newshape", "new_shape", "window_shape", "dims", "axis", "axes", "axis1", "axis2"}
    | {"source", "destination", "shift", "reps", "indices_or_sections", "s", "n", "k", "kth"}
    | {"pad_width", "constant_values", "end_values", "stat_length", "range", "offset", "minlength"}
    | {"decimals", "num", "optimize", "ord", "funclist", "requirements"}
)
_SEQUENCES = frozenset({"arrays", "tup", "condlist", "choicelist", "multi_index"})
_STACKED = frozenset({"choices", "keys"})
_NEVER_SCALARS = frozenset({"a", "b", "v", "condition", "xp", "fp", "a2", "ar2", "test_elements"})
_NUMBERS = (int, float, complex, np.number, np.bool_)

# CuPy lacks these ufunc methods, but has the reductions under other names.
_REDUCTIONS = {
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.logical_and.reduce: np.all,
    np.logical_or.reduce: np.any,
}


class _Signature(NamedTuple):
    names: tuple[str, ...]
    leading: int  # How many go by position. CuPy renames those, and reorders the others.
    defaults: dict[str, Any] = {}


# Functions written in C have no signature in older versions of NumPy.
_SIGNATURES = {
    np.bincount: _Signature(("x", "weights", "minlength"), 1),
    np.concatenate: _Signature(("arrays", "axis", "out"), 1),
    np.copyto: _Signature(("dst", "src", "casting", "where"), 2),
    np.dot: _Signature(("a", "b", "out"), 2),
    np.empty_like: _Signature(("a", "dtype", "order", "subok", "shape"), 1),
    np.inner: _Signature(("a", "b"), 2),
    np.lexsort: _Signature(("keys", "axis"), 1),
    np.putmask: _Signature(("a", "mask", "values"), 3),
    np.ravel_multi_index: _Signature(("multi_index", "dims", "mode", "order"), 2),
    np.reshape: _Signature(("a", "shape", "order"), 2),
    np.unravel_index: _Signature(("indices", "shape", "order"), 2),
    np.vdot: _Signature(("a", "b"), 2),
    np.where: _Signature(("condition", "x", "y"), 3),
    np.interp: _Signature(("v", "xp", "fp", "left", "right", "period"), 3),
}


@functools.lru_cache(maxsize=2048)
def _signature(function: Function) -> _Signature:
    if function in _SIGNATURES:
        return _SIGNATURES[function]
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return _Signature((), 0)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return _Signature(
        tuple(p.name for p in positional),
        sum(p.default is p.empty or p.kind is p.POSITIONAL_ONLY for p in positional),
        {p.name: p.default for p in parameters if p.default is not p.empty},
    )


def canonical(function: Function, args: Any, kwargs: dict[str, Any]) -> Call:
    """Spell a call in one way: required arguments by position, optional ones by name."""
    if function in _REDUCTIONS:
        return _REDUCTIONS[function], args, {"axis": 0, **kwargs}
    if function in array_methods.ALL or _is_ufunc_call(function):
        return function, args, kwargs
    names, leading, defaults = _signature(function)
    if len(args) > len(names):
        return function, args, kwargs
    named = dict(zip(names, args)) | kwargs
    if function is np.interp and "x" in named:
        named["v"] = named.pop("x")
    if function is np.clip:
        named = {"a_min": named.pop("min", None), "a_max": named.pop("max", None), **named}
        if named["a_min"] is None and named["a_max"] is None:
            return np.positive, (named["a"],), {"out": named.get("out")}
    named.pop("subok", None)  # Device arrays have no subclasses.
    if function is np.take_along_axis:
        named.setdefault("axis", -1)
    args = tuple(named.pop(name) for name in names[:leading] if name in named)
    for name in named.keys() & cupy_api.missing_parameters(qualified_name(function)):
        if name in defaults and _is_default(named[name], defaults[name]):
            del named[name]
    return function, args, named


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str) and value == default)


def _is_ufunc_call(function: Function) -> bool:
    return isinstance(function, np.ufunc) or isinstance(
        getattr(function, "__self__", None), np.ufunc
    )


def _operand(value: Any, backend: Backend, as_array: bool = False) -> Any:
    """Data on the device. Numbers stay numbers unless `as_array`."""
    if isinstance(value, Storage):
        return gate.transfer(value._raw, value._backend, backend)
    if isinstance(value, list | tuple) and any(a._backend is not HOST for a in leaves(value, [])):
        raise TypeError(f"a list of arrays on {backend} is not an array; join them with np.stack")
    if isinstance(value, np.ndarray | list | tuple | range) or (
        as_array and isinstance(value, _NUMBERS)
    ):
        return gate.transfer(numeric_ndarray(value, "an operand"), HOST, backend)
    return value


def _setting(name: str, value: Any) -> Any:
    """Python numbers on the host."""
    if isinstance(value, Storage):
        if value._backend is not HOST and value.size > 1:
            raise TypeError(
                f"{name} must be on the host, got an array on {value._backend}; use .asnumpy()"
            )
        value = gate.transfer(value._raw, value._backend, HOST)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value) in (list, tuple):
        return tuple(_setting(name, item) for item in value)
    return value


def with_plain_settings(function: Function, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The arguments, with Python numbers for axes, shapes and the like that are NumPy arrays."""

    def plain(name: str | None, value: Any) -> Any:
        is_setting = name in _SETTINGS and isinstance(value, np.ndarray | list | tuple)
        return _setting(str(name), value) if is_setting and not leaves(value, []) else value

    names = () if _is_ufunc_call(function) else _signature(function).names
    named = zip(itertools.chain(names, itertools.repeat(None)), args)
    return tuple(plain(*pair) for pair in named), {k: plain(k, v) for k, v in kwargs.items()}


def _on_host(part: Any) -> Any:
    """One entry of an index as NumPy would take it, unless it is on a device."""
    if isinstance(part, Storage):
        return part._raw if part._backend is HOST else part
    if isinstance(part, list | tuple | range) and not leaves(part, []):
        return np.asarray(part) if len(part) else np.zeros(0, np.intp)
    return part


def _index(index: Any, shape: tuple[int, ...], backend: Backend) -> Any:
    parts = tuple(map(_on_host, index if isinstance(index, tuple) else (index,)))
    if any(isinstance(part, np.ndarray) for part in parts) and not leaves(parts, []):
        np.empty(shape, "V0")[parts]  # Raises for positions that CuPy would wrap around.
    parts = tuple(_operand(part, backend) for part in parts)
    return parts if isinstance(index, tuple) else parts[0]


def _argument(function: Function, name: str, value: Any, backend: Backend) -> Any:
    if name in _SETTINGS:
        return _setting(name, value)
    if isinstance(value, list | tuple):
        if name == "out" or (name == "bins" and function not in (np.histogram, np.digitize)):
            return type(value)(_operand(item, backend) for item in value)
        if name in _SEQUENCES or name in _STACKED:
            items = [_operand(item, backend, True) for item in value]
            if name in _SEQUENCES:
                return items
            return backend.call(np.stack, (backend.call(np.broadcast_arrays, items, {}),), {})
    return _operand(value, backend, name in _NEVER_SCALARS)


def _positional(function: Function, args: Any, backend: Backend) -> tuple[Any, ...]:
    ufunc_call = _is_ufunc_call(function)
    if function in (array_methods.getitem, array_methods.setitem) or (
        ufunc_call and function.__name__ == "at"
    ):
        array, *values = (_operand(value, backend) for value in (args[0], *args[2:]))
        return array, _index(args[1], array.shape, backend), *values
    if ufunc_call:
        as_array = function.__name__ == "outer"
        return tuple(_operand(value, backend, as_array) for value in args)
    if function in array_methods.ALL:
        return args[0]._raw, *args[1:]
    if function is np.einsum:  # Without a formula, lists of axes stand between the operands.
        data = range(1, len(args)) if isinstance(args[0], str) else range(0, len(args) - 1, 2)
        return tuple(_operand(v, backend, True) if i in data else v for i, v in enumerate(args))
    names = (*_signature(function).names, *[""] * len(args))
    return tuple(_argument(function, name, value, backend) for name, value in zip(names, args))


def _check_levels(q: Any, top: int) -> None:
    levels: Any = q if isinstance(q, Storage) else np.asarray(q)
    if not np.all((levels >= 0) & (levels <= top)):
        raise ValueError(f"q must be from 0 to {top}, got {q}")


def for_device(
    function: Function, args: Any, kwargs: dict[str, Any], backend: Backend
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the raw arguments of a `canonical` call, with all data on the device."""
    if function in (np.quantile, np.percentile):
        _check_levels(args[1], 1 if function is np.quantile else 100)
    if function in (np.take, np.put) and kwargs.get("mode", "raise") == "raise":
        indices = _on_host(args[1])
        if not leaves(indices, []):  # Raise for positions that CuPy would wrap around.
            np.take(np.empty(np.shape(args[0]), "V0"), indices, kwargs.get("axis"))
    raw_kwargs = {name: _argument(function, name, v, backend) for name, v in kwargs.items()}
    return _positional(function, args, backend), raw_kwargs
