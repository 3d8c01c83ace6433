"""An array that knows its device and sends NumPy-style work there."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backends import array_methods
from ..backends.devices import DeviceId, backend_for, owner_of
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw
from ..base.checks import check_shape
from . import dispatch, gate, pointwise
from .storage import Storage, check_host_creation, numeric_ndarray

_PYTHON_NUMBERS = (float, int, complex, bool)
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
    return lambda self, other: ufunc(other, self) if _is_operand(other) else NotImplemented


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return _binary(ufunc), _reflected(ufunc), lambda self, other: ufunc(self, other, out=(self,))


def _is_operand(value: Any) -> bool:
    return isinstance(value, _OPERANDS) or owner_of(value) is not None


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "AnyArray", *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"Like `numpy.ndarray.{function.__name__}`, on the array's device."
    return method


class AnyArray(Storage):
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
        backend = owner_of(obj) or HOST
        return wrap(numeric_ndarray(obj, "obj") if backend is HOST else obj, backend)

    @staticmethod
    def full(shape: Any, val: Any, device_id: DeviceId | Backend = -1) -> "AnyArray":
        """Return an array that holds the number `val` everywhere, in the dtype of `val`."""
        number = numeric_ndarray(val.asnumpy() if isinstance(val, AnyArray) else val, "val")
        if number.ndim:
            raise TypeError(f"val must be a number, got an array of shape {number.shape}")
        backend = backend_for(device_id)
        return wrap(backend.full(check_shape("shape", shape, 0), number[()], number.dtype), backend)

    # Devices

    def at(self, device_id: DeviceId | Backend, check_fail: bool = True) -> "AnyArray":
        """Return the array on a device: itself if it is there, else a copy.

        ``check_fail=False`` exempts the copy from ``fail_on_device_copy``.
        """
        target = backend_for(device_id)
        if target is self._backend:
            return self
        moved = wrap(gate.transfer(self._raw, self._backend, target, guarded=check_fail), target)
        return moved.lock() if self._locked else moved

    def asnumpy(self) -> np.ndarray:
        """Return an ndarray: the data themselves on the host, a copy from a device."""
        values = gate.transfer(self._raw, self._backend, HOST)
        if self._locked:
            values.setflags(False)
        return values

    # NumPy's protocols

    def _execute(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Every operation passes here, so that a subclass can record it instead."""
        for array in dispatch.leaves((args, tuple(kwargs.values())), []):
            if type(array) is not AnyArray:
                return array._execute(function, args, kwargs)
        return dispatch.execute(function, args, kwargs, wrap)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        for operand in inputs:
            if getattr(operand, "__array_ufunc__", True) is None:
                return NotImplemented
        if method != "__call__":
            return self._execute(getattr(ufunc, method), inputs, kwargs)
        if len(kwargs.get("out", ())) == 1:
            kwargs["out"] = kwargs["out"][0]
        result = self._execute(ufunc, inputs, kwargs)
        return wrap(np.asarray(result), HOST) if isinstance(result, np.generic) else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _FROM_METADATA:
            return function(*map(_placeholder, args), **kwargs)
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
            return f"AnyArray({np.array2string(self._raw, separator=', ', prefix='AnyArray(')}, dtype={self.dtype})"
        return f"AnyArray(shape={self.shape}, dtype={self.dtype}, on {self._backend})"

    # Scalars

    def item(self, *index: Any) -> Any:
        """Return one element as a Python number."""
        if index:
            element = (
                self.reshape(-1)[index[0]]
                if np.ndim(index) == len(index) == 1
                else self[index[0] if len(index) == 1 else index]
            )
            return element.item()
        if self.size != 1:
            raise ValueError(f"only an array of one element is a scalar, got shape {self.shape}")
        return self.asnumpy().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"an array of shape {self.shape} has no truth value; use .any() or .all()"
            )
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"only an integer scalar is an index, got {self.dtype} {self.shape}")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else format(str(self), spec)

    # Indexing

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return self._execute(array_methods.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        self._execute(array_methods.setitem, (self, index, value), {})

    # Arithmetic

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __hash__ = None  # type: ignore[assignment]
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)

    # Methods of ndarray

    all, any = _method(np.all), _method(np.any)
    max, min = _method(np.max), _method(np.min)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    sum, prod = _method(np.sum), _method(np.prod)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    diagonal, trace, dot = _method(np.diagonal), _method(np.trace), _method(np.dot)
    take, repeat, nonzero = _method(np.take), _method(np.repeat), _method(np.nonzero)
    round, searchsorted = _method(np.round), _method(np.searchsorted)

    def astype(self, dtype: Any, copy: bool = True) -> "AnyArray":
        """Return the values in another dtype."""
        if not copy and self.dtype == dtype:
            return self
        return self._execute(array_methods.astype, (self, np.dtype(dtype)), {})

    def copy(self) -> "AnyArray":
        """Return a writable, C-ordered copy on the same device."""
        return self.astype(self.dtype)

    def view(self, dtype: Any = None) -> "AnyArray":
        """Return the same memory, read as `dtype`."""
        return self._execute(array_methods.view, (self, self.dtype if dtype is None else dtype), {})

    def reshape(self, *shape: Any, **kwargs: Any) -> "AnyArray":
        """Return the values in another shape."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> "AnyArray":
        """Return a view with the axes in another order."""
        return np.transpose(
            self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
        )

    def flatten(self, order: str = "C") -> "AnyArray":
        """Return a one-dimensional copy."""
        return self.ravel(order).copy()

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> "AnyArray":
        """Return the values limited to an interval."""
        return np.clip(self, min, max, **kwargs)

    def conjugate(self) -> "AnyArray":
        """Return the complex conjugate; for a real array, the array itself."""
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    @property
    def real(self) -> "AnyArray":
        return np.real(self) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> "AnyArray":
        return np.imag(self)

    @property
    def T(self) -> "AnyArray":
        return self.transpose()

    @property
    def H(self) -> "AnyArray":
        """The conjugate transpose."""
        return self.T.conjugate()

    def vdot(self, x: Any) -> Any:
        """Return the sum of ``conj(self) * x`` as a number, accumulated in double precision."""
        product = self.conjugate().reshape(-1) * AnyArray(x).reshape(-1)
        return product.sum(dtype=np.result_type(product.dtype, np.float64)).item()

    def norm(self, ord: float = 2) -> float:
        """Return the vector norm of all elements, accumulated in double precision."""
        size = abs(self.astype(np.result_type(self.dtype, np.float64), copy=False))
        if ord in (np.inf, -np.inf):
            return float(size.max() if ord > 0 else size.min()) if self.size else 0.0
        if ord == 0:
            return float((size != 0).sum())
        return float((size**ord).sum()) ** (1 / ord)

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


_FROM_METADATA = frozenset(
    {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast}
)


def _placeholder(value: Any) -> Any:
    if isinstance(value, AnyArray):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return value


def _restore(values: np.ndarray, device_id: int, locked: bool) -> AnyArray:
    backend = backend_for(device_id)
    array = wrap(
        gate.transfer(values if locked else np.require(values, requirements="W"), HOST, backend),
        backend,
    )
    return array.lock() if locked else array


def frozen(values: Any, name: str = "the array") -> AnyArray:
    """Return `values` as a locked AnyArray that no earlier reference can change.

    An AnyArray is locked and shared, unless a writable view of it exists. Other input is copied.
    """
    if isinstance(values, AnyArray):
        return (values.copy() if values._aliased else values).lock()
    backend = owner_of(values) or HOST
    if backend is HOST:
        return wrap(np.array(numeric_ndarray(values, name), order="C"), HOST).lock()
    return wrap(values, backend).copy().lock()
