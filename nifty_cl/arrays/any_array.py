"""An array that knows its device and sends NumPy-style work there."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..backends import array_methods
from ..backends.devices import DeviceId, as_raw, backend_for, owner_of
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw, check_device_dtype
from ..base.checks import check_shape
from ..base.log import logger
from . import array_api, dispatch, gate, norms, pointwise
from .ndarray_methods import NdarrayMethods, as_method
from .storage import Storage, check_host_creation, leaves, numeric_ndarray

_PYTHON_NUMBERS = (float, int, complex, bool)
_DLPACK_HOST, _DLPACK_CUDA = (1, 0), 2
_OPERANDS = (Storage, np.ndarray, np.generic, list, tuple, range, *_PYTHON_NUMBERS)


def _binary(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: "AnyArray", other: Any) -> Any:
        if self._backend is HOST and type(self) is AnyArray:
            if type(other) is AnyArray and other._backend is HOST:
                return wrap(np.asarray(ufunc(self._raw, other._raw)), HOST)
            if type(other) in _PYTHON_NUMBERS:
                return wrap(np.asarray(ufunc(self._raw, other)), HOST)
        return ufunc(self, other) if _is_operand(other) else NotImplemented

    return method


def _reflected(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: "AnyArray", other: Any) -> Any:
        plain = type(self) is AnyArray and self._backend is HOST
        if plain and type(other) in _PYTHON_NUMBERS and ufunc.nout == 1:
            return wrap(np.asarray(ufunc(other, self._raw)), HOST)
        return ufunc(other, self) if _is_operand(other) else NotImplemented

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return _binary(ufunc), _reflected(ufunc), lambda self, other: ufunc(self, other, out=(self,))


def _as_array(result: Any) -> Any:
    """NumPy's scalars become 0-d arrays, as they are on a device."""
    return wrap(np.asarray(result), HOST) if isinstance(result, np.generic) else result


def _is_operand(value: Any) -> bool:
    return isinstance(value, _OPERANDS) or owner_of(value) is not None


def _is_writable_elsewhere(raw: np.ndarray, given: object) -> bool:
    """Whether `given`, its base or their views can write to `raw`, even once that is locked."""
    if raw.base is None:
        return raw.flags.writeable and raw is given
    while isinstance(raw, np.ndarray) and not raw.flags.writeable:
        raw = raw.base
    return raw is not None


class AnyArray(NdarrayMethods):
    """An array on the host or on a GPU that behaves like an ndarray.

    It wraps `obj` without a copy: an ndarray, a CuPy array, another AnyArray, or anything that
    NumPy turns into an array of numbers. Work runs where the data are. Host operands are uploaded
    when they meet a device array, and nothing but scalars is downloaded without `asnumpy` or `at`.
    """

    __slots__ = ()
    __array_priority__ = 100

    def __new__(cls, obj: Any = None) -> "AnyArray":
        if isinstance(obj, AnyArray):
            return obj
        raw, backend = as_raw(obj)
        array = wrap(numeric_ndarray(raw, "obj") if backend is HOST else raw, backend)
        array._aliased = backend is not HOST or _is_writable_elsewhere(array._raw, obj)
        return array

    @staticmethod
    def full(shape: Any, val: Any, device_id: DeviceId | Backend = -1) -> "AnyArray":
        """Return an array that holds the number `val` everywhere, in the dtype of `val`."""
        number = numeric_ndarray(val.asnumpy() if isinstance(val, AnyArray) else val, "val")
        if number.ndim:
            raise TypeError(f"val must be a number, got an array of shape {number.shape}")
        backend = backend_for(device_id)
        if backend is not HOST:
            check_device_dtype(number.dtype)
        return wrap(backend.full(check_shape("shape", shape, 0), number[()], number.dtype), backend)

    # Devices

    def at(self, device_id: DeviceId | Backend, check_fail: bool = True) -> "AnyArray":
        """Return the array on the device `device_id`: itself if it is there, and otherwise a copy.

        With ``check_fail=False``, the copy is allowed even if the setting ``fail_on_device_copy``
        or ``fail_on_scalar_read`` is on.
        """
        target = backend_for(device_id)
        if target is self._backend:
            return self
        moved = wrap(gate.transfer(self._raw, self._backend, target, guarded=check_fail), target)
        return moved.lock() if self._locked else moved

    def asnumpy(self) -> np.ndarray:
        """Return the values as an ndarray. They are shared on the host, and copied from a GPU."""
        values = gate.transfer(self._raw, self._backend, HOST)
        if self._locked:
            values.setflags(False)
        return values

    @property
    def device(self) -> str:
        """The device by name: "cpu" or "cuda:N"."""
        return "cpu" if self._backend is HOST else f"cuda:{self.device_id}"

    def to_device(self, device: DeviceId | Backend, *, stream: None = None) -> "AnyArray":
        """The same as `at`, under the name that the Python array API standard uses."""
        if stream is not None:
            raise ValueError(f"stream must be None, since the current one is used, got {stream!r}")
        return self.at(device)

    # Other libraries

    @property
    def __array_namespace__(self) -> Callable[..., ModuleType]:
        # Two libraries do less with an array that has this method, so they are not shown it. SciPy
        # would refuse host arrays beside ndarrays, and xarray its indexing by labelled arrays.
        asker = sys._getframe(1).f_globals.get("__name__") or ""
        if asker.startswith(("scipy.", "xarray.") if self._backend is HOST else "xarray."):
            raise AttributeError(f"{asker} takes an AnyArray through NumPy's protocols")
        return functools.partial(_array_namespace, self._backend)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_HOST if self._backend is HOST else (_DLPACK_CUDA, self.device_id)

    def __dlpack__(self, **options: Any) -> Any:
        if self._backend is not HOST and options.get("dl_device") == _DLPACK_HOST:
            if options.get("copy") is False:
                raise BufferError(f"an array on {self._backend} reaches the host only as a copy")
            return HOST.dlpack(gate.transfer(self._raw, self._backend, HOST), **options)
        if self._backend is HOST and self.readonly and options.get("max_version") is None:
            return HOST.dlpack(self._raw.copy(), **options)  # Old consumers know no read-only flag.
        capsule = self._backend.dlpack(self._raw, **options)
        self._aliased = self._aliased or not self.readonly
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface = self._backend.cuda_array_interface(self._raw)
        self._aliased = self._aliased or not self._locked
        return interface  # Never marked as read-only, because PyTorch refuses such an array.

    # NumPy's protocols

    def _execute(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Every operation passes here, so that a subclass can record it instead."""
        arrays = leaves((*args, *kwargs.values()), [])
        for array in arrays:
            if type(array) is not AnyArray:
                return array._execute(function, args, kwargs)
        return dispatch.execute(function, args, kwargs, wrap, arrays)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not kwargs and method == "__call__" and ufunc.nout == 1:
            raws = _host_operands(inputs)
            if raws is not None:
                return wrap(np.asarray(ufunc(*raws)), HOST)
        for operand in inputs:
            opts_out = getattr(operand, "__array_ufunc__", True) is None
            if opts_out or hasattr(operand, "_outranks_arrays"):
                return NotImplemented
        if len(kwargs.get("out", ())) == 1:
            kwargs["out"] = kwargs["out"][0]
        if method != "__call__":
            return self._execute(getattr(ufunc, method), inputs, kwargs)
        return _as_array(self._execute(ufunc, inputs, kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _FROM_METADATA:
            return function(*map(_placeholder, args), **kwargs)
        if function in _CONSTRUCTORS and not leaves((*args, *kwargs.values()), []):
            # Only like= names this array.
            if function in _FROM_NUMBERS:
                kwargs = {key: value for key, value in kwargs.items() if value is not None}
                return wrap(self._backend.call(function, args, kwargs), self._backend)
            return AnyArray(function(*args, **kwargs)).at(self._backend)
        return self._execute(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._backend is not HOST:
            raise TypeError(
                f"an array on {self._backend} is not copied to the host implicitly; use .asnumpy()"
            )
        return np.array(self._raw, dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.asnumpy(), self.device_id, self._locked)

    def __copy__(self) -> "AnyArray":
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "AnyArray":
        return self.copy().lock() if self._locked else self.copy()

    def __repr__(self) -> str:
        if self._backend is HOST:
            values = np.array2string(self._raw, separator=", ", prefix="AnyArray(")
            return f"AnyArray({values}, dtype={self.dtype})"
        return f"AnyArray(shape={self.shape}, dtype={self.dtype}, on {self._backend})"

    def __str__(self) -> str:
        shows_values = type(self) is AnyArray and (self._backend is HOST or self.ndim == 0)
        return str(self.asnumpy()) if shows_values else repr(self)

    def __getitem__(self, index: Any) -> "AnyArray":
        return _as_array(self._execute(array_methods.getitem, (self, index), {}))

    # Arithmetic

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _binary(np.matmul), _reflected(np.matmul)
    __divmod__, __rdivmod__ = as_method(np.divmod), _reflected(np.divmod)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __hash__ = None  # type: ignore[assignment]
    __neg__, __pos__ = as_method(np.negative), as_method(np.positive)
    __abs__, __invert__ = as_method(np.absolute), as_method(np.invert)

    def __imatmul__(self, other: Any) -> "AnyArray":  # type: ignore[misc]
        product = self @ other
        if product.shape != self.shape:
            raise ValueError(f"@= must keep the shape {self.shape}, got {product.shape}")
        np.copyto(self, product)
        return self

    # Reductions and pointwise functions

    def vdot(self, x: Any) -> Any:
        """Return the sum of ``conj(self) * x`` as a number, accumulated in double precision.

        The number is real if its imaginary part is zero, so that squared norms can be compared.
        """
        x = AnyArray(x)
        if x.size != self.size:
            raise ValueError(f"x must have {self.size} elements, got shape {x.shape}")
        is_plain = type(self) is type(x) is AnyArray and self._backend is x._backend is HOST
        if is_plain and self.shape == x.shape and self.dtype.char == x.dtype.char == "d":
            return float(np.add.reduce(self._raw * x._raw, None))  # As below, without dispatch.
        left, right = self.conjugate(), x
        if left.shape != right.shape:
            left, right = left.reshape(-1), right.reshape(-1)
        wide = np.result_type(left.dtype, right.dtype, np.float64)
        if wide.kind != "c":
            return (left.astype(wide, copy=False) * right).sum().item()
        # A complex product may use fused multiply-adds, whose imaginary parts do not cancel.
        left, right = left.astype(wide, copy=False), right.astype(wide, copy=False)
        real = (left.real * right.real - left.imag * right.imag).sum()
        imag = (left.real * right.imag + left.imag * right.real).sum()
        number = (real + 1j * imag).item()
        return number if number.imag else number.real

    def norm(self, ord: float | None = 2) -> float:
        """Return the vector norm of all elements, accumulated in double precision."""
        return float(norms.norm([self], ord))

    def ptw(self, op: str, *args: Any, **kwargs: Any) -> "AnyArray":
        """Apply the pointwise function named `op`."""
        return AnyArray(pointwise.lookup(op)[0](self, *args, **kwargs))

    def ptw_with_deriv(self, op: str, *args: Any, **kwargs: Any) -> tuple["AnyArray", "AnyArray"]:
        """Return the pointwise function named `op` and its derivative."""
        value, slope = pointwise.lookup(op)[1](self, *args, **kwargs)
        return AnyArray(value), AnyArray(slope)


def wrap(raw: Raw, backend: Backend) -> AnyArray:
    """The unchecked constructor."""
    if backend is HOST:
        check_host_creation(raw)
    array = object.__new__(AnyArray)
    array._raw, array._backend = raw, backend
    array._locked = array._aliased = False
    return array


@functools.cache
def _namespace_on(backend: Backend) -> ModuleType:
    return array_api.namespace(wrap(backend.empty((0,), np.dtype(float)), backend))


def _array_namespace(backend: Backend, *, api_version: str | None = None) -> ModuleType:
    if api_version not in (None, *array_api.VERSIONS):
        raise ValueError(f"api_version must be one of {array_api.VERSIONS}, got {api_version!r}")
    return _namespace_on(backend)


def _host_operands(inputs: tuple[Any, ...]) -> list[Any] | None:
    """The raw operands, if all are plain host arrays or Python numbers."""
    raws = []
    for operand in inputs:
        if type(operand) is AnyArray and operand._backend is HOST:
            raws.append(operand._raw)
        elif type(operand) in _PYTHON_NUMBERS:
            raws.append(operand)
        else:
            return None
    return raws


_FROM_NUMBERS = frozenset({np.arange, np.empty, np.eye, np.identity, np.ones, np.tri, np.zeros})
_CONSTRUCTORS = _FROM_NUMBERS | {np.array, np.asanyarray, np.asarray, np.ascontiguousarray, np.full}
_FROM_METADATA = frozenset(
    {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast}
)


def _placeholder(value: Any) -> Any:
    if isinstance(value, AnyArray):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return value


_warn_once = functools.lru_cache(maxsize=16)(logger.warning)


def _restore(values: np.ndarray, device_id: int, locked: bool) -> AnyArray:
    try:
        backend = backend_for(device_id)
    except RuntimeError as absent:  # Results from a GPU must stay readable on a laptop.
        _warn_once(f"Loading arrays to the host, because {absent}")
        backend = HOST
    if not locked:
        values = np.require(values, requirements="W")
    array = wrap(gate.transfer(values, HOST, backend), backend)
    return array.lock() if locked else array


def frozen(values: Any, name: str = "the array") -> AnyArray:
    """Return `values` as a locked AnyArray that no earlier reference can change.

    An AnyArray is locked and shared, unless other arrays may write to its memory.
    Other input is copied.
    """
    if isinstance(values, AnyArray):
        return (values.copy() if values._aliased else values).lock()
    values, backend = as_raw(values)
    if backend is HOST:
        return wrap(np.array(numeric_ndarray(values, name), order="C"), HOST).lock()
    return wrap(values, backend).copy().lock()
