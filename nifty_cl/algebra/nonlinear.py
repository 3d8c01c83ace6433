"""Chains, sums and products of any operators, and pointwise functions."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..arrays import pointwise
from ..arrays.any_array import AnyArray
from ..base.containers import Alias
from ..domains.multi_domain import check_same_domain, domain_union, makeDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField
from .constants import FieldConstant, value_of
from .host_calls import with_host_fallback
from .linear_combinations import SumOperator, tree_repr, united
from .linear_operator import LinearOperator
from .linearization import Linearization
from .operator import Operator, is_identity
from .types import DomainLike, Input


def applied_to_part(op: Operator, x: Input) -> Any:
    """Apply `op` to its keys of a field, or of a Linearization with unit Jacobian."""
    if not isinstance(x, Linearization):
        return op(x.extract(op.domain))
    return op(Linearization.make_var(x.val.extract(op.domain), x.want_metric))


def sum_of_parts(ops: Sequence[Operator], x: Input) -> Any:
    """Add up `applied_to_part` of several operators. Metrics add up if all have one."""
    if not isinstance(x, Linearization):
        return united(applied_to_part(op, x) for op in ops)
    terms = [applied_to_part(op, x) for op in ops]
    signs = [False] * len(terms)
    metrics = [term.metric for term in terms]
    metric = None if None in metrics else SumOperator.make(metrics, signs)
    jac = SumOperator.make([term.jac for term in terms], signs)
    return x.new(united(term.val for term in terms), jac, metric)


class Composition(Operator):
    """Operators in a row; the last acts first. Build it with ``@``."""

    def __init__(self, ops: Sequence[Operator]) -> None:
        self._ops = tuple(ops)
        self._domain, self._target = ops[-1].domain, ops[0].target

    @staticmethod
    def make(ops: Sequence[Operator]) -> Operator:
        """Chain operators whose domains fit, and join linear neighbours."""
        links: list[Operator] = []
        for op in ops:
            if is_identity(op):
                continue
            first, *rest = op._ops if type(op) is Composition else (op,)
            if (
                links
                and isinstance(first, LinearOperator)
                and isinstance(links[-1], LinearOperator)
            ):
                first = links.pop() @ first
            links += [first, *rest]
        return Composition(links) if len(links) > 1 else (links or ops)[0]

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        for op in reversed(self._ops):
            x = op(x)
        return x

    def _as_row(self) -> Sequence[Operator]:
        return self._ops[::-1]

    def __repr__(self) -> str:
        return tree_repr("Composition", self._ops)


class _Terms(Operator):
    """Combines the outputs of `_ops`. Existing code reads them as a pair."""

    _ops: tuple[Operator, ...]
    _op1, _op2 = Alias("_all_but_last"), Alias("_last")

    @property
    def _all_but_last(self) -> Operator:
        return self._from_terms(self._ops[:-1]) if len(self._ops) > 2 else self._ops[0]

    @property
    def _last(self) -> Operator:
        return self._ops[-1]

    def _as_terms(self) -> Sequence[Operator]:
        return self._ops


class Sum(_Terms):
    """A sum of operators, on the union of their domains. Build it with ``+``."""

    def __init__(self, ops: Sequence[Operator]) -> None:
        self._domain = domain_union(op.domain for op in ops)
        self._target = domain_union(op.target for op in ops)
        self._ops: tuple[Operator, ...] = tuple(
            term for op in ops for term in (op._ops if type(op) is Sum else (op,))
        )

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        return sum_of_parts(self._ops, x)

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        return Sum(terms)

    def __repr__(self) -> str:
        return tree_repr("Sum", self._ops)


def _multiplied(factors: list[Any]) -> Any:
    """Multiply by halves, which keeps the Jacobian of a long product shallow."""
    if len(factors) == 1:
        return floating(factors[0]) if factors[0].jac is None else factors[0]
    half = (len(factors) + 1) // 2
    return _multiplied(factors[:half]) * _multiplied(factors[half:])


class Product(_Terms):
    """The pixel-by-pixel product of operators' outputs. Build it with ``*``."""

    def __init__(self, left: Operator, right: Operator) -> None:
        check_same_domain("the output of the right factor", right.target, left.target)
        self._domain, self._target = domain_union([left.domain, right.domain]), left.target
        self._ops: tuple[Operator, ...] = (*(left._ops if type(left) is Product else [left]), right)

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        return _multiplied([applied_to_part(op, x) for op in self._ops])

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        return functools.reduce(Product, terms)

    def __repr__(self) -> str:
        return tree_repr("Product", self._ops)


class Quotient(_Terms):
    """The pixel-by-pixel quotient of two operators' outputs. Build it with ``/``."""

    def __init__(self, top: Operator, bottom: Operator) -> None:
        check_same_domain("the output of the divisor", bottom.target, top.target)
        self._domain, self._target = domain_union([top.domain, bottom.domain]), top.target
        self._ops = top, bottom

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        top, bottom = (applied_to_part(op, x) for op in self._ops)
        return (floating(top) if x.jac is None else top) / bottom

    @property
    def _last(self) -> Operator:
        return 1 / self._ops[1]  # The pair is one of factors.

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        return Quotient(*terms)

    def __repr__(self) -> str:
        return tree_repr("Quotient", self._ops)


class Reciprocal(Operator):
    """Divides `numerator`, a number or a field, by its input. Build it with ``/``."""

    def __init__(self, domain: DomainLike, numerator: AnyField | complex) -> None:
        self._domain = self._target = makeDomain(domain)
        self._numerator: FieldConstant | complex
        if isinstance(numerator, AnyField):
            check_same_domain("the dividend", numerator.domain, self._domain)
            self._numerator = FieldConstant(numerator)
        else:
            self._numerator = numerator

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        x, top = floating(x) if x.jac is None else x, self._numerator
        return (top.like(value_of(x)) if isinstance(top, FieldConstant) else top) / x


def _private_copy(value: object) -> object:
    """An argument that later writes to the original cannot change."""
    if isinstance(value, AnyArray):
        return value if value.readonly and not value._aliased else value.copy().lock()
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return type(value)(map(_private_copy, value))
    is_array = any(hasattr(value, name) for name in ("__array__", "__cuda_array_interface__"))
    return copy.deepcopy(value) if is_array and not isinstance(value, Field) else value


class PointwiseOperator(Operator):
    """Applies the function that `pointwise.ptw_dict` lists as `name`, with further arguments."""

    # The names by which existing code reads these.
    _funcname = Alias("_name")

    def __init__(self, domain: DomainLike, name: str, /, *args: object, **kwargs: object) -> None:
        pointwise.lookup(name)
        self._domain = self._target = makeDomain(domain)
        self._name = name
        self._args = [self._kept(value) for value in args]
        self._kwargs = {key: self._kept(value) for key, value in kwargs.items()}

    def _kept(self, value: object) -> Any:
        if not isinstance(value, AnyField):
            return _private_copy(value)
        constant = FieldConstant(value)
        check_same_domain(f"the argument of {self._name}", constant.domain, self._domain)
        return constant

    @property
    def recordable(self) -> bool | None:  # type: ignore[override]
        """True if the function is one of the library's own."""
        return pointwise.is_built_in(self._name) or None

    def _given_functions(self) -> Sequence[Callable[..., object]]:
        return pointwise.lookup(self._name)

    @with_host_fallback
    def apply(self, x: Input) -> Any:
        self._check_input(x)

        def fetched(value: object) -> Any:
            return value.like(value_of(x)) if isinstance(value, FieldConstant) else value

        named = {key: fetched(value) for key, value in self._kwargs.items()}
        return x.ptw(self._name, *map(fetched, self._args), **named)

    def __repr__(self) -> str:
        return f"PointwiseOperator({self._name!r})"
