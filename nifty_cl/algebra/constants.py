"""Operators that bring fixed fields into a model."""

from typing import Any

from ..arrays.constant import DeviceConstant
from ..base.checks import check_type, describe
from ..base.containers import Alias
from ..base.dtypes import NUMBER_TYPES, inexact, weak
from ..domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from .blocks import NullOperator
from .keys import PartialExtractor
from .linear_combinations import identity
from .linearization import Linearization
from .operator import Operator
from .table import make
from .types import AnyDomain, DomainLike, Input


class FieldConstant:
    """A Field or a MultiField that an operator keeps, as one `DeviceConstant` per key."""

    def __init__(self, field: AnyField) -> None:
        self.domain = check_type("the constant", field, (Field, MultiField)).domain
        self._parts = [
            DeviceConstant(values.astype(inexact(values.dtype), copy=False))
            for values in arrays_of(field)
        ]

    @property
    def field(self) -> Any:
        """The field on its own device, in its own precision."""
        return from_arrays(self.domain, (part.at(part.backend) for part in self._parts))

    def like(self, x: AnyField) -> Any:
        """The field with the device and precision of the field `x`, key by key if they match."""
        models = arrays_of(x)
        if not models:
            return self.field
        if x.domain is not self.domain:
            models = models[:1] * len(self._parts)
        return from_arrays(self.domain, map(DeviceConstant.like, self._parts, models))


def field_or_number(constant: FieldConstant | complex | None) -> Any:
    """What an operator was given, if it keeps fields as constants and numbers as they are."""
    return constant.field if isinstance(constant, FieldConstant) else constant


def value_of(x: Input) -> Any:
    """A field itself, or the value of a Linearization."""
    return x.val if isinstance(x, Linearization) else x


class Adder(Operator):
    """Adds the fixed field or number `a` to its input, or subtracts it if `neg` is true.

    If `a` is a number, `domain` is the domain of the input. By default the input is then a scalar.
    """

    keeps_metric = True
    # The names by which existing code reads these.
    _a, _neg = Alias("_given_term"), Alias("_negative")

    def __init__(
        self, a: AnyField | complex, neg: bool = False, domain: DomainLike | None = None
    ) -> None:
        if isinstance(a, Field | MultiField):
            if domain is not None:
                check_same_domain("the added field", a.domain, makeDomain(domain))
            self._term, domain = FieldConstant(a), a.domain
        elif not isinstance(a, NUMBER_TYPES):
            raise TypeError(f"a must be a field or a number, got {describe(a)}")
        else:
            self._term, domain = weak(a), () if domain is None else domain
        self._domain = self._target = makeDomain(domain)
        self._negative = bool(neg)

    @property
    def _given_term(self) -> Any:
        return field_or_number(self._term)

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        term = self._term
        if isinstance(term, FieldConstant):
            term = term.like(value_of(x))
        elif x.jac is None:
            x = floating(x)
        return x - term if self._negative else x + term


class ConstantMap(Operator):
    """What constant operators and constant energies have in common."""

    # The names by which existing code reads these.
    _output = Alias("_constant.field")

    def __init__(self, output: AnyField, domain: DomainLike | None = None) -> None:
        self._constant = FieldConstant(output)
        self._domain, self._target = makeDomain({} if domain is None else domain), output.domain

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        output = self._constant.like(value_of(x))
        if not isinstance(x, Linearization):
            return output
        return x.new(output, NullOperator(self._domain, self._target, -1, output.device_id))


class ConstantOperator(ConstantMap):
    """Returns the fixed field `output`, whatever its input is.

    `domain` is the domain of the input. The default is a MultiDomain without keys.
    """


class AtFixedInput(Operator):
    """The operator `whole`, which has no input keys left. It follows changes of what it holds."""

    _output = Alias("_value")

    def __init__(self, whole: Operator) -> None:
        self._whole, self._domain, self._target = whole, whole.domain, whole.target

    @property
    def _value(self) -> Any:
        return self._whole(MultiField.from_dict({}))

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        return self._whole(x)


class FixedOperator(AtFixedInput, ConstantOperator):
    """What `simplify_for_constant_input` gives if all of the input is fixed."""


class _WholeInput(ConstantOperator):
    def _followed_by(self, outer: Operator) -> FixedOperator:
        return FixedOperator(make.chain([outer, self]))


class InsertionOperator(Operator):
    """Adds the fixed entries of the MultiField `cst_field` to its input.

    The result lives on the MultiDomain `target`. The input has the remaining keys of `target`.
    """

    def __init__(self, target: DomainLike, cst_field: MultiField) -> None:
        self._target = MultiDomain.make(target)
        fixed = check_type("cst_field", cst_field, MultiField).domain
        check_same_domain("the constant field", fixed, self._target.subset(fixed))
        self._domain = self._target.subset(key for key in self._target if key not in fixed)
        self._fixed = FieldConstant(cst_field)
        self._padding = PartialExtractor(self._target, self._domain).adjoint

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        free = value_of(x)
        whole = MultiField.union([free, self._fixed.like(free)])
        return x.new(whole, self._padding) if isinstance(x, Linearization) else whole


def insertion(target: AnyDomain, fixed: AnyField) -> Any:
    """The operator that fills in `fixed`, which may also be all of the input."""
    if isinstance(target, MultiDomain):
        keyed = check_type("the constant field", fixed, MultiField)
        if not keyed.keys():
            return identity(target)
        if keyed.domain is not target:
            return InsertionOperator(target, keyed)
    check_same_domain("the constant field", fixed.domain, target)
    return _WholeInput(fixed)
