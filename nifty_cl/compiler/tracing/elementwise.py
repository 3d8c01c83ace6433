"""NumPy's functions that work element by element without being ufuncs."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..graph import Node, Pair, Value
from ..primitives.operands import BOOL
from .array import ArrayLike, Lens, Traced, implements
from .basics import (
    converted,
    from_parts,
    in_common,
    inexact,
    is_complex,
    lifted,
    parts,
    pointwise,
    polynomial,
    sloped,
    spread,
)

_SINC_SERIES = [(-1) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(9, 0, -1)]


def _part(index: int) -> Lens:
    def get(z: Value) -> Node:
        assert isinstance(z, Pair)
        return z[index]

    def put(z: Value, new: Value) -> Pair:
        assert isinstance(z, Pair) and isinstance(new, Node)
        return Pair(z.real, new) if index else Pair(new, z.imag)

    return Lens(get, put)


@implements(np.real, view=True)
def _real(val: Traced) -> Traced:
    if not is_complex(val):
        return val
    return val.viewed(_part(0))


@implements(np.imag, view=True)
def _imag(val: Traced) -> Traced:
    if not is_complex(val):
        return np.broadcast_to(np.zeros_like(val), val.shape)
    return val.viewed(_part(1))


@implements(np.angle)
def _angle(z: Traced, deg: bool = False) -> Traced:
    angle = np.arctan2(*parts(z)[::-1])
    return np.rad2deg(angle) if deg else angle


@implements(np.where)
def _where(condition: ArrayLike, *branches: ArrayLike) -> Traced:
    if not branches:
        what = "numpy.where(condition), whose shape depends on values"
        raise condition.tracing.refusal(what, "Use np.where(condition, a, b)")
    condition, x, y = lifted(condition, *branches)
    condition, (x, y) = converted(condition, BOOL), in_common(x, y)
    if is_complex(x):
        return from_parts(*(np.where(condition, p, q) for p, q in zip(parts(x), parts(y))))
    if x.dtype == BOOL:
        return (condition & x) | (~condition & y)
    return Traced(x.tracing, pointwise("where", condition, x, y).value, x.dtype)


@implements(np.select)
def _select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Traced:
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        default = np.where(condition, choice, default)
    return default


@implements(np.piecewise)
def _piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[Callable[..., ArrayLike] | complex],
    *args: object,
    **kw: object,
) -> Traced:
    x, stacked = lifted(x, condlist)
    conditions = [*stacked] if stacked.ndim > x.ndim else [stacked]
    pieces = [f(x.copy(), *args, **kw) if callable(f) else f for f in funclist]
    default = pieces.pop() if len(pieces) == len(conditions) + 1 else 0
    return converted(_select(conditions[::-1], pieces[::-1], default), x.dtype)


@implements(np.clip)
def _clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Traced:
    for ufunc, bound in zip([np.maximum] * 2 + [np.minimum] * 2, (a_min, min, a_max, max)):
        a = a if bound is None else ufunc(a, bound)
    return a


@implements(np.sinc)
def _sinc(x: Traced) -> Traced:
    y = math.pi * x
    value = np.where(y == 0, 1.0, np.sin(y) / y)
    slope = np.where(abs(y) < 1, y * polynomial(_SINC_SERIES, y * y), (np.cos(y) - value) / y)
    return sloped(value, (y, slope))


@implements(np.round, np.around)
def _round(a: Traced, decimals: int = 0) -> Traced:
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return converted(rounded, a.dtype)


@implements(np.nan_to_num, view=True)
def _nan_to_num(
    x: Traced,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Traced:
    def finite(part: Traced) -> Traced:
        # The largest number of each precision: float64's would be ∞ in float32.
        largest = Traced(x.tracing, x.tracing.largest())
        part = np.where(part == math.inf, largest if posinf is None else posinf, part)
        part = np.where(part == -math.inf, -largest if neginf is None else neginf, part)
        return np.where(np.isnan(part), nan, part)

    result = from_parts(*map(finite, parts(x))) if is_complex(x) else finite(inexact(x))
    if not copy:
        x[...] = result
    return converted(result, x.dtype) if copy else x


@implements(np.isclose)
def _isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> Traced:
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@implements(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Traced:
    p, x = lifted(p.coeffs if isinstance(p, np.poly1d) else p, x)
    result = polynomial([*p], x)
    return spread(result, np.broadcast_shapes(result.shape, x.shape))


implements(np.fix)(lambda x: np.trunc(x))
implements(np.isposinf)(lambda x: x == math.inf)
implements(np.isneginf)(lambda x: x == -math.inf)
