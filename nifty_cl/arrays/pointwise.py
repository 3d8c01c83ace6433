"""The table of pointwise functions and their derivatives.

An entry of `ptw_dict` is a pair: the function, and one that returns its value and derivative.
Users can add their own.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.dtypes import inexact, summable, weak
from .magnitudes import with_number

Entry = tuple[Callable[..., Any], Callable[..., tuple[Any, Any]]]


def _floating(x: Any) -> Any:
    return x.astype(inexact(x.dtype), copy=False)


def _parameter(value: Any, x: Any) -> Any:
    """An exponent or a base. Integer arrays get the precision of the floating array `x`."""
    value = weak(value)
    narrow = hasattr(value, "dtype") and value.dtype.char not in "fdFD"
    return value.astype(x.real.dtype) if narrow else value


def _real_only(name: str, x: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"{name} needs real input, got dtype {x.dtype}")
    return x


def _smooth(function: Callable[..., Any], slope: Callable[..., Any]) -> Entry:
    """`slope` takes the argument and the function's value."""

    def with_derivative(x: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        x = _floating(x)
        value = function(x, *args, **kwargs)
        return value, slope(x, value, *args, **kwargs)

    return lambda x, *args, **kwargs: function(_floating(x), *args, **kwargs), with_derivative


def _piecewise(name: str, function: Callable[..., Any], slope: Callable[..., Any]) -> Entry:
    """For functions that keep integers, and have no complex derivative."""

    def with_derivative(x: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        x = _real_only(f"the derivative of {name}", x)
        return function(x, *args, **kwargs), slope(x, *args, **kwargs).astype(
            inexact(x.dtype), copy=False
        )

    return function, with_derivative


def _sinc(x: Any) -> Any:
    angle = math.pi * np.where(x == 0, 1, x)
    return np.where(x == 0, 1, np.sin(angle) / angle)


def _sinc_slope(x: Any, value: Any) -> Any:
    # The closed form cancels near 0, where the Taylor series takes over.
    small = abs(x) < 0.03
    near = np.where(small, x, 0)
    square = (math.pi * near) * (math.pi * near)
    series = 1 / 3 - square * (
        1 / 30 - square * (1 / 840 - square * (1 / 45360 - square / 3991680))
    )
    closed = (np.cos(math.pi * x) - value) / np.where(small, 1, x)
    return np.where(small, -(math.pi**2) * near * series, closed)


def _arctan_slope(x: Any, value: Any) -> Any:
    size = np.maximum(abs(x), 1)  # The square of x itself could overflow.
    return 1 / (1 / size + x * (x / size)) / size


def _logistic(x: Any) -> Any:
    """1 / (1 + exp(-x)), accurate in both tails."""
    if x.dtype.kind == "c":
        return 0.5 + 0.5 * np.tanh(0.5 * x)
    decay = np.exp(-abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


def _sech_squared(x: Any) -> Any:
    decay = np.exp(-2 * np.where(x.real < 0, -x, x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def softplus(x: Any) -> Any:
    """``log(1 + exp(x))`` of an array."""
    positive = x.real > 0
    return np.where(positive, x, 0) + np.log1p(np.exp(np.where(positive, -x, x)))


def _power(x: Any, expo: Any) -> Any:
    x = _floating(x)
    expo = _parameter(expo, x)
    if not isinstance(expo, int | float):
        return np.power(x, expo)
    return +x if expo == 1 else x * x if expo == 2 else np.power(x, expo)


def _power_with_derivative(x: Any, expo: Any) -> tuple[Any, Any]:
    x = _floating(x)
    expo = _parameter(expo, x)
    # A zero exponent has slope 0, also at x = 0.
    return _power(x, expo), expo * _power(x, expo - (expo != 0))


def exponentiate(x: Any, base: Any) -> Any:
    """``base ** x`` of an array."""
    base = _parameter(base, x)
    if isinstance(base, int | float | complex):
        return with_number(lambda exponents, number: np.power(number, exponents), x, base)
    return np.power(base, x)


def _exponentiate_slope(x: Any, value: Any, base: Any) -> Any:
    base = _parameter(base, x)
    base = base + (base == 0)  # The powers of zero have slope 0, like those of one.
    return weak(np.log(float(base) if isinstance(base, int) else base)) * value


def _log_of_base(x: Any) -> Any:
    """``ln x`` for ``x ** p = exp(p ln x)``. An infinite ln 0 would make the derivative NaN."""
    return np.where(x == 0, -1e9, np.log(np.where(x == 0, 1, x)))


def _log_of_base_slope(x: Any, value: Any) -> Any:
    return np.where(x == 0, 0, 1 / np.where(x == 0, 1, x))


def _whole(x: Any, kinds: str = "biu") -> Any:
    """Narrow dtypes of these kinds widened, so that a negative or a bound does not wrap."""
    return x.astype(summable(x.dtype), copy=False) if x.dtype.kind in kinds else x


def _bounded(function: Callable[..., Any], x: Any, bound: Any) -> Any:
    bound = weak(bound)
    if not isinstance(bound, int | float):
        return function(x, bound)
    if x.dtype.kind in "iu" and not np.iinfo(x.dtype).min <= bound <= np.iinfo(x.dtype).max:
        x = _whole(x)
    return with_number(function, x, bound)


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = _whole(_real_only("clip", x), "bf")
    x = +x if a_min is None else _bounded(np.maximum, x, a_min)
    return x if a_max is None else _bounded(np.minimum, x, a_max)


def _clip_slope(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    above = _bounded(np.greater, x, -math.inf if a_min is None else a_min)
    return above & _bounded(np.less, x, math.inf if a_max is None else a_max)


def _unitstep(x: Any) -> Any:
    return (_real_only("unitstep", x) >= 0).astype(x.dtype)


def _sign(x: Any) -> Any:
    return np.sign(_whole(x, "b"))


_absolute = _piecewise("abs", lambda x: np.absolute(_whole(x, "i")), _sign)

ptw_dict: dict[str, Entry] = {
    "abs": _absolute,
    "absolute": _absolute,
    "arctan": _smooth(np.arctan, _arctan_slope),
    "clip": _piecewise("clip", _clip, _clip_slope),
    "cos": _smooth(np.cos, lambda x, y: -np.sin(x)),
    "cosh": _smooth(np.cosh, lambda x, y: np.sinh(x)),
    "exp": _smooth(np.exp, lambda x, y: y),
    "expm1": _smooth(np.expm1, lambda x, y: np.exp(x)),
    "exponentiate": _smooth(exponentiate, _exponentiate_slope),
    "log": _smooth(np.log, lambda x, y: 1 / x),
    "log10": _smooth(np.log10, lambda x, y: (1 / math.log(10)) / x),
    "log1p": _smooth(np.log1p, lambda x, y: 1 / (1 + x)),
    "log_of_base": _smooth(_log_of_base, _log_of_base_slope),
    "power": (_power, _power_with_derivative),
    "reciprocal": _smooth(lambda x: 1 / x, lambda x, y: -(y * y)),
    "sigmoid": _smooth(lambda x: _logistic(2 * x), lambda x, y: 0.5 * _sech_squared(x)),
    "sign": _piecewise("sign", _sign, np.zeros_like),
    "sin": _smooth(np.sin, lambda x, y: np.cos(x)),
    "sinc": _smooth(_sinc, _sinc_slope),
    "sinh": _smooth(np.sinh, lambda x, y: np.cosh(x)),
    "softplus": _smooth(softplus, lambda x, y: _logistic(x)),
    "sqrt": _smooth(np.sqrt, lambda x, y: 0.5 / y),
    "tan": _smooth(np.tan, lambda x, y: 1 + y * y),
    "tanh": _smooth(np.tanh, lambda x, y: _sech_squared(x)),
    "unitstep": _piecewise("unitstep", _unitstep, np.zeros_like),
}
_BUILT_IN = dict(ptw_dict)


def lookup(name: str) -> Entry:
    """Return the entry of `ptw_dict` for `name`."""
    try:
        return ptw_dict[name]
    except KeyError:
        raise ValueError(
            f"unknown pointwise function {name!r}; there are {sorted(ptw_dict)}"
        ) from None


def is_built_in(name: str) -> bool:
    """Whether `name` stands for one of the library's own functions, which hold no state."""
    return name in _BUILT_IN and ptw_dict.get(name) is _BUILT_IN[name]
