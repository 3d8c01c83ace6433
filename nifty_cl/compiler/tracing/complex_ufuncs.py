"""NumPy's ufuncs for complex arrays, as formulas of the real and imaginary parts."""

import math
from collections.abc import Callable

import numpy as np

from .array import Traced
from .basics import from_parts, held, known_number, parts, sloped, spread
from .real_ufuncs import whole_power
from .ufuncs import for_complex

_HIGHEST_PRODUCT = 100  # As in NumPy.


def _is_zero(x: Traced) -> bool:
    return known_number(x) == 0


def sum_of_products(
    product: Callable[[Traced, Traced], Traced], a: Traced, b: Traced
) -> tuple[Traced | float, Traced | float]:
    """The parts of a bilinear `product`, without the terms of parts that are known to be zero."""
    (p, q), (r, s) = parts(a), parts(b)

    def total(first: tuple[Traced, Traced], second: tuple[Traced, Traced], sign: int) -> Traced:
        one, two = (None if any(map(_is_zero, own)) else product(*own) for own in (first, second))
        if two is None:
            return 0.0 if one is None else one  # type: ignore[return-value]
        return sign * two if one is None else one + two if sign > 0 else one - two

    real, imag = total((p, r), (q, s), -1), total((p, s), (q, r), 1)
    return (product(p, r) if isinstance(real, float) and isinstance(imag, float) else real), imag


for_complex("multiply")(lambda a, b: from_parts(*sum_of_products(np.multiply, a, b)))


def _by_parts(ufunc: np.ufunc) -> Callable[[Traced, Traced], Traced]:
    def rule(a: Traced, b: Traced) -> Traced:
        pairs = zip(parts(a), parts(b))
        real, imag = (p if _is_zero(p) and _is_zero(q) else ufunc(p, q) for p, q in pairs)
        return spread(from_parts(real, imag), np.broadcast_shapes(a.shape, b.shape))

    return rule


for_complex("add")(_by_parts(np.add))
for_complex("subtract")(_by_parts(np.subtract))
for_complex("positive")(lambda z: z)
for_complex("negative")(lambda z: from_parts(-z.real, -z.imag))
for_complex("conjugate")(lambda z: from_parts(z.real, -z.imag))
for_complex("square")(lambda z: z * z)
for_complex("absolute")(lambda z: np.hypot(z.real, z.imag))
for_complex("sign")(lambda z: np.where(z == 0, 0, z / abs(z)))
for_complex("rint")(lambda z: from_parts(np.rint(z.real), np.rint(z.imag)))
for_complex("equal")(lambda a, b: (a.real == b.real) & (a.imag == b.imag))
for_complex("not_equal")(lambda a, b: ~(a == b))
for_complex("isnan")(lambda z: np.isnan(z.real) | np.isnan(z.imag))
for_complex("isinf")(lambda z: np.isinf(z.real) | np.isinf(z.imag))
for_complex("isfinite")(lambda z: np.isfinite(z.real) & np.isfinite(z.imag))


@for_complex("divide")
def _divide(a: Traced, b: Traced) -> Traced:
    real, imag = parts(b)
    if not _is_zero(imag):  # The squares of the parts themselves might leave the range.
        size = held(np.maximum(abs(real), abs(imag)))
        real, imag = real / size, imag / size
        a, real = a * from_parts(real, -imag), (real * real + imag * imag) * size
    return from_parts(*(part / real for part in parts(a)))


@for_complex("exp")
def _exp(z: Traced) -> Traced:
    real, imag = parts(z)
    phase = from_parts(np.cos(imag), np.sin(imag))
    return phase if _is_zero(real) else np.exp(real) * phase


@for_complex("expm1")
def _expm1(z: Traced) -> Traced:
    x, y = parts(z)
    real = np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2
    return sloped(from_parts(real, np.exp(x) * np.sin(y)), (z, np.exp(z)))


@for_complex("log1p")
def _log1p(z: Traced) -> Traced:
    x, y = parts(z)
    real = np.where(abs(z) < 0.5, np.log1p(x * (2 + x) + y * y) / 2, np.log(np.hypot(1 + x, y)))
    return sloped(from_parts(real, np.arctan2(y, 1 + x)), (z, 1 / (1 + z)))


@for_complex("sqrt")
def _sqrt(z: Traced) -> Traced:
    x, y = parts(z)
    larger = np.sqrt((abs(x) + abs(z)) / 2)
    smaller = np.where(larger == 0, 0.0, abs(y) / (2 * larger))
    real, imag = np.where(x < 0, smaller, larger), np.where(x < 0, larger, smaller)
    root = from_parts(real, np.copysign(imag, y))
    return sloped(root, (z, 0.5 / root))


@for_complex("power float_power")
def _power(base: Traced, exponent: Traced) -> Traced:
    if (product := whole_power(base, exponent, _HIGHEST_PRODUCT)) is not None:
        return product
    at_origin = np.where(exponent == 0, 1.0, np.where(exponent.real > 0, 0.0, math.nan))
    return np.where(base == 0, at_origin, np.exp(exponent * np.log(from_parts(*parts(base)))))


@for_complex("tanh")
def _tanh(z: Traced) -> Traced:
    sign = np.where(z.real < 0, -1.0, 1.0)
    less_one = np.expm1(-2 * sign * z)
    slope = 4 * np.exp(-2 * sign * z) / (2 + less_one) ** 2
    return sloped(-sign * less_one / (2 + less_one), (z, slope))


def _turned(z: Traced, sign: int) -> Traced:
    """``±i z``, which keeps the signs of zeros that tell the sides of a branch cut."""
    return from_parts(-sign * z.imag, sign * z.real)


def _roots(z: Traced) -> tuple[Traced, Traced]:
    x, y = parts(z)
    return np.sqrt(from_parts(1 - x, -y)), np.sqrt(from_parts(1 + x, y))


@for_complex("arcsin")
def _arcsin(z: Traced) -> Traced:
    a, b = _roots(z)
    value = from_parts(np.arctan2(z.real, (a * b).real), np.arcsinh((a.conj() * b).imag))
    return sloped(value, (z, 1 / (a * b)))


@for_complex("arccos")
def _arccos(z: Traced) -> Traced:
    a, b = _roots(z)
    value = from_parts(2 * np.arctan2(a.real, b.real), np.arcsinh((b.conj() * a).imag))
    return sloped(value, (z, -1 / (a * b)))


@for_complex("arccosh")
def _arccosh(z: Traced) -> Traced:
    a, b = (np.sqrt(from_parts(z.real + shift, z.imag)) for shift in (-1, 1))
    value = from_parts(np.arcsinh((a.conj() * b).real), 2 * np.arctan2(a.imag, b.real))
    return sloped(value, (z, 1 / (a * b)))


def _hyperbolic(first: np.ufunc, second: np.ufunc) -> Callable[[Traced], Traced]:
    return lambda z: from_parts(first(z.real) * np.cos(z.imag), second(z.real) * np.sin(z.imag))


for_complex("sinh")(_hyperbolic(np.sinh, np.cosh))
for_complex("cosh")(_hyperbolic(np.cosh, np.sinh))
for_complex("log")(lambda z: from_parts(np.log(abs(z)), np.arctan2(z.imag, z.real)))
for_complex("log2")(lambda z: np.log(z) / math.log(2))
for_complex("log10")(lambda z: np.log(z) / math.log(10))
for_complex("exp2")(lambda z: np.exp(z * math.log(2)))
for_complex("sin")(lambda z: _turned(np.sinh(_turned(z, 1)), -1))
for_complex("cos")(lambda z: np.cosh(_turned(z, 1)))
for_complex("tan")(lambda z: _turned(np.tanh(_turned(z, 1)), -1))
for_complex("arcsinh")(lambda z: _turned(np.arcsin(_turned(z, 1)), -1))
for_complex("arctanh")(lambda z: (np.log1p(z) - np.log1p(-z)) / 2)
for_complex("arctan")(lambda z: _turned(np.arctanh(_turned(z, 1)), -1))
