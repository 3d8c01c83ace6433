"""Bessel functions and orthogonal polynomials of a fixed, whole order, by their recurrences."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .array import ArrayLike, Traced
from .basics import known_number, sloped, spread
from .special import special
from .ufuncs import for_real

_HIGHEST_ORDER = 100
#: For an order k and further arguments: the factors a and b of ``f[k+1] = a f[k] + b f[k−1]``.
Factors = Callable[..., tuple[ArrayLike, ArrayLike]]


def _of_fixed_order(names: str, rule: Callable[..., Traced]) -> None:
    def checked(name: str, order: Traced, *operands: Traced) -> Traced:
        if (number := known_number(order)) not in range(_HIGHEST_ORDER + 1):
            what = f"scipy.special.{name} of an order that is not one fixed, whole number"
            remedy = f"Use an order from 0 to {_HIGHEST_ORDER}, or a table with np.interp"
            raise order.tracing.refusal(what, remedy)
        shape = np.broadcast_shapes(order.shape, *(x.shape for x in operands))
        return spread(rule(int(number or 0), *operands), shape)

    for name in names.split():
        for_real(name)(functools.partial(checked, name))


def _upwards(zeroth: Traced, first: Traced, order: int, factors: Factors) -> list[Traced]:
    """The functions of all orders up to `order`, and at least up to one."""
    values = [zeroth, first]
    for k in range(1, order):
        a, b = factors(k)
        values.append(a * values[-1] + b * values[-2])
    return values


def _polynomials(names: str, factors: Factors) -> None:
    def rule(order: int, *operands: Traced) -> Traced:
        own, one = (lambda k: factors(k, *operands)), np.ones_like(operands[-1])
        return _upwards(one, own(0)[0], order, own)[order]

    _of_fixed_order(names, rule)


def _laguerre(k: int, alpha: ArrayLike, x: Traced) -> tuple[ArrayLike, ArrayLike]:
    return (2 * k + 1 + alpha - x) / (k + 1), -(k + alpha) / (k + 1)


_polynomials("eval_legendre", lambda k, x: (x * ((2 * k + 1) / (k + 1)), -k / (k + 1)))
_polynomials("eval_chebyt", lambda k, x: (2 * x if k else x, -1))
_polynomials("eval_chebyu", lambda k, x: (2 * x, -1))
_polynomials("eval_hermite", lambda k, x: (2 * x, -2 * k))
_polynomials("eval_hermitenorm", lambda k, x: (x, -k))
_polynomials("eval_laguerre", lambda k, x: _laguerre(k, 0, x))
_polynomials("eval_genlaguerre", _laguerre)


def _growing(template: str, sign: int, order: int, x: Traced) -> Traced:
    """Y and K grow with their order, so the recurrence is stable."""
    zeroth, first = (special(template.format(k), x) for k in range(2))
    return _upwards(zeroth, first, order, lambda k: (2 * k / x, sign))[order]


def _bessel_j(order: int, x: Traced) -> Traced:
    """Upwards where the argument exceeds the order, and else by ratios that are found downwards."""
    zeroth, first = special("j0", x), special("j1", x)
    if order < 2:
        return first if order else zeroth
    rising = _upwards(zeroth, first, order + 1, lambda k: (2 * k / x, -1))
    ratios = [np.zeros_like(x)]
    for k in range(order + 12 + math.ceil(7 * order ** (1 / 3)), 0, -1):
        ratios.insert(0, x / (2 * k - x * ratios[0]))
    # A start near one of its zeros would lose digits.
    falling = [np.where(abs(zeroth) > abs(first), zeroth * ratios[0], first)]
    for ratio in ratios[1 : order + 1]:
        falling.append(falling[-1] * ratio)
    lower, own, higher = (
        np.where(abs(x) > order, *pair) for pair in zip(rising[-3:], falling[-3:])
    )
    return sloped(own, (x, (lower - higher) / 2))


def _bessel_i(template: str, order: int, x: Traced) -> Traced:
    if order > 1:
        what = "scipy.special.iv or ive of an order above one"
        raise x.tracing.refusal(what, "Use a table with np.interp")
    return special(template.format(order), x)


_of_fixed_order("jv", _bessel_j)
_of_fixed_order("yv yn", functools.partial(_growing, "y{}", -1))
_of_fixed_order("kv kn", functools.partial(_growing, "k{}", 1))
_of_fixed_order("kve", functools.partial(_growing, "k{}e", 1))
_of_fixed_order("iv", functools.partial(_bessel_i, "i{}"))
_of_fixed_order("ive", functools.partial(_bessel_i, "i{}e"))
