"""The standard's functions that choose a device."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ...backends.devices import backend_for, device_count, owner_of
from ..storage import Storage, leaves

if TYPE_CHECKING:
    from ..any_array import AnyArray

Device = str | None
Shape = int | tuple[int, ...]
DType = Any
DTYPES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
"""


class Creation:
    """Makes arrays without an upload, by default on the device of `like`."""

    def __init__(self, like: "AnyArray") -> None:
        self._like, self._array = like, type(like)

    def _on(self, device: Device) -> "AnyArray":
        """An empty array on a device, for NumPy's ``like=``."""
        return self._like if device in (None, self._like.device) else self._like.at(device)

    def asarray(
        self, obj: Any, /, *, dtype: DType = None, device: Device = None, copy: bool | None = None
    ) -> "AnyArray":
        if isinstance(obj, Storage):
            source = self._array(obj)
        elif leaves(obj, []):
            source = np.stack([self.asarray(item, dtype=dtype, device=device) for item in obj])
        else:
            source = self._array(obj if owner_of(obj) is not None else np.asarray(obj, dtype))
        stays = device is None and (isinstance(obj, Storage) or source.device_id >= 0)
        target = source.backend if stays else self._on(device).backend
        dtype = source.dtype if dtype is None else dtype
        must_copy = target is not source.backend or source.dtype != dtype
        if copy is False and (must_copy or isinstance(obj, list | tuple | int | float | complex)):
            raise ValueError(
                f"copy=False needs an array of {np.dtype(dtype)} on {target}, got"
                f" {type(obj).__name__} of {source.dtype} on {source.backend}"
            )
        return source.astype(dtype, copy=bool(copy) and not must_copy).at(target)

    def astype(
        self, x: "AnyArray", dtype: DType, /, *, copy: bool = True, device: Device = None
    ) -> "AnyArray":
        return self.asarray(x, dtype=dtype, device=device, copy=copy or None)

    def from_dlpack(
        self, x: Any, /, *, device: Device = None, copy: bool | None = None
    ) -> "AnyArray":
        is_known = isinstance(x, Storage) or hasattr(x, "__cuda_array_interface__")
        shared = self._array(x if is_known else np.from_dlpack(x))
        return self.asarray(shared, device=device, copy=copy)

    def full(
        self, shape: Shape, fill_value: Any, *, dtype: DType = None, device: Device = None
    ) -> "AnyArray":
        if isinstance(fill_value, Storage):
            number = self.asarray(fill_value, dtype=dtype).at(self._on(device).backend)
            return np.broadcast_to(number, shape).copy()
        return self._array.full(shape, np.asarray(fill_value, dtype), self._on(device).backend)

    def zeros(self, shape: Shape, *, dtype: DType = None, device: Device = None) -> "AnyArray":
        return self.full(shape, 0.0, dtype=dtype, device=device)

    def ones(self, shape: Shape, *, dtype: DType = None, device: Device = None) -> "AnyArray":
        return self.full(shape, 1.0, dtype=dtype, device=device)

    def full_like(
        self, x: "AnyArray", /, fill_value: Any, *, dtype: DType = None, device: Device = None
    ) -> "AnyArray":
        dtype = x.dtype if dtype is None else dtype
        return self.full(x.shape, fill_value, dtype=dtype, device=device or x.device)

    zeros_like = functools.partialmethod(full_like, fill_value=0)
    ones_like = functools.partialmethod(full_like, fill_value=1)
    empty, empty_like = zeros, zeros_like

    def arange(
        self,
        start: float,
        /,
        stop: float | None = None,
        step: float = 1,
        *,
        dtype: DType = None,
        device: Device = None,
    ) -> "AnyArray":
        start, stop = (0, start) if stop is None else (start, stop)
        limits = [self._array(limit).item() for limit in (start, stop, step)]
        dtype = np.result_type(*limits) if dtype is None else dtype
        return np.arange(*limits, dtype=dtype, like=self._on(device))

    def eye(
        self,
        n_rows: int,
        n_cols: int | None = None,
        /,
        *,
        k: int = 0,
        dtype: DType = None,
        device: Device = None,
    ) -> "AnyArray":
        return np.eye(n_rows, n_cols, k, np.dtype(dtype), like=self._on(device))

    def linspace(
        self,
        start: complex,
        stop: complex,
        /,
        num: int,
        *,
        dtype: DType = None,
        device: Device = None,
        endpoint: bool = True,
    ) -> "AnyArray":
        if num < 0:
            raise ValueError(f"num must not be negative, got {num}")
        step = (stop - start) / max(num - endpoint, 1)
        points = self.arange(num, dtype=float, device=device) * step + start
        if endpoint and num > 1:
            points[-1] = stop
        return self.asarray(points, dtype=dtype)

    def fftfreq(
        self, n: int, /, *, d: float = 1.0, dtype: DType = None, device: Device = None
    ) -> "AnyArray":
        modes = (self.arange(n, device=device) + n // 2) % n - n // 2
        return self.asarray(modes * (1 / (n * d)), dtype=dtype)

    def rfftfreq(
        self, n: int, /, *, d: float = 1.0, dtype: DType = None, device: Device = None
    ) -> "AnyArray":
        return self.asarray(self.arange(n // 2 + 1, device=device) * (1 / (n * d)), dtype=dtype)


class Info:
    """The result of ``__array_namespace_info__()``."""

    def __init__(self, device: str) -> None:
        self._device = device

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 25}

    def default_device(self) -> str:
        return self._device

    def devices(self) -> list[str]:
        return ["cpu", *(f"cuda:{index}" for index in range(device_count()))]

    def default_dtypes(self, *, device: Device = None) -> dict[str, np.dtype]:
        backend_for(device or "cpu")
        kinds = {"real floating": float, "complex floating": complex, "integral": int}
        return {kind: np.dtype(dtype) for kind, dtype in (kinds | {"indexing": int}).items()}

    def dtypes(
        self, *, device: Device = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, np.dtype]:
        backend_for(device or "cpu")
        dtypes = map(np.dtype, DTYPES.split())
        return {dtype.name: dtype for dtype in dtypes if kind is None or np.isdtype(dtype, kind)}
