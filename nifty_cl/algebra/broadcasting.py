"""Bringing the two operands of an operator's arithmetic onto one domain."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from ..arrays.any_array import AnyArray
from ..base.checks import check_entries
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import SCALAR, DomainTuple, Spaces
from ..domains.multi_domain import MultiDomain
from ..fields.arithmetic import FieldArithmetic
from ..fields.constructors import makeField
from ..fields.field import Field
from ..fields.operand import Operand
from .table import make
from .types import AnyDomain

if TYPE_CHECKING:
    from .operator import Operator

_Rest = ParamSpec("_Rest")


def sum_of_keys(domain: MultiDomain, spaces: Spaces) -> Any:
    """The linear operator that adds up all pixels of a MultiField."""
    if spaces is not None:
        raise ValueError(f"spaces must be None for a MultiDomain, got {spaces}")
    terms = [make.contraction(part, None).ducktape(key) for key, part in domain.items()]
    return make.linear_sum(terms, np.zeros(len(terms), bool))


def repeated(scalar: Any, domain: AnyDomain) -> Any:
    """An operator or a field with one value, with that value in each pixel of `domain`."""
    if isinstance(domain, MultiDomain):
        return sum_of_keys(domain, None).adjoint(scalar)
    return make.contraction(domain, None).adjoint(scalar)


def _is_array(operand: object) -> bool:
    return hasattr(type(operand), "__array__") and not isinstance(
        operand, Operand | AnyArray | np.generic
    )


def _as_field(array: np.ndarray, target: DomainTuple) -> Field:
    given = makeField(UnstructuredDomain(array.shape), array)
    values = given.asnumpy()
    # Even where a mask drops the result, the gradient would get zero times NaN.
    check_entries("an array in a model", values, np.isfinite(values), "finite")
    if target is SCALAR:
        return given
    try:
        values = np.broadcast_to(values, target.shape)
    except ValueError:
        raise ValueError(
            f"the array must broadcast to the shape {target.shape} of the operator's output,"
            f" got shape {array.shape}"
        ) from None
    return makeField(target, values)


def _domain_of(operand: Any) -> AnyDomain | None:
    if isinstance(operand, FieldArithmetic):
        return operand.domain  # type: ignore[attr-defined]
    return operand.target if getattr(operand, "_broadcasts", False) else None


def _lacks_only_a_grid(one: AnyDomain | None, other: AnyDomain | None) -> bool:
    if not (isinstance(one, DomainTuple) and isinstance(other, DomainTuple)) or one is other:
        return False
    spaces = (own[0] for own in (one, other) if len(own) == 1)
    return one.shape == other.shape and any(isinstance(s, UnstructuredDomain) for s in spaces)


def broadcasting(
    method: Callable[Concatenate[Any, Any, _Rest], Any],
) -> Callable[Concatenate[Any, Any, _Rest], Any]:
    """Let a method of arithmetic take an array, and repeat a scalar on either side."""

    @functools.wraps(method)
    def aligned(op: "Operator", other: Any, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Any:
        own = _domain_of(op)
        if isinstance(own, DomainTuple) and _is_array(other):
            other = np.asanyarray(other)
            other = _as_field(other, own) if other.ndim else other[()]
        if own is not None and (domain := _domain_of(other)) is not None and domain is not own:
            if own is SCALAR and len(domain):
                op = repeated(op, domain)
            elif domain is SCALAR and len(own):
                other = repeated(other, own)
        try:
            return method(op, other, *args, **kwargs)
        except ValueError as error:
            if _lacks_only_a_grid(_domain_of(op), _domain_of(other)):
                hint = "An array has no grid; give it one with makeField(grid, array)"
                error.args = (f"{error}\n{hint}",)
            raise

    return aligned
