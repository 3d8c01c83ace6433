"""The sizes of numbers, and arithmetic with factors that an array's dtype cannot hold."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..backends.host import HOST
from ..base.dtypes import FLOAT64, inexact, with_precision

#: The normal numbers of each dtype lie between these two powers of two.
_EXPONENTS = {"e": (-14, 15), "f": (-126, 127), "d": (-1022, 1023)}
_EXPONENTS |= {"F": _EXPONENTS["f"], "D": _EXPONENTS["d"]}
_LONGEST_SHIFT = 1000


def reach(dtype: np.dtype) -> int:
    """The binary exponent up to which `dtype` holds both a number and its reciprocal."""
    return -_EXPONENTS[inexact(dtype).char][0]


class Extent(NamedTuple):
    """The binary logarithms of the smallest and the largest magnitude, without 0, ∞ and NaN."""

    low: float = 0.0
    high: float = 0.0

    @staticmethod
    def of_number(number: complex) -> "Extent":
        size = max(abs(number.real), abs(number.imag))
        return Extent(math.log2(size), math.log2(size)) if 0 < size < math.inf else Extent()

    @staticmethod
    def of_array(values: Any) -> "Extent":
        """It reads a few scalars from a device."""
        if not values.size:
            return Extent()
        if values.backend is HOST:
            values = values.val
        if 0 in values.strides:
            values = values[tuple(slice(None if step else 1) for step in values.strides)]
        sizes = abs(values.astype(inexact(values.dtype), copy=False))
        low, high = float(sizes.min()), float(sizes.max())
        if not high < math.inf:
            sizes = np.where(np.isfinite(sizes), sizes, 0)
            high = float(sizes.max())
        if not 0 < low <= high:
            low = float(np.where(sizes > 0, sizes, high).min())
        return Extent(math.log2(low), math.log2(high)) if high else Extent()

    def times(self, other: "Extent") -> "Extent":
        return Extent(self.low + other.low, self.high + other.high)

    def joined(self, other: "Extent") -> "Extent":
        return Extent(min(self.low, other.low), max(self.high, other.high))

    def power(self, exponent: float) -> "Extent":
        return Extent(*sorted((exponent * self.low, exponent * self.high)))

    def fits(self, dtype: np.dtype) -> bool:
        """Whether `dtype` holds such numbers with all of its digits."""
        lowest, highest = _EXPONENTS.get(dtype.char, _EXPONENTS["d"])
        return lowest <= self.low and self.high <= highest


def holds(dtype: np.dtype, number: complex) -> bool:
    """Whether `dtype` holds a Python number with all of its digits."""
    return Extent.of_number(number).fits(dtype)


def widened(values: Any) -> Any:
    """An array in double precision."""
    return values.astype(with_precision(inexact(values.dtype), FLOAT64), copy=False)


def rounded(values: Any, model: np.dtype) -> Any:
    """An array in the precision of the dtype `model`."""
    return values.astype(with_precision(values.dtype, model), copy=False)


def with_number(function: Callable[[Any, Any], Any], values: Any, number: complex) -> Any:
    """``function(values, number)``, through double precision if the array cannot hold `number`."""
    dtype = values.dtype
    if type(number) is int and dtype.kind in "fc" and number.bit_length() > 63:
        number = float(number)  # A GPU takes no longer integers.
    if dtype.char not in "efF" or holds(dtype, number):
        return function(values, number)
    return rounded(function(widened(values), number), dtype)


class Factor(NamedTuple):
    """The positive number ``mantissa · 2^exponent``, which may lie beyond the range of float64."""

    mantissa: float = 1.0
    exponent: int = 0

    @staticmethod
    def product(numbers: Iterable[float], power: float = 1) -> "Factor":
        """The product of `numbers`, raised to `power`."""
        parts = [math.frexp(number) for number in numbers]
        whole, fraction = divmod(power * sum(part[1] for part in parts), 1)
        return Factor(math.prod(part[0] for part in parts) ** power * 2.0**fraction, int(whole))

    @property
    def log2(self) -> float:
        return Extent.of_number(self.mantissa).high + self.exponent

    def times(self, other: "Factor") -> "Factor":
        return Factor(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def shifted(self, bits: int) -> "Factor":
        return Factor(self.mantissa, self.exponent + bits)

    def applied(self, values: Any) -> Any:
        """The product with a floating array."""
        if abs(self.log2) <= _LONGEST_SHIFT:
            number = math.ldexp(self.mantissa, self.exponent)
            return values if number == 1 else with_number(np.multiply, values, number)
        step = int(math.copysign(_LONGEST_SHIFT, self.exponent))
        return rounded(self.shifted(-step).applied(widened(values) * 2.0**step), values.dtype)
