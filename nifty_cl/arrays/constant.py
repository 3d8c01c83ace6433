"""Constants of operators, copied once to each device and precision that needs them."""

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..backends import array_methods
from ..backends.devices import DeviceId, backend_for
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.dtypes import FLOAT64, issingleprec, with_precision
from . import gate
from .any_array import AnyArray, frozen, wrap
from .magnitudes import Extent, holds, rounded, widened

_filling = threading.RLock()


class DeviceConstant:
    """A fixed array inside an operator, with one cached copy for each device and precision.

    Build it once in ``__init__``, and call ``constant.like(x)`` in ``apply`` to get the copy that
    suits the input. The copies are read-only, and are not pickled.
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

    @property
    def _is_at_hand(self) -> bool:
        """Whether `_extent` is known, or needs neither a device nor the values of a recording."""
        return self._is_on_host or vars(self).get("_extent") is not None

    @property
    def _is_on_host(self) -> bool:
        return type(self._source) is AnyArray and self._source.backend is HOST

    @functools.cached_property
    def _extent(self) -> Extent | None:
        return Extent.of_array(self._source) if type(self._source) is AnyArray else None

    def _survives(self, model: np.dtype) -> bool:
        """Whether rounding to the precision of `model` loses no entry to the ends of its range."""
        if not issingleprec(model) or self.dtype.char not in "dD":
            return True
        return self._extent is None or self._extent.fits(model)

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
        return {**{k: v for k, v in vars(self).items() if k != "_extent"}, "_copies": {}}


def in_range(
    function: Callable[[AnyArray], AnyArray], x: AnyArray, *constants: DeviceConstant
) -> AnyArray:
    """``function(x)``, through double precision if that of `x` cannot hold the `constants`."""
    for constant in constants:
        if not constant._survives(x.dtype):
            return rounded(function(widened(x)), x.dtype)
    return function(x)


def reciprocal(values: AnyArray) -> AnyArray:
    """``1 / values``, for a `DerivedConstant`."""
    return 1 / values


_BOUNDS: dict[Any, Callable[..., Extent]] = {
    operator.mul: Extent.times,
    np.multiply: Extent.times,
    operator.add: Extent.joined,
    reciprocal: lambda extent: extent.power(-1),
    np.sqrt: lambda extent: extent.power(0.5),
    np.conjugate: lambda extent: extent,
}


class DerivedConstant(DeviceConstant):
    """A sum, product, reciprocal, root or conjugate of other constants and of numbers.

    It is computed from their copies on the device that asks, so it causes no transfer of its own.
    Where single precision cannot hold one of them, it is rounded only afterwards.
    """

    _is_on_host = False

    def __init__(self, function: Callable[..., AnyArray], *operands: Any) -> None:
        self._function, self._operands = function, operands
        self._parents = [operand for operand in operands if isinstance(operand, DeviceConstant)]
        self._numbers = [o for o in operands if not isinstance(o, DeviceConstant)]
        self.shape = np.broadcast_shapes(*(parent.shape for parent in self._parents))
        self.dtype = np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))
        self.depth = 1 + max(parent.depth for parent in self._parents)
        self._is_on_host = all(parent._is_on_host for parent in self._parents)
        self._copies = {}
        extent = self._extent if all(parent._is_at_hand for parent in self._parents) else None
        if issingleprec(self.dtype) and not (
            self._operands_survive(self.dtype) and (extent or Extent()).fits(self.dtype)
        ):
            self.dtype = with_precision(self.dtype, FLOAT64)

    @property
    def backend(self) -> Backend:
        return max((parent.backend for parent in self._parents), key=lambda b: b.device_id)

    @functools.cached_property
    def _extent(self) -> Extent | None:
        """A bound, from those of the operands."""
        extents = [parent._extent for parent in self._parents]
        if None in extents:
            return None
        return _BOUNDS[self._function](*extents, *map(Extent.of_number, self._numbers))

    def _survives(self, model: np.dtype) -> bool:
        if issingleprec(model) and not issingleprec(self.dtype) and self._extent is None:
            return self._operands_survive(model)
        return super()._survives(model)

    def _operands_survive(self, model: np.dtype) -> bool:
        numbers = all(holds(model, number) for number in self._numbers)
        return numbers and all(parent._survives(model) for parent in self._parents)

    def _make(self, backend: Backend, dtype: np.dtype) -> AnyArray:
        working = dtype if self._operands_survive(dtype) else FLOAT64
        values = (
            o._get(backend, with_precision(o.dtype, working))
            if isinstance(o, DeviceConstant)
            else o
            for o in self._operands
        )
        return self._function(*values).astype(dtype, copy=False)
