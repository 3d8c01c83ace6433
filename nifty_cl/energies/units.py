"""Likelihoods in units near the ends of a dtype's range.

With data of size ``u``, a metric product passes through ``u`` and ``1/u`` times its input, which
leaves little room for the input itself. If the input is divided by ``√u`` first, and the factor is
put back where it is harmless, all stays between ``1/√u`` and ``√u``. Such factors are powers of
two, so they change no digit, and in ordinary units they are left out.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..algebra.blocks import BlockDiagonalOperator
from ..algebra.constants import Adder, FieldConstant, value_of
from ..algebra.diagonal import ScalingOperator
from ..algebra.gains import diagonal_gain, levelled
from ..algebra.keys import FieldAdapter
from ..algebra.linear_combinations import ChainOperator, SumOperator
from ..algebra.linear_operator import LinearOperator, OperatorAdapter
from ..algebra.nonlinear import Composition
from ..algebra.operator import Operator
from ..algebra.sandwich import SandwichOperator, scaled_covariance
from ..arrays.magnitudes import Extent, reach
from ..base.dtypes import FLOAT32, FLOAT64, issingleprec
from ..fields.multi_field import arrays_of
from ..operators.selection import MaskOperator

_LARGEST_SINGLE = 128  # As powers of two.
_FINEST_SINGLE = -136  # A subnormal number of this size still has four digits.
_KEEP_UNITS = (Adder, FieldAdapter, MaskOperator)
REMEDY = "use dtype=np.float64, or units in which data and noise are nearer to 1"


def joined(extents: list[Extent]) -> Extent:
    """The extent that covers all."""
    return Extent(min(e.low for e in extents), max(e.high for e in extents))


def gain(op: Any) -> Extent:
    """The factors by which an operator multiplies, as far as its diagonals and volumes tell."""
    if type(op) is BlockDiagonalOperator:
        return joined([*map(gain, op.blocks.values())] or [Extent()])
    if type(op) is SumOperator:
        return joined([*map(gain, op.terms)])
    if type(op) is ChainOperator:
        return Extent(*map(sum, zip(*map(gain, op._ops))))
    if type(op) is SandwichOperator:
        return gain(op.bun).power(2).times(gain(op.cheese))
    if type(op) is OperatorAdapter:
        return gain(op._inner).power(op._sign)
    volume = getattr(op, "_log_volume", 0.0)
    return diagonal_gain(op) or Extent(volume, volume)


def _links(model: Any) -> Iterator[Any]:
    """The operators of a chain, from its output to its input."""
    if type(model) in (Composition, ChainOperator):
        for op in levelled(model._ops) if type(model) is ChainOperator else model._ops:
            yield from _links(op)
    else:
        yield model


def units_along(model: Any, output: Extent) -> tuple[Extent, Extent]:
    """From the units of a model's output: all that it is known to pass, and those of its input."""
    passed = current = output
    links = _links(model)
    for link in links:
        is_diagonal = diagonal_gain(link) is not None or type(link) is BlockDiagonalOperator
        if is_diagonal or (isinstance(link, LinearOperator) and link._log_volume):
            size = gain(link)
            if size.high - size.low > reach(FLOAT32) / 2:  # A taper, which says nothing of units.
                size = Extent(size.high, size.high)
            current = Extent(*sorted((current.low - size.high, current.high - size.low)))
            passed = passed.joined(current)
        elif type(link) not in _KEEP_UNITS:
            linear = all(isinstance(op, LinearOperator | Adder) for op in (link, *links))
            return passed, current if linear else Extent()
    return passed, current


def _precision(x: Any) -> np.dtype:
    return FLOAT32 if any(issingleprec(a.dtype) for a in arrays_of(value_of(x))) else FLOAT64


def _root_in(dtype: np.dtype, units: Extent) -> float:
    limit = reach(dtype)
    middle = (max(min(units.low, 0), -limit) + min(max(units.high, 0), limit)) / 2
    return 2.0 ** round(middle) if abs(middle) > limit / 4 else 1.0


def is_ordinary(units: Extent) -> bool:
    """Whether `root_of_unit` is 1 in any precision."""
    return max(-units.low, units.high) <= reach(FLOAT32) / 2


def root_of_unit(units: Extent, x: Any) -> float:
    """``√u`` for work in the precision of `x`, or 1 where there is room enough without it."""
    return 1.0 if is_ordinary(units) else _root_in(_precision(x), units)


def balanced(function: Any, x: Any, units: Extent) -> Any:
    """``function(x)`` for a field, or a Linearization with unit Jacobian."""
    if x.jac is None or (root := root_of_unit(units, x)) == 1:
        return function(x)
    result = function(x.new(x.val, ScalingOperator(x.target, 1 / root)))
    metric = None if result.metric is None else scaled_covariance(result.metric, root * root)
    return x.new(result.val, result.jac.scale(root), metric)


class Balanced(Operator):
    """The operator `op`, whose Jacobian is that of `balanced`."""

    def __init__(self, op: Operator, units: Extent) -> None:
        self._op, self._units = op, units
        self._domain, self._target = op.domain, op.target

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        return balanced(self._op, x, self._units)

    def _rewritten(self, rewrite: Callable[[Operator], Operator]) -> Operator:
        op = rewrite(self._op)
        return self if op is self._op else Balanced(op, self._units)


def sizes_of(constant: Any) -> Extent:
    """The extent of a FieldConstant."""
    return joined([part._extent or Extent() for part in constant._parts] or [Extent()])


def _refusal(name: str, bound: str, bits: float) -> ValueError:
    size = f"1e{round(bits * np.log10(2))}"
    return ValueError(f"{name} must be {bound} for float32, got about {size}; {REMEDY}")


def require_held(name: str, constant: Any, x: Any) -> None:
    """Refuse a FieldConstant that would be infinite in the precision of `x`, key by key."""
    if isinstance(constant, FieldConstant):
        for part, values in zip(constant._parts, arrays_of(x)):
            extent = None if part._survives(values.dtype) else part._extent
            if extent is not None and extent.high >= _LARGEST_SINGLE:
                raise _refusal(name, "below 3e38", extent.high)


def require_resolved(name: str, bits: float, x: Any) -> None:
    """Refuse a scale of ``2^bits`` that vanishes in the precision of `x`."""
    if bits < _FINEST_SINGLE and _precision(x) == FLOAT32:
        raise _refusal(name, "above 1e-41", bits)
