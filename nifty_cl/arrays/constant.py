"""Constants of operators, copied once to each device and precision that needs them."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..backends import array_methods
from ..backends.devices import DeviceId, backend_for
from ..backends.protocol import Backend
from ..base.dtypes import with_precision
from . import gate
from .any_array import AnyArray, frozen, wrap

_filling = threading.RLock()


class DeviceConstant:
    """An array that an operator keeps, with one cached copy per device and precision.

    Build it once in ``__init__`` and call ``constant.like(x)`` in ``apply``. The copies are locked,
    and pickles leave them out.
    """

    depth = 0

    def __init__(self, array: Any) -> None:
        is_field = hasattr(array, "domain")
        self._source = frozen(array.val if is_field else array, "array")
        self.shape: tuple[int, ...] = self._source.shape
        self.dtype: np.dtype = self._source.dtype
        self._copies: dict[tuple[Backend, np.dtype], AnyArray] = {}

    @property
    def backend(self) -> Backend:
        """The device on which the original lives."""
        return self._source.backend

    def like(self, x: Any) -> AnyArray:
        """Return the constant on the device of `x`, a Field or an AnyArray, and in its precision.

        Real constants stay real and complex ones complex. Integers and bools keep their dtype.
        """
        return self._get(x.backend, with_precision(self.dtype, x.dtype))

    def at(self, device_id: DeviceId | Backend, dtype: Any = None) -> AnyArray:
        """Return the constant on a device, in `dtype` if that is given."""
        return self._get(backend_for(device_id), self.dtype if dtype is None else np.dtype(dtype))

    def _get(self, backend: Backend, dtype: np.dtype) -> AnyArray:
        key = backend, dtype
        found = self._copies.get(key)
        if found is None:
            with _filling:
                found = self._copies.get(key)
                if found is None:
                    found = self._copies[key] = self._make(backend, dtype).lock()
        return found

    def _make(self, backend: Backend, dtype: np.dtype) -> AnyArray:
        source = self._source
        if backend is source.backend:
            return source.astype(dtype, copy=False)
        raw = source.val
        if dtype != source.dtype:
            raw = source.backend.call(array_methods.astype, (raw, dtype), {})
        return wrap(gate.transfer(raw, source.backend, backend), backend)

    def _refuse_use(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "a DeviceConstant is no array; use constant.like(x), which fits the input x"
        )

    __array__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse_use
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __array_ufunc__ = _refuse_use
    _outranks_arrays = True  # Or a GPU library would refuse it first, without the remedy.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_copies": {}}


class DerivedConstant(DeviceConstant):
    """A pointwise function of other constants.

    It is computed from their copies on the device that asks, so it causes no transfer of its own.
    """

    def __init__(self, function: Callable[..., AnyArray], *operands: Any) -> None:
        self._function, self._operands = function, operands
        self._parents = [operand for operand in operands if isinstance(operand, DeviceConstant)]
        self.shape = np.broadcast_shapes(*(parent.shape for parent in self._parents))
        self.dtype = np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))
        self.depth = 1 + max(parent.depth for parent in self._parents)
        self._copies = {}

    @property
    def backend(self) -> Backend:
        return max((parent.backend for parent in self._parents), key=lambda b: b.device_id)

    def _make(self, backend: Backend, dtype: np.dtype) -> AnyArray:
        values = (
            o._get(backend, with_precision(o.dtype, dtype)) if isinstance(o, DeviceConstant) else o
            for o in self._operands
        )
        return self._function(*values).astype(dtype, copy=False)
