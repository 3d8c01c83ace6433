"""NumPy's ufuncs for real arrays."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..primitives.operands import BOOL
from .array import ArrayLike, Traced
from .basics import (
    converted,
    held,
    known_number,
    library_function,
    node_of,
    pointwise,
    sloped,
    spread,
)
from .ufuncs import for_any, for_both, for_real

_HIGHEST_PRODUCT = 8

_PRIMITIVES = """
    add subtract divide maximum minimum less less_equal greater greater_equal equal not_equal sqrt
    absolute floor ceil exp expm1 log log10 log1p sin cos tan arctan sinh cosh tanh
"""
for _name in _PRIMITIVES.split():
    for_real(_name)(functools.partial(pointwise, _name))
for _name in ("rint", "trunc"):
    for_real(_name)(functools.partial(library_function, _name))


def with_slope(name: str, slope: Callable[[Traced, Traced], ArrayLike]) -> None:
    """Register the primitive `name`, whose `slope` is a formula of its argument and its value."""

    @for_real(name)
    def rule(x: Traced) -> Traced:
        value = library_function(name, x)
        return sloped(value, (x, slope(x, value)))


with_slope("arcsin", lambda x, y: 1 / np.sqrt((1 - x) * (1 + x)))
with_slope("arccos", lambda x, y: -1 / np.sqrt((1 - x) * (1 + x)))
with_slope("arcsinh", lambda x, y: 1 / np.hypot(x, 1))
with_slope("arccosh", lambda x, y: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
with_slope("arctanh", lambda x, y: 1 / ((1 - x) * (1 + x)))
with_slope("cbrt", lambda x, y: 1 / (3 * y * y))
with_slope("exp2", lambda x, y: math.log(2) * y)
with_slope("log2", lambda x, y: 1 / math.log(2) / x)

for_real("positive conjugate")(lambda x: x)
for_real("negative")(lambda x: x * -1.0)
for_real("fabs")(np.absolute)
for_both("reciprocal")(lambda x: 1.0 / x)
for_real("deg2rad radians")(lambda x: x * (math.pi / 180))
for_real("rad2deg degrees")(lambda x: x * (180 / math.pi))
for_real("sign")(lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, abs(held(x)))))
for_real("signbit")(lambda x: np.copysign(1.0, x) < 0)
for_real("heaviside")(lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0.0)))
for_real("isnan")(lambda x: x != x)
for_real("isinf")(lambda x: abs(x) == math.inf)
for_real("isfinite")(lambda x: abs(x) < math.inf)
for_real("fmax")(lambda a, b: np.where(a != a, b, np.where(b != b, a, np.maximum(a, b))))
for_real("fmin")(lambda a, b: np.where(a != a, b, np.where(b != b, a, np.minimum(a, b))))
for_real("ldexp")(lambda x, exponent: x * np.exp2(exponent))
for_real("floor_divide")(lambda a, b: np.where(b == 0, held(a / b), np.rint((a - a % b) / b)))
for_real("divmod")(lambda a, b: (a // b, a % b))
for_real("modf")(lambda x: (x - np.trunc(x), np.trunc(x)))
for_real("logaddexp2")(lambda a, b: np.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2))


@for_real("multiply")
def _multiply(a: Traced, b: Traced) -> Traced:
    for own, other in ((a, b), (b, a)):
        if known_number(own) == 1:
            return spread(other, np.broadcast_shapes(a.shape, b.shape))
    return pointwise("multiply", a, b)


@for_real("square")
def _square(x: Traced) -> Traced:
    if (legs := x.tracing.legs.get(node_of(x))) is None:
        return x * x
    a, b = (Traced(x.tracing, leg) for leg in legs)  # ``abs(z)**2`` needs no root.
    return a * a + b * b


def whole_power(base: Traced, exponent: Traced, highest: int) -> Traced | None:
    """The power by products, if the exponent is a whole number up to `highest`."""
    count = known_number(exponent)
    if count is None or not 0 < abs(count) <= highest or count % 1:
        return None
    power = base
    for bit in f"{abs(int(count)):b}"[1:]:
        power = np.square(power) * base if bit == "1" else np.square(power)
    return spread(
        power if count > 0 else 1 / power, np.broadcast_shapes(base.shape, exponent.shape)
    )


@for_real("power float_power")
def _power(base: Traced, exponent: Traced) -> Traced:
    if known_number(exponent) == 0.5:
        return spread(np.sqrt(base), np.broadcast_shapes(base.shape, exponent.shape))
    product = whole_power(base, exponent, _HIGHEST_PRODUCT)
    return pointwise("power", base, exponent) if product is None else product


def _nonzero(length: Traced) -> Traced:
    """A divisor that gives a slope of zero at the origin."""
    return np.where(length == 0, 1.0, length)


@for_real("hypot")
def _hypot(a: Traced, b: Traced) -> Traced:
    length = library_function("hypot", a, b)
    result = sloped(length, (a, a / _nonzero(length)), (b, b / _nonzero(length)))
    a.tracing.legs[node_of(result)] = node_of(a), node_of(b)
    return result


@for_real("arctan2")
def _arctan2(y: Traced, x: Traced) -> Traced:
    length = _nonzero(np.hypot(x, y))
    slopes = (y, x / length / length), (x, -y / length / length)
    return sloped(library_function("arctan2", y, x), *slopes)


@for_real("copysign")
def _copysign(a: Traced, b: Traced) -> Traced:
    value = library_function("copysign", a, b)
    return sloped(value, (a, np.sign(a) * np.sign(value)))


@for_real("fmod")
def _fmod(a: Traced, b: Traced) -> Traced:
    value = library_function("fmod", a, b)
    return sloped(value, (a, 1.0), (b, np.rint((value - a) / b)))


@for_real("remainder")
def _remainder(a: Traced, b: Traced) -> Traced:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def logistic(x: Traced) -> Traced:
    """Only for values: it has no derivative at zero. Its exponential cannot overflow."""
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1.0) / (1 + small)


@for_real("logaddexp")
def _logaddexp(a: Traced, b: Traced) -> Traced:
    gap = np.where(a == b, 0.0, a - b)  # Both may be infinite.
    value = np.maximum(a, b) + np.log1p(np.exp(-abs(gap)))
    return sloped(value, (a, logistic(gap)), (b, logistic(-gap)))


def _logical(name: str, *operands: ArrayLike) -> Traced:
    truths = (converted(x, BOOL) if isinstance(x, Traced) else x for x in operands)
    return pointwise(name, *truths)


def _bitwise(name: str, x: Traced, other: Traced | bool = True) -> Traced:
    if any(np.result_type(own) != BOOL for own in (x, other)):
        raise x.tracing.refusal("a bitwise operation on whole numbers", "Use arithmetic")
    return _logical(name, x, other)


for _name in ("and", "or", "xor"):
    for_any(f"logical_{_name}")(functools.partial(_logical, f"logical_{_name}"))
    for_any(f"bitwise_{_name}")(functools.partial(_bitwise, f"logical_{_name}"))
for_any("logical_not")(lambda x: _logical("logical_xor", x, True))
for_any("invert")(functools.partial(_bitwise, "logical_xor"))
