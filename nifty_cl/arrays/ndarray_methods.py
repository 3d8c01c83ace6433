"""The methods and attributes of an ndarray, written in terms of NumPy's functions."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..backends import array_methods
from ..backends.host import HOST
from .storage import Storage


def as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a NumPy function into the method of the same meaning."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"Like `numpy.ndarray.{function.__name__}`, on the array's device."
    return method


def _after_download(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.asnumpy(), name)(*args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Like `numpy.ndarray.{name}`. It copies a device array to the host."
    return method


def _host_only(name: str) -> property:
    def attribute(self: Storage) -> Any:
        if self._backend is not HOST:
            raise AttributeError(f"an array on {self._backend} has no .{name}; use .asnumpy()")
        return getattr(self._raw, name)

    return property(attribute, doc=f"`numpy.ndarray.{name}`, for an array on the host.")


class NdarrayMethods(Storage):
    """The part of AnyArray that needs no knowledge of devices."""

    __slots__ = ()

    if TYPE_CHECKING:

        def _execute(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def asnumpy(self) -> np.ndarray: ...

    # Scalars

    def item(self, *index: Any) -> Any:
        """Return one element as a Python number."""
        if len(index) == 1 and not isinstance(index[0], tuple):
            return self.reshape(-1)[index[0]].item()
        if index:
            return self[index[0] if len(index) == 1 else index].item()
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

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    # Elements

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __setitem__(self, index: Any, value: Any) -> None:
        self._execute(array_methods.setitem, (self, index, value), {})

    def fill(self, value: Any) -> None:
        """Set every element to one number."""
        if np.ndim(value):
            raise ValueError(f"value must be a number, got shape {np.shape(value)}")
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Sort in place."""
        self[...] = np.sort(self, axis, *args, **kwargs)

    def partition(self, kth: Any, axis: int = -1) -> None:
        """Move the `kth` smallest element to its place, and the smaller ones before it."""
        self[...] = np.partition(self, kth, axis)

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Self:
        """Return the slices for which `condition` holds."""
        return np.compress(condition, self, *args, **kwargs)

    def setflags(self, write: bool | None = None) -> None:
        """With ``write=False``, make the array read-only. This cannot be undone."""
        if write and self.readonly:
            raise ValueError("a read-only array stays so; write to a .copy() of it")
        if write is not None and not write:
            self.lock()

    tolist, tobytes, tofile = map(_after_download, ("tolist", "tobytes", "tofile"))
    dump, dumps = map(_after_download, ("dump", "dumps"))
    base, data, ctypes, flat = map(_host_only, ("base", "data", "ctypes", "flat"))
    byteswap, getfield, setfield = map(_host_only, ("byteswap", "getfield", "setfield"))

    # Computation

    all, any = as_method(np.all), as_method(np.any)
    max, min = as_method(np.max), as_method(np.min)
    argmax, argmin, argsort = as_method(np.argmax), as_method(np.argmin), as_method(np.argsort)
    sum, prod = as_method(np.sum), as_method(np.prod)
    cumsum, cumprod = as_method(np.cumsum), as_method(np.cumprod)
    mean, std, var = as_method(np.mean), as_method(np.std), as_method(np.var)
    ravel, squeeze, swapaxes = as_method(np.ravel), as_method(np.squeeze), as_method(np.swapaxes)
    diagonal, trace, dot = as_method(np.diagonal), as_method(np.trace), as_method(np.dot)
    take, repeat, nonzero = as_method(np.take), as_method(np.repeat), as_method(np.nonzero)
    put, choose = as_method(np.put), as_method(np.choose)
    argpartition = as_method(np.argpartition)
    round, searchsorted = as_method(np.round), as_method(np.searchsorted)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        """Return the values in another dtype. A copy is C-ordered unless `order` is "F"."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"casting={casting!r} forbids a cast of {self.dtype} to {dtype}")
        if order == "F":
            return self.T.astype(dtype, "C", copy=copy).T
        if not copy and self.dtype == dtype and (order != "C" or self.flags.c_contiguous):
            return self
        return self._execute(array_methods.astype, (self, np.dtype(dtype)), {})

    def copy(self, order: str = "C") -> Self:
        """Return a writable copy on the same device. It is C-ordered unless `order` is "F"."""
        return self.astype(self.dtype, order)

    def view(self, dtype: Any = None) -> Self:
        """Return the same memory, read as `dtype`."""
        return self._execute(array_methods.view, (self, self.dtype if dtype is None else dtype), {})

    def reshape(self, *shape: Any, **kwargs: Any) -> Self:
        """Return the values in another shape."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Self:
        """Return a view with the axes in another order."""
        one_sequence = len(axes) == 1 and not np.isscalar(axes[0])
        return np.transpose(self, axes[0] if one_sequence else axes or None)

    def flatten(self, order: str = "C") -> Self:
        """Return a one-dimensional copy."""
        return self.ravel(order).copy()

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> Self:
        """Return the values limited to an interval."""
        return np.clip(self, min, max, **kwargs)

    def conjugate(self) -> Self:
        """Return the complex conjugate; for a real array, the array itself."""
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    @property
    def real(self) -> Self:
        """The real part, as a view."""
        return np.real(self) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Self:
        """The imaginary part: a view, or zeros for a real array."""
        return np.imag(self)

    @imag.setter
    def imag(self, values: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of dtype {self.dtype} has no imaginary part to set")
        self.imag[...] = values

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        return self.swapaxes(-1, -2)

    @property
    def H(self) -> Self:
        """The conjugate transpose."""
        return self.T.conjugate()
