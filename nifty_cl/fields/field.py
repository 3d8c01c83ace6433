"""Values on a product of domains."""

import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import gate, norms
from ..arrays.any_array import AnyArray, frozen, wrap
from ..arrays.magnitudes import rounded, widened, with_number
from ..arrays.primitives import filled, total
from ..backends.devices import DeviceId, backend_for
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.checks import check_type, describe
from ..base.dtypes import inexact
from ..base.memory import require_memory
from ..base.random import Random
from ..base.units import warn_of_unit
from ..domains.domain import Domain
from ..domains.domain_tuple import SCALAR, DomainTuple, Spaces
from ..domains.multi_domain import check_same_domain
from . import conversion, geometry, statistics
from .arithmetic import Binary, FieldArithmetic, floating, scalar_operand, unwrapping_product

_RANDOM_TYPES = ("normal", "uniform", "pm1")


class Field(FieldArithmetic):
    """An array of numbers together with the domain on which it lives. A field never changes.

    Fields on the same domain combine pixel by pixel with ``+``, ``*`` and the other operators. To
    give the values to NumPy or matplotlib, call `asnumpy`.

    A reduction such as `sum` returns a Field, which stays on the device. Its argument `spaces`
    selects spaces of the domain by their index, and None selects all. The method of the same name
    with ``s_`` in front, such as `s_sum`, reduces over all spaces and returns a number.

    Parameters
    ----------
    domain : Domain, tuple of Domain or DomainTuple
        The space, or the product of spaces, on which the values live.
    val : array or number
        The values, in the shape of the domain. A number fills all pixels. A NumPy array is copied.
        An `AnyArray` is made read-only and shared, unless another array can write to its memory.

    Examples
    --------
    >>> field = ift.Field(ift.RGSpace(4, distances=0.5), np.array([1.0, 2.0, 3.0, 4.0]))
    >>> (2 * field + 1).asnumpy()
    array([3., 5., 7., 9.])
    >>> print(field.s_sum(), field.s_integrate())
    10.0 5.0
    """

    __slots__ = ("__dict__", "__weakref__", "_domain", "_val")
    _domain: DomainTuple
    _val: AnyArray
    _under_key: ClassVar[Callable[[dict[str, "Field"]], Any]]

    def __init__(self, domain: Any, val: Any) -> None:
        self._domain = DomainTuple.make(domain)
        if isinstance(val, FieldArithmetic):
            raise TypeError("val must be an array or a number, got a field; use its .val")
        values = frozen(val, "val")
        if values.shape != self._domain.shape:
            if values.ndim:
                raise ValueError(
                    f"val must have the domain's shape {self._domain.shape}, got {values.shape}"
                )
            values = np.broadcast_to(values, self._domain.shape)
        self._val = values

    @staticmethod
    def _wrap(domain: DomainTuple, val: AnyArray) -> "Field":
        """The unchecked constructor."""
        self = object.__new__(Field)
        self._domain, self._val = domain, val.lock()
        return self

    @staticmethod
    def from_raw(domain: Any, arr: Any) -> "Field":
        """Return the Field of an array."""
        return Field(domain, arr)

    @staticmethod
    def scalar(val: Any, device_id: DeviceId | Backend = -1) -> "Field":
        """Return the Field of one number, on the domain without spaces."""
        field = Field(SCALAR, val)
        return field if device_id == -1 else field.at(device_id)

    @staticmethod
    def full(domain: Any, val: Any, device_id: DeviceId | Backend = -1) -> "Field":
        """Return a Field that is the number `val` everywhere, in the dtype of `val`."""
        domain = DomainTuple.make(domain)
        if isinstance(val, np.ndarray | AnyArray) and val.ndim == 0:
            warn_of_unit(val, "val")
            val = val.dtype.type((val if isinstance(val, AnyArray) else np.asarray(val)).item())
        if not isinstance(val, int | float | complex | np.number | np.bool_):
            raise TypeError(f"val must be a number, got {describe(val)}")
        dtype = np.asarray(val).dtype
        require_memory(f"a field of shape {domain.shape}", domain.size * dtype.itemsize)
        return Field._wrap(domain, filled(domain.shape, val, dtype, backend_for(device_id)))

    @staticmethod
    def from_random(
        domain: Any,
        random_type: str = "normal",
        dtype: Any = np.float64,
        device_id: DeviceId | Backend = -1,
        **kwargs: Any,
    ) -> "Field":
        """Draw a Field of independent random numbers.

        `random_type` is "normal" with the keywords `mean` and `std`, "uniform" with the keywords
        `low` and `high`, or "pm1" for random signs. The numbers are drawn on the host, so a seed
        gives the same Field on every device.
        """
        domain, backend = DomainTuple.make(domain), backend_for(device_id)
        if random_type not in _RANDOM_TYPES:
            raise ValueError(f"random_type must be one of {_RANDOM_TYPES}, got {random_type!r}")
        require_memory(f"a field of shape {domain.shape}", domain.size * np.dtype(dtype).itemsize)
        values = getattr(Random, random_type)(dtype=dtype, shape=domain.shape, **kwargs)
        return Field._wrap(domain, wrap(gate.transfer(np.asarray(values), HOST, backend), backend))

    def __reduce__(self) -> tuple[Any, ...]:
        return Field, (self._domain, self._val), vars(self) or None

    def __repr__(self) -> str:
        text = f"Field({self._domain}, dtype={self.dtype}, on {self.backend}"
        if self.backend is HOST and type(self._val) is AnyArray:
            text += ",\n" + np.array2string(self.asnumpy(), threshold=12, edgeitems=2, precision=5)
        return text + ")"

    # Contents

    @property
    def domain(self) -> DomainTuple:
        """The domain."""
        return self._domain

    @property
    def val(self) -> AnyArray:
        """The values as a read-only `AnyArray`, on their device."""
        return self._val

    @property
    def raw(self) -> Any:
        """The NumPy or CuPy array of the values."""
        return self._val.val

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the values."""
        return self._domain.shape

    @property
    def size(self) -> int:
        """The number of pixels."""
        return self._domain.size

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the values."""
        return self._val.dtype

    @property
    def device_id(self) -> int:
        """-1 on the host, else the index of the GPU."""
        return self._val.device_id

    @property
    def backend(self) -> Backend:
        """The device as an object, which can be passed wherever a `device_id` is expected."""
        return self._val.backend

    def val_rw(self) -> AnyArray:
        """A writable copy of the values, on their device."""
        return self._val.copy()

    def asnumpy(self) -> np.ndarray:
        """The values as a read-only ndarray."""
        return self._val.asnumpy()

    def asnumpy_rw(self) -> np.ndarray:
        """A writable ndarray of the values."""
        return self._val.asnumpy().copy()

    def _as_number(self) -> AnyArray:
        if self.shape:
            raise TypeError(
                f"only a scalar field is a number, got shape {self.shape}; use field.asnumpy()"
            )
        return self._val

    def __float__(self) -> float:
        return float(self._as_number())

    def __format__(self, spec: str) -> str:
        return format(self._as_number(), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        return conversion.as_one_object(self, dtype, sys._getframe(1))

    @property
    def to_numpy(self) -> NoReturn:
        """Not offered; use `asnumpy`. matplotlib looks for this name, and so gets a clear error."""
        conversion.refuse_matplotlib(sys._getframe(1))
        raise AttributeError("a Field has no to_numpy; use field.asnumpy()")

    def at(self, device_id: DeviceId | Backend, check_fail: bool = True) -> "Field":
        """Return the Field on the given device.

        With ``check_fail=False``, the copy is allowed even if the setting ``fail_on_device_copy``
        is on.
        """
        return self._with(self._val.at(device_id, check_fail))

    def astype(self, dtype: Any) -> "Field":
        """The Field in another dtype."""
        return self._with(self._val.astype(dtype, copy=False))

    def _with(self, values: AnyArray) -> "Field":
        return self if values is self._val else Field._wrap(self._domain, values)

    # Pixel by pixel

    def _combine(self, function: Binary, other: Any) -> Any:
        if isinstance(other, Field):
            if other._domain is not self._domain:
                check_same_domain("the other field", other._domain, self._domain)
            return Field._wrap(self._domain, function(self._val, other._val))
        number = scalar_operand(other)
        if isinstance(number, int | float | complex):
            return self._with(with_number(function, self._val, number))
        return NotImplemented if number is None else self._with(function(self._val, number))

    def _each_array(self, function: Callable[[AnyArray], AnyArray]) -> "Field":
        return self._with(function(self._val))

    def map(self, func: Callable[[AnyArray], Any]) -> "Field":
        """The Field of ``func(self.val)``, on the same domain."""
        return Field(self._domain, func(self._val))

    def _argument(self, value: Any) -> Any:
        if not isinstance(value, Field):
            return value
        if value._domain is SCALAR:
            return value._val
        check_same_domain("the argument", value._domain, self._domain)
        return value._val

    def _arguments(self, args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        return [*map(self._argument, args)], {k: self._argument(v) for k, v in kwargs.items()}

    def ptw(self, op: str, *args: Any, **kwargs: Any) -> "Field":
        values, named = self._arguments(args, kwargs)
        return self._with(self._val.ptw(op, *values, **named))

    def ptw_with_deriv(self, op: str, *args: Any, **kwargs: Any) -> tuple["Field", "Field"]:
        """The pointwise function named `op`, and its derivative."""
        values, named = self._arguments(args, kwargs)
        value, slope = self._val.ptw_with_deriv(op, *values, **named)
        return self._with(value), Field(self._domain, slope)

    # Other domains

    def cast_domain(self, new_domain: Any) -> "Field":
        """The same values on another domain of the same shape."""
        return Field(new_domain, self._val)

    def extract(self, dom: Any) -> "Field":
        """Return the Field itself, after checking that it lives on `dom`."""
        check_same_domain("the field", self._domain, dom)
        return self

    extract_part = extract

    def ducktape(self, name: Any) -> Any:
        """Raise an error, because a Field has no input to rename. See `ducktape_left`."""
        raise RuntimeError(f"a Field has no input to name {name!r}; use ducktape_left")

    def ducktape_left(self, name: Any) -> Any:
        """Put the Field under a key, or onto another domain.

        If `name` is a string, the result is a MultiField with this one entry. If it is a domain
        with as many pixels, the result is a Field with the values reshaped to that domain.
        """
        if isinstance(name, str):
            return Field._under_key({name: self})
        domain = DomainTuple.make(name)
        if domain.size != self.size:
            raise ValueError(f"the domain must have {self.size} pixels, got {domain}")
        return Field._wrap(domain, self._val.reshape(domain.shape))

    def transpose(self, indices: Any) -> "Field":
        """The Field with its spaces in another order."""
        domain, axes = geometry.transposed(self._domain, indices)
        return Field._wrap(domain, np.transpose(self._val, axes))

    def squeeze(self, aggressive: bool = False) -> "Field":
        """Drop the spaces of shape (1,) from the domain.

        With `aggressive`, axes of length 1 inside the other spaces are dropped too.
        """
        return self.ducktape_left(geometry.squeezed(self._domain, aggressive))

    def broadcast(self, index: int, space: Domain) -> "Field":
        """Repeat the values along a new `space`, which takes position `index`."""
        domain = geometry.with_space(self._domain, index, space)
        return Field._wrap(domain, geometry.spread(self._val, domain, index))

    def outer(self, x: "Field") -> "Field":
        """The outer product, on the product of both domains."""
        check_type("x", x, Field)
        left = self._val.reshape(self.shape + (1,) * len(x.shape))
        domain = DomainTuple.make([*self._domain, *x._domain])
        return Field._wrap(domain, unwrapping_product(left, x._val))

    # Volumes

    def scalar_weight(self, spaces: Spaces = None) -> float | None:
        """The volume of one pixel, or None if the pixels differ in volume."""
        return self._domain.scalar_weight(spaces)

    def total_volume(self, spaces: Spaces = None) -> float:
        """The sum of the pixel volumes."""
        return self._domain.total_volume(spaces)

    def weight(self, power: float = 1, spaces: Spaces = None) -> "Field":
        """Multiply by the pixel volumes raised to `power`."""
        return self._with(geometry.weighted(self._domain, self._val, power, spaces))

    # Reductions

    def _reduced(self, reduction: Callable[..., Any], spaces: Spaces) -> "Field":
        if spaces is None:
            return Field._wrap(SCALAR, AnyArray(reduction(self._val, None)))
        values = AnyArray(reduction(self._val, self._domain.axes_of(spaces)))
        return Field._wrap(self._domain.without(spaces), values)

    def _number(self) -> Any:
        return self.dtype.type(self._val.item())

    def sum(self, spaces: Spaces = None) -> "Field":
        """The sum, accumulated in double precision."""
        return self._reduced(total, spaces)

    def prod(self, spaces: Spaces = None) -> "Field":
        """The product, accumulated in double precision. Integers give a float64."""
        product = self._with(widened(self._val))._reduced(np.prod, spaces)
        return product._with(rounded(product._val, inexact(self.dtype)))

    def all(self, spaces: Spaces = None) -> "Field":
        """Whether all values are non-zero."""
        return self._reduced(np.all, spaces)

    def any(self, spaces: Spaces = None) -> "Field":
        """Whether any value is non-zero."""
        return self._reduced(np.any, spaces)

    def integrate(self, spaces: Spaces = None) -> "Field":
        """The sum of the values times their pixel volumes."""
        values = geometry.relatively_weighted(self._domain, self._val, 1, spaces)
        volume = geometry.common_weight(self._domain, 1, spaces)
        return self._over(spaces, geometry.scaled_sum(values, self._domain.axes_of(spaces), volume))

    def _over(self, spaces: Spaces, values: AnyArray) -> "Field":
        return Field._wrap(self._domain.without(spaces), values)

    def mean(self, spaces: Spaces = None) -> "Field":
        """The mean, weighted by pixel volumes where those differ."""
        return self._over(spaces, geometry.mean(self._domain, floating(self)._val, spaces))

    def var(self, spaces: Spaces = None) -> "Field":
        """The mean of ``|x − mean|²``."""
        return self._over(spaces, statistics.spread(self._domain, self._val, spaces, True))

    def std(self, spaces: Spaces = None) -> "Field":
        """The square root of `var`. It is right even if the dtype cannot hold `var`."""
        return self._over(spaces, statistics.spread(self._domain, self._val, spaces, False))

    def vdot(self, x: Any, spaces: Spaces = None) -> Any:
        """The sum of ``conj(self) · x``, without pixel volumes. It is real if `x` is `self`."""
        if getattr(x, "jac", None) is not None:
            return (self.conjugate() * x).sum(spaces)
        product = self.conjugate()._combine(unwrapping_product, check_type("x", x, Field))
        return (product.real if x is self else product).sum(spaces)

    def s_vdot(self, x: "Field") -> Any:
        """`vdot` as a number."""
        check_same_domain("x", check_type("x", x, Field)._domain, self._domain)
        return self._val.vdot(x._val)

    def norm(self, ord: float | None = 2) -> float:
        """The vector norm ``(Σ |x|^ord)^(1/ord)``, without volumes."""
        return norms.norm([self._val], ord)

    def s_sum(self) -> Any:
        """`sum` as a number."""
        return self.sum()._number()

    def s_prod(self) -> Any:
        """`prod` as a number."""
        return self.prod()._number()

    def s_all(self) -> Any:
        """`all` as a bool."""
        return self.all()._number()

    def s_any(self) -> Any:
        """`any` as a bool."""
        return self.any()._number()

    def s_integrate(self) -> Any:
        """`integrate` as a number."""
        return self.integrate()._number()

    def s_mean(self) -> Any:
        """`mean` as a number."""
        return self.mean()._number()

    def s_var(self) -> Any:
        """`var` as a number."""
        return self.var()._number()

    def s_std(self) -> Any:
        """`std` as a number."""
        return self.std()._number()
