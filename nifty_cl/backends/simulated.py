"""Pretend GPUs that compute with NumPy and refuse what CuPy refuses."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import array_methods, cupy_api
from .host import HOST
from .naming import qualified_name, unavailable
from .protocol import (
    GPU,
    Backend,
    Function,
    Raw,
    Shape,
    Transform,
    check_alignment,
    check_device_dtype,
)
from .simulated_rules import check_call, is_allowed


class SimulatedArray:
    """Memory of a simulated device. It is no ndarray, so host code cannot use it by accident."""

    __slots__ = ("memory", "owner")
    __array_ufunc__ = None

    def __init__(self, memory: np.ndarray, owner: "SimulatedBackend") -> None:
        self.memory, self.owner = memory, owner

    shape = property(lambda self: self.memory.shape)
    dtype = property(lambda self: self.memory.dtype)
    ndim = property(lambda self: self.memory.ndim)
    size = property(lambda self: self.memory.size)
    nbytes = property(lambda self: self.memory.nbytes)
    strides = property(lambda self: self.memory.strides)
    itemsize = property(lambda self: self.memory.itemsize)

    @property
    def flags(self) -> SimpleNamespace:
        """Only the flags that CuPy has."""
        names = ("c_contiguous", "f_contiguous", "owndata")
        return SimpleNamespace(**{name: getattr(self.memory.flags, name) for name in names})

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError(f"an array on {self.owner} is not converted implicitly; use .asnumpy()")


class SimulatedBackend(Backend):
    """One pretend GPU. It has a GPU's rules and schedule, but its kernels are the host's."""

    capabilities = GPU._replace(compiles_cuda=False, captures_graphs=False)

    def __init__(self, device_id: int) -> None:
        self.device_id, self.name = device_id, f"simulated device {device_id}"

    def _open(self, value: Any) -> Any:
        if isinstance(value, SimulatedArray):
            if value.owner is not self:
                raise ValueError(f"work on {self} was given an array on {value.owner}")
            return value.memory
        if isinstance(value, np.ndarray):
            raise TypeError(f"work on {self} was given a host array of shape {value.shape}")
        return type(value)(map(self._open, value)) if type(value) in (list, tuple) else value

    def _close(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            check_device_dtype(value.dtype)
            return SimulatedArray(np.asarray(value), self)
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self._close, value))
        return value

    def is_array(self, value: Any) -> bool:
        return isinstance(value, SimulatedArray)

    def empty(self, shape: Shape, dtype: np.dtype) -> Raw:
        return self.full(shape, np.nan if dtype.kind in "fc" else 0, dtype)

    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        return SimulatedArray(HOST.full(shape, value, dtype), self)

    def copy_from(self, raw: Raw, source: Backend) -> Raw:
        return SimulatedArray(np.array(source.download(raw), order="C"), self)

    def download(self, raw: Raw, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            return self._open(raw).copy()
        out[...] = self._open(raw)
        return out

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        name = function.__name__ if function in array_methods.ALL else qualified_name(function)
        if function not in array_methods.ALL and not is_allowed(name):
            raise unavailable(name, self.name)
        args, kwargs = self._open(args), {key: self._open(value) for key, value in kwargs.items()}
        check_call(name, function, args, kwargs)
        with np.errstate(all="ignore"):  # A GPU reports no floating-point errors.
            result = function(*args, **kwargs)
        if function is array_methods.view:
            check_alignment(HOST.address(result), result.dtype)
        result = self._close(np.bool_(result) if name in cupy_api.VERDICTS else result)
        # CuPy's decompositions come as tuples without names.
        return tuple(result) if name.startswith("linalg.") and isinstance(result, tuple) else result

    def may_share_memory(self, first: Raw, second: Raw) -> bool:
        return HOST.may_share_memory(first.memory, second.memory)

    def fourier(
        self, transform: Transform, raw: Raw, out: Raw = None, destroy: bool = False
    ) -> Raw:
        return self._close(HOST.fourier(transform, self._open(raw), self._open(out), destroy))

    def sparse_product(
        self, starts: Raw, columns: Raw, weights: Raw, raw: Raw, out: Raw = None
    ) -> Raw:
        return self._close(HOST.sparse_product(*self._open((starts, columns, weights, raw, out))))

    def host_routine(self, function: Function, *raws: Raw) -> Any:
        return self._close(function(*self._open(raws)))

    def address(self, raw: Raw) -> int:
        return HOST.address(self._open(raw))

    def alias(self, raw: Raw, offset: int, shape: Shape, dtype: np.dtype) -> Raw:
        alias = HOST.alias(self._open(raw), offset, shape, dtype)
        if alias.size:
            check_alignment(HOST.address(alias), dtype)
        return SimulatedArray(alias, self)

    def free_memory(self) -> int:
        return HOST.free_memory()
