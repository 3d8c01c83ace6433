"""The Python operators of Field and MultiField, written once over one binary operation."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..arrays.any_array import AnyArray
from ..base.dtypes import NUMBER_TYPES, inexact, weak
from .operand import Operand

Binary = Callable[[Any, Any], Any]


def scalar_operand(value: Any) -> Any:
    """Return a number in the form that keeps a field's precision; None for other types."""
    if isinstance(value, NUMBER_TYPES):
        return weak(value)
    if not isinstance(value, np.ndarray | AnyArray):
        return None
    if value.ndim:
        raise TypeError(
            f"a field combines with fields and numbers, got an {type(value).__name__} of shape"
            f" {value.shape}; turn it into a field with makeField(domain, array)"
        )
    return value.item() if isinstance(value, np.ndarray) else value


def _floating_array(values: AnyArray) -> AnyArray:
    return values if values.dtype.char in "fdFD" else values.astype(inexact(values.dtype))


def floating(field: Any) -> Any:
    """A field with integers and bools turned into float64, and float16 into float32."""
    is_whole = isinstance(field, FieldArithmetic) and field._whole is not None
    return field if is_whole else field._each_array(_floating_array)


def unwrapping_product(left: AnyArray, right: AnyArray) -> AnyArray:
    """The product of two arrays, in floats if neither has them."""
    if left.dtype.char in "fdFD" or right.dtype.char in "fdFD":
        return left * right
    return _floating_array(left) * _floating_array(right)


def _forward(function: Binary) -> Binary:
    return lambda self, other: self._combine(function, other)


def _both_ways(function: Binary) -> tuple[Binary, Binary]:
    return _forward(function), _forward(lambda a, b: function(b, a))


class FieldArithmetic(Operand):
    """Pixel-by-pixel arithmetic with a field on the same domain, or with a number."""

    __slots__ = ()
    #: Only a MultiField may have one; see `Whole`.
    _whole: Any = None

    def _combine(self, function: Binary, other: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _combine")

    def _each_array(self, function: Callable[[AnyArray], AnyArray]) -> Self:
        raise NotImplementedError(f"{type(self).__name__} must define _each_array")

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __or__ = _forward(operator.and_), _forward(operator.or_)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Self:
        return self._each_array(operator.neg)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._each_array(abs)

    def __invert__(self) -> Self:
        return self._each_array(operator.invert)

    def __bool__(self) -> bool:
        raise TypeError("a field has no truth value; use .s_any(), .s_all() or `is None`")

    def conjugate(self) -> Self:
        """The complex conjugate."""
        return self._each_array(lambda array: array.conjugate())

    @property
    def real(self) -> Self:
        """The real part."""
        return self._each_array(lambda array: array.real)

    @property
    def imag(self) -> Self:
        """The imaginary part of a complex field."""
        return self._each_array(_imaginary_part)

    def scale(self, factor: Any) -> Self:
        """Multiply by a number."""
        return self if factor == 1 else self * factor

    def unite(self, other: Any) -> Any:
        """Return the sum with `other`. Two MultiFields may have different keys; all are kept."""
        return self.flexible_addsub(other, False)

    def flexible_addsub(self, other: Any, neg: bool) -> Any:
        """Like `unite`, but subtract if `neg`."""
        return self - other if neg else self + other


def _imaginary_part(array: AnyArray) -> AnyArray:
    if array.dtype.kind != "c":
        raise ValueError(f"imag needs a complex field, got dtype {array.dtype}")
    return array.imag
